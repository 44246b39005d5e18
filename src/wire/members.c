#include "wire/members.h"

#include "base/util.h"

void wire_member_record(struct codec *codec, void *message) {
    struct member_record *record = message;
    wire_u32(codec, &record->restarts);
    wire_u64(codec, &record->incarnation);
    wire_u32(codec, &record->version);
    wire_u8(codec, &record->state);
    wire_u8(codec, &record->fate);
    wire_blob(codec, &record->detail);
    wire_u64(codec, &record->host);
    wire_blob(codec, &record->early);
    wire_bool(codec, &record->is_counted);
    wire_bool(codec, &record->is_starved);
    wire_require(codec, record->state < MEMBER_STATES && record->fate <= CONVENE_UNKNOWN &&
                            (record->state == MEMBER_ALIVE) == (record->fate == CONVENE_PRESENT));
}

void wire_whole_tally(struct codec *codec, void *message) { wire_tally(codec, message); }

void wire_inventory(struct codec *codec, void *message) {
    struct inventory *inventory = message;
    wire_bool(codec, &inventory->asks);
    wire_blob(codec, &inventory->hashes);
}

void wire_attach(struct codec *codec, void *message) {
    struct attach *attach = message;
    wire_bool(codec, &attach->is_attached);
    wire_bool(codec, &attach->is_complete);
    wire_u64(codec, &attach->digest);
}

enum { AT_KIND = 1, AT_ORIGIN = 4, AT_ID = 8, AT_WAIT = 16, AT_PAYLOAD = 24, AT_RESTARTS = 32 };
enum { AT_FLAGS = 2, AT_FANOUT = 3, AT_STAMP = 40, AT_ECHO = 48, AT_BULK = 56, AT_BULK_SIZE = 64 };
enum { IS_REVOCABLE = 1, IS_EAGER = 2 };

size_t store_multicast_head(unsigned char *at, const struct multicast_head *head) {
    memset(at, 0, MULTICAST_HEAD_SIZE);
    at[0] = MESSAGE_MULTICAST;
    at[AT_KIND] = head->kind;
    store32(at + AT_ORIGIN, (uint32_t)head->origin);
    store64(at + AT_ID, head->id);
    store64(at + AT_WAIT, (uint64_t)MAX(head->wait, 0));
    store64(at + AT_PAYLOAD, head->payload_size);
    store32(at + AT_RESTARTS, head->restarts);
    if (!head->is_revocable) return MULTICAST_HEAD_SIZE;
    at[AT_FLAGS] = IS_REVOCABLE | (head->is_eager ? IS_EAGER : 0);
    at[AT_FANOUT] = head->fanout;
    store64(at + AT_STAMP, head->stamp);
    store64(at + AT_ECHO, head->echo);
    store64(at + AT_BULK, head->bulk_id);
    store64(at + AT_BULK_SIZE, head->bulk_size);
    return MULTICAST_HEAD_MAX;
}

bool load_multicast_head(const unsigned char *at, size_t size, int members,
                         struct multicast_head *head) {
    if (size < MULTICAST_HEAD_SIZE || load32(at + AT_ORIGIN) >= (uint32_t)members) return false;
    *head = (struct multicast_head){.kind = at[AT_KIND],
                                    .origin = (int)load32(at + AT_ORIGIN),
                                    .id = load64(at + AT_ID),
                                    .wait = (int64_t)(load64(at + AT_WAIT) & UINT64_MAX >> 4),
                                    .payload_size = load64(at + AT_PAYLOAD),
                                    .restarts = load32(at + AT_RESTARTS)};
    if (!(at[AT_FLAGS] & IS_REVOCABLE)) return true;
    if (size < MULTICAST_HEAD_MAX) return false;
    head->is_revocable = true;
    head->is_eager = at[AT_FLAGS] & IS_EAGER;
    head->fanout = at[AT_FANOUT];
    head->stamp = load64(at + AT_STAMP);
    head->echo = load64(at + AT_ECHO);
    head->bulk_id = load64(at + AT_BULK);
    head->bulk_size = load64(at + AT_BULK_SIZE);
    return head->bulk_size <= CONVENE_VALUE_MAX;
}

void wire_targets(struct codec *codec, void *message) { wire_set(codec, message, codec->members); }

void wire_answer(struct codec *codec, void *message) {
    struct answer *answer = message;
    wire_u64(codec, &answer->id);
    wire_time(codec, &answer->next_within);
    wire_tally(codec, answer->tally);
}

void wire_address_record(struct codec *codec, void *message) {
    struct address_record *record = message;
    wire_rank(codec, &record->rank);
    wire_u64(codec, &record->incarnation);
    wire_text(codec, record->host, sizeof record->host);
    wire_text(codec, record->address, sizeof record->address);
}

void wire_fetch(struct codec *codec, void *message) { wire_rank(codec, message); }

void wire_check_ins(struct codec *codec, void *message) {
    struct check_ins *check_ins = message;
    wire_blob(codec, &check_ins->records);
    wire_set(codec, check_ins->ranks, codec->members);
}

void wire_introduction(struct codec *codec, void *message) {
    struct introduction *introduction = message;
    wire_raw(codec, introduction->proof, sizeof introduction->proof);
    wire_address_record(codec, &introduction->record);
}

void wire_settlement(struct codec *codec, void *message) {
    struct settlement *settlement = message;
    wire_text(codec, settlement->variant, sizeof settlement->variant);
    wire_blob(codec, &settlement->layout);
}

void wire_settled(struct codec *codec, void *message) {
    struct settled *settled = message;
    wire_blob(codec, &settled->settlement);
    wire_blob(codec, &settled->addresses);
    wire_tally(codec, settled->census);
}

void wire_census(struct codec *codec, void *message) {
    struct census_message *census = message;
    wire_u8(codec, &census->purpose);
    wire_tally(codec, census->entries);
}
