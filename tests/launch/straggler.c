/* usage: straggler RANK FOLDER
 * That rank is late for some barriers, and then misses one until the file FOLDER/go exists. Each
 * member writes its process and its address to FOLDER/RANK before that barrier. */
#include <convene.h>
#include <stdlib.h>
#include <unistd.h>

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
    CHECK(argc == 3 && chdir(argv[2]) == 0 && convene_open(NULL, &context, NULL) == CONVENE_OK);
    convene_group *world = convene_world(context);
    bool is_late = convene_rank(world) == atoi(argv[1]);
    for (int i = 0; i < 10; i++) {
        if (is_late) usleep(30000);
        CHECK(barrier(world) == CONVENE_OK);
    }
    char name[16];
    snprintf(name, sizeof name, "%d", convene_rank(world));
    FILE *file = fopen(name, "w");
    CHECK(file && fprintf(file, "%d %s\n", getpid(), convene_address(context)) > 0 &&
          !fclose(file));
    while (is_late && access("go", F_OK) != 0) {
        usleep(5000);
        convene_progress(context);
    }
    int status = barrier(world);
    convene_close(context);
    return status != CONVENE_OK;
}
