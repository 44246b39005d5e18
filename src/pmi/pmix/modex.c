/* Direct modex: a client wants the data of a task elsewhere, which no fence has brought. Its member
 * calls the task's member, whose libpmix answers once that task has committed. */
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "base/codec.h"
#include "pmi/pmix/glue.h"

static const char topic[] = "pmix.modex";

struct lookup {
    convene_request *request;
    struct lookup *prev, *next;
};

static void on_reply(convene_op *op, void *arg) {
    struct upcall *upcall = arg;
    int member = upcall->server->tasks[upcall->rank].member, code;
    if (convene_op_status(op) != CONVENE_OK || convene_op_code(op, member, &code) != CONVENE_OK) {
        server_fail(upcall);
        return;
    }
    size_t size = 0;
    const void *reply = convene_result(op, member, &size);
    char *data = size ? malloc(size) : NULL;
    if (data) memcpy(data, reply, size);
    upcall_finish(upcall, size && !data ? PMIX_ERR_NOMEM : code, data, data ? size : 0);
}

void modex_ask(convene_pmix *server, struct upcall *upcall) {
    char member[16], rank[4];
    snprintf(member, sizeof member, "%d", server->tasks[upcall->rank].member);
    store32(rank, (uint32_t)upcall->rank);
    int status = convene_call(server->group, member, topic, rank, sizeof rank, &upcall->op);
    server_await(server, upcall, status, on_reply);
}

static void reply(convene_pmix *server, struct lookup *lookup, pmix_status_t status,
                  const void *data, size_t size) {
    convene_reply(lookup->request, status, data, size);
    DL_DELETE(server->lookups, lookup);
    free(lookup);
}

void modex_answer(convene_pmix *server, struct upcall *upcall) {
    reply(server, upcall->lookup, upcall->status, upcall->data, upcall->size);
    upcall_finish(upcall, PMIX_SUCCESS, NULL, 0);
}

static void on_request(convene_request *request, void *arg) {
    convene_pmix *server = arg;
    size_t size;
    const void *data = convene_request_data(request, &size);
    struct reader reader = reader_of(data, size);
    int rank = read_below(&reader, server->task_count);
    bool is_here = !reader.failed && server->tasks[rank].process != TASK_ELSEWHERE;
    struct lookup *lookup =
        is_here && server->tasks[rank].client != CLIENT_LOST ? calloc(1, sizeof *lookup) : NULL;
    if (!lookup) {
        convene_reply(request, is_here ? PMIX_ERR_UNREACH : PMIX_ERR_NOT_FOUND, NULL, 0);
        return;
    }
    lookup->request = request;
    DL_APPEND(server->lookups, lookup);
    pmix_proc_t proc = {.rank = (pmix_rank_t)rank};
    memcpy(proc.nspace, server->name, sizeof proc.nspace);
    pmix_status_t status = PMIx_server_dmodex_request(&proc, upcall_answer, lookup);
    if (status != PMIX_SUCCESS) reply(server, lookup, status, NULL, 0);
}

int modex_open(convene_pmix *server) {
    return convene_serve(server->group, topic, on_request, server);
}

void modex_close(convene_pmix *server) {
    convene_serve(server->group, topic, NULL, NULL);
    while (server->lookups) reply(server, server->lookups, PMIX_ERR_UNREACH, NULL, 0);
}
