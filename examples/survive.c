/* Rank 2 dies. The others are told who it was, shrink the group, and go on.
 *     convene-run -n 4 --keep-going survive */
#include <convene.h>
#include <signal.h>
#include <stdio.h>

static int barrier(convene_group *group) {
    convene_op *op;
    int status = convene_barrier(group, &op);
    if (status == CONVENE_OK) status = convene_wait(op);
    if (status != CONVENE_OK && convene_rank(group) == 0) puts(convene_op_message(op));
    convene_op_free(op);
    return status;
}

/* Returns NULL if this member was left out. */
static convene_group *shrink(convene_group *group) {
    convene_op *op;
    if (convene_shrink(group, &op) == CONVENE_OK) convene_wait(op);
    convene_group *survivors = convene_op_group(op);
    convene_op_free(op);
    convene_group_free(group);
    return survivors;
}

int main(void) {
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    convene_group *group = convene_world(context);
    barrier(group);
    if (convene_rank(group) == 2) raise(SIGKILL);

    while (group && barrier(group) != CONVENE_OK) group = shrink(group);
    if (convene_rank(group) == 0) printf("going on with %d members\n", convene_size(group));

    int status = !group;
    convene_group_free(group);
    convene_close(context);
    return status;
}
