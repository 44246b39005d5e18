/* The options' names, and the text of --help. */
#ifndef RUN_OPTION_TABLE_H
#define RUN_OPTION_TABLE_H

enum option {
    OPTION_UNKNOWN,
    /* These take no value. */
    OPTION_CYCLIC,
    OPTION_REPORT_BINDINGS,
    OPTION_DRY_RUN,
    OPTION_VERBOSE,
    OPTION_LABEL,
    OPTION_PREPEND_RANK,
    OPTION_TAG_OUTPUT,
    OPTION_KEEP_GOING,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_ALWAYS_SO,
    /* These take a value. */
    OPTION_TASKS,
    OPTION_NODES,
    OPTION_HOSTS,
    OPTION_HOSTFILE,
    OPTION_PER_NODE,
    OPTION_UNIVERSE,
    OPTION_MAP_BY,
    OPTION_BIND_TO,
    OPTION_SSH,
    OPTION_SSH_FANOUT,
    OPTION_REMOTE_PROGRAM,
    OPTION_ROOT_HOST,
    OPTION_START_TIMEOUT,
    OPTION_SET,
    OPTION_INTERFACE,
    OPTION_EXPORT,
    OPTION_CHDIR,
    OPTION_PSET,
    OPTION_MPI,
    OPTION_OUTFILE,
    OPTION_ERRFILE,
    OPTION_OUTPUT_FOLDER,
    OPTION_GRACE,
    OPTION_KILL_AFTER,
    OPTION_TIME_LIMIT,
    /* These take a name and a value. */
    OPTION_ENV,
    OPTION_GENV,
    OPTION_MCA,
    OPTION_PMIX_MCA
};

/* `word` is a whole name with its one or two dashes, and may go on with "=VALUE". */
enum option option_named(const char *word);

extern const char option_help[];

#endif
