/* Observers ask a job that hangs in a barrier, and every frame from then on may be spoiled: theirs,
 * and those of the inspection between members. Whatever document arrives is shown. The first byte's
 * top bit takes the key away, and the second byte is the rank that is asked about. */
#include "api/key.h"
#include "fuzz/fuzz.h"
#include "fuzz/tamper.h"
#include "link/observer.h"
#include "status/screen.h"
#include "status/visit.h"
#include "wire/frame.h"

enum { MEMBERS = 4, VISITS = 3, PATIENCE_SECONDS = 5 };

static struct tamperer tamperer;
static bool is_tampering, has_touched, has_touched_answer;
static struct visit visits[VISITS];

static void hook(struct wire_frame *frame) {
    bool is_answer = frame->head[0] == FRAME_DOCUMENT;
    if (!is_tampering || !tamper(&tamperer, frame)) return;
    has_touched = true;
    has_touched_answer |= is_answer || frame->head[0] == FRAME_DOCUMENT;
}

static bool never(void) { return false; }

static bool all_rest(void) {
    for (int i = 0; i < VISITS; i++)
        if (visits[i].state != VISIT_GREETED && visits[i].connection) return false;
    return true;
}

/* Returns whether it is JSON. */
static bool show(convene_slice text, bool shows_member) {
    json_t *document = json_loadb((const char *)text.data, text.size, 0, NULL);
    if (!document) return false;
    char *shown;
    size_t size;
    FILE *out = open_memstream(&shown, &size);
    REQUIRE(out);
    screen_show(&(struct screen){out, 24, 80, shows_member}, document, "program");
    fclose(out);
    for (size_t i = 0; i < size; i++)
        REQUIRE(shown[i] == '\n' || (shown[i] >= ' ' && shown[i] <= '~'));
    free(shown);
    json_decref(document);
    return true;
}

static void observe(bool has_key, int rank) {
    static const char *const addresses[VISITS] = {"a", "a", "d"};
    struct keyring job_keys = {has_key, {{0}}}, keys;
    REQUIRE(key_from_text("the key", 7, job_keys.keys[0], NULL) == CONVENE_OK);
    REQUIRE(observer_keys(&job_keys, &keys));
    struct pool *pool = pool_new(NULL, 0);
    struct loop loop;
    struct port port;
    REQUIRE(loop_open(&loop, &(struct platform){0}, pool, NULL) == CONVENE_OK);
    wires_add_outsider(&port, &loop, &visits_host);
    for (int i = 0; i < VISITS; i++) {
        visits[i] = (struct visit){&port, &keys, .address = addresses[i]};
        visit_begin(&visits[i]);
    }
    wires_run(all_rest, PATIENCE_SECONDS);
    for (int i = 0; i < VISITS; i++)
        if (visits[i].state == VISIT_GREETED) visit_ask(&visits[i], rank);
    wires_run(all_rest, PATIENCE_SECONDS);
    for (struct visit *visit = visits; visit < visits + VISITS; visit++) {
        REQUIRE(has_touched || visit->state == (rank < MEMBERS ? VISIT_ANSWERED : VISIT_FAILED));
        fuzz_require_printable(visit->cause);
        /* A member writes JSON, whatever its peers have told it. */
        if (visit->state == VISIT_ANSWERED)
            REQUIRE(show(visit->document, rank >= 0) || (has_touched_answer && !has_key));
        visit_end(visit, VISIT_IDLE, "");
        slice_drop(&visit->document);
    }
    port_close(&port);
    loop_close(&loop);
    fuzz_close_pool(pool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tamperer = (struct tamperer){reader_of(data, size), 0};
    bool has_key = !(read_u8(&tamperer.script) & 128);
    int rank = read_u8(&tamperer.script) - 1;
    is_tampering = has_touched = has_touched_answer = false;
    convene_context *contexts[MEMBERS];
    convene_op *ops[MEMBERS] = {0};
    wires_open(MEMBERS, (const char *[]){"key", has_key ? "the key" : "none", "linger", "1", NULL},
               hook, contexts);
    for (int i = 0; i < MEMBERS; i++)
        if (i != 2) convene_barrier(convene_world(contexts[i]), &ops[i]);
    wires_run(never, 1);
    is_tampering = true;
    observe(has_key, rank);
    for (int i = 0; i < MEMBERS; i++) convene_op_free(ops[i]);
    wires_close();
    return 0;
}
