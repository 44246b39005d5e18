/* The out-of-band allgather that libraries such as UCC ask of their host, as three functions:
 * start, test and free.
 *     convene-run -n 4 oob_allgather */
#include <convene.h>
#include <stdio.h>
#include <stdlib.h>

enum { OOB_ERROR = -1, OOB_DONE, OOB_IN_PROGRESS };

struct request {
    convene_context *context;
    convene_op *op;
    void *into;
    size_t capacity;
};

static int oob_start(void *from, void *into, size_t size, void *group, void **handle) {
    struct request *request = *handle = malloc(sizeof *request);
    if (!request) return OOB_ERROR;
    *request = (struct request){convene_group_context(group), NULL, into,
                                size * (size_t)convene_size(group)};
    return convene_allgather(group, from, size, &request->op) == CONVENE_OK ? OOB_IN_PROGRESS
                                                                            : OOB_ERROR;
}

static int oob_test(void *handle) {
    struct request *request = handle;
    convene_progress(request->context);
    int status = convene_result_copy(request->op, request->into, request->capacity, NULL);
    if (status == CONVENE_EPENDING) return OOB_IN_PROGRESS;
    if (status != CONVENE_OK) fprintf(stderr, "%s\n", convene_op_message(request->op));
    return status == CONVENE_OK ? OOB_DONE : OOB_ERROR;
}

static void oob_free(void *handle) {
    if (handle) convene_op_free(((struct request *)handle)->op);
    free(handle);
}

/* What such a library would do with them. */
int main(void) {
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    convene_group *world = convene_world(context);
    int port = 7000 + convene_rank(world);
    int *ports = calloc((size_t)convene_size(world), sizeof port);
    void *request = NULL;
    int state = ports ? oob_start(&port, ports, sizeof port, world, &request) : OOB_ERROR;
    while (state == OOB_IN_PROGRESS) state = oob_test(request);
    oob_free(request);
    if (state == OOB_DONE && convene_rank(world) == 0)
        printf("the last rank's port is %d\n", ports[convene_size(world) - 1]);
    free(ports);
    convene_close(context);
    return state != OOB_DONE;
}
