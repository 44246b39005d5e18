/* usage: conformance_test [PROVIDER...] */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "fabric/module.h"
#include "support/conformance.h"

static bool keeps_mappings;

/* On shm, members in one process share a mapping, which the first to close takes from the others.
 * Here it stays, as it would for a peer in a process of its own. */
int munmap(void *start, size_t size) { /* NOLINT: the header's names are reserved */
    return keeps_mappings ? 0 : (int)syscall(SYS_munmap, start, size);
}

static int run(const char *provider) {
    /* The lab's device has no loopback address. */
    const char *interface = strstr(provider, "verbs") ? "lab0" : "lo";
    const char *const settings[] = {"provider", provider, "interface", interface, NULL};
    struct conformance subject = {provider, module_or_skip(), settings, .misses_absence = true};
    keeps_mappings = strcmp(provider, "shm") == 0;
    return conformance_run(&subject);
}

int main(int count, char **arguments) {
    int failed = count == 1 ? run("tcp;ofi_rxm") : 0;
    for (int i = 1; i < count; i++) failed += run(arguments[i]);
    return failed != 0;
}
