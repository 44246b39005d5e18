/* usage: member [three|brief]
 * A program with no setting of its own. Prints its rank and the size, once it has heard from all.
 * With "three" it has two contexts at once, and then a third.
 * With "brief" it closes without any operation. */
#include <convene.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

static convene_context *join(void) {
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error)) errx(2, "%s", error.text);
    return context;
}

/* The mark shows a block that came from another context. */
static void hear_from_all(convene_context *context, int mark) {
    convene_group *world = convene_world(context);
    int own[] = {convene_rank(world), mark};
    convene_op *op;
    if (convene_allgather(world, own, sizeof own, &op)) errx(3, "%s", convene_last_error(context));
    if (convene_wait(op)) errx(3, "%s", convene_op_message(op));
    for (int i = 0; i < convene_size(world); i++) {
        size_t size;
        const void *block = convene_result(op, i, &size);
        if (size != sizeof own || memcmp(block, (int[]){i, mark}, size) != 0)
            errx(4, "block %d is wrong", i);
    }
    convene_op_free(op);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    convene_context *context = join();
    if (strcmp(mode, "three") == 0) {
        convene_context *second = join();
        hear_from_all(second, 2);
        hear_from_all(context, 1);
        convene_close(second);
        convene_close(context);
        context = join();
    }
    if (strcmp(mode, "brief") != 0) hear_from_all(context, 3);
    printf("%d of %d\n", convene_rank(convene_world(context)),
           convene_size(convene_world(context)));
    convene_close(context);
    return 0;
}
