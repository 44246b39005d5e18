/* usage: member [VICTIM]
 * Prints its place after a barrier. Then that rank kills itself, and the others tell of it. */
#include <convene.h>
#include <signal.h>
#include <stdlib.h>

#include "check.h"

static int barrier(convene_group *group) {
    convene_op *op;
    CHECK(convene_barrier(group, &op) == CONVENE_OK);
    int status = convene_wait(op);
    if (status != CONVENE_OK) printf("rank %d: %s\n", convene_rank(group), convene_op_message(op));
    convene_op_free(op);
    return status;
}

int main(int argc, char **argv) {
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        puts(error.text);
        return 1;
    }
    convene_group *world = convene_world(context);
    int status = barrier(world);
    if (status == CONVENE_OK) printf("%d of %d\n", convene_rank(world), convene_size(world));
    if (argc > 1 && convene_rank(world) == atoi(argv[1])) raise(SIGKILL);
    if (argc > 1 && status == CONVENE_OK) status = barrier(world);
    convene_close(context);
    return status != CONVENE_OK;
}
