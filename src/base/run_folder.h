/* Lists the places where convene-run may make the private folder of a node's tasks. */
#ifndef BASE_RUN_FOLDER_H
#define BASE_RUN_FOLDER_H

#include <stdlib.h>

#define RUN_FOLDER_PREFIX "convene-run."
enum { RUN_FOLDER_PLACES = 3 };

/* Returns NULL if that place is not set. /dev/shm comes first, since Open MPI keeps its shared
 * segments in the folder. */
static inline const char *run_folder_place(int index) {
    const char *place = index == 0 ? "/dev/shm" : index == 1 ? getenv("TMPDIR") : "/tmp";
    return place && *place == '/' ? place : NULL;
}

#endif
