/* Where convene-run makes the private folder of each node's tasks. */
#ifndef BASE_RUN_FOLDER_H
#define BASE_RUN_FOLDER_H

#include <stdlib.h>

#define RUN_FOLDER_PREFIX "convene-run."
enum { RUN_FOLDER_PLACES = 3 };

/* The best comes first: in memory, as Open MPI keeps its shared segments there. NULL if that place
 * is not set. */
static inline const char *run_folder_place(int index) {
    const char *place = index == 0 ? "/dev/shm" : index == 1 ? getenv("TMPDIR") : "/tmp";
    return place && *place == '/' ? place : NULL;
}

#endif
