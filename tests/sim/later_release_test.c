/* Seeded fault schedules in which every message arrives as a later release might have sent it: with
 * more fields at the end of its head, its body and its records, with statements of an unknown kind,
 * and after a message of an unknown type. The oracle must notice nothing. */
#include <convene/sim.h>

#include "engine/context.h"
#include "sim/expect.h"

enum { SCHEDULES = 400, UNKNOWN = 0xe7 };

static const unsigned char more[8] = "new!new";
static struct pool *pool;
static struct link_owner owner, later_owner;
static convene_sim_program program, later_program;
static bool was_seen[256], was_multicast[256];

static void add_more(struct codec *codec, void *message) {
    wire_encoded(codec, message);
    wire_raw(codec, (void *)more, sizeof more);
}

static void extend_list(struct writer *writer, convene_slice list) {
    for (convene_slice record; wire_list_next(&list, &record);)
        wire_list_add(writer, add_more, &record);
}

static bool has_more(const struct tally_entry *entry) {
    return entry->size > sizeof more &&
           memcmp(entry->key + entry->size - sizeof more, more, sizeof more) == 0;
}

static void extend_answer(struct writer *writer, convene_slice body, int members) {
    static const uint8_t records[] = {KEY_RECORD,  KEY_BLOCKED, KEY_REPORT,
                                      KEY_EXCUSED, KEY_OUTBID,  KEY_ACCEPTED};
    struct tally tally = {.pool = pool}, extended = tally;
    struct answer answer = {.tally = &tally};
    assert_ok(wire_decode(pool, members, body, wire_answer, &answer));
    TALLY_EACH (entry, &tally) {
        convene_slice statement = wire_statement(entry);
        bool is_record = memchr(records, entry->key[0], sizeof records) && !has_more(entry);
        wire_state(&extended, entry->key[0], is_record ? add_more : wire_encoded, &statement,
                   &entry->ranks);
    }
    tally_add(&extended, (uint8_t[]){UNKNOWN, 1}, 2, 0);
    answer.tally = &extended;
    wire_encode(writer, wire_answer, &answer);
    tally_clear(&tally);
    tally_clear(&extended);
}

static void extend_multicast(struct writer *writer, unsigned char *at, convene_slice body,
                             int members) {
    struct multicast_head head;
    assert_true(load_multicast_head(at, MULTICAST_HEAD_MAX, members, &head));
    convene_slice payload = slice_part(body, 0, head.payload_size);
    was_multicast[head.kind] = true;
    if (head.kind == MULTICAST_REPORTS)
        extend_list(writer, payload);
    else
        wire_encode(writer, add_more, &payload);
    head.payload_size = writer->bytes.size;
    store_multicast_head(at, &head);
    write_raw(writer, body.data + payload.size, body.size - payload.size);
}

/* Returns false if the body is the program's own data. */
static bool extend_body(struct writer *writer, unsigned char *head, convene_slice body,
                        int members) {
    switch (head[0]) {
    case MESSAGE_BLOCK:
    case MESSAGE_TAGGED: return false;
    case MESSAGE_ADDRESSES:
    case MESSAGE_REPORTS:
    case MESSAGE_REPLIES: extend_list(writer, body); return true;
    case MESSAGE_MULTICAST: extend_multicast(writer, head, body, members); break;
    case MESSAGE_ANSWER: extend_answer(writer, body, members); break;
    default: wire_encode(writer, wire_encoded, &body);
    }
    write_raw(writer, more, sizeof more);
    return true;
}

static int on_message(void *arg, struct link *link, const struct arrival *arrival) {
    _Alignas(8) unsigned char head[CONVENE_HEAD_MAX] = {UNKNOWN};
    convene_slice text = wire_bytes(more, sizeof more);
    assert_ok(owner.on_message(arg, link, &(struct arrival){head, 8, text.size, &text}));

    struct writer body = {.pool = pool};
    struct arrival later = {head, arrival->head_size + sizeof more, arrival->size, arrival->body};
    memcpy(head, arrival->head, arrival->head_size);
    memcpy(head + arrival->head_size, more, sizeof more);
    if (arrival->body && extend_body(&body, head, *arrival->body, link->links->options.members)) {
        later.size = body.bytes.size;
        later.body = &body.bytes;
    }
    was_seen[head[0]] = true;
    int status = owner.on_message(arg, link, &later);
    if (status != CONVENE_ENOMEM) assert_ok(status);
    slice_drop(&body.bytes);
    return status;
}

static void started(int rank, convene_context *context, void *arg) {
    owner = later_owner = *context->links.owner;
    later_owner.on_message = on_message;
    context->links.owner = &later_owner;
    program.started(rank, context, arg);
}

/* The linker leads the scenarios' calls of convene_sim_new here. */
__typeof__(convene_sim_new) new_sim __asm__("__real_convene_sim_new");
__typeof__(convene_sim_new) new_later_sim __asm__("__wrap_convene_sim_new");

int new_later_sim(int members, uint64_t seed, const convene_sim_program *given, void *arg,
                  convene_sim **made) {
    program = later_program = *given;
    later_program.started = started;
    return new_sim(members, seed, &later_program, arg, made);
}

TEST(unknown_messages_and_further_fields_pass_harmlessly) {
    static const uint8_t types[] = {
        MESSAGE_INVENTORY, MESSAGE_RECORDS, MESSAGE_GOODBYE, MESSAGE_ATTACH, MESSAGE_MULTICAST,
        MESSAGE_ANSWER,    MESSAGE_JOINED,  MESSAGE_SETTLED, MESSAGE_FETCH,  MESSAGE_ADDRESSES,
        MESSAGE_BLOCK,     MESSAGE_CHECK,   MESSAGE_CREDIT,  MESSAGE_OFFER,  MESSAGE_GO,
        MESSAGE_SUSPICION, MESSAGE_REPORTS, MESSAGE_GET,     MESSAGE_FORGET, MESSAGE_VALUE,
        MESSAGE_BATCH,     MESSAGE_REPLIES};
    static const uint8_t kinds[] = {MULTICAST_QUERY, MULTICAST_REPORTS, MULTICAST_PREPARE,
                                    MULTICAST_ACCEPT, MULTICAST_CALL};
    pool = pool_new(NULL, 0);
    for (uint64_t seed = 1; seed <= SCHEDULES; seed++)
        assert_true(schedule_passes(seed, stderr, NULL));
    pool_close(pool);
    for (size_t i = 0; i < LENGTH_OF(types); i++)
        if (!was_seen[types[i]]) fail_msg("no schedule sent a message of type %d", types[i]);
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) assert_true(was_multicast[kinds[i]]);
}

TEST_MAIN(CASE(unknown_messages_and_further_fields_pass_harmlessly))
