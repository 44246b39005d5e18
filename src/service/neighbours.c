/* The neighbour exchange is a scan over the tree of topology/span.h, in which a subtree is a
 * stretch of consecutive ranks. Summaries go up, and each subtree is told its position and its
 * neighbours. A member goes from GATHERING through AWAITING_PARENT to DONE, and the root skips the
 * second state. */
#include "service/neighbours.h"

enum { TAG_DIRECTION, TAG_HAS_VALUES };
enum direction { UP, DOWN };
enum scan_state { GATHERING, AWAITING_PARENT, DONE };

struct scan {
    struct pool *pool;
    enum scan_state state;
    struct span own;
    int parent;  /* is -1 at the root */
    int count;   /* counts the parts: this member, and then its children's subtrees */
    int missing; /* counts the children that have not reported */
    bool heard[1 + SPAN_FANOUT];
    struct stretch parts[1 + SPAN_FANOUT];
    struct stretch result;
};

static struct span span_of_part(const struct scan *scan, int part) {
    return span_part(span_below_head(scan->own), part - 1);
}

static struct stretch stretch_hold(struct stretch stretch) {
    return (struct stretch){stretch.number, slice_hold(stretch.left), slice_hold(stretch.right)};
}

static void stretch_drop(struct stretch *stretch) {
    slice_drop(&stretch->left);
    slice_drop(&stretch->right);
}

static int send_stretch(const struct scan *scan, int to, enum direction direction,
                        const struct stretch *stretch, const struct coll_actions *out) {
    struct writer body = {.pool = scan->pool};
    wire_encode(&body, wire_stretch, stretch);
    struct coll_send send = {.to = to,
                             .tag.words = {direction, stretch->left.buffer != NULL},
                             .expected = direction == DOWN,
                             .slices = &body.bytes,
                             .slice_count = 1};
    if (!body.failed) out->send(out->arg, &send);
    slice_drop(&body.bytes);
    return body.failed ? CONVENE_ENOMEM : CONVENE_OK;
}

/* Sums up the parts from `first` to just before `end`. It takes no references. */
static struct stretch summary(const struct scan *scan, int first, int end) {
    struct stretch sum = {0};
    for (const struct stretch *part = scan->parts + first; part < scan->parts + end; part++) {
        if (part->number == 0) continue;
        if (sum.number == 0) sum.left = part->left;
        sum.right = part->right;
        sum.number += part->number;
    }
    return sum;
}

static int descend(struct scan *scan, const struct stretch *around,
                   const struct coll_actions *out) {
    int status = CONVENE_OK;
    for (int part = 0; part < scan->count && status == CONVENE_OK; part++) {
        struct stretch before = summary(scan, 0, part);
        struct stretch after = summary(scan, part + 1, scan->count);
        struct stretch place = {around->number + before.number,
                                before.number ? before.right : around->left,
                                after.number ? after.left : around->right};
        if (part == 0)
            scan->result = stretch_hold(place);
        else
            status = send_stretch(scan, span_of_part(scan, part).first, DOWN, &place, out);
    }
    scan->state = DONE;
    return status;
}

static int ascend_if_complete(struct scan *scan, const struct coll_actions *out) {
    if (scan->missing > 0) return CONVENE_OK;
    struct stretch all = summary(scan, 0, scan->count);
    if (scan->parent < 0) return descend(scan, &(struct stretch){0, all.right, all.left}, out);
    scan->state = AWAITING_PARENT;
    return send_stretch(scan, scan->parent, UP, &all, out);
}

static int on_start(void *machine, const struct layout *layout, const struct coll_actions *out) {
    (void)layout;
    return ascend_if_complete(machine, out);
}

static int on_message(void *machine, int from, const struct coll_tag *tag,
                      const convene_slice *body, const struct coll_actions *out) {
    struct scan *scan = machine;
    struct stretch stretch;
    if (wire_decode(NULL, 0, *body, wire_stretch, &stretch)) return CONVENE_EPROTOCOL;
    if (!tag->words[TAG_HAS_VALUES]) stretch.left = stretch.right = (convene_slice){0};

    if (tag->words[TAG_DIRECTION] == DOWN) {
        if (from != scan->parent || scan->state == GATHERING) return CONVENE_EPROTOCOL;
        return scan->state == DONE ? CONVENE_OK : descend(scan, &stretch, out);
    }
    int part = 1;
    while (part < scan->count && span_of_part(scan, part).first != from) part++;
    if (part == scan->count) return CONVENE_EPROTOCOL;
    if (scan->heard[part]) return CONVENE_OK;
    scan->heard[part] = true;
    scan->parts[part] = stretch_hold(stretch);
    scan->missing--;
    return ascend_if_complete(scan, out);
}

static bool is_done(const void *machine) { return ((const struct scan *)machine)->state == DONE; }

static const char *state_name(const void *machine) {
    return ((const struct scan *)machine)->state == GATHERING ? "gathering" : "awaiting its parent";
}

static void awaited(const void *machine, struct rankset *ranks) {
    const struct scan *scan = machine;
    for (int part = 1; part < scan->count; part++)
        if (!scan->heard[part]) rankset_add(ranks, span_of_part(scan, part).first);
    if (scan->state != DONE && scan->parent >= 0) rankset_add(ranks, scan->parent);
}

static void vouched(const void *machine, struct rankset *ranks) {
    const struct scan *scan = machine;
    for (int part = 1; part < scan->count; part++) {
        struct span span = span_of_part(scan, part);
        if (scan->heard[part]) rankset_add_range(ranks, span.first, span.first + span.count - 1);
    }
}

static void scan_free(void *machine) {
    struct scan *scan = machine;
    for (int part = 0; part < scan->count; part++) stretch_drop(&scan->parts[part]);
    stretch_drop(&scan->result);
    pool_free(scan);
}

static const struct machine_class scan_machine = {.start = on_start,
                                                  .message = on_message,
                                                  .is_done = is_done,
                                                  .state_name = state_name,
                                                  .awaited = awaited,
                                                  .vouched = vouched,
                                                  .free = scan_free};

static struct scan *scan_new(const convene_group *group) {
    struct scan *scan = pool_zalloc(context_pool(group->context), sizeof *scan);
    if (!scan) return NULL;
    struct lineage lineage = span_lineage(group->rank, group->size);
    scan->pool = context_pool(group->context);
    scan->own = lineage.own;
    scan->parent = lineage.depth ? lineage.ancestors[0] : -1;
    scan->missing = MIN(lineage.own.count - 1, SPAN_FANOUT);
    scan->count = 1 + scan->missing;
    return scan;
}

int convene_neighbours(convene_group *group, int tasks, const void *first, size_t first_size,
                       const void *last, size_t last_size, convene_op **op) {
    LOCK_OF(group);
    static const char name[] = "neighbour exchange";
    int status = op_check(group, op, name);
    if (status != CONVENE_OK) return status;
    if (tasks < 0)
        return context_refuse(group->context, CONVENE_EINVAL, "%s: there cannot be %d tasks", name,
                              tasks);
    if (tasks > 0) status = check_value(group->context, name, first, first_size);
    if (tasks > 0 && status == CONVENE_OK)
        status = check_value(group->context, name, last, last_size);
    if (status != CONVENE_OK) return status;

    struct scan *scan = scan_new(group);
    if (scan) scan->parts[0].number = (uint64_t)tasks;
    if (scan && tasks > 0 &&
        (slice_copy(scan->pool, first, first_size, &scan->parts[0].left) != CONVENE_OK ||
         slice_copy(scan->pool, last, last_size, &scan->parts[0].right) != CONVENE_OK)) {
        scan_free(scan);
        scan = NULL;
    }
    return collective_start(group, &(struct coll_call){.kind = KIND_NEIGHBOURS}, &scan_machine,
                            scan, op);
}

const struct stretch *neighbours_result(const convene_op *op) {
    const struct scan *scan = collective_machine(op, &scan_machine);
    return scan ? &scan->result : task_result(op);
}

int64_t convene_op_position(const convene_op *op) {
    LOCK_OF(op);
    const struct stretch *result = neighbours_result(op);
    if (result) return (int64_t)result->number;
    return op && op->status != CONVENE_OK ? op->status : CONVENE_EINVAL;
}

static const void *value_of(const convene_slice *value, size_t *size) {
    if (size) *size = value ? value->size : 0;
    return value ? value->data : NULL;
}

const void *convene_op_left(const convene_op *op, size_t *size) {
    LOCK_OF(op);
    const struct stretch *result = neighbours_result(op);
    return value_of(result ? &result->left : NULL, size);
}

const void *convene_op_right(const convene_op *op, size_t *size) {
    LOCK_OF(op);
    const struct stretch *result = neighbours_result(op);
    return value_of(result ? &result->right : NULL, size);
}
