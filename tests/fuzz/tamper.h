/* Spoils frames as a script says. A step is five bytes: how many frames to let pass, an action,
 * a 16-bit place and a value. */
#ifndef FUZZ_TAMPER_H
#define FUZZ_TAMPER_H

#include "base/codec.h"
#include "base/util.h"
#include "fuzz/wires.h"

enum { TAMPER_STEP = 5 };

struct tamperer {
    struct reader script;
    unsigned passed;
};

static inline void tamper_once(struct wire_frame *frame, size_t room, const unsigned char *step) {
    size_t place = step[2] | (size_t)step[3] << 8, in_body = place % MAX(frame->body_size, 1);
    unsigned char value = step[4];
    switch (step[1] % 8) {
    case 0: frame->head[place % frame->head_size] = value; break;
    case 1: frame->head[place % frame->head_size] += value; break;
    case 2: frame->body[in_body] = value; break;
    case 3: memset(frame->body + in_body, value, MIN(8, room - in_body)); break;
    case 4: frame->body_size = place % (room + 1); break;
    case 5: frame->head_size = 8 + value % (CONVENE_HEAD_MAX / 8) * 8u; break;
    case 6: memset(frame->head + place % frame->head_size / 4 * 4, value, 4); break;
    default: frame->copies = value % 4 - 1;
    }
}

/* Returns whether it touched the frame. */
static inline bool tamper(struct tamperer *tamperer, struct wire_frame *frame) {
    struct reader *script = &tamperer->script;
    size_t room = frame->body_size + WIRES_ROOM;
    bool touched = false;
    while (script->left >= TAMPER_STEP && *script->at <= tamperer->passed) {
        tamper_once(frame, room, read_raw(script, TAMPER_STEP));
        tamperer->passed = 0;
        touched = true;
    }
    tamperer->passed++;
    return touched;
}

#endif
