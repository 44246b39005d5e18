#include "wire/diagnosis.h"

void wire_group_id(struct codec *codec, struct group_id *id) {
    wire_u64(codec, &id->base);
    wire_u32(codec, &id->tag);
    wire_u32(codec, &id->generation);
}

static void wire_index(struct codec *codec, int *index) {
    wire_int(codec, index);
    wire_require(codec, *index >= 0 && *index < INDEXES);
}

void wire_op_id(struct codec *codec, void *message) {
    struct op_id *id = message;
    wire_group_id(codec, &id->group);
    wire_u32(codec, &id->series);
    wire_index(codec, &id->index);
}

void wire_query(struct codec *codec, void *message) {
    struct query *query = message;
    wire_op_id(codec, &query->id);
    wire_bool(codec, &query->is_target);
    wire_bool(codec, &query->is_overdue);
}

void wire_report(struct codec *codec, void *message) {
    struct report *report = message;
    wire_group_id(codec, &report->group);
    wire_u8(codec, &report->series);
    wire_set(codec, &report->ops, INDEXES);
    wire_int(codec, &report->status);
    wire_rank(codec, &report->rank);
    wire_int(codec, &report->code);
    wire_u64(codec, &report->ballot);
    for (int fate = 1; fate < FATES; fate++) wire_set(codec, &report->fates[fate], codec->members);
    wire_text(codec, report->text, REPORT_TEXT_MAX);
    wire_require(codec, report->status < CONVENE_EPENDING ||
                            (report->status == CONVENE_OK && report->series == SERIES_SHRINK));
}

void wire_suspicion(struct codec *codec, void *message) {
    struct suspicion *suspicion = message;
    wire_op_id(codec, &suspicion->series);
    wire_set(codec, suspicion->members, codec->members);
    for (int i = 0; i < URGENCIES; i++) wire_set(codec, &suspicion->ops[i], INDEXES);
    wire_blob(codec, &suspicion->reports);
    wire_require(codec, suspicion->series.series <= SERIES_SHRINK && suspicion->series.index == 0);
}

void wire_blocker(struct codec *codec, void *message) {
    struct blocker *blocker = message;
    wire_op_id(codec, &blocker->id);
    wire_set(codec, blocker->members, codec->members);
    wire_text(codec, blocker->name, sizeof blocker->name);
}

void wire_prepare(struct codec *codec, void *message) {
    struct prepare *prepare = message;
    wire_op_id(codec, &prepare->id);
    wire_u64(codec, &prepare->ballot);
}

void wire_ballot(struct codec *codec, void *message) { wire_u64(codec, message); }

void wire_progress(struct codec *codec, void *message) {
    struct progress *progress = message;
    wire_group_id(codec, &progress->group);
    wire_index(codec, &progress->unfinished);
    wire_index(codec, &progress->finished_again);
    wire_index(codec, &progress->unstarted);
    wire_index(codec, &progress->unsuccessful);
    wire_index(codec, &progress->undecided);
    wire_u64(codec, &progress->cut_short);
    wire_blob(codec, &progress->runs);
    wire_require(codec, progress->runs.size % RUN_SIZE == 0);
}

void wire_leave_record(struct codec *codec, void *message) {
    struct leave_record *record = message;
    wire_blob(codec, &record->groups);
    wire_blob(codec, &record->reports);
    wire_blob(codec, &record->excuse);
    wire_bool(codec, &record->lacks_decisions);
}
