/* launcher.c fills this table of launchers, and nesting.c chooses from it. */
#ifndef BOOTSTRAP_LAUNCHER_KINDS_H
#define BOOTSTRAP_LAUNCHER_KINDS_H

#include "bootstrap/launcher.h"

struct launcher_row {
    const char *name;
    bool (*is_present)(void);
    const char *rank, *size;  /* these name the variables */
    const char *variables[8]; /* together, their values identify one launch */
    const char *programs[3];  /* these begin the names of the programs that start its tasks */
    /* Adds what the launcher tells beside rank and size. */
    int (*read)(struct launcher *launcher, convene_error *error);
    const char *advice;
};

extern const struct launcher_row launcher_rows[LAUNCHER_NONE];

/* Reads the rank and the size from the variables alone. */
int launcher_read_place(enum launcher_kind kind, struct launcher *launcher, convene_error *error);

#endif
