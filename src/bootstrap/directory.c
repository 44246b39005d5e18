/* Finds members' addresses. Unless `peers` or a resolver gives them, rank 0 collects an address
 * record from each member, or from its host's delegate. Once all have joined, it hands the records
 * down the tree.
 *
 * In a small job each member gets all records. In a large one only rank 0's children do, which are
 * called keepers. The others get the records of their subtree, their ancestors and the keepers, and
 * fetch any other from up the tree. A restarted member's record is in the membership table, and
 * takes precedence. */
#include <stdio.h>

#include "bootstrap/check_in.h"

enum { SMALL_JOB = 1024, IDLE_FETCHES_MOST = 16 };

struct directory_place {
    int rank;
    /* This is its record's offset in `records`, in 8-byte words from 1, or 0 if this place is free.
     */
    uint32_t start;
};

static int own_rank(const struct bootstrap *bootstrap) { return bootstrap->links->options.rank; }
static int world_size(const struct bootstrap *bootstrap) {
    return bootstrap->links->options.members;
}

static struct directory_place *place_of(const struct directory *directory, int rank) {
    size_t mask = (size_t)directory->capacity - 1, at = (size_t)hash_mix(0, (uint64_t)rank) & mask;
    while (directory->places[at].start && directory->places[at].rank != rank) at = (at + 1) & mask;
    return &directory->places[at];
}

static bool find_kept(const struct directory *directory, int rank, struct address_record *record) {
    uint32_t start = directory->count ? place_of(directory, rank)->start : 0;
    if (!start) return false;
    size_t offset = 8 * (size_t)(start - 1);
    convene_slice all = directory->records.bytes, bytes;
    convene_slice rest = slice_part(all, offset, all.size - offset);
    return wire_list_next(&rest, &bytes) &&
           wire_decode(NULL, rank + 1, bytes, wire_address_record, record) == CONVENE_OK;
}

bool directory_find(const struct bootstrap *bootstrap, int rank, struct address_record *record) {
    return membership_address(bootstrap->membership, rank, record) ||
           find_kept(&bootstrap->directory, rank, record);
}

static bool make_room(struct directory *directory) {
    if (2 * directory->count < directory->capacity) return true;
    struct directory_place *old = directory->places;
    int capacity = directory->capacity;
    size_t larger = (size_t)MAX(2 * capacity, 8);
    struct directory_place *places = pool_zalloc(directory->records.pool, larger * sizeof *places);
    if (!places) return false;
    directory->places = places;
    directory->capacity = (int)larger;
    for (int i = 0; i < capacity; i++)
        if (old[i].start) *place_of(directory, old[i].rank) = old[i];
    pool_free(old);
    return true;
}

static void keep(struct bootstrap *bootstrap, const struct address_record *record) {
    struct directory *directory = &bootstrap->directory;
    struct address_record known;
    if (find_kept(directory, record->rank, &known)) {
        /* Two processes have each claimed to be the rank's first, so the living one must raise its
         * restart count. */
        if (bootstrap->membership->rejoin && known.incarnation != record->incarnation)
            membership_announce(
                bootstrap->membership, record->rank,
                &(struct member_record){.state = MEMBER_ENDED, .fate = CONVENE_DEAD});
        return;
    }
    struct directory_place place = {record->rank,
                                    (uint32_t)(directory->records.bytes.size / 8 + 1)};
    bool has_room = make_room(directory);
    if (has_room) wire_list_add(&directory->records, wire_address_record, record);
    membership_check_memory(bootstrap->membership, !has_room || directory->records.failed);
    if (!has_room || directory->records.failed) return;
    *place_of(directory, record->rank) = place;
    directory->count++;
    if (!bootstrap->membership->is_complete)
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

int64_t directory_window(const struct bootstrap *bootstrap) {
    if (world_size(bootstrap) <= CHECK_INS_AT_ONCE) return 0;
    return MIN(world_size(bootstrap) * CHECK_IN_GAP / 10,
               bootstrap->links->loop->timing.patience / 4);
}

/* Lists the wanted addresses that are known, and remembers who waits for the others. */
static void list_wanted(struct bootstrap *bootstrap, int asker, const struct rankset *wanted,
                        struct writer *list) {
    struct tally *waiters = &bootstrap->directory.waiters;
    struct address_record record;
    RANKSET_EACH (rank, wanted) {
        if (directory_find(bootstrap, rank, &record))
            wire_list_add(list, wire_address_record, &record);
        else
            tally_add(waiters, &rank, sizeof rank, asker);
    }
    membership_check_memory(bootstrap->membership, list->failed || waiters->failed);
}

static void send_owed(struct timer *timer) {
    struct bootstrap *bootstrap = CONTAINER_OF(timer, struct bootstrap, directory.send);
    TALLY_EACH (entry, &bootstrap->directory.owed) {
        struct writer list = {.pool = bootstrap->links->loop->pool};
        int waiter;
        memcpy(&waiter, entry->key, sizeof waiter);
        list_wanted(bootstrap, waiter, &entry->ranks, &list);
        if (!list.failed) send(bootstrap, waiter, MESSAGE_ADDRESSES, wire_encoded, &list.bytes);
        slice_drop(&list.bytes);
    }
    tally_clear(&bootstrap->directory.owed);
}

/* Answers those who asked for this address. Rank 0 keeps the record, so it can send it later with
 * others. */
static void serve_waiters(struct bootstrap *bootstrap, const struct address_record *record) {
    struct directory *directory = &bootstrap->directory;
    int64_t window = own_rank(bootstrap) || bootstrap->layout ? 0 : directory_window(bootstrap);
    RANKSET_EACH (waiter, tally_get(&directory->waiters, &record->rank, sizeof record->rank)) {
        if (!window) {
            send(bootstrap, waiter, MESSAGE_ADDRESSES, list_of_one, record);
            continue;
        }
        tally_add(&directory->owed, &waiter, sizeof waiter, record->rank);
        membership_check_memory(bootstrap->membership, directory->owed.failed);
        directory->send.fire = send_owed;
        loop_within(bootstrap->links->loop, &directory->send, window);
    }
    tally_remove(&directory->waiters, &record->rank, sizeof record->rank);
}

void directory_learn(struct bootstrap *bootstrap, const struct address_record *record) {
    struct link *link = link_find(bootstrap->links, record->rank);
    /* A record that only passes through is not kept. */
    if (!bootstrap->layout || link) keep(bootstrap, record);
    serve_waiters(bootstrap, record);
    if (link) directory_fill(bootstrap, link);
}

void directory_on_admitted(struct bootstrap *bootstrap, int rank, const struct claim *claim) {
    if (!bootstrap_is_rendezvous(bootstrap) || own_rank(bootstrap) != 0) return;
    struct address_record record = {.rank = rank, .incarnation = claim->incarnation};
    memcpy(record.host, claim->ready->host, sizeof record.host);
    memcpy(record.address, claim->ready->address, sizeof record.address);
    keep(bootstrap, &record);
    serve_waiters(bootstrap, &record);
}

/* A rank that another process may hold is not accepted here. Its member then checks in alone, and
 * the handshake decides. */
static bool may_accept(const struct bootstrap *bootstrap, const struct address_record *record) {
    struct address_record known;
    if (record->rank == 0 || rankset_has(&bootstrap->membership->table.down, record->rank))
        return false;
    if (directory_find(bootstrap, record->rank, &known))
        return known.incarnation == record->incarnation;
    return !bootstrap->layout;
}

int directory_on_check_in(struct bootstrap *bootstrap, struct link *link,
                          const struct arrival *arrival) {
    if (!bootstrap_is_rendezvous(bootstrap) || own_rank(bootstrap) != 0) return CONVENE_EPROTOCOL;
    struct writer list = {.pool = bootstrap->links->loop->pool};
    struct rankset wanted = {.pool = list.pool}, accepted = wanted;
    struct check_ins batch = {.ranks = &wanted};
    struct address_record record;
    int status = link_decode(link, arrival, wire_check_ins, &batch);
    for (convene_slice bytes; !status && wire_list_next(&batch.records, &bytes);) {
        status = wire_decode(NULL, world_size(bootstrap), bytes, wire_address_record, &record);
        if (status || !may_accept(bootstrap, &record)) continue;
        directory_learn(bootstrap, &record);
        rankset_add(&accepted, record.rank);
    }
    if (!status && batch.records.size) status = CONVENE_EPROTOCOL;
    if (!status) {
        rankset_remove_all(&bootstrap->membership->misfits, &accepted);
        list_wanted(bootstrap, link->rank, &wanted, &list);
        status = list.failed ? CONVENE_ENOMEM
                             : link_send(link, MESSAGE_CHECKED_IN, wire_check_ins,
                                         &(struct check_ins){list.bytes, &accepted});
    }
    slice_drop(&list.bytes);
    rankset_clear(&wanted);
    rankset_clear(&accepted);
    return status;
}

void directory_on_accepted(struct bootstrap *bootstrap, uint64_t incarnation) {
    struct link *root = link_find(bootstrap->links, 0);
    if (!root->incarnation) root->incarnation = incarnation;
    rankset_add(&bootstrap->membership->joined, 0);
    bootstrap->directory.serving_since = bootstrap->links->loop->now;
    bootstrap->directory.was_relayed = true;
}

void directory_ask_root(struct bootstrap *bootstrap, struct rankset *ranks) {
    if (!rankset_is_empty(ranks)) send(bootstrap, 0, MESSAGE_FETCH, wire_targets, ranks);
    rankset_clear(ranks);
}

void directory_on_root_open(struct bootstrap *bootstrap) {
    struct directory *directory = &bootstrap->directory;
    const struct loop *loop = bootstrap->links->loop;
    bool was_brief =
        directory->broken_at && loop->now - directory->broken_at < loop->timing.patience;
    if (!directory->was_relayed && !was_brief) directory->serving_since = loop->now;
    directory->was_relayed = false;
    directory->broken_at = 0;
}

void directory_on_broken(struct bootstrap *bootstrap, const struct link *link) {
    if (link->rank == 0 && link->state != LINK_NEW && !bootstrap->directory.broken_at &&
        !bootstrap->membership->rejoin)
        bootstrap->directory.broken_at = link->links->loop->now - link_silence(link);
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
    if (!name && directory_find(bootstrap, rank, &record)) name = record.host;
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
    if (directory_find(bootstrap, link->rank, &record)) {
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
        if ((root->state == LINK_NEW && !directory->was_relayed) || link_has_ended(root) ||
            link_silence(root) >= loop->timing.patience) {
            directory->serving_since = loop->now;
            return DIRECTORY_AWAY;
        }
        if (root->state == LINK_NEW) return DIRECTORY_STARTING;
    }
    return loop->now - directory->serving_since < loop->timing.grace ? DIRECTORY_STARTING
                                                                     : DIRECTORY_SERVING;
}

static struct span keeper_span(const struct bootstrap *bootstrap, int index) {
    return span_part((struct span){1, world_size(bootstrap) - 1}, index);
}

static bool is_answering(const struct link *link) {
    return link && link_is_open(link) && link_silence(link) < link->links->loop->timing.patience;
}

/* Questions are collected while their receiver is out of reach. It would otherwise get dozens of
 * messages from every member when it comes. */
static void send_questions(struct timer *timer) {
    struct bootstrap *bootstrap = CONTAINER_OF(timer, struct bootstrap, directory.ask);
    struct tally *unasked = &bootstrap->directory.unasked;
    for (struct tally_entry *entry = unasked->entries, *next; entry; entry = next) {
        int source;
        next = entry->hh.next;
        memcpy(&source, entry->key, sizeof source);
        const struct link *link = link_find(bootstrap->links, source);
        if (link && !link_is_open(link) && !link_is_flushed(link, LANE_CONTROL)) continue;
        send(bootstrap, source, MESSAGE_FETCH, wire_targets, &entry->ranks);
        tally_remove(unasked, &source, sizeof source);
    }
}

void directory_ask_soon(struct bootstrap *bootstrap) {
    struct directory *directory = &bootstrap->directory;
    directory->ask.fire = send_questions;
    if (directory->unasked.entries) loop_within(bootstrap->links->loop, &directory->ask, 0);
}

static void ask(struct bootstrap *bootstrap, int source, int rank) {
    if (source == own_rank(bootstrap) || source == rank) return;
    tally_add(&bootstrap->directory.unasked, &source, sizeof source, rank);
    membership_check_memory(bootstrap->membership, bootstrap->directory.unasked.failed);
    directory_ask_soon(bootstrap);
}

/* Returns a keeper or rank 0, or -1 if that one is down. Members differ in their order, which
 * spreads the load. */
static int nth_keeper(const struct bootstrap *bootstrap, int index) {
    int rank = keeper_span(bootstrap, (own_rank(bootstrap) + index) % (SPAN_FANOUT + 1)).first;
    bool is_there = rank < world_size(bootstrap) && rank != own_rank(bootstrap) &&
                    !membership_is_down(bootstrap->membership, rank);
    return is_there ? rank : -1;
}

/* Asks a keeper that answers. If none is known to, it asks more of them for each that has failed,
 * since a lost rack takes many at once. */
static void ask_keepers(struct bootstrap *bootstrap, int rank, int attempt) {
    const struct timing *timing = &bootstrap->links->loop->timing;
    struct probed probed = {0};
    for (int i = 0; i <= SPAN_FANOUT; i++) {
        struct link *link = link_find(bootstrap->links, nth_keeper(bootstrap, attempt + i));
        if (!is_answering(link)) continue;
        ask(bootstrap, link->rank, rank);
        link_probe(link);
        return;
    }
    for (int i = 0; i <= SPAN_FANOUT && may_probe_more(probed); i++) {
        int keeper = nth_keeper(bootstrap, i);
        struct link *link = keeper < 0 ? NULL : membership_link(bootstrap->membership, keeper);
        if (!link) continue;
        bool has_failed = link_silence(link) >= timing->watch;
        if (!has_failed) ask(bootstrap, keeper, rank);
        link_probe(link);
        probed.silent += has_failed;
        probed.others += !has_failed;
    }
}

/* The uplink is asked first. It has the addresses of its subtree, and passes other questions on. */
static void fetch(struct bootstrap *bootstrap, int rank, int attempt) {
    int uplink = bootstrap->overlay->uplink;
    if (!bootstrap->layout)
        ask(bootstrap, 0, rank);
    else if (attempt == 0 && is_answering(link_find(bootstrap->links, uplink)))
        ask(bootstrap, uplink, rank);
    else
        ask_keepers(bootstrap, rank, attempt);
}

void directory_fetch(struct bootstrap *bootstrap, struct link *link) {
    int attempt = link->paths[ROUTE_BASE].attempts;
    /* All who had this address may be gone. It is then asked for only while something needs it. */
    if (bootstrap->layout && !bootstrap->membership->rejoin && attempt >= IDLE_FETCHES_MOST)
        link_pin(link, false);
    /* Rank 0 remembers a question until it can answer it, unless it is restarted. */
    if (attempt == 0 || bootstrap->layout || bootstrap->membership->rejoin)
        fetch(bootstrap, link->rank, attempt);
}

int directory_on_fetch(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival) {
    struct writer list = {.pool = bootstrap->links->loop->pool};
    struct rankset wanted = {.pool = list.pool};
    int status = link_decode(link, arrival, wire_targets, &wanted);
    if (status == CONVENE_OK) list_wanted(bootstrap, link->rank, &wanted, &list);
    if (list.bytes.size && !list.failed)
        status = link_send(link, MESSAGE_ADDRESSES, wire_encoded, &list.bytes);
    /* Questions go only up the tree, so that none goes around in a circle. */
    if (status == CONVENE_OK && bootstrap->layout && bootstrap->overlay->uplink >= 0) {
        RANKSET_EACH (rank, &wanted)
            if (!directory_find(bootstrap, rank, &(struct address_record){0}))
                ask(bootstrap, bootstrap->overlay->uplink, rank);
    }
    slice_drop(&list.bytes);
    rankset_clear(&wanted);
    return status;
}

int directory_on_list(struct bootstrap *bootstrap, convene_slice list) {
    struct address_record record;
    for (convene_slice bytes; wire_list_next(&list, &bytes);) {
        if (wire_decode(NULL, world_size(bootstrap), bytes, wire_address_record, &record))
            return CONVENE_EPROTOCOL;
        directory_learn(bootstrap, &record);
    }
    return list.size ? CONVENE_EPROTOCOL : CONVENE_OK;
}

static void list_span(const struct directory *directory, struct span span, struct writer *list) {
    struct address_record record;
    for (int rank = span.first; rank < span.first + span.count; rank++)
        if (find_kept(directory, rank, &record)) wire_list_add(list, wire_address_record, &record);
}

bool directory_list_for(const struct bootstrap *bootstrap, int rank, convene_slice *list) {
    const struct directory *directory = &bootstrap->directory;
    struct lineage lineage = span_lineage(rank, world_size(bootstrap));
    if (world_size(bootstrap) <= SMALL_JOB || lineage.depth <= 1 || !directory->count) {
        *list = slice_hold(directory->records.bytes);
        return !directory->records.failed;
    }
    struct writer part = {.pool = directory->records.pool};
    for (int i = 0; i < SPAN_FANOUT; i++)
        list_span(directory, (struct span){keeper_span(bootstrap, i).first, 1}, &part);
    for (int i = 0; i < lineage.depth; i++)
        list_span(directory, (struct span){lineage.ancestors[i], 1}, &part);
    list_span(directory, lineage.own, &part);
    *list = part.bytes;
    return !part.failed;
}

void directory_free(struct directory *directory) {
    pool_free(directory->places);
    slice_drop(&directory->records.bytes);
    tally_clear(&directory->waiters);
    tally_clear(&directory->owed);
    tally_clear(&directory->unasked);
}
