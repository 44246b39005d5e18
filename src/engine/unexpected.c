/* The unexpected queue keeps blocks for operations that this member has not begun. */
#include "engine/collective.h"
#include "engine/flow.h"

struct unexpected *unexpected_find(const convene_group *group, uint64_t number) {
    struct unexpected *queue;
    HASH_FIND_BYHASHVALUE(hh, group->unexpected, &number, sizeof number, (unsigned)number, queue);
    return queue;
}

static struct unexpected *queue_for(convene_group *group, uint64_t number) {
    struct pool *pool = context_pool(group->context);
    struct unexpected *queue = unexpected_find(group, number);
    if (queue || !(queue = pool_zalloc(pool, sizeof *queue))) return queue;
    queue->number = number;
    HASH_ADD_BYHASHVALUE(hh, group->unexpected, number, sizeof number, (unsigned)number, queue);
    if (!TABLE_ADD_FAILED(queue)) return queue;
    pool_free(queue);
    return NULL;
}

struct unexpected *unexpected_take(convene_group *group, uint64_t number) {
    struct unexpected *queue = unexpected_find(group, number);
    if (queue) HASH_DEL(group->unexpected, queue);
    return queue;
}

int unexpected_keep(convene_group *group, struct link *link, const unsigned char *head,
                    const convene_slice *body) {
    struct pool *pool = context_pool(group->context);
    struct unexpected *queue = body ? queue_for(group, load64(head + HEAD_NUMBER)) : NULL;
    struct unexpected_block *block = queue ? pool_alloc(pool, sizeof *block + HEAD_SIZE) : NULL;
    if (!block || slice_keep(pool, body, &block->body) != CONVENE_OK) {
        pool_free(block);
        return CONVENE_ENOMEM;
    }
    block->link = link;
    block->incarnation = link->incarnation;
    block->sessions = link->session + link->peer_session;
    memcpy(block->head, head, HEAD_SIZE);
    DL_APPEND(queue->blocks, block);
    pool_charge(pool, flow_cost(body->size));
    return CONVENE_OK;
}

void unexpected_free(convene_context *context, struct unexpected *queue) {
    if (!queue) return;
    struct unexpected_block *block;
    struct unexpected_block *next;
    DL_FOREACH_SAFE (queue->blocks, block, next) {
        struct link *link = block->link;
        pool_refund(context_pool(context), flow_cost(block->body.size));
        if (!block->head[HEAD_IS_EXPECTED] && block->sessions == link->session + link->peer_session)
            flow_release(context, link, block->body.size);
        slice_drop(&block->body);
        pool_free(block);
    }
    pool_free(queue);
}

void unexpected_drop_unclaimed(convene_group *group) {
    for (struct unexpected *queue = group->unexpected, *next; queue; queue = next) {
        next = queue->hh.next;
        const struct collective *collective = collective_find(group, queue->number);
        if (!collective || collective->has_begun)
            unexpected_free(group->context, unexpected_take(group, queue->number));
    }
}
