/* Every decoder of src/wire, on the same bytes. What one accepts it also accepts with more bytes
 * behind, and encodes to a form that a second round leaves unchanged. */
#include "fuzz/fuzz.h"
#include "wire/diagnosis.h"
#include "wire/frame.h"
#include "wire/inspect.h"
#include "wire/members.h"
#include "wire/service.h"
#include "wire/sharing.h"

enum { MEMBERS = 100, TRAILING = 8 };

static wire_layout *const layouts[] = {
    wire_address_record, wire_answer,        wire_attach,
    wire_ballot,         wire_batch,         wire_blocker,
    wire_call_request,   wire_calls_ended,   wire_direct_address,
    wire_fence_block,    wire_fetch,         wire_inspect_request,
    wire_inventory,      wire_invitation,    wire_key_request,
    wire_key_value,      wire_leave_record,  wire_link_report,
    wire_listing,        wire_member_record, wire_op_age,
    wire_op_id,          wire_prepare,       wire_progress,
    wire_query,          wire_ready,         wire_report,
    wire_request_body,   wire_settled,       wire_settlement,
    wire_stored,         wire_stretch,       wire_submission_reply,
    wire_suspicion,      wire_targets,       wire_waits,
    wire_whole_tally,    wire_check_ins,     wire_introduction,
    wire_census};

/* This has room for any message, and for the sets and the tallies that some point to. */
struct target {
    void *message;
    struct rankset sets[1 + URGENCIES];
    struct tally tally, second_tally;
};

static void *prepare(struct target *target, wire_layout *layout, struct pool *pool) {
    void *message = calloc(1, sizeof(struct report) + REPORT_TEXT_MAX + 4 * KIB);
    REQUIRE(message);
    *target = (struct target){message, .tally.pool = pool, .second_tally.pool = pool};
    for (size_t i = 0; i < LENGTH_OF(target->sets); i++) target->sets[i].pool = pool;
    if (layout == wire_targets) return target->sets;
    if (layout == wire_whole_tally) return &target->tally;
    if (layout == wire_answer) ((struct answer *)message)->tally = &target->tally;
    if (layout == wire_settled) ((struct settled *)message)->census = &target->tally;
    if (layout == wire_census) ((struct census_message *)message)->entries = &target->tally;
    if (layout == wire_check_ins) ((struct check_ins *)message)->ranks = target->sets;
    if (layout == wire_blocker) ((struct blocker *)message)->members = target->sets;
    if (layout == wire_request_body) ((struct request_body *)message)->head_size = 8;
    if (layout == wire_call_request)
        *(struct call_request *)message =
            (struct call_request){.restarted = &target->tally, .after = &target->second_tally};
    if (layout == wire_suspicion)
        *(struct suspicion *)message =
            (struct suspicion){.members = target->sets, .ops = target->sets + 1};
    if (layout == wire_report) {
        struct report *report = message;
        report->ops.pool = pool;
        for (int fate = 0; fate < FATES; fate++) report->fates[fate].pool = pool;
    }
    return message;
}

static void finish(struct target *target, wire_layout *layout) {
    if (layout == wire_report) {
        struct report *report = target->message;
        rankset_clear(&report->ops);
        for (int fate = 0; fate < FATES; fate++) rankset_clear(&report->fates[fate]);
    }
    for (size_t i = 0; i < LENGTH_OF(target->sets); i++) rankset_clear(&target->sets[i]);
    tally_clear(&target->tally);
    tally_clear(&target->second_tally);
    free(target->message);
}

/* Returns whether the bytes decode. The copy has the exact size, so that a read past its end
 * shows. */
static bool recode(wire_layout *layout, convene_slice bytes, size_t extra, struct writer *out) {
    unsigned char *copy = malloc(MAX(bytes.size + extra, 1));
    REQUIRE(copy);
    memset(copy, 0xff, bytes.size + extra);
    if (bytes.size) memcpy(copy, bytes.data, bytes.size);
    struct target target;
    void *message = prepare(&target, layout, out->pool);
    int status =
        wire_decode(out->pool, MEMBERS, wire_bytes(copy, bytes.size + extra), layout, message);
    REQUIRE(status == CONVENE_OK || status == CONVENE_EPROTOCOL);
    if (status == CONVENE_OK) wire_encode(out, layout, message);
    finish(&target, layout);
    free(copy);
    return status == CONVENE_OK;
}

static void require_recodes_to(wire_layout *layout, convene_slice bytes, size_t extra,
                               const struct writer *wanted) {
    struct writer again = {.pool = wanted->pool};
    REQUIRE(recode(layout, bytes, extra, &again));
    REQUIRE(again.bytes.size == wanted->bytes.size &&
            memcmp(again.bytes.data, wanted->bytes.data, again.bytes.size) == 0);
    slice_drop(&again.bytes);
}

static void walk_list(convene_slice list) {
    const unsigned char *end = list.data + list.size;
    for (convene_slice record; wire_list_next(&list, &record);)
        REQUIRE(record.data + record.size <= list.data && list.data + list.size == end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct pool *pool = pool_new(NULL, 0);
    for (size_t i = 0; i < LENGTH_OF(layouts); i++) {
        struct writer encoded = {.pool = pool};
        if (recode(layouts[i], wire_bytes(data, size), 0, &encoded)) {
            require_recodes_to(layouts[i], wire_bytes(data, size), TRAILING, &encoded);
            require_recodes_to(layouts[i], encoded.bytes, 0, &encoded);
        }
        slice_drop(&encoded.bytes);
    }
    walk_list(wire_bytes(data, size));
    struct multicast_head head;
    if (load_multicast_head(data, size, MEMBERS, &head))
        REQUIRE(head.origin >= 0 && head.origin < MEMBERS && head.wait >= 0);
    fuzz_close_pool(pool);
    return 0;
}
