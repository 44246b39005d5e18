#include "wire/service.h"

static void wire_value(struct codec *codec, convene_slice *value) {
    wire_blob(codec, value);
    wire_align(codec);
    wire_require(codec, value->size <= CONVENE_VALUE_MAX);
}

void wire_key_request(struct codec *codec, void *message) {
    struct key_request *request = message;
    wire_u64(codec, &request->fences);
    wire_name(codec, &request->key);
}

void wire_stored(struct codec *codec, void *message) {
    struct stored *stored = message;
    wire_u64(codec, &stored->version);
    wire_name(codec, &stored->key);
    wire_value(codec, &stored->value);
}

void wire_key_value(struct codec *codec, void *message) {
    struct key_value *value = message;
    wire_u64(codec, &value->fences);
    wire_u32(codec, &value->restarts);
    wire_align(codec);
    wire_stored(codec, &value->stored);
}

void wire_fence_block(struct codec *codec, void *message) {
    struct fence_block *block = message;
    wire_u64(codec, &block->since);
    wire_u32(codec, &block->restarts);
    wire_align(codec);
    wire_blob(codec, &block->entries);
}

void wire_stretch(struct codec *codec, void *message) {
    struct stretch *stretch = message;
    wire_u64(codec, &stretch->number);
    wire_value(codec, &stretch->left);
    wire_value(codec, &stretch->right);
    wire_require(codec, stretch->number >> 56 == 0);
}

void wire_request_body(struct codec *codec, void *message) {
    struct request_body *body = message;
    if (codec->writer)
        write_raw(codec->writer, body->head, body->head_size);
    else
        body->head = read_raw(&codec->reader, body->head_size);
    wire_name(codec, &body->topic);
    wire_value(codec, &body->data);
}

void wire_call_request(struct codec *codec, void *message) {
    struct call_request *request = message;
    wire_group_id(codec, &request->group);
    wire_u64(codec, &request->incarnation);
    wire_u64(codec, &request->serial);
    wire_u32(codec, &request->restarts);
    wire_bool(codec, &request->wants_reply);
    wire_bool(codec, &request->is_last);
    wire_align(codec);
    wire_name(codec, &request->topic);
    wire_value(codec, &request->data);
    wire_tally(codec, request->restarted);
    wire_tally(codec, request->after);
}

void wire_calls_ended(struct codec *codec, void *message) {
    struct calls_ended *ended = message;
    wire_u64(codec, &ended->incarnation);
    wire_blob(codec, &ended->gaps);
    wire_require(codec, ended->gaps.size % GAP_SIZE == 0);
}

void wire_batch(struct codec *codec, void *message) {
    struct batch *batch = message;
    wire_time(codec, &batch->slack);
    wire_blob(codec, &batch->records);
}

void wire_submission_reply(struct codec *codec, void *message) {
    struct submission_reply *reply = message;
    wire_u32(codec, &reply->ticket.origin);
    wire_u32(codec, &reply->ticket.slot);
    wire_u64(codec, &reply->ticket.incarnation);
    wire_u64(codec, &reply->ticket.serial);
    wire_u32(codec, &reply->outcome);
    wire_int(codec, &reply->code);
    wire_value(codec, &reply->data);
    wire_require(codec, reply->outcome < OUTCOMES);
}
