/* A fence is an allgather among the members that serve its tasks. Each list of tasks has a subgroup
 * of its own, so fences over different lists may overlap and start in any order. */
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "base/codec.h"
#include "base/util.h"
#include "pmi/pmix/glue.h"

/* After each member's data: its status, and the bits of the party's name that the tag lacks. */
enum { TRAILER = 8 };
/* The status of a member that has no task left. libpmix's own are not positive. */
enum { DESERTED = 1 };

struct party {
    uint64_t name; /* a hash of the list */
    convene_group *group;
    UT_hash_handle hh;
};

static int party_size(const convene_pmix *server, const struct upcall *upcall) {
    return upcall->count ? upcall->count : server->task_count;
}

static int party_rank(const struct upcall *upcall, int index) {
    return upcall->count ? upcall->ranks[index] : index;
}

static int make_group(convene_pmix *server, const struct upcall *upcall, struct party *party) {
    int size = convene_size(server->group), count = 0;
    int *members = calloc((size_t)size, sizeof *members);
    if (!members) return CONVENE_ENOMEM;
    for (int i = 0; i < party_size(server, upcall); i++)
        members[server->tasks[party_rank(upcall, i)].member] = 1;
    for (int member = 0; member < size; member++)
        if (members[member]) members[count++] = member;
    int status =
        convene_subgroup_of(server->group, members, count, (uint32_t)party->name, &party->group);
    free(members);
    return status;
}

static int find_party(convene_pmix *server, struct upcall *upcall) {
    uint64_t name = 0;
    for (int i = 0; i < upcall->count; i++) name = hash_mix(name, (uint64_t)upcall->ranks[i]);
    HASH_FIND(hh, server->parties, &name, sizeof name, upcall->party);
    if (upcall->party) return CONVENE_OK;

    struct party *party = calloc(1, sizeof *party);
    if (!party) return CONVENE_ENOMEM;
    party->name = name;
    int status = make_group(server, upcall, party);
    if (status == CONVENE_OK) HASH_ADD(hh, server->parties, name, sizeof name, party);
    if (party->hh.tbl) {
        upcall->party = party;
        return CONVENE_OK;
    }
    convene_group_free(party->group);
    free(party);
    return status == CONVENE_OK ? CONVENE_ENOMEM : status;
}

void fence_add_blamed(const struct upcall *upcall, struct rankset *tasks) {
    const convene_pmix *server = upcall->server;
    for (int i = 0; upcall->op && i < party_size(server, upcall); i++) {
        int rank = party_rank(upcall, i);
        int world = convene_world_rank(server->group, server->tasks[rank].member);
        if (convene_op_fate(upcall->op, convene_group_rank(upcall->party->group, world)) !=
            CONVENE_PRESENT)
            rankset_add(tasks, rank);
    }
}

static pmix_status_t status_of(const convene_op *op, const struct party *party, int member) {
    size_t size;
    const char *block = convene_result(op, member, &size);
    if (size < TRAILER || load32(block + size - 4) != party->name >> 32) return PMIX_ERROR;
    return (pmix_status_t)load32(block + size - TRAILER);
}

/* Adds up the data, and returns the first failure that a member told. */
static pmix_status_t inspect(const convene_op *op, const struct party *party, size_t *total) {
    for (int member = 0; member < convene_size(party->group); member++) {
        pmix_status_t status = status_of(op, party, member);
        if (status != PMIX_SUCCESS) return status == DESERTED ? PMIX_ERR_LOST_CONNECTION : status;
        size_t size;
        convene_result(op, member, &size);
        *total += size - TRAILER;
    }
    return PMIX_SUCCESS;
}

static bool have_all_deserted(const convene_op *op, const struct party *party) {
    for (int member = 0; member < convene_size(party->group); member++)
        if (status_of(op, party, member) != DESERTED) return false;
    return true;
}

static void refuse_next(convene_pmix *server, struct party *party);

static void on_gathered(convene_op *op, void *arg) {
    struct upcall *upcall = arg;
    if (convene_op_status(op) != CONVENE_OK) {
        server_fail(upcall);
        return;
    }
    struct party *party = upcall->party;
    if (!upcall->done && !have_all_deserted(op, party)) refuse_next(upcall->server, party);
    size_t total = 0;
    pmix_status_t status = inspect(op, party, &total);
    char *data = status == PMIX_SUCCESS && total ? malloc(total) : NULL;
    if (status == PMIX_SUCCESS && total && !data) status = PMIX_ERR_NOMEM;
    size_t at = 0;
    for (int member = 0; data && at < total; member++) {
        size_t size;
        const void *block = convene_result(op, member, &size);
        memcpy(data + at, block, size - TRAILER);
        at += size - TRAILER;
    }
    upcall_finish(upcall, status, data, at);
}

static int gather(struct upcall *upcall) {
    char *block = realloc(upcall->data, upcall->size + TRAILER);
    if (!block) return CONVENE_ENOMEM;
    upcall->data = NULL;
    store32(block + upcall->size, (uint32_t)upcall->status);
    store32(block + upcall->size + 4, (uint32_t)(upcall->party->name >> 32));
    int status =
        convene_allgather(upcall->party->group, block, upcall->size + TRAILER, &upcall->op);
    free(block);
    return status;
}

void fence_start(convene_pmix *server, struct upcall *upcall) {
    /* libpmix forgets a client that it lost before the fence began, and would report success. */
    for (int i = 0; i < party_size(server, upcall); i++)
        if (server->tasks[party_rank(upcall, i)].client == CLIENT_LOST)
            upcall->status = PMIX_ERR_LOST_CONNECTION;
    int status = find_party(server, upcall);
    server_await(server, upcall, status == CONVENE_OK ? gather(upcall) : status, on_gathered);
}

static void refuse_next(convene_pmix *server, struct party *party) {
    struct upcall *upcall = convene_size(party->group) > 1 ? malloc(sizeof *upcall) : NULL;
    if (!upcall) return;
    *upcall = (struct upcall){UPCALL_FENCE, .status = DESERTED, .party = party};
    server_await(server, upcall, gather(upcall), on_gathered);
}

void fence_desert(convene_pmix *server) {
    find_party(server, &(struct upcall){.kind = UPCALL_FENCE});
    for (struct party *party = server->parties; party; party = party->hh.next)
        refuse_next(server, party);
}

void fence_close(convene_pmix *server) {
    struct party *party = server->parties;
    HASH_CLEAR(hh, server->parties);
    for (struct party *next; party; party = next) {
        next = party->hh.next;
        convene_group_free(party->group);
        free(party);
    }
}
