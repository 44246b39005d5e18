/* Joining. A member reports up once all of its subtree have reported or are gone. When that holds
 * at the top, the job is settled, and the word goes down with what the reports add up to. */
#include "bootstrap/inner.h"

/* The first byte of a report: a hash of the host's name follows, or the direct transport's offers.
 */
enum { REPORT_HOST = 'H', REPORT_OFFERS = 'O', VARIANT_MAX = 128 };

static const struct port *direct_port(const struct wireup *wireup) {
    return &wireup->links.ports[ROUTE_DIRECT].port;
}

static const char *own_offers(const struct wireup *wireup) {
    const struct port *port = direct_port(wireup);
    return port->is_open && port->transport.offers ? port->transport.offers(port->self) : NULL;
}

void joining_start(struct wireup *wireup) {
    struct joining *joining = &wireup->joining;
    unsigned char host[1 + sizeof(uint64_t)] = {REPORT_HOST};
    store64(host + 1, hash_text(wireup->options.link.host));
    tally_add(&joining->reports, host, sizeof host, own_rank(wireup));
    rankset_add(&joining->reported, own_rank(wireup));
    const char *offers = own_offers(wireup);
    if (offers) {
        char report[1024];
        struct text text = text_in(report, sizeof report);
        text_add(&text, "%c%s", REPORT_OFFERS, offers);
        tally_add(&joining->reports, report, strlen(report), own_rank(wireup));
    } else if (direct_port(wireup)->is_open) {
        links_enable_direct(&wireup->links);
    }
    wireup_check_memory(wireup, joining->reports.failed || joining->reported.failed);
}

/* The length of the offer that begins at `at`. */
static size_t offer_length(const struct tally_entry *report, size_t at) {
    const unsigned char *comma = memchr(report->key + at, ',', report->size - at);
    return comma ? (size_t)(comma - report->key) - at : report->size - at;
}

static bool all_offer(const struct tally *reports, const unsigned char *variant, size_t length) {
    TALLY_EACH (report, reports) {
        bool has_it = report->key[0] != REPORT_OFFERS;
        for (size_t at = 1; at < report->size && !has_it; at += offer_length(report, at) + 1)
            has_it =
                offer_length(report, at) == length && !memcmp(report->key + at, variant, length);
        if (!has_it) return false;
    }
    return true;
}

static void write_common_variant(struct writer *writer, const struct tally *reports) {
    TALLY_EACH (report, reports) {
        if (report->key[0] != REPORT_OFFERS) continue;
        for (size_t at = 1; at < report->size; at += offer_length(report, at) + 1) {
            if (!all_offer(reports, report->key + at, offer_length(report, at))) continue;
            write_blob(writer, report->key + at, offer_length(report, at));
            return;
        }
    }
    write_text(writer, "");
}

static void write_settlement(struct writer *writer, struct wireup *wireup) {
    uint64_t *hosts = pool_alloc(pool_of(wireup), (size_t)world_size(wireup) * sizeof *hosts);
    writer->failed |= !hosts;
    if (!hosts) return;
    for (int rank = 0; rank < world_size(wireup); rank++) hosts[rank] = (uint64_t)rank;
    TALLY_EACH (report, &wireup->joining.reports) {
        if (report->key[0] != REPORT_HOST || report->size != 1 + sizeof *hosts) continue;
        RANKSET_EACH (rank, &report->ranks) hosts[rank] = load64(report->key + 1);
    }
    write_common_variant(writer, &wireup->joining.reports);
    wireup->owner->write_summary(wireup->arg, hosts, writer);
    pool_free(hosts);
}

static void choose_variant(struct wireup *wireup, const char *variant) {
    const struct port *port = direct_port(wireup);
    convene_error error = {0};
    int status = *variant ? port->transport.choose(port->self, variant, &error)
                          : error_set(&error, CONVENE_EMISMATCH,
                                      "transport %s: the members have no provider in common; this "
                                      "one has %s",
                                      port->transport.name, own_offers(wireup));
    if (status == CONVENE_OK)
        links_enable_direct(&wireup->links);
    else
        port->host.failed(&port->host, status, error.text);
}

void joining_tell_settled(struct wireup *wireup, int rank) {
    if (!wireup_is_settled(wireup)) return;
    struct writer body = {.pool = pool_of(wireup)};
    write_blob(&body, wireup->joining.settlement.data, wireup->joining.settlement.size);
    if (is_rendezvous(wireup)) write_cards_for(&body, wireup, rank);
    wireup_send(wireup, rank, MESSAGE_SETTLED, &body);
}

static int settle(struct wireup *wireup, const void *settlement, size_t size, int from) {
    struct joining *joining = &wireup->joining;
    struct reader reader = reader_of(settlement, size);
    char variant[VARIANT_MAX];
    read_text(&reader, variant, sizeof variant);
    int status = wireup->owner->on_settled(wireup->arg, &reader);
    if (status == CONVENE_OK)
        status = slice_copy(pool_of(wireup), settlement, size, &joining->settlement);
    if (status != CONVENE_OK) return status;
    joining->settled_at = loop_of(wireup)->now;
    tally_clear(&joining->reports);
    rankset_clear(&joining->reported);
    RANKSET_EACH (rank, &wireup->neighbours)
        if (rank != from) joining_tell_settled(wireup, rank);
    if (own_offers(wireup)) choose_variant(wireup, variant);
    return CONVENE_OK;
}

static bool is_accounted_for(struct wireup *wireup, struct span span) {
    struct rankset missing = {.pool = pool_of(wireup)};
    rankset_add_range(&missing, span.first, span.first + span.count - 1);
    rankset_remove_all(&missing, &wireup->joining.reported);
    rankset_remove_all(&missing, &wireup->roster.gone);
    wireup_check_memory(wireup, missing.failed);
    bool is_complete = rankset_is_empty(&missing) && !missing.failed;
    rankset_clear(&missing);
    return is_complete;
}

void joining_review(struct wireup *wireup) {
    struct joining *joining = &wireup->joining;
    struct writer writer = {.pool = pool_of(wireup)};
    if (wireup_is_settled(wireup)) return;
    if (wireup->uplink >= 0) {
        if (!joining->has_unsent || !is_accounted_for(wireup, wireup->lineage.own)) return;
        joining->has_unsent = false;
        write_tally(&writer, &joining->reports);
        wireup_send(wireup, wireup->uplink, MESSAGE_JOINED, &writer);
    } else if (is_accounted_for(wireup, (struct span){0, world_size(wireup)})) {
        write_settlement(&writer, wireup);
        wireup_check_memory(wireup, writer.failed ||
                                        settle(wireup, writer.bytes.data, writer.bytes.size, -1));
        slice_drop(&writer.bytes);
    }
}

int joining_on_joined(struct wireup *wireup, struct reader *body) {
    struct joining *joining = &wireup->joining;
    if (wireup_is_settled(wireup)) return CONVENE_OK;
    struct tally reports = {.pool = pool_of(wireup)};
    int status = read_tally(body, &reports, world_size(wireup));
    if (status == CONVENE_OK) {
        tally_merge(&joining->reports, &reports);
        TALLY_EACH (report, &reports) rankset_add_all(&joining->reported, &report->ranks);
        wireup_check_memory(wireup, joining->reports.failed || joining->reported.failed);
        joining->has_unsent = true;
        wireup_review_soon(wireup, 0);
    }
    tally_clear(&reports);
    return status;
}

int joining_on_settled(struct wireup *wireup, struct link *link, struct reader *body) {
    if (wireup_is_settled(wireup)) return CONVENE_OK;
    size_t size;
    const void *settlement = read_blob(body, &size);
    int status = body->failed ? CONVENE_EPROTOCOL : directory_on_cards(wireup, body);
    return status == CONVENE_OK ? settle(wireup, settlement, size, link->rank) : status;
}
