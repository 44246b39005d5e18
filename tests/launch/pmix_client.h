/* What the scenes of pmix_client share. */
#ifndef TESTS_LAUNCH_PMIX_CLIENT_H
#define TESTS_LAUNCH_PMIX_CLIENT_H

#include <pmix.h>
#include <stdlib.h>

#include "check.h"

extern pmix_proc_t self, job;
extern unsigned size;
extern const char *program;

static inline pmix_proc_t task(unsigned rank) {
    pmix_proc_t proc = self;
    proc.rank = rank;
    return proc;
}

static inline pmix_value_t *get(pmix_proc_t proc, const char *key) {
    pmix_value_t *value = NULL;
    if (PMIx_Get(&proc, key, NULL, 0, &value) != PMIX_SUCCESS) fprintf(stderr, "no %s\n", key);
    CHECK(value);
    return value;
}

static inline pmix_status_t fence(const pmix_proc_t *procs, size_t count, bool collect) {
    pmix_info_t info;
    PMIX_INFO_LOAD(&info, PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
    return PMIx_Fence(procs, count, &info, 1);
}

/* pmix_scenes.c */
void facts(void);
void names(void);
void groups(void);
void events(void);
void logs(void);
void process_set(void);
void spawns(void);
void broods(void);
void child(void);

#endif
