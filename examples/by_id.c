/* A job with no launcher: rank 0 makes an id and passes it on by the program's own means, as with
 * ncclGetUniqueId. Here that is a pipe to processes that it has forked.
 *     by_id */
#include <convene.h>
#include <err.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 4 };

static convene_context *join(int rank, const char *id) {
    char rank_text[16], size_text[16];
    snprintf(rank_text, sizeof rank_text, "%d", rank);
    snprintf(size_text, sizeof size_text, "%d", SIZE);
    convene_config *config = convene_config_new();
    convene_context *context;
    convene_error error;
    if (convene_config_set(config, "rank", rank_text, &error) ||
        convene_config_set(config, "size", size_text, &error) ||
        convene_config_set(config, "id", id, &error) || convene_open(config, &context, &error))
        errx(1, "%s", error.text);
    convene_config_free(config);
    return context;
}

int main(void) {
    int pipe_ends[2], rank = SIZE - 1;
    if (pipe(pipe_ends)) err(1, "pipe");
    while (rank > 0 && fork() != 0) rank--;

    char id[CONVENE_ID_SIZE] = "new";
    if (rank > 0) close(pipe_ends[1]);
    if (rank > 0 && read(pipe_ends[0], id, sizeof id) != sizeof id) errx(1, "no id came");
    convene_context *context = join(rank, id);
    if (rank == 0 && convene_id(context, id)) errx(1, "the address does not fit in an id");
    for (int other = 1; rank == 0 && other < SIZE; other++)
        if (write(pipe_ends[1], id, sizeof id) != sizeof id) err(1, "write");

    convene_op *op;
    if (convene_allreduce(convene_world(context), &rank, 1, CONVENE_INT32, CONVENE_SUM, &op))
        errx(1, "%s", convene_last_error(context));
    if (convene_wait(op)) errx(1, "%s", convene_op_message(op));
    if (rank == 0) printf("the ranks add up to %d\n", *(const int *)convene_result(op, 0, NULL));
    convene_op_free(op);
    convene_close(context);
    while (wait(NULL) > 0) continue;
    return 0;
}
