#include "wire/frame.h"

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
}

void wire_direct_address(struct codec *codec, void *message) {
    struct direct_address *direct = message;
    wire_bool(codec, &direct->asks);
    wire_u32(codec, &direct->given_up);
    wire_text(codec, direct->address, sizeof direct->address);
}
