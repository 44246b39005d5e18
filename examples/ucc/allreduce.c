/* Bootstraps UCC through convene, and runs one of UCC's allreduces. UCC asks its host for an
 * out-of-band allgather as three functions: start, test and free. CMakeLists.txt builds this.
 *     convene-run -n 4 ucc_allreduce */
#include <convene.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucc/api/ucc.h>

struct request {
    convene_group *group;
    convene_op *op;
    void *into;
    size_t size;
};

static ucc_status_t oob_start(void *from, void *into, size_t size, void *group, void **handle) {
    struct request *request = *handle = malloc(sizeof *request);
    if (!request) return UCC_ERR_NO_MEMORY;
    *request = (struct request){group, NULL, into, size * (size_t)convene_size(group)};
    if (convene_allgather(group, from, size, &request->op) == CONVENE_OK) return UCC_OK;
    warnx("%s", convene_last_error(convene_group_context(group)));
    free(request);
    return UCC_ERR_NO_MESSAGE;
}

static ucc_status_t oob_test(void *handle) {
    struct request *request = handle;
    convene_progress(convene_group_context(request->group));
    int status = convene_result_copy(request->op, request->into, request->size, NULL);
    if (status == CONVENE_EPENDING) return UCC_INPROGRESS;
    if (status != CONVENE_OK) warnx("%s", convene_op_message(request->op));
    return status == CONVENE_OK ? UCC_OK : UCC_ERR_NO_MESSAGE;
}

static ucc_status_t oob_free(void *handle) {
    convene_op_free(((struct request *)handle)->op);
    free(handle);
    return UCC_OK;
}

static void check(ucc_status_t status) {
    if (status != UCC_OK) errx(1, "UCC: %s", ucc_status_string(status));
}

static int sum(ucc_context_h context, ucc_team_h team, int own) {
    int total = 0;
    ucc_coll_args_t args = {.coll_type = UCC_COLL_TYPE_ALLREDUCE,
                            .op = UCC_OP_SUM,
                            .src.info = {&own, 1, UCC_DT_INT32, UCC_MEMORY_TYPE_HOST},
                            .dst.info = {&total, 1, UCC_DT_INT32, UCC_MEMORY_TYPE_HOST}};
    ucc_coll_req_h request;
    check(ucc_collective_init(&args, &request, team));
    check(ucc_collective_post(request));
    while (ucc_collective_test(request) == UCC_INPROGRESS) ucc_context_progress(context);
    check(ucc_collective_test(request));
    check(ucc_collective_finalize(request));
    return total;
}

int main(void) {
    convene_context *job;
    convene_error error;
    if (convene_open(NULL, &job, &error) != CONVENE_OK) errx(1, "%s", error.text);
    convene_group *world = convene_world(job);
    int rank = convene_rank(world);
    ucc_oob_coll_t oob = {oob_start,     oob_test, oob_free, world, (uint32_t)convene_size(world),
                          (uint32_t)rank};

    ucc_lib_config_h lib_config;
    ucc_lib_h lib;
    check(ucc_lib_config_read(NULL, NULL, &lib_config));
    check(ucc_init(&(ucc_lib_params_t){0}, lib_config, &lib));
    ucc_lib_config_release(lib_config);

    ucc_context_config_h config;
    ucc_context_h context;
    ucc_context_params_t context_params = {.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = oob};
    check(ucc_context_config_read(lib, NULL, &config));
    check(ucc_context_create(lib, &context_params, config, &context));
    ucc_context_config_release(config);

    ucc_team_h team;
    ucc_status_t status;
    ucc_team_params_t team_params = {.mask = UCC_TEAM_PARAM_FIELD_OOB, .oob = oob};
    check(ucc_team_create_post(&context, 1, &team_params, &team));
    while ((status = ucc_team_create_test(team)) == UCC_INPROGRESS) ucc_context_progress(context);
    check(status);

    printf("UCC adds the ranks up to %d\n", sum(context, team, rank));

    while ((status = ucc_team_destroy(team)) == UCC_INPROGRESS) ucc_context_progress(context);
    check(status);
    check(ucc_context_destroy(context));
    check(ucc_finalize(lib));
    convene_close(job);
    return 0;
}
