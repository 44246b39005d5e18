/* Members that hold the key and send nonsense: link, wire-up, collective and service messages are
 * spoiled after the handshake. Anything may fail, but nothing may crash, leak or spin. */
#include "fuzz/fuzz.h"
#include "fuzz/tamper.h"
#include "fuzz/workload.h"
#include "wire/frame.h"

static struct tamperer tamperer;

static void hook(struct wire_frame *frame) {
    if (frame->head[0] >= FRAME_READY) tamper(&tamperer, frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tamperer = (struct tamperer){reader_of(data, size), 0};
    unsigned variant = read_u8(&tamperer.script);
    bool is_untouched = size <= TAMPER_STEP;
    int failures = workload_run(variant, false, is_untouched, hook);
    REQUIRE(!is_untouched || variant & 32 || failures == 0);
    return 0;
}
