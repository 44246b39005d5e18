/* Implements the launcher's store by PMI-1, one request at a time. A value is stored in
 * hexadecimal, in as many pieces as the launcher's limit requires. */
#include "bootstrap/pmi_client.h"

#include <string.h>

#include "base/hex.h"
#include "base/util.h"
#include "bootstrap/host_mpi.h"

enum { PIECE_MAX = (PMI_REQUEST_MAX - PMI_KVSNAME_MAX - 96) / 2, FINALIZE_MS = 1000 };

static int malformed(const char *reply, convene_error *error) {
    return error_set(error, CONVENE_EPROTOCOL, "the launcher's PMI server sent a malformed %s",
                     reply);
}

static int ask_limit(struct pmi_client *client, convene_error *error) {
    int status = pmi_ask(&client->connection, "maxes", error, "cmd=get_maxes");
    if (status != CONVENE_OK) return status;
    int limit = pmi_number(&client->connection, "vallen_max"); /* this includes the NUL */
    client->piece_size = (size_t)MIN(MAX(limit - 1, 0) / 2, PIECE_MAX);
    return client->piece_size ? CONVENE_OK : malformed("maxes", error);
}

static int ask_kvsname(struct pmi_client *client, convene_error *error) {
    int status = pmi_ask(&client->connection, "my_kvsname", error, "cmd=get_my_kvsname");
    if (status != CONVENE_OK) return status;
    const char *name = pmi_field(&client->connection, "kvsname");
    size_t size = name ? strcspn(name, " ") : 0;
    if (size == 0 || size > PMI_KVSNAME_MAX) return malformed("my_kvsname", error);
    memcpy(client->kvsname, name, size);
    return CONVENE_OK;
}

static int client_open(void *self, convene_error *error) {
    struct pmi_client *client = self;
    *client = (struct pmi_client){0};
    int status = pmi_connect(&client->connection, error);
    if (status == CONVENE_OK && !host_mpi_is_initialized())
        status = pmi_ask(&client->connection, "response_to_init", error, PMI_INIT);
    if (status == CONVENE_OK) status = ask_limit(client, error);
    return status == CONVENE_OK ? ask_kvsname(client, error) : status;
}

static int put(void *self, const char *key, const void *value, size_t size, convene_error *error) {
    struct pmi_client *client = self;
    int status = CONVENE_OK;
    for (size_t at = 0; at < size && status == CONVENE_OK; at += client->piece_size) {
        char hex[2 * PIECE_MAX + 1];
        hex_write(hex, (const char *)value + at, MIN(client->piece_size, size - at));
        status = pmi_ask(&client->connection, "put_result", error,
                         "cmd=put kvsname=%s key=%s.%zu value=%s", client->kvsname, key, at, hex);
    }
    return status;
}

static int get(void *self, int rank, const char *key, void *value, size_t size,
               convene_error *error) {
    struct pmi_client *client = self;
    for (size_t at = 0; at < size; at += client->piece_size) {
        int status = pmi_ask(&client->connection, "get_result", error,
                             "cmd=get kvsname=%s key=%s.%zu", client->kvsname, key, at);
        if (status == CONVENE_EREFUSED)
            return error_set(error, status,
                             "rank %d put nothing in the launcher's PMI store: it has not called "
                             "convene_open at this point",
                             rank);
        if (status != CONVENE_OK) return status;
        const char *hex = pmi_field(&client->connection, "value");
        size_t piece = MIN(client->piece_size, size - at);
        if (!hex || strcspn(hex, " ") != 2 * piece || !hex_read((char *)value + at, hex, piece))
            return malformed("get_result", error);
    }
    return CONVENE_OK;
}

static int enter_barrier(void *self, convene_error *error) {
    return pmi_send(&((struct pmi_client *)self)->connection, "cmd=barrier_in", error);
}

static int test_barrier(void *self, convene_error *error) {
    return pmi_receive(&((struct pmi_client *)self)->connection, "barrier_out", 0, error);
}

static void finalize(void *self) {
    struct pmi_connection *connection = &((struct pmi_client *)self)->connection;
    if (host_mpi_is_initialized() || !pmi_is_open(connection)) return;
    if (pmi_send(connection, "cmd=finalize", NULL) == CONVENE_OK)
        pmi_receive(connection, "finalize_ack", FINALIZE_MS, NULL);
    pmi_disconnect(connection);
}

const struct launcher_store pmi_store = {client_open,  put, enter_barrier,
                                         test_barrier, get, finalize};
