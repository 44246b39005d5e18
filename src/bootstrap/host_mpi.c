#include "bootstrap/host_mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

typedef int query_fn(int *flag);

/* Weak references also find an MPI library that was linked statically. */
extern int MPI_Init(int *argc, char ***argv) __attribute__((weak));
extern query_fn MPI_Initialized __attribute__((weak));
extern query_fn MPI_Finalized __attribute__((weak));

static int note_library(struct dl_phdr_info *info, size_t size, void *path) {
    (void)size;
    const char *name = basename(info->dlpi_name);
    bool is_mpi = !strncmp(name, "libmpi.", 7) || !strncmp(name, "libmpi_", 7) ||
                  !strncmp(name, "libmpich.", 9);
    return is_mpi && snprintf(path, PATH_MAX, "%s", info->dlpi_name) < PATH_MAX;
}

/* A library that was loaded with RTLD_LOCAL is found only by its handle. */
static query_fn *find_query(const char *name) {
    char path[PATH_MAX];
    void *library =
        dl_iterate_phdr(note_library, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) return NULL;
    void *symbol = dlsym(library, name);
    dlclose(library);
    query_fn *query;
    memcpy(&query, &symbol, sizeof query);
    return query;
}

static bool ask(query_fn *linked, const char *name) {
    query_fn *query = linked ? linked : find_query(name);
    int flag = 0;
    return query && query(&flag) == 0 && flag;
}

bool host_mpi_is_possible(void) {
    return MPI_Init || find_query("MPI_Initialized") || dlsym(RTLD_DEFAULT, "Py_IsInitialized") ||
           dlsym(RTLD_DEFAULT, "jl_init");
}

bool host_mpi_is_initialized(void) { return ask(MPI_Initialized, "MPI_Initialized"); }

bool host_mpi_is_finalized(void) { return ask(MPI_Finalized, "MPI_Finalized"); }
