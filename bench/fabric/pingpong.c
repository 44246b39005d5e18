/* usage: convene-run -n 2 pingpong BYTES ROUND-TRIPS
 * What fi_pingpong measures, through convene: the mean time of one transfer, in microseconds,
 * as two members broadcast in turn. */
#include <convene.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WARM_UP = 200 };

static void die(const char *why) {
    fprintf(stderr, "pingpong: %s\n", why);
    exit(1);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Each block begins with its transfer's number, which the receiver checks. */
static void transfer(convene_context *context, long number, char *block, size_t size) {
    int root = (int)(number % 2);
    memcpy(block, &number, sizeof number);
    convene_op *op;
    if (convene_bcast(convene_world(context), root, block, size, &op) != CONVENE_OK)
        die(convene_last_error(context));
    if (convene_wait(op) != CONVENE_OK) die(convene_op_message(op));
    size_t got;
    const void *result = convene_result(op, root, &got);
    if (!result || got != size || memcmp(result, block, sizeof number) != 0) die("a wrong result");
    convene_op_free(op);
}

int main(int argc, char **argv) {
    long size = argc == 3 ? atol(argv[1]) : 0, transfers = argc == 3 ? 2 * atol(argv[2]) : 0;
    if (size < (long)sizeof(long) || transfers < 1)
        die("give 8 bytes or more, and the round trips");
    char *block = calloc(1, (size_t)size);
    if (!block) die("out of memory");
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) die(error.text);

    double start = 0;
    for (long number = 0; number < WARM_UP + transfers; number++) {
        if (number == WARM_UP) start = microseconds();
        transfer(context, number, block, (size_t)size);
    }
    if (convene_rank(convene_world(context)) == 0)
        printf("%.2f\n", (microseconds() - start) / (double)transfers);
    convene_close(context);
    free(block);
    return 0;
}
