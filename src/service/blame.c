/* The fate of the one member that an operation depends on. */
#include "service/services.h"

#define LOOK_EVERY (5 * MILLISECOND)

int op_hand_out(convene_op *op, int status, convene_op **to) {
    if (status != CONVENE_OK) op_fail(op, status, "%s", convene_strerror(status));
    if (status == CONVENE_OK && to) {
        *to = op;
        return CONVENE_OK;
    }
    status = op_is_pending(op) ? CONVENE_OK : op->status;
    if (status != CONVENE_OK) context_refuse(op->context, status, "%s", convene_op_message(op));
    convene_op_free(op);
    return status;
}

void op_fail_without_memory(convene_op *op) {
    op_fail(op, CONVENE_ENOMEM, "%s", convene_strerror(CONVENE_ENOMEM));
}

void op_blame(convene_op *op, int status, int rank, convene_fate fate, const char *note) {
    struct range one = {rank, rank};
    struct rankset fates[FATES] = {0};
    fates[fate] = (struct rankset){.ranges = &one, .length = 1};
    struct verdict *verdict =
        verdict_blaming(op->context, &(struct docket){op->group->id, 0}, status, fates, NULL, note);
    if (verdict)
        op_fail_by(op, verdict);
    else
        op_fail_without_memory(op);
    verdict_unref(verdict);
}

static convene_fate fate_of_silent(const convene_context *context, const struct link *link) {
    if (link->refusal >= REFUSAL_VERSION && !link_is_open(link)) return CONVENE_MISMATCHED;
    if (!link->incarnation && !wireup_is_settled(&context->wireup)) return CONVENE_UNSEEN;
    switch (link_condition(link)) {
    case CONVENE_PEER_REFUSED: return CONVENE_DEAD;
    case CONVENE_PEER_SILENT: return CONVENE_LATE;
    case CONVENE_PEER_NO_ANSWER: return CONVENE_UNREACHABLE;
    default: return CONVENE_UNKNOWN;
    }
}

convene_fate fate_of_directory(convene_context *context, const char **cause) {
    const struct link *root = link_find(&context->wireup.links, 0);
    if (!root || !wireup_is_cut_off(&context->wireup)) return CONVENE_PRESENT;
    *cause = root->cause ? root->cause : "";
    convene_fate fate = fate_of_life(context, 0, wireup_life(&context->wireup, 0));
    return fate != CONVENE_PRESENT ? fate : fate_of_silent(context, root);
}

static void blame_silent(convene_op *op, struct link *link, const char *note) {
    const char *cause = "";
    convene_fate directory =
        link->paths[ROUTE_BASE].address ? CONVENE_PRESENT : fate_of_directory(op->context, &cause);
    link->is_blamed = true;
    if (directory != CONVENE_PRESENT)
        op_blame(op, CONVENE_ETIMEDOUT, 0, directory, cause);
    else
        op_blame(op, CONVENE_ETIMEDOUT, link->rank, fate_of_silent(op->context, link), note);
}

void op_blame_overdue(convene_op *op, int rank, const char *note, const char *if_late) {
    convene_context *context = op->context;
    int64_t now = context->loop.now;
    struct link *link = rank == context->settings.rank ? NULL : wireup_link(&context->wireup, rank);
    convene_fate fate = fate_of_life(context, rank, wireup_life(&context->wireup, rank));
    bool is_first = !op->overdue_until;
    if (is_first) op->overdue_until = now + context->settings.grace;
    if (link && (is_first || link->asked_at)) link_probe(link);

    if (fate != CONVENE_PRESENT)
        op_blame(op, CONVENE_EPEER, rank, fate, note);
    else if (!link || (!is_first && link_is_open(link) && !link->asked_at))
        op_blame(op, CONVENE_ETIMEDOUT, rank, CONVENE_LATE, if_late);
    else if (now >= op->overdue_until)
        blame_silent(op, link, note);
    else
        op_wake_at(op, now + (is_first ? LOOK_EVERY : sweep_patience(context) / 4 + 1));
}

convene_fate fate_of_life(const convene_context *context, int rank, uint32_t life) {
    uint32_t known = wireup_life(&context->wireup, rank);
    if (known > life) return CONVENE_DEAD;
    if (known < life || !wireup_is_gone(&context->wireup, rank)) return CONVENE_PRESENT;
    return wireup_fate(&context->wireup, rank) == CONVENE_LEFT ? CONVENE_LEFT : CONVENE_DEAD;
}

bool is_predecessor(const convene_context *context, int rank, uint32_t life, uint64_t incarnation) {
    return life < wireup_life(&context->wireup, rank) &&
           incarnation != wireup_successor(&context->wireup, rank);
}

/* Whoever joins is told the news by its parent, if there is any, before it is told that all have
 * joined. While some member is missing, nothing says that there is none. */
bool knows_lives(const convene_context *context) {
    const struct wireup *wireup = &context->wireup;
    return !context->settings.rejoin || wireup_is_settled(wireup) || wireup->roster.news.entries ||
           context->loop.now - wireup->links.opened_at >= context->settings.grace;
}
