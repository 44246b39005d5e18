/* A fence, a connect or a group's construction is an allgather among the members that serve its
 * tasks. A party is one purpose and one set of tasks, and a round is one of its collectives. Each
 * party has its own subgroup, so different parties may overlap and start in any order.
 *
 * Once a task of the party is gone, its member fails its local rounds at once. It joins the other
 * members' rounds only to report that failure. It learns of those rounds by reminders: a member
 * that has waited long tells the party's first member, which tells all, once for each round. */
#include "base/table.h"
#include "base/util.h"
#include "pmi/pmix/glue.h"

/* A trailer follows each member's bytes. It has the outcome, and the bits of the party's name that
 * the subgroup's tag lacks. */
enum { TRAILER = 8 };

static const char slow_topic[] = "pmix.slow", reminder_topic[] = "pmix.reminder";

struct party {
    uint64_t name; /* a hash of the purpose and the tasks */
    struct collective kind;
    struct rankset tasks, members;
    convene_group *group;
    uint64_t started;  /* counts the rounds that this member has joined */
    uint64_t reminded; /* counts the rounds that some member is known to have begun */
    uint64_t relayed;  /* counts the rounds that the first member has told all about */
    int pending;
    UT_hash_handle hh;
};

static void free_party(struct party *party) {
    convene_group_free(party->group);
    rankset_clear(&party->tasks);
    rankset_clear(&party->members);
    pool_free(party);
}

static uint64_t name_of(uint64_t purpose, const struct rankset *tasks) {
    for (int i = 0; i < tasks->length; i++)
        purpose = hash_mix(purpose, (uint64_t)tasks->ranges[i].first << 32 |
                                        (uint64_t)tasks->ranges[i].last);
    return purpose;
}

static struct party *add_party(convene_pmix *server, uint64_t name, struct collective kind,
                               const struct rankset *tasks) {
    struct pool *pool = server->pool;
    struct party *party =
        HASH_COUNT(server->parties) < GLUE_KEPT_MAX ? pool_alloc(pool, sizeof *party) : NULL;
    if (!party) return NULL;
    *party = (struct party){name, kind, .tasks.pool = pool, .members.pool = pool};
    rankset_add_all(&party->tasks, tasks);
    RANKSET_EACH (task, tasks) rankset_add(&party->members, server->tasks[task].member);
    if (!party->tasks.failed &&
        pmi_subgroup(server->group, &party->members, (uint32_t)name, &party->group) == CONVENE_OK)
        HASH_ADD(hh, server->parties, name, sizeof name, party);
    if (!TABLE_ADD_FAILED(party)) return party;
    free_party(party);
    return NULL;
}

/* Returns NULL if the reader fails, this member serves none of the tasks, or there is no room. */
static struct party *read_party(convene_pmix *server, struct reader *reader,
                                struct collective *kind) {
    const void *bytes = read_raw(reader, sizeof *kind);
    struct rankset tasks = {.pool = server->pool};
    read_rankset(reader, &tasks, server->task_count);
    struct party *party = NULL;
    if (!reader->failed) {
        memcpy(kind, bytes, sizeof *kind);
        uint64_t name = name_of(kind->purpose, &tasks);
        HASH_FIND(hh, server->parties, &name, sizeof name, party);
        if (!party) party = add_party(server, name, *kind, &tasks);
    }
    rankset_clear(&tasks);
    return party;
}

/* All members drop a party after the same round, so they make its subgroup equally often. */
static void end_round(convene_pmix *server, struct party *party) {
    if (--party->pending || party->kind.recurs) return;
    HASH_DEL(server->parties, party);
    free_party(party);
}

/* Blames all tasks of a blamed member, since libpmix does not tell which it still waits for. */
static void fail(struct action *action, int status) {
    convene_pmix *server = action->server;
    const struct party *party = action->party;
    struct rankset blamed = {.pool = server->pool};
    RANKSET_EACH (task, &party->tasks) {
        int member = rankset_index(&party->members, server->tasks[task].member);
        if (action->op && convene_op_fate(action->op, member) != CONVENE_PRESENT)
            rankset_add(&blamed, task);
    }
    end_round(server, action->party);
    action_fail(action, status, "a PMIx fence", &blamed);
}

/* Returns the first failure that a member has reported. */
static enum outcome outcome_of(const convene_op *op, const struct party *party) {
    for (int member = 0; member < convene_size(party->group); member++) {
        size_t size;
        const char *block = convene_result(op, member, &size);
        if (size < TRAILER || load32(block + size - 4) != party->name >> 32) return OUTCOME_FAILED;
        uint32_t outcome = load32(block + size - TRAILER);
        if (outcome) return outcome < OUTCOMES ? (enum outcome)outcome : OUTCOME_FAILED;
    }
    return OUTCOME_DONE;
}

static void send_result(const struct action *action) {
    struct channel *channel = &action->server->channel;
    enum outcome outcome = outcome_of(action->op, action->party);
    size_t start =
        channel_begin(channel, (struct message){0, DOWN_ANSWER, 0, (int)outcome, action->ticket});
    for (int member = 0; !outcome && member < convene_size(action->party->group); member++) {
        size_t size;
        const void *block = convene_result(action->op, member, &size);
        write_raw(&channel->output, block, size - TRAILER);
    }
    channel_end(channel, start);
}

static void on_gathered(convene_op *op, void *arg) {
    struct action *action = arg;
    if (convene_op_status(op) != CONVENE_OK) {
        fail(action, convene_op_status(op));
        return;
    }
    if (action->ticket) send_result(action);
    end_round(action->server, action->party);
    action_free(action);
}

/* Returns false if it failed, which may have freed the party. */
static bool join(convene_pmix *server, struct party *party, uint64_t ticket, int seconds,
                 uint32_t outcome, struct reader data) {
    struct action *action = action_new(server, ticket, seconds);
    if (!action) return false;
    action->party = party;
    action->round = ++party->started;
    party->pending++;
    struct writer block = {.pool = server->pool};
    write_raw(&block, data.at, data.left);
    write_u32(&block, outcome);
    write_u32(&block, (uint32_t)(party->name >> 32));
    int status = block.failed ? CONVENE_ENOMEM
                              : convene_allgather(party->group, block.bytes.data, block.bytes.size,
                                                  &action->op);
    slice_drop(&block.bytes);
    if (status == CONVENE_OK)
        action_await(action, on_gathered);
    else
        fail(action, status);
    return status == CONVENE_OK;
}

static bool is_doomed(const convene_pmix *server, const struct party *party) {
    return rankset_overlaps(&party->tasks, &server->gone);
}

bool collective_start(convene_pmix *server, const struct message *message, struct reader data) {
    struct collective kind;
    struct party *party = read_party(server, &data, &kind);
    if (!party || is_doomed(server, party))
        glue_answer(server, message->ticket, party ? OUTCOME_TASK_GONE : OUTCOME_FAILED, 0, NULL,
                    0);
    else
        join(server, party, message->ticket, kind.seconds, (uint32_t)message->code, data);
    return !data.failed;
}

static void refuse_rounds(convene_pmix *server, struct party *party) {
    while (party->started < party->reminded && is_doomed(server, party) &&
           join(server, party, 0, 0, OUTCOME_TASK_GONE, reader_of(NULL, 0)))
        continue;
}

void collectives_on_gone(convene_pmix *server) {
    struct party *party, *next;
    HASH_ITER (hh, server->parties, party, next) refuse_rounds(server, party);
}

void collective_on_slow(convene_pmix *server, uint64_t ticket) {
    struct action *action;
    DL_SEARCH_SCALAR(server->actions, action, ticket, ticket);
    const struct party *party = action ? action->party : NULL;
    if (!party) return;
    struct writer reminder = {.pool = server->pool};
    write_raw(&reminder, &party->kind, sizeof party->kind);
    write_rankset(&reminder, &party->tasks);
    write_u64(&reminder, action->round);
    if (!reminder.failed)
        pmi_call(server->group, rankset_nth(&party->members, 0), slow_topic, reminder.bytes.data,
                 reminder.bytes.size, NULL);
    slice_drop(&reminder.bytes);
}

static struct party *read_reminder(convene_pmix *server, const convene_request *request,
                                   uint64_t *round) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    struct reader reader = reader_of(data, size);
    struct party *party = read_party(server, &reader, &(struct collective){0});
    *round = read_u64(&reader);
    return party;
}

static void relay(convene_pmix *server, const struct party *party, const convene_request *request) {
    size_t size, capacity = (size_t)party->members.length * sizeof "16777216-16777216,";
    const void *data = convene_request_data(request, &size);
    char *members = pool_alloc(server->pool, capacity);
    if (!members) return;
    struct text text = text_in(members, capacity);
    rankset_format(&party->members, party->members.length, &text);
    convene_call(server->group, members, reminder_topic, data, size, NULL);
    pool_free(members);
}

static void on_slow(convene_request *request, void *server) {
    uint64_t round;
    struct party *party = read_reminder(server, request, &round);
    if (party && round > party->relayed) {
        party->relayed = round;
        relay(server, party, request);
    }
    convene_reply(request, 0, NULL, 0);
}

static void on_reminder(convene_request *request, void *server) {
    uint64_t round;
    struct party *party = read_reminder(server, request, &round);
    convene_reply(request, 0, NULL, 0);
    if (!party) return;
    party->reminded = MAX(party->reminded, round);
    refuse_rounds(server, party);
}

int collectives_open(convene_pmix *server) {
    int status = convene_serve(server->group, slow_topic, on_slow, server);
    return status == CONVENE_OK ? convene_serve(server->group, reminder_topic, on_reminder, server)
                                : status;
}

void collectives_close(convene_pmix *server) {
    convene_serve(server->group, slow_topic, NULL, NULL);
    convene_serve(server->group, reminder_topic, NULL, NULL);
    struct party *party, *next;
    HASH_ITER (hh, server->parties, party, next) {
        HASH_DEL(server->parties, party);
        free_party(party);
    }
}
