/* Implements convene_inspect, and registers the service with the engine. */
#include "service/inspect/inspect.h"
#include "service/registry.h"

struct inspect_op {
    convene_op op;
    struct inspection *inspection; /* is set while it runs */
    convene_slice document;
};

static struct inspect_op *inspect_of(const convene_op *op) { return (struct inspect_op *)op; }

static void describe(const convene_op *op, struct text *text) {
    (void)op;
    text_add(text, "inspection");
}

/* This does nothing, since an inspection has its own time limits, and a short `timeout` must not
 * end it. */
static void on_timer(convene_op *op) { (void)op; }

static void stop(convene_op *op) {
    inspection_free(inspect_of(op)->inspection);
    inspect_of(op)->inspection = NULL;
}

static void destroy(convene_op *op) { slice_drop(&inspect_of(op)->document); }

static const void *result(const convene_op *op, int rank, size_t *size) {
    *size = inspect_of(op)->document.size;
    return rank == op->group->rank ? inspect_of(op)->document.data : NULL;
}

static const struct op_class inspect_class = {
    .describe = describe, .on_timer = on_timer, .stop = stop, .destroy = destroy, .result = result};

static void on_document(void *arg, convene_slice *document) {
    struct inspect_op *inspect = arg;
    inspect->inspection = NULL;
    if (!document) {
        op_fail_without_memory(&inspect->op);
        return;
    }
    inspect->document = slice_hold(*document);
    op_succeed(&inspect->op);
}

int convene_inspect(convene_context *context, convene_op **op) {
    LOCK(context);
    int status = op_check(context ? context->groups.world : NULL, op, "inspect");
    if (status != CONVENE_OK) return status;
    struct inspect_op *inspect = op_new(context->groups.world, &inspect_class, sizeof *inspect);
    if (!inspect) return context_no_memory(context);
    *op = &inspect->op;
    if (op_is_stillborn(*op)) return CONVENE_OK;
    inspect->inspection = inspection_start(context, context->settings.rank, on_document, inspect);
    if (!inspect->inspection) op_fail_without_memory(*op);
    return CONVENE_OK;
}

static void close_service(convene_context *context) {
    observers_close(context);
    surveys_close(context);
}

const struct service inspect_service = {.multicast_kind = MULTICAST_INSPECT,
                                        .on_multicast = survey_on_multicast,
                                        .on_question = observers_on_question,
                                        .close = close_service};
