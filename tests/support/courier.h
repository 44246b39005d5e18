/* A host's messaging for carriers that all live in this process, as unkind as a test asks. */
#ifndef SUPPORT_COURIER_H
#define SUPPORT_COURIER_H

#include <convene/carrier.h>

enum { COURIER_RANKS = 16 };

struct courier {
    uint64_t seed;
    /* Chances in percent, for each message. */
    int fail;    /* reported; half of these arrive all the same */
    int lose;    /* unreported */
    int repeat;  /* arrives again, later */
    int delay;   /* in each turn, lets others pass */
    int later;   /* in each turn, its completion waits; with 0 it comes inside the call */
    bool hoards; /* neither delivers nor completes */
    int outcome[COURIER_RANKS]; /* unless CONVENE_OK, the end of every send to that rank */

    long sends, held; /* calls, and messages not yet completed */
    size_t largest;
    struct courier_stop {
        struct courier *courier;
        convene_carrier *carrier;
        bool is_prompt; /* its completions come inside the call, whatever `later` says */
    } stops[COURIER_RANKS];
    struct letter *letters;
};

/* Made on first use. */
convene_carrier *courier_carrier(struct courier *courier, int rank);
void courier_make_hostile(struct courier *courier);
/* Delivers and completes some. Returns whether there was anything to do. */
bool courier_turn(struct courier *courier);
void courier_complete_all(struct courier *courier);
/* Frees the carriers, and only then completes the rest. */
void courier_end(struct courier *courier);

#endif
