#include <slurm/pmi2.h>
#include <stdio.h>
#include <string.h>

#include "fence.h"

/* A longer text takes several keys, as MPI libraries do it. */
enum { PIECE = 1000 };

static int own_rank;

static void name_piece(int rank, size_t at, const char *text, size_t length, char *key,
                       char *value) {
    snprintf(key, PMI2_MAX_KEYLEN, "text-%d-%zu", rank, at);
    snprintf(value, PMI2_MAX_VALLEN, "%.*s", (int)(length - at < PIECE ? length - at : PIECE),
             text + at);
}

void client_open(int *rank, int *size) {
    int spawned, application;
    require(PMI2_Init(&spawned, size, rank, &application) == PMI2_SUCCESS, "PMI2_Init failed");
    own_rank = *rank;
}

void client_exchange(const char *text, size_t length) {
    char key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN];
    for (size_t at = 0; at < length; at += PIECE) {
        name_piece(own_rank, at, text, length, key, value);
        require(PMI2_KVS_Put(key, value) == PMI2_SUCCESS, "PMI2_KVS_Put failed");
    }
    require(PMI2_KVS_Fence() == PMI2_SUCCESS, "PMI2_KVS_Fence failed");
}

bool client_has(int rank, const char *text, size_t length) {
    char key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN], found[PMI2_MAX_VALLEN];
    for (size_t at = 0; at < length; at += PIECE) {
        name_piece(rank, at, text, length, key, value);
        int size;
        if (PMI2_KVS_Get(NULL, PMI2_ID_NULL, key, found, sizeof found, &size) != PMI2_SUCCESS ||
            strcmp(found, value) != 0)
            return false;
    }
    return true;
}

void client_close(void) {
    require(PMI2_KVS_Fence() == PMI2_SUCCESS && PMI2_Finalize() == PMI2_SUCCESS,
            "PMI2_Finalize failed");
}
