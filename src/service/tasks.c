/* A meeting gathers a member's local tasks, and makes the member's one call when the last has come.
 * It stays open when its tasks' operations fail. So if a missing task turns up, the member still
 * makes that call, and stays in step with the others. */
#include "service/neighbours.h"

struct meeting {
    int references; /* has one for the group while it is open, and one for each pending task */
    uint8_t kind;
    int tasks;
    struct rankset missing;
    struct task_op *pending;
    convene_op *call; /* is the member's call, once the last task has arrived */
    convene_slice values[];
};

struct task_op {
    convene_op op;
    uint8_t kind;
    int task;
    struct meeting *meeting;
    struct stretch result;
    struct task_op *prev, *next;
};

static struct task_op *task_of(const convene_op *op) { return (struct task_op *)op; }

static const char *kind_name(uint8_t kind) { return call_name(&kind); }

static void meeting_unref(struct meeting *meeting) {
    if (--meeting->references > 0) return;
    convene_op_free(meeting->call);
    rankset_clear(&meeting->missing);
    for (int task = 0; meeting->kind == KIND_NEIGHBOURS && task < meeting->tasks; task++)
        slice_drop(&meeting->values[task]);
    pool_free(meeting);
}

/* Drops the meeting that still waits for tasks, if there is one. */
static void meeting_abandon(struct group_services *home) {
    if (home->meeting) meeting_unref(home->meeting);
    home->meeting = NULL;
}

static void describe(const convene_op *op, struct text *text) {
    text_add(text, "%s of task %d", kind_name(task_of(op)->kind), task_of(op)->task);
}

/* The member's call has the earliest deadline of its tasks. */
static void on_timer(convene_op *op) {
    const struct meeting *meeting = task_of(op)->meeting;
    if (op->context->loop.now < op->deadline) {
        op_wake_at(op, op->deadline);
    } else if (meeting->call) {
        convene_op_set_timeout(meeting->call, 0);
    } else {
        char note[256];
        struct text text = text_in(note, sizeof note);
        bool is_one = rankset_count(&meeting->missing) == 1;
        text_add(&text, is_one ? "its task " : "its tasks ");
        rankset_format(&meeting->missing, 8, &text);
        text_add(&text, is_one ? " has not arrived" : " have not arrived");
        op_blame(op, CONVENE_ETIMEDOUT, op->context->settings.rank, CONVENE_LATE, note);
    }
}

static void on_cancel(convene_op *op) {
    if (task_of(op)->meeting->call) convene_cancel(task_of(op)->meeting->call);
}

static void stop(convene_op *op) {
    struct task_op *task = task_of(op);
    if (!task->meeting) return;
    DL_DELETE(task->meeting->pending, task);
    meeting_unref(task->meeting);
}

static void destroy(convene_op *op) {
    slice_drop(&task_of(op)->result.left);
    slice_drop(&task_of(op)->result.right);
}

static const char *inspect(const convene_op *op, struct rankset *awaited) {
    const convene_op *call = task_of(op)->meeting->call;
    if (!call) return "until all local tasks have arrived";
    return op_is_pending(call) ? call->class->inspect(call, awaited) : "ending";
}

static const struct op_class task_class = {.describe = describe,
                                           .on_timer = on_timer,
                                           .on_cancel = on_cancel,
                                           .stop = stop,
                                           .destroy = destroy,
                                           .inspect = inspect};

const struct stretch *task_result(const convene_op *op) {
    bool is_such = op && op->class == &task_class && op->status == CONVENE_OK &&
                   task_of(op)->kind == KIND_NEIGHBOURS;
    return is_such ? &task_of(op)->result : NULL;
}

static void let_go(struct task_op *task, const struct meeting *meeting) {
    const convene_op *call = meeting->call;
    const struct stretch *around = neighbours_result(call);
    int at = task->task;
    if (around)
        task->result = (struct stretch){
            around->number + (uint64_t)at,
            slice_hold(at > 0 ? meeting->values[at - 1] : around->left),
            slice_hold(at + 1 < meeting->tasks ? meeting->values[at + 1] : around->right)};
    if (call->status == CONVENE_OK)
        op_succeed(&task->op);
    else if (call->report)
        op_fail_by(&task->op, call->report, "");
    else
        op_fail(&task->op, call->status, "%s", convene_op_message(call));
}

static void on_call_done(convene_op *call, void *arg) {
    (void)call;
    struct meeting *meeting = arg;
    meeting->references++;
    while (meeting->pending) let_go(meeting->pending, meeting);
    meeting_unref(meeting);
}

static int make_call(convene_group *group, struct meeting *meeting) {
    int status;
    if (meeting->kind == KIND_NEIGHBOURS) {
        const convene_slice *first = meeting->values;
        const convene_slice *last = first + meeting->tasks - 1;
        status = convene_neighbours(group, meeting->tasks, first->data, first->size, last->data,
                                    last->size, &meeting->call);
    } else {
        status = convene_fence(group, meeting->kind == KIND_COLLECTING_FENCE, &meeting->call);
    }
    if (status != CONVENE_OK) return status;
    convene_op_set_timeout(meeting->call, INT64_MAX);
    meeting->call->deferred.is_own = true;
    return convene_then(meeting->call, on_call_done, meeting);
}

static struct meeting *meeting_new(struct pool *pool, uint8_t kind, int tasks) {
    size_t values = kind == KIND_NEIGHBOURS ? (size_t)tasks : 0;
    struct meeting *meeting = pool_zalloc(pool, sizeof *meeting + values * sizeof *meeting->values);
    if (!meeting) return NULL;
    *meeting =
        (struct meeting){.references = 1, .kind = kind, .tasks = tasks, .missing.pool = pool};
    rankset_add_range(&meeting->missing, 0, tasks - 1);
    if (!meeting->missing.failed) return meeting;
    meeting_unref(meeting);
    return NULL;
}

static int check_arrival(const struct group_services *home, uint8_t kind, int task) {
    const struct meeting *meeting = home->meeting;
    const char *name = kind_name(kind);
    if (task < 0 || task >= home->tasks)
        return context_refuse(home->context, CONVENE_EINVAL, "%s: task %d is not within 0-%d", name,
                              task, home->tasks - 1);
    if (meeting && !rankset_has(&meeting->missing, task))
        return context_refuse(home->context, CONVENE_EINVAL, "%s: task %d has arrived twice", name,
                              task);
    if (meeting && meeting->kind != kind)
        return context_refuse(home->context, CONVENE_EMISMATCH,
                              "%s: task %d differs from the others, which are in a %s", name, task,
                              kind_name(meeting->kind));
    return CONVENE_OK;
}

/* On failure the task is still missing. */
static int join(struct group_services *home, struct task_op *task, const void *value, size_t size) {
    struct pool *pool = context_pool(home->context);
    if (!home->meeting) home->meeting = meeting_new(pool, task->kind, home->tasks);
    struct meeting *meeting = home->meeting;
    if (!meeting) return CONVENE_ENOMEM;
    home->free_part[PART_MEETING] = meeting_abandon;
    if (task->kind == KIND_NEIGHBOURS) {
        slice_drop(&meeting->values[task->task]);
        if (slice_copy(pool, value, size, &meeting->values[task->task]) != CONVENE_OK)
            return CONVENE_ENOMEM;
    }
    bool is_last = rankset_count(&meeting->missing) == 1;
    int status = is_last ? make_call(home->group, meeting) : CONVENE_OK;
    if (status != CONVENE_OK) return status;
    rankset_remove(&meeting->missing, task->task);
    if (meeting->missing.failed) {
        meeting->missing.failed = false;
        return CONVENE_ENOMEM;
    }
    task->meeting = meeting;
    meeting->references++;
    DL_APPEND(meeting->pending, task);
    if (is_last) meeting_abandon(home);
    return CONVENE_OK;
}

static int arrive(convene_group *group, uint8_t kind, int number, const void *value, size_t size,
                  convene_op **op) {
    int status = op_check(group, op, kind_name(kind));
    if (status == CONVENE_OK) status = check_value(group->context, kind_name(kind), value, size);
    if (status != CONVENE_OK) return status;
    struct group_services *home = group_services(group);
    status = home ? check_arrival(home, kind, number) : context_no_memory(group->context);
    if (status != CONVENE_OK) return status;
    struct task_op *task = op_new(group, &task_class, sizeof *task);
    if (!task) return context_no_memory(group->context);
    task->kind = kind;
    task->task = number;
    if (!op_is_stillborn(&task->op)) status = join(home, task, value, size);
    return op_hand_out(&task->op, status, op);
}

int convene_task_fence(convene_group *group, int task, bool collect, convene_op **op) {
    LOCK_OF(group);
    return arrive(group, collect ? KIND_COLLECTING_FENCE : KIND_FENCE, task, NULL, 0, op);
}

int convene_task_neighbours(convene_group *group, int task, const void *value, size_t size,
                            convene_op **op) {
    LOCK_OF(group);
    return arrive(group, KIND_NEIGHBOURS, task, value, size, op);
}

int convene_group_set_tasks(convene_group *group, int tasks) {
    LOCK_OF(group);
    int status = check_open(group, "set tasks");
    if (status != CONVENE_OK) return status;
    if (tasks < 1 || tasks > CONVENE_MEMBERS_MAX)
        return context_refuse(group->context, CONVENE_EINVAL, "set tasks: %d is not within 1-%d",
                              tasks, CONVENE_MEMBERS_MAX);
    struct group_services *home = group_services(group);
    if (!home) return context_no_memory(group->context);
    if (home->meeting && home->meeting->pending)
        return context_refuse(group->context, CONVENE_EINVAL, "set tasks: task %d waits in a %s",
                              home->meeting->pending->task, kind_name(home->meeting->kind));
    meeting_abandon(home);
    home->tasks = tasks;
    return CONVENE_OK;
}
