#include "search/engine.h"

#include <stdio.h>

#include "engine/diagnosis.h"

_Static_assert(sizeof(struct engine_facts) <= FACTS_SIZE, "the facts fit");

static struct {
    convene_context *context;
    int rank, members;
    unsigned call;
    convene_group *groups[CALL_MEMBERS + 1];
    convene_op *op;
    struct round *round;
    struct ballot ballot;
    uint64_t sent; /* the id of the latest multicast that has been given out */
} member;

static int open_nothing(const convene_transport_host *host, void *arg, void **self,
                        convene_error *error) {
    (void)host, (void)error;
    *self = arg;
    return CONVENE_OK;
}

static int connect_never(void *self, int rank, const char *address, convene_channel *channel,
                         void **connection, convene_error *error) {
    (void)rank, (void)address, (void)channel, (void)error;
    *connection = self;
    return CONVENE_OK;
}

static void close_nothing(void *self) { (void)self; }
static void disconnect_nothing(void *self, void *connection) { (void)self, (void)connection; }
static void send_nothing(void *self, void *connection, convene_frame *frame) {
    (void)self, (void)connection, (void)frame;
    fail();
}

static int64_t stand_still(void *arg) {
    (void)arg;
    return 1000 * SECOND;
}

static void fill(void *bytes, size_t size, void *arg) {
    (void)arg;
    memset(bytes, 1 + member.rank, size);
}

static void open_member(int rank, int members) {
    static const convene_transport transport = {.size = sizeof transport,
                                                .flags = CONVENE_TRANSPORT_BY_RANK,
                                                .open = open_nothing,
                                                .close = close_nothing,
                                                .connect = connect_never,
                                                .send = send_nothing,
                                                .disconnect = disconnect_nothing};
    memset(&member, 0, sizeof member);
    member.rank = rank;
    member.members = members;
    convene_config *config = convene_config_new();
    assert_ok(convene_config_set(config, "size", (char[]){(char)('0' + members), 0}, NULL));
    assert_ok(convene_config_set(config, "rank", (char[]){(char)('0' + rank), 0}, NULL));
    assert_ok(convene_config_set(config, "host", "node", NULL));
    convene_config_set_clock(config, stand_still, NULL);
    convene_config_set_random(config, fill, NULL);
    convene_config_set_poller(config, &(convene_poller){.size = sizeof(convene_poller)}, NULL);
    convene_config_set_transport(config, &transport, &member);
    assert_ok(convene_open(config, &member.context, NULL));
    convene_config_free(config);
    membership_complete(&member.context->membership);
    EACH_RANK(peer, (BIT(members) - 1) & ~BIT(rank))
    link_get(&member.context->links, peer)->incarnation = 1;
}

static void end_round(void) {
    ballot_stop(&member.ballot);
    round_free(member.round);
    member.round = NULL;
}

static void close_member(void) {
    end_round();
    convene_op_free(member.op);
    for (size_t i = 0; i < LENGTH_OF(member.groups); i++) convene_group_free(member.groups[i]);
    convene_close(member.context);
}

static uint8_t mask_of(const struct rankset *ranks) {
    unsigned mask = 0;
    RANKSET_EACH (rank, ranks) mask |= BIT(rank);
    return (uint8_t)mask;
}

static convene_group *group_of(unsigned call) {
    unsigned mask = call & CALL_MEMBERS;
    convene_group *world = convene_world(member.context);
    if (mask == BIT(member.members) - 1) return world;
    int ranks[MEMBERS_MOST], count = 0;
    EACH_RANK(rank, mask) ranks[count++] = rank;
    if (!member.groups[mask])
        assert_ok(convene_subgroup_of(world, ranks, count, 1, &member.groups[mask]));
    return member.groups[mask];
}

static void make_call(unsigned call) {
    convene_group *group = group_of(call);
    member.call = call;
    assert_ok(call & CALL_SHRINK    ? convene_shrink(group, &member.op)
              : call & CALL_BARRIER ? convene_barrier(group, &member.op)
                                    : convene_allgather(group, "", 1, &member.op));
    member.op->started_at -= member.context->loop.timing.patience;
}

/* The message is `kind`, unless that is negative, and then the content. */
static uint32_t encode(int kind, wire_layout *layout, const void *content) {
    struct writer writer = {.pool = context_pool(member.context)};
    if (kind >= 0) write_u8(&writer, (uint8_t)kind);
    wire_encode(&writer, layout, content);
    uint32_t number = message_number(writer.bytes.data, writer.bytes.size);
    slice_drop(&writer.bytes);
    return number;
}

static uint32_t request_of(const struct multicast *multicast) {
    return encode(multicast->request.kind, wire_encoded, &multicast->request.payload);
}

static void on_ballot(void *arg, struct report *decision) {
    (void)arg;
    struct writer list = {.pool = context_pool(member.context)};
    if (decision) {
        wire_list_add(&list, wire_report, decision);
        local_output((struct event){OUT_REQUEST, 0, (uint16_t)(BIT(member.members) - 1),
                                    encode(MULTICAST_REPORTS, wire_encoded, &list.bytes)});
    }
    slice_drop(&list.bytes);
    end_round();
}

static void on_round(void *arg) {
    (void)arg;
    const struct report *report = member.round->reports[0];
    struct finding finding;
    memset(&finding, 0, sizeof finding);
    finding.status = report ? report->status : CONVENE_EPENDING;
    finding.is_deadlock = report && strstr(report->text, "deadlock");
    for (int fate = 0; fate < FATES && report; fate++)
        finding.fates[fate] = mask_of(&report->fates[fate]);
    local_output((struct event){OUT_REPORT, .message = message_number(&finding, sizeof finding)});
    if (finding.status == CONVENE_OK)
        assert_true(ballot_start(&member.ballot, member.round, on_ballot, NULL));
    else
        end_round();
}

static void start_round(unsigned detail) {
    const convene_group *group = group_of(detail);
    struct op_id id = {group->id, detail & CALL_SHRINK ? SERIES_SHRINK : SERIES_COLLECTIVE, 0};
    member.round = round_new(member.context, detail & ROUND_LAST, on_round, NULL);
    assert_true(round_add_target(member.round, &id, &group->members, detail & ROUND_OVERDUE));
}

static void ignore(void *arg, struct multicast *multicast) { (void)arg, (void)multicast; }

static void answer(convene_slice message) {
    struct multicast_request request = {.kind = message.data[0]};
    assert_ok(slice_copy(context_pool(member.context), message.data + 1, message.size - 1,
                         &request.payload));
    struct multicast *multicast =
        multicast_reduce(&member.context->overlay, &request, RANKSET_OF(member.rank), ignore, NULL);
    local_output(
        (struct event){OUT_ANSWER, .message = encode(-1, wire_whole_tally, &multicast->tally)});
    multicast_release(multicast);
    slice_drop(&request.payload);
}

static struct multicast *multicast_at(int place) {
    struct multicast *multicast = member.context->overlay.multicasts;
    while (multicast && place-- > 0) multicast = multicast->hh.next;
    return multicast;
}

static void take_answer(struct multicast *multicast, int peer, convene_slice bytes) {
    assert_ok(wire_decode(multicast->tally.pool, member.members, bytes, wire_whole_tally,
                          &multicast->tally));
    rankset_remove(&multicast->pending, peer);
}

static void time_out(struct multicast *multicast, enum absence absence) {
    struct rankset rest = {.pool = multicast->tally.pool};
    rankset_add_all(&rest, &multicast->pending);
    absence_mark_down(multicast, &rest);
    rankset_keep_only(&rest, &multicast->pending);
    absence_mark(multicast, absence, &rest);
    rankset_clear(&rest);
}

/* Ends the multicasts that have all their answers, and gives out the new ones. */
static void settle(void) {
    struct multicast *multicast;
    for (int place = 0; (multicast = multicast_at(place++));) {
        if (!rankset_is_empty(&multicast->pending)) continue;
        multicast->timer.fire(&multicast->timer);
        place = 0;
    }
    for (int place = 0; (multicast = multicast_at(place++));) {
        if (multicast->id <= member.sent) continue;
        member.sent = multicast->id;
        local_output(
            (struct event){OUT_REQUEST, 0, mask_of(&multicast->pending), request_of(multicast)});
    }
}

static void apply(struct event input) {
    switch (input.kind) {
    case IN_CALL: make_call(input.detail); break;
    case IN_GIVE_UP: op_fail(member.op, CONVENE_ETIMEDOUT, "it gave up"); break;
    case IN_MARK:
        membership_mark(&member.context->membership, input.peer, input.detail, CONVENE_DEAD);
        break;
    case IN_ROUND: start_round(input.detail); break;
    case IN_REQUEST: answer(message_bytes(input.message)); break;
    case IN_ANSWER:
        take_answer(multicast_at(input.detail), input.peer, message_bytes(input.message));
        break;
    default: time_out(multicast_at(input.detail), input.peer);
    }
    settle();
}

/* Only the order of the wait-for graph's edges can change a fate. */
static uint64_t hash_tally(uint64_t hash, const struct tally *tally) {
    uint64_t sum = 0;
    TALLY_EACH (entry, tally) {
        sum += table_entry_hash(entry);
        if (entry->key[0] == KEY_BLOCKED) hash = hash_mix(hash, table_entry_hash(entry));
    }
    return hash_mix(hash, sum);
}

static uint64_t hash_report(uint64_t hash, const struct report *report) {
    return hash_mix(hash, report ? encode(-1, wire_report, report) : 0);
}

static uint64_t hash_consensus(uint64_t hash) {
    convene_group *world = convene_world(member.context);
    const struct acceptor *acceptor = group_acceptor(world, 0, false);
    hash = hash_mix(hash, acceptor ? acceptor->promised : 0);
    hash = hash_report(hash, acceptor ? acceptor->accepted : NULL);
    hash = hash_report(hash,
                       reports_find(member.context, &(struct op_id){world->id, SERIES_SHRINK, 0}));
    hash = hash_mix(hash_mix(hash, member.ballot.number), member.context->diagnoses.ballot);
    return hash_report(hash, member.ballot.value);
}

static uint64_t describe(void *room) {
    struct engine_facts *facts = room;
    struct table *table = &member.context->membership.table;
    uint64_t hash = hash_consensus(table_digest(table));
    const struct multicast *multicast;
    for (int place = 0; (multicast = multicast_at(place)); place++) {
        assert_true(place < ASKS_MOST);
        facts->asks[place] = (struct ask){request_of(multicast), mask_of(&multicast->pending)};
        hash = hash_tally(hash, &multicast->tally);
    }
    const struct round *round = member.round;
    if (round)
        hash =
            hash_mix(hash, 2u * round->is_overdue[0] + (round->snapshot.age >= SNAPSHOT_LASTING));
    for (int i = 0; round && i < round->snapshot.count; i++) {
        const struct view *view = round->snapshot.views[i];
        hash = hash_tally(hash_mix(hash, mask_of(&view->members)), &view->tally);
    }
    facts->is_busy = round;
    facts->call = (uint8_t)member.call;
    facts->status = member.op ? convene_op_status(member.op) : CONVENE_EPENDING;
    facts->down = mask_of(&table->down);
    EACH_RANK(rank, facts->down)
    if (table_get(table, rank).state >= MEMBER_ENDED) facts->certain |= (uint8_t)BIT(rank);
    convene_group *made = convene_op_group(member.op);
    if (made) facts->group = mask_of(&made->members);
    convene_group_free(made);
    return hash;
}

const struct member_class engine_class = {open_member, apply, describe, close_member};
