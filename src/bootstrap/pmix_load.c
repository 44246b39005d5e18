/* Only the module links libpmix, so that no other job pays for loading it. */
#include "bootstrap/launcher_store.h"
#include "transport/module.h"

int pmix_store_load(const struct launcher_store **store, convene_error *error) {
    static const struct module module = {.file = "convene-pmix-client.so",
                                         .symbol = "convene_module_store",
                                         .needed_for = "a launcher that speaks PMIx",
                                         .library = "libpmix"};
    const void *table;
    int status = module_load(&module, &table, error);
    *store = table;
    return status;
}
