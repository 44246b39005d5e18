/* Runs a collective on a board. Its machine is a struct board_op, unless that finds no room and
 * turns to messages. */
#include "coll/reduce.h"
#include "engine/sharing.h"
#include "wire/block_table.h"

_Static_assert((int)CALL_SIZE == (int)SIGNATURE_SIZE, "members compare the call on the board");

static const struct form {
    bool is_direct;
    enum board_op_kind kind;
} forms[COLL_KINDS] = {[COLL_BARRIER] = {true, BOARD_OP_BARRIER},
                       [COLL_BCAST] = {true, BOARD_OP_BCAST},
                       [COLL_BCAST_INTO] = {true, BOARD_OP_BCAST},
                       [COLL_ALLGATHER] = {true, BOARD_OP_ALLGATHER},
                       [COLL_ALLGATHER_INTO] = {true, BOARD_OP_ALLGATHER},
                       [COLL_ALLREDUCE] = {true, BOARD_OP_ALLREDUCE},
                       /* An all-to-all is an allgather of each member's table of blocks. */
                       [COLL_ALLTOALL] = {true, BOARD_OP_ALLGATHER}};

static bool suits(const struct coll_call *call) {
    return forms[call->kind].is_direct && call->algorithm == COLL_AUTO && !call->fanout &&
           call->reduction != COLL_OWN_FUNCTION;
}

/* The members of a host agree on `shared_memory`, unless one has come back with another setting and
 * still counts for its first host. */
static bool keeps_order(const struct settings *settings) {
    return settings->shared_memory || (settings->rejoin && !settings->elastic);
}

static struct coll *new_coll(const convene_group *group, const struct coll_call *call,
                             struct coll_input *input) {
    input->rank = group->rank;
    input->members = group->size;
    input->keeps_order = keeps_order(&group->context->settings);
    if (coll_is_floating(call)) input->host = group->context->membership.own_host;
    return coll_new(context_pool(group->context), call, input);
}

static struct coll *new_coll_from_table(const convene_group *group, const struct coll_call *call,
                                        const struct board_op_call *made) {
    size_t count = (size_t)group->size;
    size_t *sizes =
        pool_zalloc(context_pool(group->context), count * (sizeof *sizes + sizeof(void *)));
    if (!sizes) return NULL;
    const void **blocks = (const void **)(sizes + count);
    for (int rank = 0; rank < group->size; rank++)
        blocks[rank] = block_table_find(made->data, made->size, rank, &sizes[rank]);
    struct coll *coll =
        new_coll(group, call, &(struct coll_input){.blocks = blocks, .sizes = sizes});
    pool_free(sizes);
    return coll;
}

/* Replaces the machine by one that does the same with messages. */
static int turn_to_messages(struct collective *collective, const struct coll_actions *out) {
    struct board_op *op = collective->machine;
    const struct board_op_call *made = &op->call;
    struct coll_call call = load_call(collective->call);
    struct coll_input input = {
        .data = made->data, .size = made->size, .into = made->is_lent ? made->into : NULL};
    struct coll *coll = call.kind == COLL_ALLTOALL
                            ? new_coll_from_table(collective->op.group, &call, made)
                            : new_coll(collective->op.group, &call, &input);
    /* The old machine owns a freed operation's copy of the caller's buffers, so the new one needs
     * its own. */
    if (!coll || (made->is_lent && op->copy && coll_detach(coll) != CONVENE_OK)) {
        coll_free(coll);
        return CONVENE_ENOMEM;
    }
    board_op_free(op);
    collective->class = &coll_machine;
    collective->machine = coll;
    return collective_start_machine(collective, out);
}

static int take_outcome(struct collective *collective, const struct coll_actions *out) {
    switch (((const struct board_op *)collective->machine)->state) {
    case BOARD_OP_DONE: collective->op.context->loop.counters[CONVENE_COUNT_SHARED_OPS]++; break;
    case BOARD_OP_BY_MESSAGES: return turn_to_messages(collective, out);
    case BOARD_OP_MISMATCHED: collective_suspect(collective); break;
    case BOARD_OP_MALFORMED: return CONVENE_EPROTOCOL;
    case BOARD_OP_NO_MEMORY: return CONVENE_ENOMEM;
    default: break;
    }
    return CONVENE_OK;
}

static void on_rest(struct board_op *op) {
    struct collective *collective = op->owner;
    bool is_malformed = op->state == BOARD_OP_MALFORMED;
    op_hold(&collective->op);
    collective_step(collective, take_outcome,
                    is_malformed ? group_to_world(collective->op.group, op->culprit) : -1);
    op_unref(&collective->op);
}

static int start(void *machine, const struct layout *layout, const struct coll_actions *out) {
    (void)layout;
    struct board_op *op = machine;
    struct collective *collective = op->owner = collective_of_actions(out);
    board_op_begin(op, collective->number);
    if (op->state != BOARD_OP_MALFORMED) return take_outcome(collective, out);
    on_rest(op);
    return CONVENE_OK;
}

/* The sender has already found that the collective goes by messages, so this member turns to them
 * too. */
static int message(void *machine, int from, const struct coll_tag *tag, const convene_slice *body,
                   const struct coll_actions *out) {
    const struct board_op *op = machine;
    struct collective *collective = op->owner;
    int status =
        op->state <= BOARD_OP_POSTED ? turn_to_messages(collective, out) : CONVENE_EPROTOCOL;
    return status == CONVENE_OK ? coll_on_message(collective->machine, from, tag, body, out)
                                : status;
}

static bool is_done(const void *machine) {
    return ((const struct board_op *)machine)->state == BOARD_OP_DONE;
}
static const char *state_name(const void *machine) { return board_op_state_name(machine); }
static void awaited(const void *machine, struct rankset *ranks) {
    board_op_awaited(machine, ranks);
}
static void vouched(const void *machine, struct rankset *ranks) {
    board_op_vouched(machine, ranks);
}
static void free_machine(void *machine) { board_op_free(machine); }
static const void *result(const void *machine, int rank, size_t *size) {
    const struct board_op *op = machine;
    const void *block = board_op_result(op, rank, size);
    if (op->call.signature[CALL_KIND] != COLL_ALLTOALL) return block;
    return block_table_find(block, *size, op->board->rank, size);
}

static convene_buffer *loan(const void *machine) {
    (void)machine;
    return NULL; /* no message points into the caller's buffers */
}
static int detach(void *machine, bool goes_on) {
    if (goes_on) return board_op_detach(machine) ? CONVENE_OK : CONVENE_ENOMEM;
    board_op_stop(machine);
    return CONVENE_OK;
}

static const struct machine_class direct_machine = {.start = start,
                                                    .message = message,
                                                    .is_done = is_done,
                                                    .state_name = state_name,
                                                    .awaited = awaited,
                                                    .vouched = vouched,
                                                    .free = free_machine,
                                                    .result = result,
                                                    .loan = loan,
                                                    .detach = detach};

/* A member with a board knows the layout, and holds nothing back from here on. So the machine
 * begins before the call returns, while the input is valid. */
static bool takes_board(const convene_group *group) {
    return group->share && group->share->board && group->started >= group->held &&
           group->started >= word_load(&group->share->board->first);
}

int collective_call(convene_group *group, const struct coll_call *call, struct coll_input *input,
                    convene_op **op) {
    context_catch_up(group->context);
    bool is_suitable = group->context->settings.shared_memory && suits(call);
    if (!is_suitable || !takes_board(group)) {
        if (is_suitable && group->rank == 0 && coll_synchronizes(call)) sharing_consider(group);
        return collective_launch(group, call, &coll_machine, new_coll(group, call, input), op);
    }
    convene_slice table = {0};
    if (call->kind == COLL_ALLTOALL) {
        struct pool *pool = context_pool(group->context);
        if (block_table_write(pool, input->blocks, input->sizes, group->size, &table) != CONVENE_OK)
            return context_no_memory(group->context);
        input->data = table.data;
        input->size = table.size;
    }
    struct board_op_call direct = {.kind = forms[call->kind].kind,
                                   .root = call->root,
                                   .data = input->data,
                                   .size = input->size,
                                   .is_lent = input->into != NULL,
                                   .is_oversubscribed = group->context->spin.per_cpu > 1,
                                   .into = input->into,
                                   .reduce = call->kind == COLL_ALLREDUCE ? reduce : NULL,
                                   .type = call->type,
                                   .reduction = call->reduction};
    store_call(direct.signature, call);
    group->share->on_rest = on_rest;
    int status = collective_launch(group, call, &direct_machine,
                                   board_op_new(group->share->board, &direct), op);
    buffer_drop(table.buffer);
    return status;
}
