/* Finds and loads a module, which is a part of convene that links an optional library. It is never
 * unloaded: such libraries leave threads and exit handlers that point into it. */
#ifndef TRANSPORT_MODULE_H
#define TRANSPORT_MODULE_H

#include <convene.h>

struct module {
    const char *file;
    const char *symbol;               /* names its table of functions */
    const char *needed_for, *library; /* are used in errors */
};

int module_load(const struct module *module, const void **table, convene_error *error);

#endif
