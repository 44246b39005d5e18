#include "wire/inspect.h"

void wire_inspect_request(struct codec *codec, void *message) {
    struct inspect_request *request = message;
    wire_bool(codec, &request->is_survey);
    wire_rank(codec, &request->chosen);
    wire_op_id(codec, &request->id);
}

void wire_op_age(struct codec *codec, void *message) {
    struct op_age *age = message;
    wire_op_id(codec, &age->id);
    wire_time(codec, &age->age);
}

void wire_waits(struct codec *codec, void *message) {
    struct waits *waits = message;
    wire_group_id(codec, &waits->group);
    wire_u64(codec, &waits->first);
    wire_u32(codec, &waits->count);
    wire_require(codec, waits->count <= WAITS_MOST && waits->first <= INT64_MAX);
    for (uint32_t i = 0; i < MIN(waits->count, WAITS_MOST); i++) {
        wire_u32(codec, &waits->each[i].shortest);
        wire_u32(codec, &waits->each[i].longest);
        wire_rank(codec, &waits->each[i].rank);
    }
}

void wire_link_report(struct codec *codec, void *message) {
    struct link_report *link = message;
    wire_rank(codec, &link->rank);
    wire_text(codec, link->state, sizeof link->state);
    wire_text(codec, link->host, sizeof link->host);
    wire_u64(codec, &link->sent);
    wire_u64(codec, &link->received);
    wire_u64(codec, &link->resent);
    wire_time(codec, &link->round_trip);
    wire_u64(codec, &link->queued_messages);
    wire_u64(codec, &link->queued_bytes);
}

void wire_listing(struct codec *codec, void *message) {
    struct listing *listing = message;
    wire_rank(codec, &listing->rank);
    wire_int(codec, &listing->size);
    wire_text(codec, listing->job, sizeof listing->job);
    wire_text(codec, listing->program, sizeof listing->program);
    wire_text(codec, listing->address, sizeof listing->address);
    wire_u8(codec, &listing->key_count);
    wire_raw(codec, listing->keys, sizeof listing->keys);
    wire_require(codec,
                 listing->rank < listing->size && listing->key_count <= LENGTH_OF(listing->keys));
}
