/* Every member says hello, and rank 0 prints what all have said.
 *     cc hello.c $(pkg-config --cflags --libs convene) && convene-run -n 4 ./a.out */
#include <convene.h>
#include <stdio.h>

int main(void) {
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    convene_group *world = convene_world(context);
    char hello[64];
    int length = snprintf(hello, sizeof hello, "hello from rank %d of %d", convene_rank(world),
                          convene_size(world));

    convene_op *op;
    int status = convene_allgather(world, hello, (size_t)length + 1, &op);
    if (status == CONVENE_OK) status = convene_wait(op);
    if (status != CONVENE_OK)
        fprintf(stderr, "%s\n", op ? convene_op_message(op) : convene_last_error(context));
    else if (convene_rank(world) == 0)
        for (int rank = 0; rank < convene_size(world); rank++) puts(convene_result(op, rank, NULL));

    convene_op_free(op);
    convene_close(context);
    return status != CONVENE_OK;
}
