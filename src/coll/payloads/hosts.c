/* This payload makes the layout of a group from an allgather of its members' hosts. */
#include "coll/payloads/payloads.h"

int hosts_init(struct coll *coll) {
    unsigned char host[sizeof coll->host];
    store64(host, coll->host);
    return records_init(coll, &(struct coll_input){.data = host, .size = sizeof host});
}

int hosts_finish(struct coll *coll) {
    int members = coll->places.members, status = CONVENE_OK;
    uint64_t *hosts = pool_alloc(coll->pool, (size_t)members * sizeof *hosts);
    if (!hosts) return CONVENE_ENOMEM;
    for (int rank = 0; rank < members && status == CONVENE_OK; rank++) {
        size_t size;
        const void *host = records_result(coll, rank, &size);
        if (size < sizeof *hosts)
            status = CONVENE_EPROTOCOL;
        else
            hosts[rank] = load64(host);
    }
    if (status == CONVENE_OK) coll->layout = layout_of_hosts(coll->pool, hosts, members, true);
    pool_free(hosts);
    records_close(&coll->records);
    coll->records = (struct records){0};
    return status == CONVENE_OK && !coll->layout ? CONVENE_ENOMEM : status;
}
