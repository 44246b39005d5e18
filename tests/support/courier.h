/* A courier is a host's messaging for carriers in this process. It is as unreliable as a test
 * asks. */
#ifndef SUPPORT_COURIER_H
#define SUPPORT_COURIER_H

#include <convene/carrier.h>

enum { COURIER_RANKS = 16 };

struct courier {
    uint64_t seed;
    /* These are chances in percent, for each message. */
    int fail;    /* the send reports a failure; half of these arrive anyway */
    int lose;    /* the message is lost without a report */
    int repeat;  /* it arrives again, later */
    int delay;   /* in each turn, it lets others pass */
    int later;   /* in each turn, its completion waits; with 0 it comes inside the call */
    bool hoards; /* the courier neither delivers nor completes */
    int outcome[COURIER_RANKS]; /* unless it is CONVENE_OK, every send to that rank ends with it */

    long sends, held; /* calls, and messages not yet completed */
    size_t largest;
    struct courier_stop {
        struct courier *courier;
        convene_carrier *carrier;
        bool is_prompt; /* its completions come inside the call, whatever `later` says */
    } stops[COURIER_RANKS];
    struct letter *letters;
};

/* Makes the rank's carrier on first use. */
convene_carrier *courier_carrier(struct courier *courier, int rank);
void courier_make_hostile(struct courier *courier);
/* Delivers and completes some. Returns whether there was anything to do. */
bool courier_turn(struct courier *courier);
void courier_complete_all(struct courier *courier);
/* Frees the carriers, and only then completes the rest. */
void courier_end(struct courier *courier);

#endif
