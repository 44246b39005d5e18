/* Someone on the network spoils the handshakes and the sealed frames. Operations may fail, but
 * they all end, and none gives a wrong result. With the first byte's top bit, greetings are signed
 * again, as by a holder of the key, and then only safety is checked. */
#include "api/key.h"
#include "fuzz/fuzz.h"
#include "fuzz/tamper.h"
#include "fuzz/workload.h"
#include "link/link.h"
#include "link/seal.h"

static struct tamperer tamperer;
static bool has_key;

static void hook(struct wire_frame *frame) {
    if (!tamper(&tamperer, frame) || !has_key || frame->head[0] != FRAME_HELLO) return;
    unsigned char key[LINK_KEY_SIZE];
    key_from_text(WIRES_KEY, strlen(WIRES_KEY), key);
    greeting_sign(frame->head, NULL, key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tamperer = (struct tamperer){reader_of(data, size), 0};
    unsigned variant = read_u8(&tamperer.script);
    has_key = variant & 128;
    workload_run(variant, true, !has_key, hook);
    return 0;
}
