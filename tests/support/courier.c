#include "support/courier.h"

#include <stdlib.h>
#include <utlist.h>

#include "support/test.h"

struct letter {
    struct letter *prev, *next;
    int from, to;
    int deliveries; /* still to make */
    int status;
    convene_parcel *parcel; /* NULL once completed */
    const void *lent;
    size_t size;
    unsigned char bytes[];
};

static bool chance(struct courier *courier, int percent) {
    return test_random(&courier->seed, 100) < percent;
}

static void complete(struct courier *courier, struct letter *letter) {
    assert_true(memcmp(letter->lent, letter->bytes, letter->size) == 0);
    convene_carrier_done(letter->parcel, letter->status);
    letter->parcel = NULL;
    courier->held--;
}

static void carry(int rank, const void *data, size_t size, convene_parcel *parcel, void *arg) {
    struct courier_stop *stop = arg;
    struct courier *courier = stop->courier;
    assert_in_range(rank, 0, COURIER_RANKS - 1);
    struct letter *letter = malloc(sizeof *letter + size);
    assert_non_null(letter);
    *letter = (struct letter){.from = (int)(stop - courier->stops),
                              .to = rank,
                              .status = courier->outcome[rank],
                              .parcel = parcel,
                              .lent = data,
                              .size = size};
    memcpy(letter->bytes, data, size);
    if (letter->status == CONVENE_OK && chance(courier, courier->fail)) {
        letter->status = CONVENE_ESYSTEM;
        letter->deliveries = chance(courier, 50);
    } else if (letter->status == CONVENE_OK && !chance(courier, courier->lose)) {
        letter->deliveries = 1 + chance(courier, courier->repeat);
    }
    DL_APPEND(courier->letters, letter);
    courier->sends++;
    courier->held++;
    courier->largest = MAX(courier->largest, size);
    if (stop->is_prompt || (!courier->hoards && !chance(courier, courier->later)))
        complete(courier, letter);
}

convene_carrier *courier_carrier(struct courier *courier, int rank) {
    struct courier_stop *stop = &courier->stops[rank];
    stop->courier = courier;
    if (!stop->carrier) stop->carrier = convene_carrier_new(carry, stop);
    assert_non_null(stop->carrier);
    return stop->carrier;
}

void courier_make_hostile(struct courier *courier) {
    courier->fail = 10;
    courier->repeat = 20;
    courier->delay = 40;
    courier->later = 50;
}

bool courier_turn(struct courier *courier) {
    if (courier->hoards || !courier->letters) return false;
    struct letter *letter, *next;
    DL_FOREACH_SAFE (courier->letters, letter, next) {
        convene_carrier *carrier = courier->stops[letter->to].carrier;
        if (letter->deliveries && !chance(courier, courier->delay)) {
            letter->deliveries--;
            if (carrier)
                convene_carrier_deliver(carrier, letter->from, letter->bytes, letter->size);
        }
        if (letter->parcel && !chance(courier, courier->later)) complete(courier, letter);
        if (letter->parcel || letter->deliveries) continue;
        DL_DELETE(courier->letters, letter);
        free(letter);
    }
    return true;
}

void courier_complete_all(struct courier *courier) {
    for (struct letter *letter = courier->letters; letter; letter = letter->next)
        if (letter->parcel) complete(courier, letter);
}

void courier_end(struct courier *courier) {
    for (int rank = 0; rank < COURIER_RANKS; rank++)
        convene_carrier_free(courier->stops[rank].carrier);
    courier_complete_all(courier);
    struct letter *letter, *next;
    DL_FOREACH_SAFE (courier->letters, letter, next) free(letter);
    *courier = (struct courier){0};
}
