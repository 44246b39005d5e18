/* Preloaded into MPICH, which never gives up its core while it waits. Every turn of its waiting
 * loop asks UCX for progress. */
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*original)(void *worker);
    if (!original) *(void **)&original = dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = original(worker);
    if (events == 0) sched_yield();
    return events;
}
