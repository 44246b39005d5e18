/* Moves one value whose size all members know, which is an allreduce's or a large bcast's. Each
 * pass carries one segment. So a bcast is pipelined, and an allreduce holds few operands at a
 * time. */
#include "coll/payloads/payloads.h"

#include "coll/reduce.h"

int value_init(struct coll *coll, const struct coll_input *input) {
    const struct coll_call *call = &coll->call;
    struct buffers *buffers = &coll->buffers;
    size_t size = (size_t)call->size;
    coll->value = (struct value){.combine = input->combine, .arg = input->arg};
    int status = buffers_open(coll, input->into, size);
    if (status != CONVENE_OK) return status;
    if (call->kind == COLL_BCAST_INTO) {
        if (input->rank != call->root || buffers->loan) return CONVENE_OK;
        pool_copy(coll->pool, buffers->output.data, input->into, size);
        buffers->copy_to = NULL; /* the root's buffer is only read */
    } else if (buffers->loan && input->members > 1) {
        buffers->input.data = (unsigned char *)input->data;
    } else if (input->data != buffers->output.data) {
        pool_copy(coll->pool, buffers->output.data, input->data, size);
    }
    bool logical = call->reduction == CONVENE_LOGICAL_AND || call->reduction == CONVENE_LOGICAL_OR;
    unsigned char *own = buffers->output.data;
    if (logical && input->members == 1) /* the result must be 0 or 1, as in a larger group */
        reduce(call->type, call->reduction, own, own, own, size);
    return CONVENE_OK;
}

static int begin(struct coll *coll) {
    int status = CONVENE_OK;
    if (!coll->buffers.output.buffer)
        status = buffers_open(coll, NULL, (size_t)coll->announced.total);
    convene_slice input = coll->buffers.input;
    if (status != CONVENE_OK || !may_fall_back(coll) || input.data != coll->buffers.output.data)
        return status;
    return slice_copy(coll->pool, input.data, coll->value.segment, &coll->value.saved);
}

static int undo(struct coll *coll) {
    struct value *value = &coll->value;
    pool_copy(coll->pool, coll->buffers.output.data, value->saved.data, value->saved.size);
    slice_drop(&value->saved);
    slice_drop(&value->aside);
    return CONVENE_OK;
}

/* Parts begin at multiples of 8 bytes, so no element is split. */
static size_t part_start(size_t size, int parts, int part) {
    size_t words = size / 8, each = words / (size_t)parts, larger = words % (size_t)parts;
    return part == parts ? size : 8 * (each * (size_t)part + MIN((size_t)part, larger));
}

static convene_slice part_of(const struct coll *coll, struct run run, bool of_input) {
    convene_slice whole = of_input ? coll->buffers.input : coll->buffers.output;
    size_t start = coll->value.start, size = MIN(coll->value.segment, whole.size - start);
    if (run.count == 0) return slice_part(whole, start, size);
    size_t from = part_start(size, coll->schedule.parts, run.first);
    size_t to = part_start(size, coll->schedule.parts, run.first + run.count);
    return slice_part(whole, start + from, to - from);
}

static int load(struct coll *coll, const struct send *send, struct load *load) {
    convene_slice part = part_of(coll, send->data, send->reads_input);
    if (!send->is_volatile || part.data != part_of(coll, send->data, false).data) {
        load_add(load, part);
        return CONVENE_OK;
    }
    int status = load_make(coll, load, part.size);
    if (status == CONVENE_OK) pool_copy(coll->pool, load->made.data, part.data, part.size);
    return status;
}

static bool place(const struct coll *coll, const struct receive *receive, convene_slice *place) {
    *place = part_of(coll, receive->data, false);
    return receive->use == USE_AS_RESULT;
}

static int check(struct coll *coll, const struct receive *receive, const convene_slice *body) {
    return body->size == part_of(coll, receive->data, false).size ? CONVENE_OK : CONVENE_EPROTOCOL;
}

static void combine(const struct coll *coll, void *out, const void *left, const void *right,
                    size_t size) {
    if (coll->call.reduction != COLL_OWN_FUNCTION)
        reduce(coll->call.type, coll->call.reduction, out, left, right, size);
    else /* this occurs only in a tree, which combines in place */
        coll->value.combine(out, right, size, coll->value.arg);
}

static int set_aside(struct coll *coll, const convene_slice *body) {
    convene_slice *aside = &coll->value.aside;
    if (!aside->buffer) return slice_copy(coll->pool, body->data, body->size, aside);
    combine(coll, aside->data, aside->data, body->data, body->size);
    return CONVENE_OK;
}

static int take(struct coll *coll, struct receive *receive) {
    convene_slice *body = &receive->body, *aside = &coll->value.aside;
    if (body->size == 0) return CONVENE_OK;
    unsigned char *out = part_of(coll, receive->data, false).data;
    const unsigned char *own = receive->reads_input ? part_of(coll, receive->data, true).data : out;
    int status = CONVENE_OK;
    switch (receive->use) {
    case USE_AS_RESULT:
        if (body->data != out) pool_copy(coll->pool, out, body->data, body->size);
        break;
    case USE_AS_RIGHT: combine(coll, out, own, body->data, body->size); break;
    case USE_AS_LEFT:
        if (aside->buffer) status = set_aside(coll, body);
        combine(coll, out, aside->buffer ? aside->data : body->data, own, body->size);
        slice_drop(aside);
        break;
    default: status = set_aside(coll, body); break;
    }
    slice_drop(body);
    return status;
}

static bool repeats(struct coll *coll) {
    slice_drop(&coll->value.saved);
    coll->value.start += coll->value.segment;
    coll->value.segment = coll->value.next_segment;
    return coll->value.start < coll->buffers.output.size;
}

const struct payload value_payload = {.begin = begin,
                                      .load = load,
                                      .place = place,
                                      .check = check,
                                      .take = take,
                                      .repeats = repeats,
                                      .undo = undo};
