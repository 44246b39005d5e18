#include "support/scratch.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

const char *scratch_file(const void *data, size_t size) {
    static int fd = -1;
    static char path[32];
    if (fd < 0) fd = memfd_create("scratch", MFD_CLOEXEC);
    if (fchmod(fd, 0600) != 0) abort();
    if (ftruncate(fd, 0) != 0 || pwrite(fd, data, size, 0) != (ssize_t)size) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

void scratch_environment(const char *assignments) {
    static const char *const prefixes[] = {
        "CONVENE_", "PMI",        "SLURM_",           "OMPI_",   "MPI_LOCAL",
        "RANK",     "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC_"};
    char name[256], value[256];
    for (size_t p = 0; p < LENGTH_OF(prefixes); p++) {
        for (size_t i = 0; environ[i];) {
            bool matches = strncmp(environ[i], prefixes[p], strlen(prefixes[p])) == 0;
            if (matches && sscanf(environ[i], "%255[^=]", name) == 1)
                unsetenv(name);
            else
                i++;
        }
    }
    for (int used; sscanf(assignments, " %255[^=]=%255s%n", name, value, &used) == 2;) {
        setenv(name, value, 1);
        assignments += used;
    }
}
