/* Writes the tasks' output to files on the launcher's machine. */
#ifndef RUN_FILES_H
#define RUN_FILES_H

#include "run/job.h"

/* This starts zeroed. */
struct file_names {
    char *patterns[2];  /* are for output and for errors; NULL means no file */
    bool makes_folders; /* missing folders in the names are made */
    bool copies;        /* the launcher's own streams get the text too */
};

/* Checks and copies a pattern that the user gave to `option`. */
char *file_pattern(const char *option, const char *text);
/* Sets up Open MPI's layout of files, from "FOLDER" or "FOLDER:nocopy". */
void file_names_in_folder(struct file_names *names, const char *text);

/* Makes or empties the files of stream 1 or 2, or exits. Returns a descriptor for each rank, or
 * NULL if that stream has no pattern. Writes append, so that streams may share a file. */
int *files_open(const struct file_names *names, int number, const struct job *job);

#endif
