/* Hands a multicast's targets to forwarders, and routes around those that fail. */
#include "overlay/multicast.h"

/* A member that is cut off from all others must not dial them all. */
enum { SUBTREES_MOST = 4096 };

static bool send_request(struct multicast *multicast, struct link *link,
                         const struct rankset *targets, uint64_t echo) {
    const struct multicast_request *request = &multicast->request;
    struct overlay *overlay = multicast->overlay;
    unsigned char head[MULTICAST_HEAD_MAX];
    size_t head_size = store_multicast_head(
        head,
        &(struct multicast_head){.kind = request->kind,
                                 .origin = multicast->origin,
                                 .id = multicast->id,
                                 .wait = multicast->started_at + request->wait - overlay->loop->now,
                                 .payload_size = request->payload.size,
                                 .restarts = membership_restarts(overlay->membership, link->rank),
                                 .is_revocable = request->is_revocable,
                                 .is_eager = request->is_eager,
                                 .fanout = request->fanout,
                                 .stamp = loop_stamp(overlay->loop),
                                 .echo = echo,
                                 .bulk_id = request->bulk_id,
                                 .bulk_size = request->bulk.size});
    struct writer tail = {.pool = targets->pool};
    wire_encode(&tail, wire_targets, targets);
    convene_slice body[] = {request->payload, tail.bytes};
    struct message *message =
        tail.failed ? NULL : message_new(tail.pool, head, head_size, body, LENGTH_OF(body), NULL);
    slice_drop(&tail.bytes);
    if (message) link_post(link, LANE_CONTROL, message);
    return message;
}

static void ask(struct multicast *multicast, struct subtree *subtree, uint64_t echo) {
    struct rankset targets = {.pool = multicast->pending.pool};
    rankset_add_all(&targets, &subtree->rest);
    rankset_add(&targets, subtree->head);
    rankset_keep_only(&targets, &multicast->pending);
    subtree->is_sent = true;
    subtree->is_finished = rankset_is_empty(&targets);
    struct link *link = link_find(multicast->overlay->links, subtree->head);
    multicast->tally.failed |=
        targets.failed || (!subtree->is_finished && !send_request(multicast, link, &targets, echo));
    rankset_clear(&targets);
}

void subtrees_confirm(struct multicast *multicast, int head, uint64_t echo) {
    for (struct subtree *subtree = multicast->subtrees; subtree; subtree = subtree->next)
        if (subtree->head == head) ask(multicast, subtree, echo);
}

/* Moves the first `count` ranks of `from` to `to`. */
static void take_first(struct rankset *from, int count, struct rankset *to) {
    int last = rankset_nth(from, count - 1);
    for (int i = 0; i < from->length && from->ranges[i].first <= last; i++)
        rankset_add_range(to, from->ranges[i].first, MIN(from->ranges[i].last, last));
    rankset_remove_range(from, 0, last);
}

/* A question to a silent member waits here until that answers a probe. In the link's queue it could
 * not be taken back, and after a long cut the member would serve every round that it has missed. */
static bool waits_for_answer(const struct multicast_request *request) {
    return request->is_revocable ||
           (request->kind < MULTICAST_CALL && request->kind != MULTICAST_REPORTS);
}

/* Other requests must not pile up for a member that is silent for months. */
static bool would_pile_up(const struct link *link) {
    return !link_is_flushed(link, LANE_CONTROL) && link_silence(link) >= LONG_SILENCE;
}

/* While rank 0 is silent, members without addresses each run a diagnosis of their own. If those
 * went on when it returns, every member would dial every other. */
static bool is_held_back(const struct multicast *multicast, const struct link *link) {
    struct overlay *overlay = multicast->overlay;
    return multicast->asker < 0 && multicast->request.kind <= MULTICAST_ACCEPT && link->rank > 0 &&
           !link_has_address(link) && !link_is_open(link) &&
           overlay->owner->directory(overlay->arg) == DIRECTORY_AWAY &&
           link_silence(link_find(overlay->links, 0)) >= multicast->patience;
}

/* `head` answers for the first `count` of `ranks`. It is the first of them, or not among them. */
static void add_subtree(struct multicast *multicast, int head, struct rankset *ranks, int count) {
    struct loop *loop = multicast->overlay->loop;
    struct subtree *subtree = pool_alloc(loop->pool, sizeof *subtree);
    multicast->tally.failed |= !subtree;
    if (!subtree) return;
    *subtree = (struct subtree){.head = head, .rest.pool = loop->pool, .asked_at = loop->now};
    take_first(ranks, count, &subtree->rest);
    LL_PREPEND(multicast->subtrees, subtree);
    multicast->subtree_count++;
    struct link *link = membership_link(multicast->overlay->membership, head);
    bool is_silent = !link || link_silence(link) >= multicast->patience;
    if (link && is_held_back(multicast, link)) {
        subtree->is_held_back = true;
    } else if (link && is_silent && waits_for_answer(&multicast->request)) {
        subtree->silent_since = link->asked_at;
    } else {
        multicast->tally.failed |=
            !link || (!would_pile_up(link) && !send_request(multicast, link, &subtree->rest, 0));
        subtree->is_sent = link;
    }
    rankset_remove(&subtree->rest, head);
    subtree->expect_by = loop->now + multicast->patience;
    if (is_silent) {
        subtree->expect_by = loop->now;
        loop_within(loop, &multicast->timer, 0);
    }
}

/* Returns the next head after `last` that has answered, wrapping around, or NULL if none has. */
static const struct subtree *next_helper(const struct multicast *multicast,
                                         const struct subtree *last) {
    for (int lap = 0; lap < 2; lap++, last = NULL)
        for (const struct subtree *at = last ? last->next : multicast->subtrees; at; at = at->next)
            if (at->has_answered &&
                link_silence(link_find(multicast->overlay->links, at->head)) < multicast->patience)
                return at;
    return NULL;
}

/* Failures come in runs of ranks, as with a lost rack. So large parts that are taken over from a
 * failed forwarder go to members that have answered, which share the work of dialing them. */
void subtrees_fan_out(struct multicast *multicast, struct rankset *ranks) {
    absence_mark_down(multicast, ranks);
    rankset_keep_only(ranks, &multicast->pending);
    int left = rankset_count(ranks);
    int parts = multicast->request.fanout ? multicast->request.fanout : SPAN_FANOUT;
    const struct subtree *helper = NULL;
    for (int count; left > 0 && !ranks->failed; left -= count, parts--) {
        count = (left + parts - 1) / parts;
        bool needs_help = count > SPAN_FANOUT / 2 && !multicast->bulk;
        helper = needs_help ? next_helper(multicast, helper) : NULL;
        add_subtree(multicast, helper ? helper->head : rankset_next(ranks, -1), ranks, count);
    }
    multicast->tally.failed |= ranks->failed;
    rankset_clear(ranks);
}

/* Rank 0 is blamed for the addresses that are missing, so it gets the grace too. */
static bool may_learn_addresses(const struct multicast *multicast, enum directory_state directory) {
    if (directory != DIRECTORY_AWAY) return directory == DIRECTORY_STARTING;
    const struct link *root = link_find(multicast->overlay->links, 0);
    return link_is_open(root) && link_silence(root) < multicast->grace;
}

/* A member gets the grace, or less if it has ignored this member for that long already. One that
 * answers probes, or could only just be dialed, gets longer. */
static bool has_had_its_time(const struct multicast *multicast, const struct subtree *subtree,
                             const struct link *link, enum directory_state directory) {
    const struct loop *loop = multicast->overlay->loop;
    int64_t waited = loop->now - subtree->asked_at;
    if (loop->now < multicast->started_at + multicast->request.wait) return false;
    if (waited >= 3 * multicast->grace) return true;
    if (!link_has_address(link) && may_learn_addresses(multicast, directory)) return false;
    return (waited >= multicast->grace && link_silence(link) >= multicast->patience) ||
           (waited >= multicast->patience && link_silence(link) >= multicast->grace);
}

/* A channel that has only just broken says nothing of its peer, so the next dial gets one tick. */
static bool gets_another_tick(struct subtree *subtree, const struct link *link) {
    if (subtree->had_extra_tick || link->state != LINK_BROKEN || link->attempt.refusal ||
        link_condition(link) != CONVENE_PEER_CANNOT_TELL)
        return false;
    return subtree->had_extra_tick = true;
}

int64_t subtrees_tend(struct multicast *multicast) {
    struct overlay *overlay = multicast->overlay;
    if (!multicast->subtrees || multicast->tally.failed) return CONVENE_NEVER;
    enum directory_state directory = overlay->owner->directory(overlay->arg);
    int64_t now = overlay->loop->now;
    for (struct subtree *subtree = multicast->subtrees; subtree; subtree = subtree->next) {
        struct link *link = link_find(overlay->links, subtree->head);
        bool lacks_address = directory == DIRECTORY_AWAY && !link_has_address(link);
        bool may_fan_out = multicast->subtree_count < SUBTREES_MOST && !lacks_address;
        absence_mark_down(multicast, RANKSET_OF(link->rank));
        if (subtree->is_held_back) {
            multicast->tally.failed |= !is_held_back(multicast, link);
            if (multicast->tally.failed) break;
        } else if (!subtree->is_sent && link->asked_at != subtree->silent_since) {
            ask(multicast, subtree, 0);
        }
        if (rankset_has(&multicast->pending, subtree->head)) {
            link_probe(link);
            if (has_had_its_time(multicast, subtree, link, directory) &&
                !gets_another_tick(subtree, link)) {
                absence_mark(multicast, absence_of(overlay, link, &multicast->tally),
                             RANKSET_OF(link->rank));
                absence_add_host(&multicast->tally, link->rank, link->host);
            }
        }
        if (now < subtree->expect_by && !membership_is_down(overlay->membership, link->rank))
            continue;
        if (may_fan_out) {
            subtrees_fan_out(multicast, &subtree->rest);
            if (multicast->tally.failed) break;
        } else if (!rankset_has(&multicast->pending, subtree->head)) {
            rankset_keep_only(&subtree->rest, &multicast->pending);
            absence_mark(multicast, lacks_address ? ABSENT_UNASKED : ABSENT_CANNOT_TELL,
                         &subtree->rest);
        }
    }
    int64_t due = CONVENE_NEVER;
    for (const struct subtree *subtree = multicast->subtrees; subtree; subtree = subtree->next) {
        if (!subtree->is_sent) due = MIN(due, now + overlay->loop->timing.grace);
        if (!rankset_is_empty(&subtree->rest) &&
            (subtree->expect_by > now || subtree->asked_at == now))
            due = MIN(due, MAX(subtree->expect_by, now + 1));
    }
    return due;
}

void subtrees_on_answer(struct multicast *multicast, int head, int64_t next_within) {
    const struct loop *loop = multicast->overlay->loop;
    for (struct subtree *subtree = multicast->subtrees; subtree; subtree = subtree->next) {
        if (subtree->head != head) continue;
        subtree->has_answered |= subtree->asked_at == multicast->started_at;
        subtree->is_finished = !next_within && !rankset_has(&multicast->pending, head) &&
                               !rankset_overlaps(&multicast->pending, &subtree->rest);
        subtree->expect_by = MAX(subtree->expect_by, loop->now + next_within + multicast->patience);
    }
}

void subtrees_free(struct multicast *multicast) {
    for (struct subtree *subtree; (subtree = multicast->subtrees); pool_free(subtree)) {
        multicast->subtrees = subtree->next;
        rankset_clear(&subtree->rest);
    }
}
