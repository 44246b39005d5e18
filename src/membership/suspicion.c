/* Decides when a suspicion is believed. A suspected member hears of it by gossip, and refutes it if
 * it runs. Each other member believes a suspicion only after it has stood for a heartbeat by its
 * own clock. So the suspicions of a member that was itself slow or cut off mislead nobody.
 *
 * Invariant: `aging` and `believed` are disjoint parts of `suspected`. */
#include "membership/membership.h"

static void age_the_rest(struct membership *membership) {
    struct suspicions *suspicion = &membership->suspicion;
    struct loop *loop = membership->links->loop;
    rankset_add_all(&suspicion->aging, &suspicion->suspected);
    rankset_remove_all(&suspicion->aging, &suspicion->believed);
    if (!rankset_is_empty(&suspicion->aging))
        loop_after(loop, &suspicion->timer,
                   loop->timing.heartbeat ? loop->timing.heartbeat : loop->timing.dead_after);
    membership_check_memory(membership, suspicion->suspected.failed || suspicion->aging.failed ||
                                            suspicion->believed.failed);
}

static void believe(struct timer *timer) {
    struct membership *membership = CONTAINER_OF(timer, struct membership, suspicion.timer);
    struct suspicions *suspicion = &membership->suspicion;
    rankset_add_all(&suspicion->believed, &suspicion->aging);
    membership->owner->on_event(membership->arg, CONVENE_EVENT_SUSPECTED, &suspicion->aging);
    rankset_clear(&suspicion->aging);
    age_the_rest(membership);
}

void suspicions_init(struct suspicions *suspicion, struct pool *pool) {
    *suspicion = (struct suspicions){
        .suspected.pool = pool, .aging.pool = pool, .believed.pool = pool, .timer.fire = believe};
}

void suspicions_free(struct suspicions *suspicion) {
    timer_stop(&suspicion->timer);
    rankset_clear(&suspicion->suspected);
    rankset_clear(&suspicion->aging);
    rankset_clear(&suspicion->believed);
}

void suspicions_update(struct membership *membership, const struct member_record *record,
                       const struct rankset *ranks, const struct rankset *restarted) {
    struct suspicions *suspicion = &membership->suspicion;
    bool is_suspicion = record->state == MEMBER_SUSPECTED;
    if (!is_suspicion && !rankset_overlaps(ranks, &suspicion->suspected)) return;
    rankset_remove_all(&suspicion->aging, ranks);
    if (is_suspicion) {
        rankset_add_all(&suspicion->suspected, ranks);
        rankset_remove(&suspicion->suspected, membership_rank(membership));
    } else {
        struct rankset recovered = {.pool = suspicion->believed.pool};
        if (record->state == MEMBER_ALIVE)
            rankset_add_common(&recovered, ranks, &suspicion->believed);
        rankset_remove_all(&recovered, restarted);
        rankset_remove_all(&suspicion->suspected, ranks);
        rankset_remove_all(&suspicion->believed, ranks);
        if (!rankset_is_empty(&recovered))
            membership->owner->on_event(membership->arg, CONVENE_EVENT_RECOVERED, &recovered);
        rankset_clear(&recovered);
    }
    if (!rankset_is_empty(&suspicion->aging)) return;
    timer_stop(&suspicion->timer);
    age_the_rest(membership);
}
