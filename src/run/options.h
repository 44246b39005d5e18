/* Parses the command line. */
#ifndef RUN_OPTIONS_H
#define RUN_OPTIONS_H

#include "run/mapping.h"
#include "run/outcome.h"
#include "run/output.h"

/* A section is one program's part of the command line, between colons. */
struct section {
    int tasks; /* 0 unless given */
    char *hosts;
    const char *hostfile, *directory, *set;
    struct strings environment; /* for this program alone */
    struct strings command;
};

enum { ALL_SLOTS = -1 };

struct options {
    struct section *sections;
    int section_count;
    int nodes;    /* 0 unless given */
    int universe; /* 0 unless given, or ALL_SLOTS */
    struct mapping mapping;
    const char *ssh, *ssh_arguments, *remote_program;
    int ssh_fanout;
    const char *root_host;
    struct strings environment; /* for all programs */
    int64_t start_timeout;
    unsigned mpi;
    struct output_style style;
    bool dry_run, verbose;
    struct policy policy; /* its join_timeout is 0 unless given */
};

/* Exits after --help, --version or a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif
