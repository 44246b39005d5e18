/* Someone on the network spoils the handshakes and the sealed frames. Operations may fail, but
 * they all end, and none gives a wrong result. With the first byte's top bit the job has no key, so
 * spoiled greetings are believed, and then only safety is checked. */
#include "fuzz/fuzz.h"
#include "fuzz/tamper.h"
#include "fuzz/workload.h"
#include "wire/frame.h"

static struct tamperer tamperer;
static bool has_key;

static void hook(struct wire_frame *frame) {
    if (has_key || frame->head[0] <= FRAME_READY) tamper(&tamperer, frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tamperer = (struct tamperer){reader_of(data, size), 0};
    unsigned variant = read_u8(&tamperer.script);
    has_key = !(variant & 128);
    workload_run(variant, has_key, has_key, hook);
    return 0;
}
