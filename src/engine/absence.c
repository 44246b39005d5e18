/* Why a member gave a sweep no answer, as the one that asked it sees it. */
#include "engine/branch.h"

enum { HOSTS_MOST = 256 };

static void add_absent(struct sweep *sweep, enum absence absence, const struct rankset *ranks) {
    tally_add_all(&sweep->tally, (unsigned char[]){KEY_ABSENT, (unsigned char)absence}, 2, ranks);
    rankset_remove_all(&sweep->pending, ranks);
}

void sweep_add_host(convene_context *context, struct tally *tally, int rank) {
    char key[1 + LINK_HOST_MAX] = {KEY_HOST};
    if (HASH_COUNT(tally->entries) < HOSTS_MOST && wireup_host(&context->wireup, rank, key + 1))
        tally_add(tally, key, 1 + strlen(key + 1), rank);
}

static void mark_absent(struct sweep *sweep, enum absence absence, int rank) {
    struct range one = {rank, rank};
    add_absent(sweep, absence, &(struct rankset){.ranges = &one, .length = 1});
    if (absence != ABSENT_UNASKED) sweep_add_host(sweep->context, &sweep->tally, rank);
}

void absences_mark_gone(struct sweep *sweep, int rank) {
    convene_fate fate = wireup_fate(&sweep->context->wireup, rank);
    mark_absent(sweep,
                fate == CONVENE_LEFT   ? ABSENT_LEFT
                : fate == CONVENE_DEAD ? ABSENT_DEAD
                                       : ABSENT_VANISHED,
                rank);
}

void absences_skip_the_gone(struct sweep *sweep) {
    const struct wireup *wireup = &sweep->context->wireup;
    const struct rankset *sets[] = {&wireup->roster.left, &wireup->roster.dead,
                                    &wireup->roster.gone};
    const enum absence absences[] = {ABSENT_LEFT, ABSENT_DEAD, ABSENT_VANISHED};
    for (size_t i = 0; i < LENGTH_OF(sets); i++) {
        struct rankset gone = {.pool = sweep->pending.pool};
        rankset_add_all(&gone, sets[i]);
        rankset_keep_only(&gone, &sweep->pending);
        add_absent(sweep, absences[i], &gone);
        rankset_clear(&gone);
    }
}

static enum absence absence_of_silent(const struct sweep *sweep, int rank) {
    const struct link *link = link_find(&sweep->context->wireup.links, rank);
    if (!link) return ABSENT_UNASKED;
    if (link->refusal >= REFUSAL_VERSION && !link_is_open(link))
        return link->refusal < REFUSAL_DUPLICATE ? ABSENT_MISFIT : ABSENT_UNASKED;
    if (link_silence(link) < sweep->request.least_wait) return ABSENT_UNASKED;
    if (link_is_open(link) && link_silence(link) < SWEEP_MARGIN)
        return ABSENT_SILENT; /* only slow */
    if (!link_is_open(link) && !link->paths[ROUTE_BASE].address &&
        sweep->context->settings.source != WIREUP_BY_RANK)
        return !sweep->was_cut_off && wireup_would_know(&sweep->context->wireup) ? ABSENT_UNLISTED
                                                                                 : ABSENT_UNASKED;
    switch (link_condition(link)) {
    case CONVENE_PEER_REFUSED: return ABSENT_REFUSED;
    case CONVENE_PEER_SILENT: return ABSENT_SILENT;
    case CONVENE_PEER_NO_ANSWER: return ABSENT_NO_ANSWER;
    default: return ABSENT_CANNOT_TELL;
    }
}

void absences_close(struct sweep *sweep) {
    int self = sweep->context->settings.rank;
    if (rankset_has(&sweep->pending, self)) mark_absent(sweep, ABSENT_SILENT, self);
    for (struct branch *branch = sweep->branches; branch; branch = branch->next)
        if (rankset_has(&sweep->pending, branch->head))
            mark_absent(sweep, absence_of_silent(sweep, branch->head), branch->head);
    tally_add_all(&sweep->tally, (unsigned char[]){KEY_ABSENT, ABSENT_UNASKED}, 2, &sweep->pending);
    rankset_clear(&sweep->pending);
}

void sweep_absent(const struct tally *tally, enum absence absence, struct rankset *ranks) {
    struct rankset absent = {.pool = ranks->pool};
    rankset_add_all(&absent,
                    tally_get(tally, (unsigned char[]){KEY_ABSENT, (unsigned char)absence}, 2));
    rankset_remove_all(&absent, tally_get(tally, (unsigned char[]){KEY_ANSWERED}, 1));
    rankset_add_all(ranks, &absent);
    rankset_clear(&absent);
}
