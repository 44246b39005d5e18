#include "transport/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/user.h"
#include "base/util.h"
#include "transport/builtin.h"
#include "transport/signals.h"

#define VARIABLE "CONVENE_MODULE_DIR"
#ifndef MODULE_DIR
#define MODULE_DIR "/usr/local/lib/convene"
#endif

struct search {
    const char *file;
    char path[PATH_MAX];
    struct text tried;
};

static bool look_in(struct search *search, const char *folder, const char *below,
                    struct stat *found) {
    int length = snprintf(search->path, PATH_MAX, "%s%s/%s", folder, below, search->file);
    text_add(&search->tried, "%s%s%s", search->tried.length ? ", " : "", folder, below);
    return length < PATH_MAX && stat(search->path, found) == 0;
}

/* Such a path may lead into a shared folder like /tmp, so another user's file does not count. */
static bool look_near(struct search *search, const char *file, const char *below) {
    char folder[PATH_MAX];
    struct stat neighbour, found;
    if (!realpath(file, folder) || stat(folder, &neighbour) != 0) return false;
    *strrchr(folder, '/') = '\0';
    return look_in(search, folder, below, &found) &&
           (user_is(found.st_uid, neighbour.st_uid) || user_is(found.st_uid, geteuid()) ||
            found.st_uid == 0);
}

/* Returns the shared object that holds this code, or NULL if the program itself does. */
static const char *own_library(void) {
    static const char here = 0;
    Dl_info library, program;
    void *program_headers = (void *)getauxval(AT_PHDR); /* NOLINT(performance-no-int-to-ptr) */
    if (!dladdr(&here, &library) || !dladdr(program_headers, &program)) return NULL;
    return library.dli_fbase == program.dli_fbase ? NULL : library.dli_fname;
}

static bool find_module(struct search *search) {
    struct stat found;
    const char *named = secure_getenv(VARIABLE);
    if (named && *named) return look_in(search, named, "", &found);

    const char *library = own_library();
    if (library && look_near(search, library, "/convene")) return true;
    if (!getauxval(AT_SECURE) && (look_near(search, "/proc/self/exe", "/../lib/convene") ||
                                  look_near(search, "/proc/self/exe", "/../../lib/convene")))
        return true;
    return look_in(search, MODULE_DIR, "", &found);
}

int module_load(const struct module *module, const void **table, convene_error *error) {
    char tried[640];
    struct search search = {.file = module->file, .tried = text_in(tried, sizeof tried)};
    *table = NULL;
    if (!find_module(&search))
        return error_set(error, CONVENE_EUNSUPPORTED,
                         "%s needs the module %s, which is not in %s: install %s's headers "
                         "(%s-dev) and build convene again, or set " VARIABLE
                         " to the module's folder",
                         module->needed_for, module->file, tried, module->library, module->library);

    struct signals signals;
    signals_enter(&signals);
    void *loaded = dlopen(search.path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    signals_leave(&signals);
    if (!loaded)
        return error_set(error, CONVENE_EUNSUPPORTED,
                         "cannot load %s: %s; install %s, or add its folder to LD_LIBRARY_PATH",
                         search.path, dlerror(), module->library);

    const char *version = dlsym(loaded, "convene_module_version");
    *table = dlsym(loaded, module->symbol);
    if (!version || !*table || strcmp(version, CONVENE_VERSION) != 0)
        return error_set(error, CONVENE_EUNSUPPORTED,
                         "%s is not the module of convene " CONVENE_VERSION ": install convene "
                         "again, or set " VARIABLE " to the right module's folder",
                         search.path);
    return CONVENE_OK;
}

int ofi_load(const convene_transport **transport, convene_error *error) {
    static const struct module module = {.file = "convene-ofi.so",
                                         .symbol = "convene_module_transport",
                                         .needed_for = "transport=ofi",
                                         .library = "libfabric"};
    const void *table;
    int status = module_load(&module, &table, error);
    *transport = table;
    return status;
}
