/* Loads the libfabric module for the tests. */
#ifndef FABRIC_MODULE_H
#define FABRIC_MODULE_H

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/strict.h"
#include "transport/builtin.h"

/* Ends the program as skipped if this build has no module. */
static inline const convene_transport *module_or_skip(void) {
    const convene_transport *transport;
    convene_error error;
    if (ofi_load(&transport, &error) == CONVENE_OK) return transport;
    printf("%s - %s\n", HAVE_FABRIC ? "not ok" : "ok",
           HAVE_FABRIC ? error.text : "# SKIP no libfabric");
    exit(HAVE_FABRIC);
}

/* From now on transport=ofi means the strict copy, which lies beside the test. */
static inline struct strict *module_make_strict(void) {
    char folder[PATH_MAX], path[PATH_MAX + 32];
    if (!realpath("/proc/self/exe", folder)) abort();
    *strrchr(folder, '/') = '\0';
    setenv("CONVENE_MODULE_DIR", folder, 1);
    module_or_skip();
    snprintf(path, sizeof path, "%s/convene-ofi.so", folder);
    return dlsym(dlopen(path, RTLD_NOW), "convene_module_strict");
}

#endif
