/* A program with no setting of its own. Prints its rank and the size, once it has heard from all.
 * With an argument it then opens a second context, and prints why that fails. */
#include <convene.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    (void)argv;
    convene_context *context, *second;
    convene_error error;
    convene_op *op;
    if (convene_open(NULL, &context, &error)) errx(2, "%s", error.text);
    convene_group *world = convene_world(context);
    int rank = convene_rank(world);
    if (convene_allgather(world, &rank, sizeof rank, &op))
        errx(3, "%s", convene_last_error(context));
    if (convene_wait(op)) errx(3, "%s", convene_op_message(op));
    for (int i = 0; i < convene_size(world); i++) {
        size_t size;
        const void *block = convene_result(op, i, &size);
        if (size != sizeof i || memcmp(block, &i, size) != 0) errx(4, "block %d is wrong", i);
    }
    convene_op_free(op);
    if (argc == 1)
        printf("%d of %d\n", rank, convene_size(world));
    else if (convene_open(NULL, &second, &error))
        puts(error.text);
    else
        errx(5, "a second context opened");
    convene_close(context);
    return 0;
}
