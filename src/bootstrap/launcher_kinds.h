/* The table that launcher.c fills and nesting.c chooses from. */
#ifndef BOOTSTRAP_LAUNCHER_KINDS_H
#define BOOTSTRAP_LAUNCHER_KINDS_H

#include "bootstrap/launcher.h"

struct launcher_row {
    const char *name;
    bool (*is_present)(void);
    const char *rank, *size;  /* the variables that hold them */
    const char *variables[8]; /* together they differ from one launch to another */
    const char *programs[3];  /* how the names of those that start its tasks begin */
    /* Adds what it tells beside rank and size. */
    int (*read)(struct launcher *launcher, convene_error *error);
    const char *advice;
};

extern const struct launcher_row launcher_rows[LAUNCHER_NONE];

/* From the variables alone. */
int launcher_read_place(enum launcher_kind kind, struct launcher *launcher, convene_error *error);

#endif
