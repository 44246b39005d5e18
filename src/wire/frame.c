#include "wire/frame.h"

static const char magic[] = "convene";

bool is_greeting(const unsigned char *head, size_t head_size, enum frame_type type) {
    return head_size >= GREETING_JOB && head[0] == type &&
           memcmp(head + GREETING_MAGIC, magic, sizeof magic - 1) == 0;
}

void store_greeting(unsigned char head[GREETING_SIZE], enum frame_type type) {
    memset(head, 0, GREETING_SIZE);
    head[0] = (unsigned char)type;
    memcpy(head + GREETING_MAGIC, magic, sizeof magic - 1);
    store32(head + GREETING_LOWEST, PROTOCOL_LOWEST);
    store32(head + GREETING_HIGHEST, PROTOCOL_HIGHEST);
}

void wire_ready(struct codec *codec, void *message) {
    struct ready *ready = message;
    wire_u32(codec, &ready->members);
    wire_u32(codec, &ready->epoch);
    wire_u8(codec, &ready->encrypt);
    wire_bool(codec, &ready->direct_only);
    wire_u32(codec, &ready->mark);
    wire_u32(codec, &ready->standing.restarts);
    wire_u64(codec, &ready->standing.digest);
    wire_u64(codec, &ready->standing.age);
    wire_bool(codec, &ready->standing.is_new);
    wire_bool(codec, &ready->standing.is_complete);
    wire_u64(codec, &ready->session);
    wire_u64(codec, &ready->peer_session);
    for (int lane = 0; lane < WIRE_LANES; lane++) wire_u64(codec, &ready->positions[lane]);
    wire_text(codec, ready->host, sizeof ready->host);
    wire_text(codec, ready->address, sizeof ready->address);
    wire_text(codec, ready->shared, sizeof ready->shared);
    wire_u64(codec, &ready->standing.clock);
    wire_u64(codec, &ready->standing.founder);
    wire_bool(codec, &ready->favours_ocb);
    wire_u64(codec, &ready->standing.host);
}

void wire_direct_address(struct codec *codec, void *message) {
    struct direct_address *direct = message;
    wire_bool(codec, &direct->asks);
    wire_u32(codec, &direct->given_up);
    wire_text(codec, direct->address, sizeof direct->address);
}
