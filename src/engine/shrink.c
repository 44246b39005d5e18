/* A shrink is a roll call that the survivors ask for. Its verdict lists who is left out. */
#include "engine/flow.h"
#include "engine/rollcall.h"

struct shrink {
    convene_op op;
    uint64_t number;
    convene_group *group; /* until it is handed over */
};

static struct shrink *shrink_of(const convene_op *op) { return (struct shrink *)op; }

static void describe(const convene_op *op, struct text *text) {
    text_add(text, "shrink %llu",
             (unsigned long long)(shrink_of(op)->number - NUMBER_OF_SHRINK) + 1);
}

static void on_timer(convene_op *op) {
    if (op->context->loop.now < op->deadline)
        op_wake_at(op, op->deadline);
    else
        op_await_verdict(op, shrink_of(op)->number);
}

static void destroy(convene_op *op) { convene_group_free(shrink_of(op)->group); }

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    (void)op;
    (void)awaited;
    return "until every survivor has called";
}

static const struct op_class shrink_class = {.describe = describe,
                                             .on_timer = on_timer,
                                             .destroy = destroy,
                                             .inspect = inspect,
                                             .blocks = true};

convene_op *shrink_find(const convene_group *group, uint64_t number) {
    for (convene_op *op = group->context->pending; op; op = op->next)
        if (op->class == &shrink_class && op->group == group && shrink_of(op)->number == number)
            return op;
    return NULL;
}

void shrink_conclude(convene_op *op, struct verdict *verdict) {
    if (verdict->code == SHRINK_FUTILE ||
        verdict_fate(verdict, op->context->settings.rank) != CONVENE_PRESENT) {
        op_fail_by(op, verdict);
        return;
    }
    struct rankset survivors = {.pool = context_pool(op->context)};
    rankset_add_all(&survivors, &op->group->members);
    for (int fate = 0; fate < FATES; fate++) rankset_remove_all(&survivors, &verdict->fates[fate]);
    int status =
        group_make_part(op->group, &survivors, shrink_of(op)->number, &shrink_of(op)->group);
    rankset_clear(&survivors);
    if (status != CONVENE_OK) {
        op_fail(op, status, "%s", convene_strerror(status));
        return;
    }
    op->verdict = verdict_hold(verdict); /* so that the fates say who is left out */
    op_succeed(op);
}

int convene_shrink(convene_group *group, convene_op **op) {
    int status = op_check(group, op, "shrink");
    if (status != CONVENE_OK) return status;
    context_catch_up(group->context);
    struct shrink *shrink = op_new(group, &shrink_class, sizeof *shrink);
    if (!shrink) return context_no_memory(group->context);
    *op = &shrink->op;
    shrink->number = NUMBER_OF_SHRINK + group->shrinks++;
    if (op_is_stillborn(*op)) return CONVENE_OK;
    struct round *round = round_take(group, shrink->number);
    if (round && round->verdict)
        shrink_conclude(*op, round->verdict);
    else
        inquiry_raise(group, shrink->number, false);
    round_free(group->context, round);
    return CONVENE_OK;
}

convene_group *convene_op_group(convene_op *op) {
    if (!op || op->class != &shrink_class) return NULL;
    convene_group *group = shrink_of(op)->group;
    shrink_of(op)->group = NULL;
    return group;
}
