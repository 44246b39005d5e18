/* The command line. */
#ifndef RUN_OPTIONS_H
#define RUN_OPTIONS_H

#include "run/outcome.h"

struct options {
    int tasks, nodes, per_node; /* 0 unless given */
    bool cyclic;
    const char *hosts, *hostfile;
    const char *ssh, *remote_program;
    const char *root_host, *directory;
    struct strings environment; /* by --env and --set */
    int64_t start_timeout;
    unsigned mpi;
    bool label, dry_run;
    struct policy policy; /* its join_timeout is 0 unless given */
    char **command;
};

/* Exits after --help, --version or a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif
