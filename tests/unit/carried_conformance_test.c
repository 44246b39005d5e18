#include "support/conformance.h"
#include "support/courier.h"
#include "transport/builtin.h"
#include "transport/carried/carried.h"

static struct courier courier;

static void *carrier_of(int rank) { return courier_carrier(&courier, rank); }

static void turn(void) { courier_turn(&courier); }

/* The rig wants all memory back at the close. carried_test.c has the later completions. */
static void opened(int rank, void *self) {
    courier.stops[rank].is_prompt = !self;
    if (!self) courier_complete_all(&courier);
}

int main(void) {
    struct conformance subject = {"carried",         &carried_transport, .misses_absence = true,
                                  .arg = carrier_of, .opened = opened,   .turn = turn};
    int failed = conformance_run(&subject);
    subject.name = "carried by a hostile host";
    courier_make_hostile(&courier);
    cmocka_set_skip_filter("*allocat*"); /* chance would decide what is allocated */
    failed += conformance_run(&subject);
    courier_end(&courier);
    return failed != 0;
}
