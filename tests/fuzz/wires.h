/* Contexts joined in memory, under one made-up clock, with a hook that sees every frame. */
#ifndef FUZZ_WIRES_H
#define FUZZ_WIRES_H

#include "base/port.h"

enum { WIRES_MAX = 20, WIRES_ROOM = 64 };

/* The hook may change all of it, within CONVENE_HEAD_MAX and WIRES_ROOM more bytes of body.
 * It may set `next` to a frame from malloc, which arrives next. */
struct wire_frame {
    struct wire_frame *next;
    int copies; /* how often it arrives; -1 breaks the channel instead */
    size_t head_size, body_size;
    _Alignas(8) unsigned char head[CONVENE_HEAD_MAX];
    unsigned char body[];
};

/* `settings` has keys and values in turn, then NULL. */
void wires_open(int count, const char *const *settings, void (*hook)(struct wire_frame *frame),
                convene_context **contexts);
/* Opens a port that is no member's and only dials. It must be closed before the wires are. */
void wires_add_outsider(struct port *port, struct loop *loop, const convene_transport_host *owner);
/* Runs until `done` says so, nothing is left to happen, or that many seconds have passed. */
void wires_run(bool (*done)(void), int seconds);
void wires_close(void);

#endif
