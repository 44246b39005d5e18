/* Preloaded into MPICH, which never gives up its core while it waits. Every turn of its waiting
 * loop asks UCX for progress. It yields after YIELD_AFTER such turns in a row have found nothing.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*original)(void *worker);
    static long most, idle;
    if (!original) {
        *(void **)&original = dlsym(RTLD_NEXT, "ucp_worker_progress");
        const char *text = getenv("YIELD_AFTER");
        most = text ? strtol(text, NULL, 10) : 1;
    }
    unsigned events = original(worker);
    idle = events ? 0 : idle + 1;
    if (idle >= most) {
        idle = 0;
        sched_yield();
    }
    return events;
}
