/* Finds out that all members have joined. A member reports to its uplink once all of its subtree
 * have reported or are down. When that holds for the lowest rank that has not certainly ended, it
 * combines the reports into the settlement, and sends that down the tree. */
#include "bootstrap/bootstrap.h"

static struct pool *pool_of(const struct bootstrap *bootstrap) {
    return bootstrap->links->loop->pool;
}

static const struct port *direct_port(const struct bootstrap *bootstrap) {
    return &bootstrap->links->ports[ROUTE_DIRECT].port;
}

static const char *own_offers(const struct bootstrap *bootstrap) {
    const struct port *port = direct_port(bootstrap);
    return port->is_open && port->transport.offers ? port->transport.offers(port->self) : NULL;
}

static void review(struct timer *timer);

void joining_note_host(struct bootstrap *bootstrap, int rank, uint64_t host) {
    unsigned char key[1 + sizeof host] = {JOINED_HOST};
    store64(key + 1, host);
    tally_add(&bootstrap->joining.reports, key, sizeof key, rank);
    membership_check_memory(bootstrap->membership, bootstrap->joining.reports.failed);
}

void joining_start(struct bootstrap *bootstrap) {
    struct joining *joining = &bootstrap->joining;
    joining_note_host(bootstrap, bootstrap->links->options.rank, bootstrap->membership->own_host);
    rankset_add(&joining->reported, bootstrap->links->options.rank);
    rankset_add(&bootstrap->membership->joined, bootstrap->links->options.rank);
    joining->review.fire = review;
    joining_review_soon(bootstrap, false);
    const char *offers = own_offers(bootstrap);
    if (offers) {
        char report[1024];
        struct text text = text_in(report, sizeof report);
        text_add(&text, "%c%s", JOINED_OFFERS, offers);
        tally_add(&joining->reports, report, strlen(report), bootstrap->links->options.rank);
    } else if (direct_port(bootstrap)->is_open) {
        links_enable_direct(bootstrap->links);
    }
    membership_check_memory(bootstrap->membership,
                            joining->reports.failed || joining->reported.failed);
}

/* Returns the length of the provider's name that begins at `at`. */
static size_t offer_length(const struct tally_entry *report, size_t at) {
    const unsigned char *comma = memchr(report->key + at, ',', report->size - at);
    return comma ? (size_t)(comma - report->key) - at : report->size - at;
}

static bool all_offer(const struct tally *reports, const unsigned char *variant, size_t length) {
    TALLY_EACH (report, reports) {
        bool has_it = report->key[0] != JOINED_OFFERS;
        for (size_t at = 1; at < report->size && !has_it; at += offer_length(report, at) + 1)
            has_it =
                offer_length(report, at) == length && !memcmp(report->key + at, variant, length);
        if (!has_it) return false;
    }
    return true;
}

static void find_common_variant(const struct tally *reports, struct settlement *settlement) {
    TALLY_EACH (report, reports) {
        if (report->key[0] != JOINED_OFFERS) continue;
        for (size_t at = 1; at < report->size; at += offer_length(report, at) + 1) {
            if (!all_offer(reports, report->key + at, offer_length(report, at))) continue;
            error_printable(settlement->variant, sizeof settlement->variant, report->key + at,
                            offer_length(report, at));
            return;
        }
    }
}

static void write_settlement(struct writer *writer, struct bootstrap *bootstrap) {
    int members = bootstrap->links->options.members;
    uint64_t *hosts = pool_alloc(writer->pool, (size_t)members * sizeof *hosts);
    writer->failed |= !hosts;
    if (!hosts) return;
    for (int rank = 0; rank < members; rank++) hosts[rank] = (uint64_t)rank;
    TALLY_EACH (report, &bootstrap->joining.reports) {
        if (report->key[0] != JOINED_HOST || report->size < 1 + sizeof *hosts) continue;
        RANKSET_EACH (rank, &report->ranks) hosts[rank] = load64(report->key + 1);
    }
    struct writer layout = {.pool = writer->pool};
    write_layout(&layout, hosts, members);
    struct settlement settlement = {.layout = layout.bytes};
    find_common_variant(&bootstrap->joining.reports, &settlement);
    wire_encode(writer, wire_settlement, &settlement);
    writer->failed |= layout.failed;
    slice_drop(&layout.bytes);
    pool_free(hosts);
}

static void choose_variant(struct bootstrap *bootstrap, const char *variant) {
    const struct port *port = direct_port(bootstrap);
    convene_error error = {0};
    int status = *variant ? port->transport.choose(port->self, variant, &error)
                          : error_set(&error, CONVENE_EMISMATCH,
                                      "transport %s: the members have no provider in common; this "
                                      "one has %s",
                                      port->transport.name, own_offers(bootstrap));
    if (status == CONVENE_OK)
        links_enable_direct(bootstrap->links);
    else
        port->host.failed(&port->host, status, error.text);
}

void joining_tell_settled(struct bootstrap *bootstrap, struct link *link) {
    if (!bootstrap->layout) return;
    /* The membership table must arrive first. */
    gossip_compare(bootstrap->membership, link, 0, false);
    struct settled settled = {.settlement = bootstrap->joining.settlement,
                              .census = &bootstrap->census.entries};
    membership_check_memory(bootstrap->membership,
                            !directory_list_for(bootstrap, link->rank, &settled.addresses) ||
                                link_send(link, MESSAGE_SETTLED, wire_settled, &settled));
    slice_drop(&settled.addresses);
}

static int settle(struct bootstrap *bootstrap, convene_slice bytes, int from) {
    struct joining *joining = &bootstrap->joining;
    struct settlement settlement;
    if (wire_decode(NULL, 0, bytes, wire_settlement, &settlement)) return CONVENE_EPROTOCOL;
    slice_drop(&joining->settlement);
    int status = slice_copy(pool_of(bootstrap), bytes.data, bytes.size, &joining->settlement);
    if (status != CONVENE_OK) return status;
    struct reader reader = reader_of(settlement.layout.data, settlement.layout.size);
    bootstrap->layout = read_layout(&reader, pool_of(bootstrap), bootstrap->links->options.members);
    if (!bootstrap->layout) return reader.failed ? CONVENE_EPROTOCOL : CONVENE_ENOMEM;
    membership_complete(bootstrap->membership);
    check_in_stop(bootstrap);
    census_start(bootstrap);
    tally_clear(&joining->reports);
    rankset_clear(&joining->reported);
    RANKSET_EACH (rank, &bootstrap->membership->neighbours)
        if (rank != from) joining_tell_settled(bootstrap, link_find(bootstrap->links, rank));
    if (own_offers(bootstrap)) choose_variant(bootstrap, settlement.variant);
    /* Rank 0 stops answering discovery, so that the next job's members do not find it. With
     * `rejoin`, this job's members may need it again. */
    if (!bootstrap->membership->rejoin) {
        source_close(bootstrap->source);
        bootstrap->source = NULL;
    }
    bootstrap->on_settled(bootstrap->arg);
    return CONVENE_OK;
}

static void make_settlement(struct bootstrap *bootstrap) {
    struct writer writer = {.pool = pool_of(bootstrap)};
    write_settlement(&writer, bootstrap);
    membership_check_memory(bootstrap->membership,
                            writer.failed || settle(bootstrap, writer.bytes, -1));
    slice_drop(&writer.bytes);
}

/* A lower rank that only refuses connections may be making a settlement of its own. */
static bool is_lowest_alive(const struct bootstrap *bootstrap) {
    for (int rank = 0; rank < bootstrap->links->options.rank; rank++)
        if (table_get(&bootstrap->membership->table, rank).state < MEMBER_ENDED) return false;
    return true;
}

static void review(struct timer *timer) {
    struct bootstrap *bootstrap = CONTAINER_OF(timer, struct bootstrap, joining.review);
    const struct link_options *own = &bootstrap->links->options;
    struct joining *joining = &bootstrap->joining;
    int uplink = bootstrap->overlay->uplink;
    if (bootstrap->layout) return;
    if (bootstrap->membership->is_elastic) {
        /* Running members redial rank 0 and tell a new process what they know, so it waits for
         * that. */
        struct loop *loop = bootstrap->links->loop;
        int64_t due = bootstrap->membership->opened_at +
                      (own->rank ? loop->timing.grace : loop->timing.claim);
        if (loop->now < due)
            timer_set(&loop->timers, timer, due);
        else
            make_settlement(bootstrap);
    } else if (uplink >= 0) {
        if (!joining->has_unsent ||
            !bootstrap_accounts_for(bootstrap, &joining->reported,
                                    span_lineage(own->rank, own->members).own))
            return;
        joining->has_unsent = false;
        membership_check_memory(bootstrap->membership,
                                link_send(link_find(bootstrap->links, uplink), MESSAGE_JOINED,
                                          wire_whole_tally, &joining->reports));
    } else if (bootstrap_accounts_for(bootstrap, &joining->reported,
                                      (struct span){0, own->members}) &&
               is_lowest_alive(bootstrap)) {
        make_settlement(bootstrap);
    }
}

void joining_report(struct bootstrap *bootstrap, const void *key, size_t size) {
    struct joining *joining = &bootstrap->joining;
    tally_add(&joining->reports, key, size, bootstrap->links->options.rank);
    membership_check_memory(bootstrap->membership, joining->reports.failed);
    joining->has_unsent = true;
    if (bootstrap->overlay->uplink >= 0) review(&joining->review);
}

void joining_review_soon(struct bootstrap *bootstrap, bool is_unsent) {
    census_review_soon(bootstrap);
    bootstrap->joining.has_unsent |= is_unsent;
    if (!bootstrap->layout) loop_within(bootstrap->links->loop, &bootstrap->joining.review, 0);
}

int joining_on_joined(struct bootstrap *bootstrap, struct link *link,
                      const struct arrival *arrival) {
    struct joining *joining = &bootstrap->joining;
    if (bootstrap->layout) return CONVENE_OK;
    struct tally reports = {.pool = pool_of(bootstrap)};
    int status = link_decode(link, arrival, wire_whole_tally, &reports);
    if (status == CONVENE_OK) {
        tally_merge(&joining->reports, &reports);
        TALLY_EACH (report, &reports) rankset_add_all(&joining->reported, &report->ranks);
        rankset_add_all(&bootstrap->membership->joined, &joining->reported);
        membership_check_memory(bootstrap->membership,
                                joining->reports.failed || joining->reported.failed);
        joining_review_soon(bootstrap, true);
    }
    tally_clear(&reports);
    return status;
}

int joining_on_settled(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival) {
    struct tally census = {.pool = pool_of(bootstrap)};
    struct settled settled = {.census = &census};
    if (bootstrap->layout) return CONVENE_OK;
    int status = link_decode(link, arrival, wire_settled, &settled);
    if (status == CONVENE_OK) census_merge(bootstrap, &census);
    tally_clear(&census);
    if (status == CONVENE_OK) status = directory_on_list(bootstrap, settled.addresses);
    return status == CONVENE_OK ? settle(bootstrap, settled.settlement, link->rank) : status;
}
