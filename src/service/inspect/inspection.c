/* An inspection has two steps, and each has a time limit. The survey asks every member what it is
 * doing. A round then diagnoses the oldest operations, and asks only those who have just answered,
 * so that no silent member is waited for twice. Its reports are never published. */
#include <stdlib.h>

#include "service/inspect/inspect.h"

#define SURVEY_TIME (1000 * MILLISECOND)
#define ROUND_TIME (500 * MILLISECOND)
/* A younger operation is likely to have ended before its members can be asked about it. */
#define DIAGNOSED_AGE (100 * MILLISECOND)

void inspection_free(struct inspection *inspection) {
    if (!inspection) return;
    timer_stop(&inspection->limit);
    multicast_release(inspection->multicast);
    round_free(inspection->round);
    for (int i = 0; i < inspection->operation_count; i++) {
        rankset_clear(&inspection->operations[i].waiting);
        rankset_clear(&inspection->operations[i].members);
    }
    pool_free(inspection->operations);
    tally_clear(&inspection->survey);
    pool_free(inspection);
}

static void finish(void *arg) {
    struct inspection *inspection = arg;
    struct json json = {.out.pool = inspection->survey.pool};
    document_write(inspection, &json);
    write_u8(&json.out, 0);
    bool failed = json.out.failed || inspection->survey.failed;
    if (!failed) json.out.bytes.size--;
    inspection->done(inspection->arg, failed ? NULL : &json.out.bytes);
    slice_drop(&json.out.bytes);
    inspection_free(inspection);
}

static struct operation *find_operation(const struct inspection *inspection,
                                        const struct op_id *id) {
    for (int i = 0; i < inspection->operation_count; i++)
        if (op_id_equal(&inspection->operations[i].id, id)) return &inspection->operations[i];
    return NULL;
}

/* Once the list is full, an older operation takes the place of the youngest. */
static void note_age(struct inspection *inspection, const struct op_age *age) {
    struct pool *pool = inspection->survey.pool;
    struct operation *all = inspection->operations;
    struct operation *at = find_operation(inspection, &age->id);
    if (at) {
        at->age = MAX(at->age, age->age);
        return;
    }
    if (inspection->operation_count < OPERATIONS_MOST) {
        all = pool_grow(pool, all, (size_t)(inspection->operation_count + 1) * sizeof *all);
        inspection->survey.failed |= !all;
        if (!all) return;
        inspection->operations = all;
        at = &all[inspection->operation_count++];
    } else {
        at = all;
        for (int i = 1; i < OPERATIONS_MOST; i++)
            if (all[i].age < at->age) at = &all[i];
        if (at->age >= age->age) return;
    }
    *at = (struct operation){age->id, age->age, .waiting.pool = pool, .members.pool = pool};
}

/* Members that made different calls give an operation different names, and the majority's counts.
 */
static void note_operation(struct inspection *inspection, const struct tally_entry *entry) {
    struct rankset members = {.pool = inspection->survey.pool};
    struct blocker blocker = {.members = &members};
    int status = wire_decode(members.pool, inspection->context->settings.size,
                             wire_statement(entry), wire_blocker, &blocker);
    struct operation *operation =
        status == CONVENE_OK ? find_operation(inspection, &blocker.id) : NULL;
    inspection->survey.failed |= status == CONVENE_ENOMEM;
    inspection->omitted_count += !operation;
    if (operation) {
        int count = rankset_count(&entry->ranks);
        if (count > operation->named_by) memcpy(operation->name, blocker.name, sizeof blocker.name);
        operation->named_by = MAX(operation->named_by, count);
        rankset_add_all(&operation->waiting, &entry->ranks);
        rankset_add_all(&operation->members, &members);
    }
    rankset_clear(&members);
}

static int by_age(const void *one, const void *other) {
    const struct operation *a = one, *b = other;
    return a->age != b->age ? (a->age < b->age) - (a->age > b->age) : strverscmp(a->name, b->name);
}

static void list_operations(struct inspection *inspection) {
    struct op_age age;
    TALLY_EACH (entry, &inspection->survey)
        if (entry->key[0] == KEY_AGE &&
            wire_decode(NULL, 0, wire_statement(entry), wire_op_age, &age) == CONVENE_OK)
            note_age(inspection, &age);
    TALLY_EACH (entry, &inspection->survey)
        if (entry->key[0] == KEY_OPERATION) note_operation(inspection, entry);
    if (inspection->operations)
        qsort(inspection->operations, (size_t)inspection->operation_count,
              sizeof *inspection->operations, by_age);
}

/* A member that did not answer the survey is not asked again. The survey's finding stands in for
 * its answer. */
static struct multicast *query(struct round *round, const struct view *view,
                               void (*done)(void *arg, struct multicast *multicast)) {
    const struct tally *survey = &((struct inspection *)round->arg)->survey;
    struct rankset asked = {.pool = survey->pool};
    struct rankset absent = asked;
    rankset_add_common(&asked, &view->members, tally_said(survey, KEY_ANSWERED));
    rankset_add_all(&absent, &view->members);
    rankset_remove_all(&absent, &asked);
    struct multicast *multicast =
        multicast_message(&round->context->overlay, MULTICAST_INSPECT, wire_inspect_request,
                          &(struct inspect_request){.id = view->id}, &asked, done, round);
    TALLY_EACH (entry, survey) {
        uint8_t key = entry->key[0];
        if (multicast &&
            (key == KEY_DIRECTORY || ((key == KEY_ABSENT || key == KEY_HOST || key == KEY_NOTE) &&
                                      rankset_overlaps(&entry->ranks, &absent))))
            tally_add_all(&multicast->tally, entry->key, entry->size, &entry->ranks);
    }
    if (multicast) multicast->tally.failed |= asked.failed || absent.failed;
    rankset_clear(&asked);
    rankset_clear(&absent);
    return multicast;
}

/* Returns false if there is nothing to diagnose, or no memory. */
static bool start_round(struct inspection *inspection) {
    convene_context *context = inspection->context;
    const struct operation *operations = inspection->operations;
    int count = 0;
    while (count < MIN(inspection->operation_count, TARGETS_MOST) &&
           operations[count].age >= DIAGNOSED_AGE)
        count++;
    if (count == 0) return false;
    inspection->round = round_new_with(context, query, finish, inspection);
    bool has_memory = inspection->round;
    for (int i = 0; i < count && has_memory; i++)
        has_memory =
            round_add_target(inspection->round, &operations[i].id, &operations[i].members, true);
    inspection->survey.failed |= !has_memory;
    if (!has_memory) {
        round_free(inspection->round);
        inspection->round = NULL;
        return false;
    }
    /* A link that has been silent for only a moment is not to blame. */
    inspection->round->snapshot.age = operations[count - 1].age >= context->loop.timing.grace
                                          ? SNAPSHOT_LASTING
                                          : SNAPSHOT_REPEATED;
    return true;
}

static void on_survey(void *arg, struct multicast *multicast) {
    struct inspection *inspection = arg;
    convene_context *context = inspection->context;
    struct tally *survey = &inspection->survey;
    tally_merge(survey, &multicast->tally);
    tally_add_all(survey, (uint8_t[]){KEY_ABSENT, ABSENT_CANNOT_TELL}, 2, &multicast->pending);
    multicast_release(multicast);
    inspection->multicast = NULL;
    absence_complete(&context->overlay, &context->groups.world->members, survey);
    waits_condense(survey);
    list_operations(inspection);
    if (!survey->failed && start_round(inspection))
        loop_after(&context->loop, &inspection->limit, ROUND_TIME);
    else
        finish(inspection);
}

static void on_limit(struct timer *timer) {
    struct inspection *inspection = CONTAINER_OF(timer, struct inspection, limit);
    if (inspection->multicast) {
        on_survey(inspection, inspection->multicast);
        return;
    }
    round_free(inspection->round);
    inspection->round = NULL;
    finish(inspection);
}

struct inspection *inspection_start(convene_context *context, int chosen,
                                    void (*done)(void *arg, convene_slice *document), void *arg) {
    struct pool *pool = context_pool(context);
    struct inspection *inspection = pool_alloc(pool, sizeof *inspection);
    if (!inspection) return NULL;
    *inspection = (struct inspection){.context = context,
                                      .chosen = chosen,
                                      .survey.pool = pool,
                                      .limit.fire = on_limit,
                                      .done = done,
                                      .arg = arg};
    loop_after(&context->loop, &inspection->limit, SURVEY_TIME);
    inspection->multicast =
        multicast_message(&context->overlay, MULTICAST_INSPECT, wire_inspect_request,
                          &(struct inspect_request){.is_survey = true, .chosen = chosen},
                          &context->groups.world->members, on_survey, inspection);
    if (inspection->multicast) return inspection;
    inspection_free(inspection);
    return NULL;
}
