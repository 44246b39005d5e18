/* Uses all that the server offers through Slurm's libpmi2, and prints its rank and the size. */
#include <err.h>
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(call) check((call) == PMI2_SUCCESS, #call)
#define CHECK(condition) check(condition, #condition)

static void check(int holds, const char *what) {
    if (!holds) errx(1, "failed: %s", what);
}

static void check_store(int rank, int size) {
    char key[32], value[PMI2_MAX_VALLEN], got[PMI2_MAX_VALLEN];
    for (int round = 0; round < 3; round++) {
        snprintf(key, sizeof key, "key-%d-%d", round, rank);
        snprintf(value, sizeof value, "a = %0*d", 500 * round, rank);
        CALL(PMI2_KVS_Put(key, value));
        CALL(PMI2_KVS_Fence());
        for (int i = 0, length; i < size; i++) {
            snprintf(key, sizeof key, "key-%d-%d", round, i);
            snprintf(value, sizeof value, "a = %0*d", 500 * round, i);
            CALL(PMI2_KVS_Get(NULL, PMI2_ID_NULL, key, got, sizeof got, &length));
            CHECK(strcmp(got, value) == 0);
        }
    }
}

/* The first ring tells the places, and the second carries them. */
static void check_ring(int size) {
    char value[16], left[16], right[16];
    int place, places;
    CALL(PMIX_Ring("x", &place, &places, left, right, sizeof left));
    snprintf(value, sizeof value, "%d", place);
    CALL(PMIX_Ring(value, &place, &places, left, right, sizeof left));
    CHECK(places == size && strtol(left, NULL, 10) == (place + size - 1) % size);
    CHECK(strtol(right, NULL, 10) == (place + 1) % size);
}

int main(int argc, char **argv) {
    int spawned, size, rank, appnum, found = 0;
    char value[PMI2_MAX_VALLEN];
    CHECK(argc == 2);
    CALL(PMI2_Init(&spawned, &size, &rank, &appnum));
    CALL(PMI2_Job_GetId(value, sizeof value));
    CALL(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found));
    CHECK(found && strcmp(value, argv[1]) == 0);
    CALL(PMI2_Info_PutNodeAttr("here", "yes"));
    CALL(PMI2_Info_GetNodeAttr("here", value, sizeof value, &found, 1));
    CHECK(found && strcmp(value, "yes") == 0);
    char service[32];
    snprintf(service, sizeof service, "service%d", rank);
    CALL(PMI2_Nameserv_publish(service, NULL, "port"));
    CHECK(PMI2_Nameserv_publish(service, NULL, "other") != PMI2_SUCCESS);
    check_store(rank, size);
    check_ring(size);
    CALL(PMI2_Finalize());
    printf("%d of %d\n", rank, size);
    return 0;
}
