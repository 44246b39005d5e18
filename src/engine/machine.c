/* Adapts the machines of src/coll to the engine. */
#include "engine/collective.h"

static int machine_start(void *machine, const struct layout *layout,
                         const struct coll_actions *out) {
    return coll_on_start(machine, layout, out);
}
static int machine_message(void *machine, int from, const struct coll_tag *tag,
                           const convene_slice *body, const struct coll_actions *out) {
    return coll_on_message(machine, from, tag, body, out);
}
static bool machine_is_done(const void *machine) { return coll_is_done(machine); }
static const char *machine_state_name(const void *machine) { return coll_state_name(machine); }
static void machine_awaited(const void *machine, struct rankset *ranks) {
    coll_awaited(machine, ranks);
}
static void machine_vouched(const void *machine, struct rankset *ranks) {
    coll_vouched(machine, ranks);
}
static void machine_free(void *machine) { coll_free(machine); }
static int machine_next_sender(const void *machine) { return coll_next_sender(machine); }
static const void *machine_result(const void *machine, int rank, size_t *size) {
    return coll_result(machine, rank, size);
}
static void machine_insist(void *machine, const struct coll_actions *out) {
    coll_insist(machine, out);
}
static bool machine_place(const void *machine, int from, const struct coll_tag *tag, size_t size,
                          convene_slice *place) {
    return coll_place(machine, from, tag, size, place);
}
static convene_buffer *machine_loan(const void *machine) { return coll_loan(machine); }
static int machine_detach(void *machine, bool goes_on) {
    if (goes_on) return coll_detach(machine);
    coll_release(machine);
    return CONVENE_OK;
}

const struct machine_class coll_machine = {.start = machine_start,
                                           .message = machine_message,
                                           .is_done = machine_is_done,
                                           .state_name = machine_state_name,
                                           .awaited = machine_awaited,
                                           .vouched = machine_vouched,
                                           .free = machine_free,
                                           .next_sender = machine_next_sender,
                                           .result = machine_result,
                                           .insist = machine_insist,
                                           .place = machine_place,
                                           .loan = machine_loan,
                                           .detach = machine_detach};
