/* What has come for operations that this member has not begun. */
#include "engine/collective.h"
#include "engine/flow.h"

struct round *round_find(const convene_group *group, uint64_t number) {
    struct round *round;
    HASH_FIND_BYHASHVALUE(hh, group->rounds, &number, sizeof number, (unsigned)number, round);
    return round;
}

struct round *round_get(convene_group *group, uint64_t number) {
    struct pool *pool = context_pool(group->context);
    struct round *round = round_find(group, number);
    if (round) return round;
    round = pool_zalloc(pool, sizeof *round);
    if (!round) return NULL;
    round->number = number;
    HASH_ADD_BYHASHVALUE(hh, group->rounds, number, sizeof number, (unsigned)number, round);
    if (!TABLE_ADD_FAILED(round)) return round;
    pool_free(round);
    return NULL;
}

struct round *round_take(convene_group *group, uint64_t number) {
    struct round *round = round_find(group, number);
    if (round) HASH_DEL(group->rounds, round);
    return round;
}

int round_keep(convene_context *context, convene_group *group, struct link *link,
               const unsigned char *head, const convene_slice *body) {
    struct pool *pool = context_pool(context);
    struct round *round = body ? round_get(group, load64(head + HEAD_NUMBER)) : NULL;
    struct early *early = round ? pool_alloc(pool, sizeof *early + HEAD_SIZE) : NULL;
    if (!early || slice_keep(pool, body, &early->body) != CONVENE_OK) {
        pool_free(early);
        return CONVENE_ENOMEM;
    }
    early->link = link;
    early->incarnation = link->incarnation;
    memcpy(early->head, head, HEAD_SIZE);
    DL_APPEND(round->messages, early);
    pool_charge(pool, flow_cost(body->size));
    return CONVENE_OK;
}

void round_free(convene_context *context, struct round *round) {
    if (!round) return;
    struct early *early;
    struct early *next;
    DL_FOREACH_SAFE (round->messages, early, next) {
        pool_refund(context_pool(context), flow_cost(early->body.size));
        if (!early->head[HEAD_IS_EXPECTED] && early->incarnation == early->link->incarnation)
            flow_release(context, early->link, early->body.size);
        slice_drop(&early->body);
        pool_free(early);
    }
    verdict_unref(round->verdict);
    pool_free(round);
}

void rounds_drop_unclaimed(convene_group *group) {
    for (struct round *round = group->rounds, *next; round; round = next) {
        next = round->hh.next;
        const struct collective *collective = collective_find(group, round->number);
        if (!collective || collective->has_begun)
            round_free(group->context, round_take(group, round->number));
    }
}
