/* Makes the leave record, which says how far a member got, and reads such records in a
 * diagnosis. */
#include "engine/diagnosis.h"

enum { FAILURES_LEFT = 8 };

bool progress_report(const struct progress *progress, const struct op_id *id,
                     const struct rankset *ranks, struct tally *tally) {
    if (index_distance(progress->unstarted, id->index) >= 0) return false;
    const unsigned char *call = history_find(progress->runs, id->index);
    unsigned char key[1 + CALL_SIZE] = {KEY_CALL};
    if (call) {
        memcpy(key + 1, call, CALL_SIZE);
        tally_add_all(tally, key, sizeof key, ranks);
    }
    bool has_finished = index_distance(progress->unfinished, id->index) < 0 ||
                        index_distance(progress->finished_again, id->index) >= 0 ||
                        !(progress->cut_short >> id->index % 64 & 1);
    if (has_finished) tally_say(tally, KEY_FINISHED, ranks);
    if (has_finished && index_distance(progress->unsuccessful, id->index) >= 0)
        tally_say(tally, KEY_FAILED, ranks);
    return has_finished;
}

bool progress_may_hide_decision(const struct progress *progress, const struct op_id *id) {
    return id->series == SERIES_SHRINK &&
           (!progress || index_distance(progress->undecided, id->index) < 0);
}

static void report_leave_record(convene_context *context, struct view *view,
                                struct leave_record record, const struct rankset *ranks) {
    struct pool *pool = context_pool(context);
    convene_slice bytes;
    struct progress progress;
    bool is_listed = false;
    int count = 0;
    for (; !is_listed && view->id.series <= SERIES_SHRINK && wire_list_next(&record.groups, &bytes);
         count++)
        is_listed = wire_decode(NULL, 0, bytes, wire_progress, &progress) == CONVENE_OK &&
                    group_id_equal(&progress.group, &view->id.group);
    if (is_listed && view->id.series == SERIES_COLLECTIVE)
        progress_report(&progress, &view->id, ranks, &view->tally);
    /* A short list has all the groups that the member ever made. */
    if (record.lacks_decisions && (is_listed || count >= RECENT_GROUPS) &&
        progress_may_hide_decision(is_listed ? &progress : NULL, &view->id))
        tally_say(&view->tally, KEY_FORGOT, ranks);
    while (view->id.series <= SERIES_SHRINK && wire_list_next(&record.reports, &bytes)) {
        struct report *report;
        view->tally.failed |=
            report_decode(pool, context->settings.size, bytes, &report) == CONVENE_ENOMEM;
        if (report && report_covers(report, &view->id))
            wire_state(&view->tally, KEY_REPORT, wire_encoded, &bytes, ranks);
        report_unref(report);
    }
    if (wire_list_next(&record.excuse, &bytes))
        wire_state(&view->tally, KEY_EXCUSED, wire_encoded, &bytes, ranks);
}

/* Decodes the leave record in an entry of the membership table. Returns false if it has none. */
static bool leave_record_in(const struct tally_entry *entry, struct leave_record *record) {
    struct member_record member;
    record_decode(wire_bytes(entry->key, entry->size), &member);
    return member.state == MEMBER_LEFT &&
           wire_decode(NULL, 0, member.detail, wire_leave_record, record) == CONVENE_OK;
}

void leave_records_report(convene_context *context, struct view *view) {
    TALLY_EACH (entry, &context->membership.table.records) {
        struct leave_record record;
        if (!rankset_overlaps(&entry->ranks, &view->members) || !leave_record_in(entry, &record))
            continue;
        struct rankset ranks = {.pool = view->members.pool};
        rankset_add_common(&ranks, &entry->ranks, &view->members);
        report_leave_record(context, view, record, &ranks);
        rankset_clear(&ranks);
    }
}

static void list_group(struct writer *list, const convene_group *group) {
    struct progress progress = group_progress(group);
    if (group->started || group->context->diagnoses.lacks_decisions)
        wire_list_add(list, wire_progress, &progress);
}

static void list_groups(const struct groups *groups, struct writer *list) {
    int count = 0;
    list_group(list, groups->world);
    const convene_group *group = groups->table;
    /* The table keeps the groups in the order of their making, and the newest matter most. */
    for (unsigned older = HASH_COUNT(group); older > RECENT_GROUPS; older--) group = group->hh.next;
    for (; group; group = group->hh.next) list_group(list, group);
    while (count < RECENT_GROUPS && groups->freed[count])
        wire_list_add(list, wire_progress, groups->freed[count++]);
}

static void list_reports(const convene_context *context, struct writer *list) {
    const struct diagnoses *diagnoses = &context->diagnoses;
    for (int i = 0; i < RECENT_DECISIONS && diagnoses->decisions[i]; i++)
        wire_list_add(list, wire_report, diagnoses->decisions[i]);
    /* Members that the world's shrink left out may ask for it long after later shrinks. */
    if (context->groups.world->decision)
        wire_list_add(list, wire_report, context->groups.world->decision);
    for (int i = 0; i < FAILURES_LEFT && diagnoses->failures[i]; i++)
        wire_list_add(list, wire_report, diagnoses->failures[i]);
}

convene_slice leave_record_make(convene_context *context) {
    struct writer empty = {.pool = context_pool(context)};
    struct writer groups = empty, reports = empty, excuse = empty, whole = empty;
    list_groups(&context->groups, &groups);
    list_reports(context, &reports);
    if (context->ops.excuse) wire_list_add(&excuse, wire_report, context->ops.excuse);
    wire_encode(&whole, wire_leave_record,
                &(struct leave_record){groups.bytes, reports.bytes, excuse.bytes,
                                       context->diagnoses.lacks_decisions});
    if (groups.failed || reports.failed || excuse.failed || whole.failed) slice_drop(&whole.bytes);
    slice_drop(&groups.bytes);
    slice_drop(&reports.bytes);
    slice_drop(&excuse.bytes);
    return whole.bytes;
}
