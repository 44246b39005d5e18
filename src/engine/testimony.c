#include "engine/testimony.h"

#include "engine/flow.h"
#include "engine/rollcall.h"

enum { NAMED_MOST = 32 };

struct witness {
    convene_context *context;
    const struct docket *docket;
    struct tally *tally;
};

static void say_of(const struct witness *witness, unsigned char what, const struct rankset *ranks) {
    tally_add_all(witness->tally, &what, 1, ranks);
}

static void say_of_one(const struct witness *witness, unsigned char what, int rank) {
    tally_add(witness->tally, &what, 1, rank);
}

static void say(const struct witness *witness, unsigned char what) {
    say_of_one(witness, what, witness->context->settings.rank);
}

/* `call` may be NULL. */
static void say_called_of(const struct witness *witness, const unsigned char *call,
                          const struct rankset *ranks) {
    unsigned char key[1 + CALL_SIZE] = {SAID_CALLED};
    if (call) memcpy(key + 1, call, CALL_SIZE);
    tally_add_all(witness->tally, key, call ? sizeof key : 1, ranks);
}

static void say_called(const struct witness *witness, const unsigned char *call) {
    struct range self = {witness->context->settings.rank, witness->context->settings.rank};
    say_called_of(witness, call, &(struct rankset){.ranges = &self, .length = 1});
}

static void say_note(const struct witness *witness, int about, const char *line) {
    char key[300] = {SAID_NOTE};
    error_printable(key + 1, sizeof key - 1, line, strlen(line));
    tally_add(witness->tally, key, strlen(key), about);
}

static void say_verdict(const struct witness *witness, unsigned char what,
                        const struct verdict *verdict) {
    struct writer key = {.pool = witness->tally->pool};
    write_u8(&key, what);
    write_verdict(&key, verdict);
    witness->tally->failed |= key.failed;
    if (!key.failed)
        tally_add(witness->tally, key.bytes.data, key.bytes.size, witness->context->settings.rank);
    slice_drop(&key.bytes);
}

static void say_of_awaited(const struct witness *witness, int rank) {
    convene_context *context = witness->context;
    struct wireup *wireup = &context->wireup;
    const struct link *link = link_find(&wireup->links, rank);
    if (wireup_is_gone(wireup, rank)) {
        say_of_one(witness, SAID_MISSED, rank);
    } else if (rank > 0 && wireup_is_cut_off(wireup) &&
               !(link && link->paths[ROUTE_BASE].address)) {
        say_note(witness, rank, NO_ADDRESSES);
        return;
    } else if (link && link_silence(link) >= sweep_patience(context)) {
        bool is_unlisted = !link->paths[ROUTE_BASE].address && wireup_would_know(wireup);
        say_of_one(witness, is_unlisted ? SAID_UNSEEN : SAID_CUT, rank);
        if (link->cause && !link_is_open(link)) say_note(witness, rank, link->cause);
    } else if (link && context->wireup.links.options.direct_only && link->cause &&
               !link->paths[ROUTE_DIRECT].open) {
        say_of_one(witness, SAID_CUT, rank);
        say_note(witness, rank, link->cause);
    } else {
        return;
    }
    sweep_add_host(context, witness->tally, rank);
}

static void say_pending(const struct witness *witness, const struct collective *collective) {
    struct rankset ranks = {.pool = witness->tally->pool};
    say_called(witness, collective->call);
    collective_vouched(collective, &ranks);
    say_of(witness, SAID_VOUCHED, &ranks);
    rankset_clear(&ranks);
    collective_awaited(collective, &ranks);
    say_of(witness, SAID_AWAITED, &ranks);
    RANKSET_EACH (rank, &ranks) say_of_awaited(witness, rank);
    rankset_clear(&ranks);
}

/* A `time` of 0 means never. */
static bool is_recent(const convene_context *context, int64_t time) {
    return time && context->loop.now - time < sweep_patience(context);
}

/* It waits in some operation, or has only just been let out of one. */
static bool is_held_up(const convene_context *context, const convene_op *other_than) {
    for (const convene_op *op = context->pending; op; op = op->next)
        if (op->class && op->class->blocks && op != other_than && !op->is_detached) return true;
    return is_recent(context, context->failed_at);
}

/* The operation waits, through this member, for whoever holds this member up. */
static void say_holders(const struct witness *witness, const convene_group *group) {
    struct rankset awaited = {.pool = witness->tally->pool};
    const struct collective *oldest = !group           ? NULL
                                      : group->pending ? group->pending
                                                       : group->newest;
    if (!oldest || oldest->number >= witness->docket->number || oldest->op.is_detached) return;
    say(witness, SAID_HELD);
    collective_awaited(oldest, &awaited);
    rankset_remove_all(&awaited, &witness->context->wireup.roster.gone);
    say_of(witness, SAID_AWAITED, &awaited);
    RANKSET_EACH (rank, &awaited) say_of_awaited(witness, rank);
    rankset_clear(&awaited);
}

/* As its goodbye is about to. */
static void say_leaving(const struct witness *witness) {
    say(witness, SAID_LEFT);
    say(witness, SAID_LEFT_UNFINISHED);
    if (witness->context->failed_at) say(witness, SAID_LEFT_AFTER_FAILURE);
}

/* Another operation kept it waiting until it was too late to begin `op`, or until just now. */
static bool comes_from_a_wait(const convene_context *context, const convene_op *op) {
    if (!op) return is_recent(context, context->let_out_at);
    return context->waited_at &&
           op->started_at - context->waited_at <= WATCH_MOST + context->settings.grace;
}

static void say_not_called(const struct witness *witness, const convene_group *group,
                           const convene_op *op) {
    const convene_context *context = witness->context;
    if (context->state != CONTEXT_RUNNING) {
        say_leaving(witness);
        return;
    }
    say_holders(witness, group);
    bool was_held = comes_from_a_wait(context, op);
    if (was_held) say(witness, SAID_HELD);
    say(witness, was_held || is_held_up(context, op) ? SAID_BLOCKED : SAID_IDLE);
    sweep_add_host(witness->context, witness->tally, witness->context->settings.rank);
}

/* Of those who got so far: whether they finished, and which call they made, if it is among these.
 */
static bool say_progress(const struct witness *witness, const struct rankset *ranks,
                         uint64_t unfinished, const void *calls, size_t call_count) {
    if (unfinished <= witness->docket->number) return false;
    uint64_t age = unfinished - 1 - witness->docket->number;
    if (age < call_count)
        say_called_of(witness, (const unsigned char *)calls + age * CALL_SIZE, ranks);
    return true;
}

static void say_freed(const struct witness *witness) {
    const convene_context *context = witness->context;
    struct range self = {context->settings.rank, context->settings.rank};
    for (const struct group_progress *progress = context->recent_groups;
         progress < context->recent_groups + RECENT_GROUPS; progress++) {
        if (progress->group != group_id_hash(&witness->docket->group) ||
            !say_progress(witness, &(struct rankset){.ranges = &self, .length = 1},
                          progress->unfinished, progress->calls, progress->call_count))
            continue;
        say_called(witness, NULL);
        return;
    }
    if (context->state == CONTEXT_RUNNING)
        say(witness, SAID_FREED);
    else
        say_leaving(witness);
}

static void say_own_state(const struct witness *witness) {
    convene_context *context = witness->context;
    const struct docket *docket = witness->docket;
    const convene_group *group = group_find(context, &docket->group);
    const convene_op *op = ruling_pending_op(context, docket);
    const struct group_id *id = &docket->group;
    if (!group && id->generation < generation_next(context, id->base, id->tag)) {
        say_freed(witness);
    } else if (docket_is_shrink(docket)) {
        if (op)
            say_called(witness, NULL);
        else
            say_not_called(witness, group, NULL);
    } else if (op && !((const struct collective *)op)->is_late) {
        say_pending(witness, (const struct collective *)op);
    } else if (group && docket->number >= group->cut_short) {
        say_leaving(witness);
    } else if (!op && group && docket->number < group->started) {
        say_called(witness, group_call(group, docket->number));
        say(witness, SAID_FINISHED);
    } else {
        say_not_called(witness, group, op);
    }
    const struct round *round = group ? round_find(group, docket->number) : NULL;
    for (const struct early *early = round ? round->messages : NULL; early; early = early->next)
        say_of_one(witness, SAID_VOUCHED, early->link->rank);
}

static void say_farewell(void *arg, const struct rankset *ranks, struct reader farewell) {
    const struct witness *witness = arg;
    bool after_failure = read_u8(&farewell);
    unsigned char what = SAID_LEFT;
    while (farewell.left > 0 && !farewell.failed) {
        uint64_t group = read_u64(&farewell);
        uint64_t unfinished = read_u64(&farewell);
        size_t size;
        const unsigned char *calls = read_blob(&farewell, &size);
        if (farewell.failed || group != group_id_hash(&witness->docket->group)) continue;
        what = say_progress(witness, ranks, unfinished, calls, size / CALL_SIZE)
                   ? SAID_LEFT_FINISHED
                   : SAID_LEFT_UNFINISHED;
    }
    say_of(witness, SAID_LEFT, ranks);
    say_of(witness, what, ranks);
    if (after_failure) say_of(witness, SAID_LEFT_AFTER_FAILURE, ranks);
}

static void say_goodbyes(struct witness *witness) {
    wireup_farewells(&witness->context->wireup, say_farewell, witness);
    LINKS_EACH (link, &witness->context->wireup.links)
        if (link->has_parted) say_of_one(witness, SAID_PARTED, link->rank);
}

static void say_roster(struct witness *witness) {
    struct wireup *wireup = &witness->context->wireup;
    struct rankset joined = {.pool = witness->tally->pool};
    struct rankset unseen = {.pool = witness->tally->pool};
    wireup_joined(wireup, &joined, &unseen);
    say_of(witness, SAID_JOINED, &joined);
    /* Those that tried before this member listened, or while it was away, take a moment to try
     * again. */
    if (witness->context->loop.now - witness->context->attentive_since >=
        witness->context->settings.grace)
        say_of(witness, SAID_UNSEEN, &unseen);
    for (size_t i = 0; i < RECENT_VERDICTS && witness->context->verdicts[i]; i++)
        if (wireup_is_cut_off(wireup))
            say_of(witness, SAID_UNSEEN, &witness->context->verdicts[i]->fates[CONVENE_UNSEEN]);
    rankset_clear(&joined);
    rankset_clear(&unseen);
    say_of(witness, SAID_MISFIT, &wireup->roster.misfits);
    say_of(witness, SAID_DEAD, &wireup->roster.dead);
    say_goodbyes(witness);
    int named = 0;
    LINKS_EACH (link, &wireup->links)
        if (link->is_ended && link->host && named++ < NAMED_MOST)
            sweep_add_host(witness->context, witness->tally, link->rank);
    if (!wireup_is_settled(wireup) && wireup->links.last_refusal)
        say_note(witness, witness->context->settings.rank, wireup->links.last_refusal);
    if (wireup->links.starvation)
        say_note(witness, witness->context->settings.rank, wireup->links.starvation);
    if (source_obstacle(wireup->source))
        say_note(witness, witness->context->settings.rank, source_obstacle(wireup->source));
}

void testify_again(convene_context *context, const struct docket *docket,
                   const struct verdict *refused, struct tally *tally) {
    struct witness witness = {context, docket, tally};
    if (refused) say_verdict(&witness, SAID_REFUSED, refused);
    say_goodbyes(&witness);
}

void testify(convene_context *context, const struct docket *docket, const struct verdict *refused,
             struct tally *tally) {
    struct witness witness = {context, docket, tally};
    const struct verdict *verdict = ruling_find(context, docket);
    if (verdict) {
        say_verdict(&witness, SAID_VERDICT, verdict);
        return;
    }
    const convene_group *group = group_find(context, &docket->group);
    if (group && !rankset_is_empty(&group->restarted) && !docket_is_shrink(docket)) {
        struct verdict *own = verdict_on_restart(group, docket->number);
        tally->failed |= !own;
        if (own) say_verdict(&witness, SAID_VERDICT, own);
        verdict_unref(own);
        return;
    }
    if (refused) say_verdict(&witness, SAID_REFUSED, refused);
    say_own_state(&witness);
    say_roster(&witness);
}
