/* Withdraws multicasts. A withdrawal follows its request on the same lane. But a request that lay
 * in a socket while this member was stopped or cut off would be acted on before its withdrawal is
 * read. So a request carries its sender's clock, and one that is not recent is sent back, for the
 * sender to repeat if it still stands. Clocks need not agree, since each link knows by how much its
 * peer's differs. */
#include "overlay/multicast.h"

/* Two clocks are assumed to drift apart by at most one part in this many. */
enum { DRIFT = 4096 };

int post_numbers(struct link *link, uint8_t type, uint64_t id, uint64_t first, uint64_t second,
                 const convene_slice *body) {
    unsigned char head[NUMBERS_SIZE] = {type};
    store64(head + NUMBERS_ID, id);
    store64(head + NUMBERS_FIRST, first);
    store64(head + NUMBERS_SECOND, second);
    struct message *message =
        message_new(link->links->loop->pool, head, sizeof head, body, body != NULL, NULL);
    if (!message) return CONVENE_ENOMEM;
    link_post(link, body ? LANE_DATA : LANE_CONTROL, message);
    return CONVENE_OK;
}

void revoke_read_clock(struct link *link, uint64_t stamp) {
    link->lag_read_at = loop_stamp(link->links->loop);
    link->clock_lag = link->lag_read_at - stamp;
}

int64_t revoke_age(struct link *link, const struct multicast_head *head) {
    const struct loop *loop = link->links->loop;
    uint64_t now = loop_stamp(loop);
    if (head->echo && (int64_t)(now - head->echo) >= 0) {
        int64_t round_trip = (int64_t)(now - head->echo);
        if (round_trip <= loop->timing.patience) revoke_read_clock(link, head->stamp);
        return round_trip;
    }
    uint64_t doubt = (now - link->lag_read_at) / DRIFT;
    int64_t age = (int64_t)(now - head->stamp - link->clock_lag + doubt);
    if (age <= (int64_t)doubt) revoke_read_clock(link, head->stamp);
    return age <= loop->timing.watch ? MAX(age, 0) : -1;
}

/* A member that forwards further subtrees for its asker has several multicasts with one id. */
static void on_withdraw(struct overlay *overlay, const struct link *link, uint64_t id) {
    for (;;) {
        struct multicast *multicast;
        HASH_FIND(by_asker, overlay->revocable, &id, sizeof id, multicast);
        if (!multicast || multicast->asker != link->rank) return;
        multicast_withdraw(multicast);
    }
}

int revoke_on_message(struct overlay *overlay, struct link *link, const struct arrival *arrival) {
    if (arrival->head_size < NUMBERS_SIZE) return CONVENE_EPROTOCOL;
    uint8_t type = arrival->head[0];
    uint64_t id = load64(arrival->head + NUMBERS_ID);
    uint64_t first = load64(arrival->head + NUMBERS_FIRST);
    if (type == MESSAGE_SEGMENT)
        return arrival->body ? bulk_on_segment(overlay, id, first, *arrival->body) : CONVENE_ENOMEM;
    if (type == MESSAGE_WITHDRAW) {
        on_withdraw(overlay, link, id);
        return CONVENE_OK;
    }
    struct multicast *multicast;
    HASH_FIND(hh, overlay->multicasts, &id, sizeof id, multicast);
    if (!multicast || !multicast->request.is_revocable) return CONVENE_OK;
    if (type == MESSAGE_OUTDATED)
        subtrees_confirm(multicast, link->rank, first);
    else if (multicast->bulk)
        bulk_on_pull(multicast, link->rank, first, load64(arrival->head + NUMBERS_SECOND));
    return CONVENE_OK;
}
