/* Addresses. They are given (peers, a resolver), or else rank 0 collects an address record from
 * each member that checks in. Once all have, it hands the records down the tree. In a small job
 * each member gets all of them. In a large one only rank 0's children do, the keepers; the others
 * get those of their subtree, their ancestors and the keepers, and fetch any other up the tree.
 * The record of a restarted member is in the membership table, and counts for more. */
#include <stdio.h>

#include "bootstrap/bootstrap.h"

enum { SMALL_JOB = 128 };

struct directory_place {
    int rank;
    size_t offset; /* of its incarnation, host and address in `records` */
};

static int own_rank(const struct bootstrap *bootstrap) { return bootstrap->links->options.rank; }
static int world_size(const struct bootstrap *bootstrap) {
    return bootstrap->links->options.members;
}

static int first_from(const struct directory *directory, int rank) {
    int low = 0;
    for (int high = directory->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (directory->places[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void record_at(const struct directory *directory, int index, struct address_record *record) {
    const char *at = (const char *)directory->records.bytes.data + directory->places[index].offset;
    const char *host = at + sizeof(uint64_t);
    record->rank = directory->places[index].rank;
    record->incarnation = load64(at);
    memcpy(record->host, host, strlen(host) + 1);
    host += strlen(host) + 1;
    memcpy(record->address, host, strlen(host) + 1);
}

static bool find(const struct bootstrap *bootstrap, int rank, struct address_record *record) {
    const struct directory *directory = &bootstrap->directory;
    if (membership_address(bootstrap->membership, rank, record)) return true;
    int index = first_from(directory, rank);
    if (index == directory->count || directory->places[index].rank != rank) return false;
    record_at(directory, index, record);
    return true;
}

static void keep(struct bootstrap *bootstrap, const struct address_record *record) {
    struct directory *directory = &bootstrap->directory;
    int index = first_from(directory, record->rank);
    if (index < directory->count && directory->places[index].rank == record->rank) {
        /* Two processes have passed for the rank's first, so the living one must count higher. */
        struct address_record known;
        record_at(directory, index, &known);
        if (bootstrap->membership->rejoin && known.incarnation != record->incarnation)
            membership_announce(
                bootstrap->membership, record->rank,
                &(struct member_record){.state = MEMBER_ENDED, .fate = CONVENE_DEAD});
        return;
    }
    struct directory_place place = {record->rank, directory->records.bytes.size};
    write_u64(&directory->records, record->incarnation);
    write_raw(&directory->records, record->host, strlen(record->host) + 1);
    write_raw(&directory->records, record->address, strlen(record->address) + 1);
    struct directory_place *places = pool_grow(directory->records.pool, directory->places,
                                               (size_t)(directory->count + 1) * sizeof place);
    if (places) directory->places = places;
    membership_check_memory(bootstrap->membership, !places || directory->records.failed);
    if (!places || directory->records.failed) return;
    memmove(places + index + 1, places + index,
            (size_t)(directory->count++ - index) * sizeof place);
    places[index] = place;
    rankset_add(&bootstrap->membership->joined, record->rank);
}

static void list_of_one(struct codec *codec, void *record) {
    wire_list_add(codec->writer, wire_address_record, record);
}

static void send(struct bootstrap *bootstrap, int rank, uint8_t type, wire_layout *layout,
                 const void *message) {
    struct membership *membership = bootstrap->membership;
    membership_check_memory(membership,
                            link_send(membership_link(membership, rank), type, layout, message));
}

static void serve_waiters(struct bootstrap *bootstrap, const struct address_record *record) {
    struct tally *waiters = &bootstrap->directory.waiters;
    RANKSET_EACH (waiter, tally_get(waiters, &record->rank, sizeof record->rank))
        send(bootstrap, waiter, MESSAGE_ADDRESSES, list_of_one, record);
    tally_remove(waiters, &record->rank, sizeof record->rank);
}

void directory_on_admitted(struct bootstrap *bootstrap, int rank, const struct claim *claim) {
    if (!bootstrap_is_rendezvous(bootstrap) || own_rank(bootstrap) != 0) return;
    struct address_record record = {.rank = rank, .incarnation = claim->incarnation};
    memcpy(record.host, claim->ready->host, sizeof record.host);
    memcpy(record.address, claim->ready->address, sizeof record.address);
    keep(bootstrap, &record);
    serve_waiters(bootstrap, &record);
}

bool bootstrap_given_address(const struct bootstrap_options *options, int rank, char *address) {
    struct text text = text_in(address, CONVENE_ADDRESS_MAX);
    if (options->root && rank == 0) text_add(&text, "%s", options->root);
    if (options->peers) hostlist_nth(options->peers, rank, &text);
    if (options->resolve &&
        options->resolve(rank, address, CONVENE_ADDRESS_MAX, options->resolve_arg) != CONVENE_OK)
        return false;
    address[CONVENE_ADDRESS_MAX - 1] = '\0';
    return *address;
}

bool bootstrap_host(const struct bootstrap *bootstrap, int rank, char host[WIRE_HOST_MAX]) {
    const struct link *link = link_find(bootstrap->links, rank);
    const char *name = link ? link->host : NULL;
    struct address_record record;
    if (rank == own_rank(bootstrap)) name = bootstrap->links->options.host;
    if (!name && find(bootstrap, rank, &record)) name = record.host;
    if (name) return snprintf(host, WIRE_HOST_MAX, "%s", name) > 0;

    char *address = record.address;
    if (!bootstrap_given_address(&bootstrap->options, rank, address)) return false;
    address[strcspn(address, ",")] = '\0';
    const char *port = strrchr(address, ':');
    error_printable(host, WIRE_HOST_MAX, address,
                    port ? (size_t)(port - address) : strlen(address));
    return *host;
}

bool directory_fill(struct bootstrap *bootstrap, struct link *link) {
    struct address_record record;
    if (link->paths[ROUTE_BASE].address) return true;
    if (bootstrap_given_address(&bootstrap->options, link->rank, record.address))
        link_set_address(link, record.address);
    if (find(bootstrap, link->rank, &record)) {
        if (!link->incarnation) link->incarnation = record.incarnation;
        if (!link->host) link->host = pool_strdup(link->links->loop->pool, record.host);
        if (*record.address) link_set_address(link, record.address);
    }
    return link->paths[ROUTE_BASE].address;
}

enum directory_state directory_state(struct bootstrap *bootstrap) {
    const struct loop *loop = bootstrap->links->loop;
    struct directory *directory = &bootstrap->directory;
    if (!bootstrap_is_rendezvous(bootstrap) || bootstrap->layout) return DIRECTORY_UNUSED;
    if (own_rank(bootstrap) == 0) {
        directory->serving_since = loop->resumed_at;
    } else {
        struct link *root = link_find(bootstrap->links, 0);
        link_probe(root);
        if (root->state == LINK_NEW || link_has_ended(root) ||
            link_silence(root) >= loop->timing.patience) {
            directory->serving_since = loop->now;
            return DIRECTORY_AWAY;
        }
    }
    return loop->now - directory->serving_since < loop->timing.grace ? DIRECTORY_STARTING
                                                                     : DIRECTORY_SERVING;
}

static struct span keeper_span(const struct bootstrap *bootstrap, int index) {
    return span_part((struct span){1, world_size(bootstrap) - 1}, index);
}

/* The uplink comes first, and each further attempt goes to another keeper or to rank 0. */
static int whom_to_ask(const struct bootstrap *bootstrap, int attempt) {
    const struct loop *loop = bootstrap->links->loop;
    int uplink = bootstrap->overlay->uplink;
    int fallback = 0;
    if (!bootstrap->layout) return 0;
    for (int i = attempt || uplink < 0 ? 0 : -1; i <= SPAN_FANOUT; i++) {
        int turn = (own_rank(bootstrap) + MIN(attempt, 3) + i) % (SPAN_FANOUT + 1);
        int rank = i < 0 ? uplink : keeper_span(bootstrap, turn).first;
        if (rank >= world_size(bootstrap) || membership_is_down(bootstrap->membership, rank))
            continue;
        const struct link *link = link_find(bootstrap->links, rank);
        if (!link || link_silence(link) < loop->timing.patience) return rank;
        fallback = rank;
    }
    return fallback;
}

static void fetch(struct bootstrap *bootstrap, int rank, int attempt) {
    int source = whom_to_ask(bootstrap, attempt);
    if (source == own_rank(bootstrap) || source == rank) return;
    send(bootstrap, source, MESSAGE_FETCH, wire_fetch, &rank);
    struct link *link = link_find(bootstrap->links, source);
    if (link && attempt > 0) link_probe(link);
}

void directory_locate(struct bootstrap *bootstrap, struct link *link) {
    if (directory_fill(bootstrap, link) || !bootstrap_is_rendezvous(bootstrap)) return;
    int attempt = link->paths[ROUTE_BASE].attempts;
    /* Rank 0 remembers a question until it can answer it, unless it is restarted. */
    if (attempt == 0 || bootstrap->layout || bootstrap->membership->rejoin)
        fetch(bootstrap, link->rank, attempt);
}

int directory_on_fetch(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival) {
    struct address_record record;
    int rank;
    int status = link_decode(link, arrival, wire_fetch, &rank);
    if (status != CONVENE_OK) return status;
    if (find(bootstrap, rank, &record))
        return link_send(link, MESSAGE_ADDRESSES, list_of_one, &record);
    tally_add(&bootstrap->directory.waiters, &rank, sizeof rank, link->rank);
    membership_check_memory(bootstrap->membership, bootstrap->directory.waiters.failed);
    /* Questions go only up the tree, so that none runs in circles. */
    if (bootstrap->layout && whom_to_ask(bootstrap, 0) < own_rank(bootstrap))
        fetch(bootstrap, rank, 0);
    return CONVENE_OK;
}

int directory_on_list(struct bootstrap *bootstrap, convene_slice list) {
    struct address_record record;
    for (convene_slice bytes; wire_list_next(&list, &bytes);) {
        if (wire_decode(NULL, world_size(bootstrap), bytes, wire_address_record, &record))
            return CONVENE_EPROTOCOL;
        struct link *link = link_find(bootstrap->links, record.rank);
        /* A record that only passes through is not kept. */
        if (!bootstrap->layout || link) keep(bootstrap, &record);
        serve_waiters(bootstrap, &record);
        if (link) directory_fill(bootstrap, link);
    }
    return list.size ? CONVENE_EPROTOCOL : CONVENE_OK;
}

static void list_span(const struct directory *directory, struct span span, struct writer *list) {
    struct address_record record;
    for (int i = first_from(directory, span.first);
         i < directory->count && directory->places[i].rank - span.first < span.count; i++) {
        record_at(directory, i, &record);
        wire_list_add(list, wire_address_record, &record);
    }
}

void directory_list_for(const struct bootstrap *bootstrap, int rank, struct writer *list) {
    const struct directory *directory = &bootstrap->directory;
    struct lineage lineage = span_lineage(rank, world_size(bootstrap));
    if (world_size(bootstrap) <= SMALL_JOB || lineage.depth <= 1) {
        list_span(directory, (struct span){0, world_size(bootstrap)}, list);
        return;
    }
    for (int i = 0; i < SPAN_FANOUT; i++)
        list_span(directory, (struct span){keeper_span(bootstrap, i).first, 1}, list);
    for (int i = 0; i < lineage.depth; i++)
        list_span(directory, (struct span){lineage.ancestors[i], 1}, list);
    list_span(directory, lineage.own, list);
}

void directory_free(struct directory *directory) {
    pool_free(directory->places);
    slice_drop(&directory->records.bytes);
    tally_clear(&directory->waiters);
}
