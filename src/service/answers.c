/* Turns the answers to a call's multicasts into replies, fates, and members to ask again. */
#include "diagnose/fate.h"
#include "service/call.h"

/* Moves those of `ranks` that the call still awaits to `to`. */
static void take_out(struct call *call, const struct rankset *ranks, struct rankset *to) {
    struct rankset taken = {.pool = to->pool};
    rankset_add_common(&taken, ranks, &call->remaining);
    rankset_add_all(to, &taken);
    call->remaining.failed |= to->failed;
    rankset_remove_all(&call->remaining, &taken);
    order_skip(call, &taken);
    rankset_clear(&taken);
}

static void blame_outcome(struct call *call, const struct tally *tally, enum outcome outcome,
                          convene_fate fate) {
    const unsigned char key[ANSWER_DATA] = {KEY_OUTCOME, (unsigned char)outcome};
    const struct rankset *ranks = tally_get(tally, key, sizeof key);
    rankset_add_common(&call->excuses[outcome], ranks, &call->remaining);
    take_out(call, ranks, &call->fates[fate]);
}

/* Before the last multicast, only members that are down get a fate. */
static void blame_absent(struct call *call, struct tally *tally, const struct rankset *ranks,
                         bool is_last) {
    struct absentees absent;
    absence_complete(&call->op.context->overlay, ranks, tally);
    absentees_find(&absent, tally, ranks);
    const struct rankset *vanished = tally_get(tally, (uint8_t[]){KEY_DOWN, CONVENE_UNKNOWN}, 2);
    rankset_keep_only(&absent.refusing, vanished);
    call->lacks_member |= !rankset_is_empty(&absent.refusing);
    take_out(call, &absent.refusing, &call->fates[CONVENE_UNKNOWN]);
    for (convene_fate fate = 1; fate <= CONVENE_UNKNOWN; fate++) {
        if (is_last || fate == CONVENE_DEAD || fate == CONVENE_LEFT)
            take_out(call, &absent.fates[fate], &call->fates[fate]);
        if (is_last) rankset_add_all(&call->fates[fate], &absent.hinderers[fate]);
    }
    if (is_last) take_out(call, &absent.unasked, &call->unasked);
    call->remaining.failed |= !absentees_clear(&absent);
}

static void take_replies(struct call *call, const struct tally *tally) {
    TALLY_EACH (entry, tally) {
        if (!entry_is_reply(entry)) continue;
        struct rankset fresh = {.pool = tally->pool};
        rankset_add_common(&fresh, &entry->ranks, &call->remaining);
        replies_add(call, entry, &fresh);
        rankset_remove_all(&call->remaining, &fresh);
        /* If the next call was rejected for lack of room, there is room now. */
        if (call->next && call->next->has_set_out && rankset_overlaps(&call->next->unsent, &fresh))
            call_ask_within(call->next, 0);
        rankset_clear(&fresh);
    }
}

static void blame(struct call *call, struct multicast *multicast, bool is_last) {
    struct tally *tally = &multicast->tally;
    struct rankset settled = {.pool = tally->pool};
    blame_outcome(call, tally, OUTCOME_DEAD, CONVENE_DEAD);
    blame_outcome(call, tally, OUTCOME_NO_GROUP, CONVENE_LEFT);
    blame_outcome(call, tally, OUTCOME_LEFT, CONVENE_LEFT);
    TALLY_EACH (entry, tally)
        if (entry->key[0] <= KEY_ABSENT)
            rankset_add_common(&settled, &entry->ranks, &call->remaining);
    if (!rankset_is_empty(&settled)) blame_absent(call, tally, &settled, is_last);
    for (size_t i = call->multicasts.count; i-- > 0 && call->multicasts.items[i] != multicast;)
        rankset_remove_all(&settled, &call->multicasts.items[i]->pending);
    rankset_add_common(&call->unsent, &settled, &call->remaining);
    rankset_clear(&settled);
    if (!is_last) return;
    blame_outcome(call, tally, OUTCOME_NO_HANDLER, CONVENE_LATE);
    blame_outcome(call, tally, OUTCOME_NO_MEMORY, CONVENE_LATE);
    blame_outcome(call, tally, OUTCOME_BUSY, CONVENE_LATE);
    blame_outcome(call, tally, OUTCOME_FULL, CONVENE_LATE);
    blame_outcome(call, tally, OUTCOME_INCOMPLETE, CONVENE_UNKNOWN);
    take_out(call, &call->remaining, &call->fates[CONVENE_UNKNOWN]);
}

void answers_absorb(struct call *call, struct multicast *multicast) {
    struct tally *tally = &multicast->tally;
    bool is_last = multicast == call->last;
    take_replies(call, tally);
    if (is_last && !multicast->is_over) return;
    if (!rankset_is_empty(&call->remaining) && op_is_pending(&call->op) && !tally->failed)
        blame(call, multicast, is_last);
    TALLY_EACH (entry, tally) {
        uint8_t kind = entry->key[0];
        if (kind == KEY_HOST || (is_last && (kind == KEY_NOTE || kind == KEY_ANSWERED)))
            tally_add_all(&call->replies, entry->key, entry->size, &entry->ranks);
    }
    call->remaining.failed |= tally->failed;
    tally_clear(tally);
}

static void write_excuses(const struct call *call, struct text *note) {
    static const char *const texts[OUTCOMES] = {[OUTCOME_NO_HANDLER] = "no handler on",
                                                [OUTCOME_NO_GROUP] = "the group is freed on",
                                                [OUTCOME_NO_MEMORY] = "out of memory on",
                                                [OUTCOME_BUSY] = "no reply yet from the handler on",
                                                [OUTCOME_DEAD] = "a successor runs as",
                                                [OUTCOME_LEFT] = "a shutdown had begun on",
                                                [OUTCOME_FULL] = "the queue of requests is full on",
                                                [OUTCOME_INCOMPLETE] =
                                                    "it had not arrived in full on"};
    for (int outcome = 0; outcome < OUTCOMES; outcome++) {
        if (rankset_is_empty(&call->excuses[outcome])) continue;
        text_add(note, "%s%s ", note->length ? "; " : "", texts[outcome]);
        describe_ranks(&call->excuses[outcome], note);
    }
    describe_notes(&call->replies, call->fates, note);
    if (rankset_is_empty(&call->unasked)) return;
    text_next(note);
    text_add(note, "there was no address or no descriptor for ");
    describe_ranks(&call->unasked, note);
}

void answers_conclude(struct call *call) {
    convene_op *op = &call->op;
    int status = rankset_is_empty(&call->unasked) ? CONVENE_OK : CONVENE_ETIMEDOUT;
    for (int fate = 1; fate < FATES; fate++) {
        if (rankset_is_empty(&call->fates[fate])) continue;
        call->lacks_member |= fate == CONVENE_DEAD || fate == CONVENE_LEFT;
        status = call->lacks_member ? CONVENE_EPEER : CONVENE_ETIMEDOUT;
    }
    if (status == CONVENE_OK) {
        op_succeed(op);
        return;
    }
    char note[REPORT_TEXT_MAX];
    struct text text = text_in(note, sizeof note);
    write_excuses(call, &text);
    const struct tally *tally = &call->replies;
    struct host_names hosts = context_hosts(op->context, &tally);
    struct report *report =
        report_blaming(tally->pool, &(struct op_id){op->group->id, SERIES_REPLY, 0}, status,
                       call->fates, &hosts, note);
    if (report)
        op_fail_by(op, report, "");
    else
        op_fail_without_memory(op);
    report_unref(report);
}
