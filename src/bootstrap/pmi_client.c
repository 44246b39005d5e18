/* One request at a time: INIT, MAXES, KVSNAME, PUT (rank 0), BARRIER, GET (the others), FINALIZE.
 * What rank 0 publishes is a card in hexadecimal, in as many pieces as the launcher's limit asks.
 * It finalizes at once, so the launcher does not take a member's later death for the job's. */
#include "bootstrap/pmi_client.h"

#include <sodium.h>

#include "base/codec.h"
#include "base/util.h"
#include "bootstrap/pmi_connection.h"

/* The card: the address's length, the key, the address. */
enum {
    CARD_KEY = 4,
    CARD_ADDRESS = CARD_KEY + PMI_CLIENT_KEY_SIZE,
    CARD_MAX = CARD_ADDRESS + CONVENE_ADDRESS_MAX,
    KVSNAME_MAX = 256,
    PIECE_MAX = (PMI_REQUEST_MAX - KVSNAME_MAX - 64) / 2,
    CLOSE_MS = 1000
};

enum step { INIT, MAXES, KVSNAME, PUT, BARRIER, GET, FINALIZE, ENDED };

static const char *const replies[] = {
    [INIT] = "response_to_init", [MAXES] = "maxes",         [KVSNAME] = "my_kvsname",
    [PUT] = "put_result",        [BARRIER] = "barrier_out", [GET] = "get_result",
    [FINALIZE] = "finalize_ack"};

struct pmi_client {
    struct loop *loop;
    pmi_client_fn *done;
    void *arg;
    bool is_root;
    enum step step; /* whose reply is awaited */
    size_t piece_size;
    int pieces;
    size_t moved; /* bytes of the card that were put or got */
    unsigned char card[CARD_MAX];
    char kvsname[KVSNAME_MAX + 1];
    struct pmi_connection connection;
};

static bool is_card_moved(const struct pmi_client *client) {
    return client->moved >= CARD_ADDRESS && client->moved - CARD_ADDRESS == load32(client->card);
}

static int put_piece(struct pmi_client *client, convene_error *error) {
    char hex[2 * PIECE_MAX + 1];
    size_t size = MIN(client->piece_size, CARD_ADDRESS + load32(client->card) - client->moved);
    sodium_bin2hex(hex, sizeof hex, client->card + client->moved, size);
    client->moved += size;
    int status = pmi_send(&client->connection, error, "cmd=put kvsname=%s key=convene-%d value=%s",
                          client->kvsname, client->pieces++, hex);
    sodium_memzero(hex, sizeof hex);
    return status;
}

static int request(struct pmi_client *client, enum step step, convene_error *error) {
    const struct pmi_connection *connection = &client->connection;
    client->step = step;
    switch (step) {
    case INIT: return pmi_send(connection, error, PMI_INIT);
    case MAXES: return pmi_send(connection, error, "cmd=get_maxes");
    case KVSNAME: return pmi_send(connection, error, "cmd=get_my_kvsname");
    case PUT: return put_piece(client, error);
    case BARRIER: return pmi_send(connection, error, "cmd=barrier_in");
    case GET:
        return pmi_send(connection, error, "cmd=get kvsname=%s key=convene-%d", client->kvsname,
                        client->pieces++);
    default: return pmi_send(connection, error, "cmd=finalize");
    }
}

static bool take_maxes(struct pmi_client *client) {
    int limit = pmi_number(&client->connection, "vallen_max"); /* with the NUL */
    client->piece_size = (size_t)MIN(MAX(limit - 1, 0) / 2, PIECE_MAX);
    return client->piece_size > 0;
}

static bool take_kvsname(struct pmi_client *client) {
    const char *name = pmi_field(&client->connection, "kvsname");
    size_t size = name ? strcspn(name, " ") : 0;
    if (size == 0 || size > KVSNAME_MAX) return false;
    memcpy(client->kvsname, name, size);
    return true;
}

/* The card's last byte stays zero, and ends the address. */
static bool take_piece(struct pmi_client *client) {
    const char *hex = pmi_field(&client->connection, "value");
    size_t size = 0;
    if (!hex || sodium_hex2bin(client->card + client->moved, CARD_MAX - 1 - client->moved, hex,
                               strcspn(hex, " "), NULL, &size, NULL) != 0)
        return false;
    client->moved += size;
    return size > 0;
}

static int advance(struct pmi_client *client, convene_error *error) {
    enum step step = client->step;
    if ((step == MAXES && !take_maxes(client)) || (step == KVSNAME && !take_kvsname(client)) ||
        (step == GET && !take_piece(client)))
        return error_set(error, CONVENE_EPROTOCOL, "the launcher's PMI server sent a malformed %s",
                         replies[step]);
    switch (step) {
    case INIT: return request(client, MAXES, error);
    case MAXES: return request(client, KVSNAME, error);
    case KVSNAME:
    case PUT:
        return request(client, client->is_root && !is_card_moved(client) ? PUT : BARRIER, error);
    default: return request(client, is_card_moved(client) ? FINALIZE : GET, error);
    }
}

static void end(struct pmi_client *client) {
    loop_watch(client->loop, client->connection.fd, 0, NULL, NULL, NULL);
    client->step = ENDED;
    sodium_memzero(client->card, sizeof client->card);
    sodium_memzero(client->connection.input, sizeof client->connection.input);
}

/* `done` comes last, and gets a copy, since it may close the client. */
static void deliver(struct pmi_client *client) {
    unsigned char card[CARD_MAX];
    memcpy(card, client->card, sizeof card);
    client->done(client->arg, (const char *)card + CARD_ADDRESS, card + CARD_KEY, NULL);
    sodium_memzero(card, sizeof card);
}

static void on_readable(void *owner, void *token, unsigned events) {
    (void)token;
    (void)events;
    struct pmi_client *client = owner;
    convene_error error;
    int status = pmi_receive(&client->connection, replies[client->step], 0, &error);
    if (status == CONVENE_EPENDING) return;
    if (client->step == FINALIZE) {
        end(client);
        return;
    }
    if (status == CONVENE_EREFUSED && client->step == GET)
        error_set(&error, status, "rank 0 did not publish its address in the launcher's PMI store");
    if (status == CONVENE_OK) status = advance(client, &error);
    if (status != CONVENE_OK) {
        end(client);
        client->done(client->arg, NULL, NULL, &error);
    } else if (client->step == FINALIZE) {
        deliver(client);
    }
}

int pmi_client_start(struct loop *loop, int rank, const char *own_address, pmi_client_fn *done,
                     void *arg, struct pmi_client **client, convene_error *error) {
    *client = NULL;
    size_t length = rank == 0 ? strlen(own_address) : 0;
    if (length >= CONVENE_ADDRESS_MAX)
        return error_set(error, CONVENE_ELIMIT, "this member's address is too long");
    struct pmi_client *made = pool_alloc(loop->pool, sizeof *made);
    if (!made) return error_no_memory(error);
    *made = (struct pmi_client){.loop = loop, .done = done, .arg = arg, .is_root = rank == 0};
    int status = pmi_claim(&made->connection, error);
    if (status != CONVENE_OK) {
        pool_free(made);
        return status;
    }
    if (made->is_root) {
        store32(made->card, (uint32_t)length);
        loop_random(loop, made->card + CARD_KEY, PMI_CLIENT_KEY_SIZE);
        memcpy(made->card + CARD_ADDRESS, own_address, length);
    }
    status = loop_watch(loop, made->connection.fd, CONVENE_READABLE, on_readable, made, NULL);
    if (status != CONVENE_OK) error_set(error, status, "cannot watch the PMI connection");
    if (status == CONVENE_OK) status = request(made, INIT, error);
    if (status == CONVENE_OK) {
        *client = made;
        return status;
    }
    end(made);
    pool_free(made);
    return status;
}

/* Before the barrier is through, the others need this member. It does not finalize then, so that
 * the launcher takes its exit for a failure and does not let them wait. */
void pmi_client_close(struct pmi_client *client) {
    if (!client) return;
    struct pmi_connection *connection = &client->connection;
    if (client->step == GET && pmi_receive(connection, replies[GET], CLOSE_MS, NULL) == CONVENE_OK)
        request(client, FINALIZE, NULL);
    if (client->step == FINALIZE) pmi_receive(connection, replies[FINALIZE], CLOSE_MS, NULL);
    if (client->step != ENDED) end(client);
    pool_free(client);
}
