#include "service/mailbox.h"

#include "engine/flow.h"

/* This many idle queues are kept, so that a regular exchange allocates none. */
enum { QUEUES_KEPT = 64 };

static unsigned hash_of(struct queue_key key) {
    return (unsigned)hash_mix(key.tag, (uint32_t)key.rank);
}

struct queue *queue_find(const struct mailbox *mailbox, uint32_t tag, int rank) {
    struct queue_key key = {tag, rank};
    struct queue *queue;
    HASH_FIND_BYHASHVALUE(hh, mailbox->queues, &key, sizeof key, hash_of(key), queue);
    return queue;
}

struct queue *queue_of(struct mailbox *mailbox, uint32_t tag, int rank) {
    struct pool *pool = context_pool(mailbox->home->context);
    struct queue *queue = queue_find(mailbox, tag, rank);
    if (queue || !(queue = pool_alloc(pool, sizeof *queue))) return queue;
    *queue = (struct queue){.key = {tag, rank}, .mailbox = mailbox};
    HASH_ADD_BYHASHVALUE(hh, mailbox->queues, key, sizeof queue->key, hash_of(queue->key), queue);
    if (!TABLE_ADD_FAILED(queue)) return queue;
    pool_free(queue);
    return NULL;
}

static bool is_idle(const struct queue *queue) {
    return !queue->held && !queue->owes_offer && !queue->receives && !queue->kept &&
           !queue->offer && !queue->offer_count;
}

static void queue_free(struct queue *queue) {
    HASH_DEL(queue->mailbox->queues, queue);
    pool_free(queue);
}

void mailbox_tidy(struct mailbox *mailbox) {
    if (HASH_COUNT(mailbox->queues) < mailbox->tidy_at) return;
    for (struct queue *queue = mailbox->queues, *next; queue; queue = next) {
        next = queue->hh.next;
        if (is_idle(queue)) queue_free(queue);
    }
    mailbox->tidy_at = 2 * HASH_COUNT(mailbox->queues) + QUEUES_KEPT;
}

#define QUEUES_EACH(queue, mailbox) \
    for (struct queue *queue = (mailbox)->queues; (queue); (queue) = (queue)->hh.next)

static void review(struct timer *timer) {
    QUEUES_EACH (queue, CONTAINER_OF(timer, struct mailbox, review)) {
        sends_review(queue);
        receives_review(queue);
    }
}

void mailbox_review_within(struct mailbox *mailbox, int64_t delay) {
    loop_within(&mailbox->home->context->loop, &mailbox->review, delay);
}

static void mailbox_free(struct group_services *home) {
    struct mailbox *mailbox = home->mailbox;
    QUEUES_EACH (queue, mailbox) {
        sends_on_ended(queue);
        receives_close(queue);
    }
    while (mailbox->queues) queue_free(mailbox->queues);
    timer_stop(&mailbox->review);
    pool_free(mailbox);
    home->mailbox = NULL;
}

struct mailbox *mailbox_of(struct group_services *home) {
    if (!home || home->mailbox) return home ? home->mailbox : NULL;
    home->mailbox = pool_alloc(context_pool(home->context), sizeof *home->mailbox);
    if (!home->mailbox) return NULL;
    *home->mailbox = (struct mailbox){.home = home, .tidy_at = QUEUES_KEPT, .review.fire = review};
    home->free_part[PART_MAILBOX] = mailbox_free;
    return home->mailbox;
}

/* An offer takes the data lane, to keep its place among the messages. An answer takes the control
 * lane, to follow the credit that it relies on. */
bool mailbox_signal(struct link *link, const struct group_id *group, uint8_t type,
                    const struct tagged *tagged) {
    if (!link) return false;
    unsigned char head[TAGGED_HEAD_SIZE];
    store_tagged(head, type, group, tagged);
    struct message *message =
        message_new(link->links->loop->pool, head, sizeof head, NULL, 0, NULL);
    if (message) link_post(link, type == MESSAGE_TAGGED_OFFER ? LANE_DATA : LANE_CONTROL, message);
    return message;
}

static int on_tagged(struct mailbox *mailbox, struct link *link, const struct arrival *arrival,
                     convene_context *context) {
    struct envelope envelope = {.has_credit = !arrival->head[HEAD_IS_EXPECTED],
                                .is_notice = arrival->head[0] == MESSAGE_TAGGED_NOTICE};
    bool is_kept = false;
    int status = flow_check(link, arrival->head, arrival->size);
    if (status == CONVENE_OK && mailbox)
        status = receives_on_message(mailbox, link, load_tagged(arrival->head).tag, envelope,
                                     arrival->body, &is_kept);
    if (status == CONVENE_OK) flow_on_block(context, link, arrival->head, arrival->size, is_kept);
    return status;
}

static int on_message(convene_context *context, struct link *link, const struct arrival *arrival) {
    if (arrival->head_size < TAGGED_HEAD_SIZE) return CONVENE_EPROTOCOL;
    struct group_id id;
    struct group_services *home = NULL;
    int status = service_group(arrival, &id);
    if (status == CONVENE_OK) status = services_expect(context, &id, &home);
    if (status != CONVENE_OK) return status;
    struct mailbox *mailbox = mailbox_of(home);
    if (home && !mailbox) return CONVENE_ENOMEM;
    if (mailbox) mailbox_tidy(mailbox);
    uint8_t type = arrival->head[0];
    if (type <= MESSAGE_TAGGED_NOTICE) return on_tagged(mailbox, link, arrival, context);

    struct tagged tagged = load_tagged(arrival->head);
    if (type == MESSAGE_TAGGED_OFFER && mailbox) return receives_on_offer(mailbox, link, &tagged);
    if (type == MESSAGE_TAGGED_OFFER)
        return mailbox_signal(link, &id, MESSAGE_TAGGED_REFUSAL, &tagged) ? CONVENE_OK
                                                                          : CONVENE_ENOMEM;
    struct queue *queue = mailbox ? queue_find(mailbox, tagged.tag, link->rank) : NULL;
    if (queue && queue->offered && queue->offered == tagged.serial) sends_on_answer(queue, type);
    return CONVENE_OK;
}

static void on_ended(convene_context *context, struct link *link) {
    HOMES_EACH (home, context) {
        if (!home->mailbox) continue;
        QUEUES_EACH (queue, home->mailbox) {
            if (queue->key.rank != link->rank) continue;
            sends_on_ended(queue);
            receives_on_ended(queue);
        }
    }
}

const struct service mailbox_service = {.first_type = MESSAGE_TAGGED,
                                        .last_type = MESSAGE_TAGGED_REFUSAL,
                                        .on_message = on_message,
                                        .on_ended = on_ended};
