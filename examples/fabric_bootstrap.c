/* A libfabric application learns its peers' addresses through convene, and then passes a message
 * around a ring over its own endpoint.
 *
 *     convene-run -n 4 fabric_bootstrap ['tcp;ofi_rxm' [LOCAL-ADDRESS]] */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <convene.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *vector;
static struct fid_cq *queue;
static struct fid_ep *endpoint;

static void die(const char *what, const char *why) {
    fprintf(stderr, "fabric_bootstrap: %s: %s\n", what, why);
    exit(1);
}

static void check(const char *call, ssize_t result) {
    if (result < 0) die(call, fi_strerror((int)-result));
}

static void open_endpoint(const char *provider, const char *node) {
    struct fi_info *hints = fi_allocinfo();
    if (!hints) die("fi_allocinfo", "out of memory");
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup(provider);
    check("fi_getinfo",
          fi_getinfo(FI_VERSION(1, 11), node, NULL, node ? FI_SOURCE : 0, hints, &info));
    fi_freeinfo(hints);
    struct fi_av_attr table = {.type = FI_AV_TABLE};
    struct fi_cq_attr contexts = {.format = FI_CQ_FORMAT_CONTEXT};
    check("fi_fabric", fi_fabric(info->fabric_attr, &fabric, NULL));
    check("fi_domain", fi_domain(fabric, info, &domain, NULL));
    check("fi_av_open", fi_av_open(domain, &table, &vector, NULL));
    check("fi_cq_open", fi_cq_open(domain, &contexts, &queue, NULL));
    check("fi_endpoint", fi_endpoint(domain, info, &endpoint, NULL));
    check("fi_ep_bind", fi_ep_bind(endpoint, &vector->fid, 0));
    check("fi_ep_bind", fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    check("fi_enable", fi_enable(endpoint));
}

static void close_endpoint(void) {
    struct fid *all[] = {&endpoint->fid, &queue->fid, &vector->fid, &domain->fid, &fabric->fid};
    for (int i = 0; i < 5; i++) fi_close(all[i]);
    fi_freeinfo(info);
}

/* This is the whole bootstrap. Names may differ in size. In a table, rank N gets address N. */
static void exchange_names(convene_context *context) {
    convene_group *world = convene_world(context);
    char name[256];
    size_t size = sizeof name;
    check("fi_getname", fi_getname(&endpoint->fid, name, &size));
    convene_op *op;
    if (convene_allgather(world, name, size, &op) != CONVENE_OK)
        die("allgather", convene_last_error(context));
    if (convene_wait(op) != CONVENE_OK) die("allgather", convene_op_message(op));
    for (int rank = 0; rank < convene_size(world); rank++)
        if (fi_av_insert(vector, convene_result(op, rank, NULL), 1, NULL, 0, NULL) != 1)
            die("fi_av_insert", "the address was not taken");
    convene_op_free(op);
}

/* Returns the number of completions, 0 or 1. */
static int poll_queue(void) {
    struct fi_cq_entry entry;
    ssize_t count = fi_cq_read(queue, &entry, 1);
    if (count != -FI_EAGAIN) check("fi_cq_read", count);
    sched_yield();
    return count == 1;
}

/* Polls both libraries until all ranks have their message, since a peer's send may need this
 * process. */
static int pass_around(convene_context *context) {
    convene_group *world = convene_world(context);
    int rank = convene_rank(world), heard = -1, completed = 0;
    fi_addr_t next = (fi_addr_t)((rank + 1) % convene_size(world));
    check("fi_recv", fi_recv(endpoint, &heard, sizeof heard, NULL, FI_ADDR_UNSPEC, NULL));
    ssize_t result;
    while ((result = fi_send(endpoint, &rank, sizeof rank, NULL, next, NULL)) == -FI_EAGAIN)
        completed += poll_queue();
    check("fi_send", result);
    for (; completed < 2; convene_progress(context)) completed += poll_queue();

    convene_op *op;
    if (convene_barrier(world, &op) != CONVENE_OK) die("barrier", convene_last_error(context));
    for (; convene_op_status(op) == CONVENE_EPENDING; convene_progress(context)) poll_queue();
    if (convene_op_status(op) != CONVENE_OK) die("barrier", convene_op_message(op));
    convene_op_free(op);
    return heard;
}

int main(int argc, char **argv) {
    convene_context *context;
    convene_error error;
    if (convene_open(NULL, &context, &error) != CONVENE_OK) die("cannot join", error.text);
    open_endpoint(argc > 1 ? argv[1] : "tcp;ofi_rxm", argc > 2 ? argv[2] : NULL);
    exchange_names(context);
    int heard = pass_around(context);
    printf("rank %d heard from rank %d over %s\n", convene_rank(convene_world(context)), heard,
           info->fabric_attr->prov_name);
    close_endpoint();
    convene_close(context);
    return 0;
}
