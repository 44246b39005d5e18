/* The tree of links that stay open, and the messages that come by it. */
#include <stdio.h>

#include "bootstrap/inner.h"

/* So many members check in at once; the others follow at this pace. */
enum { CHECK_INS_AT_ONCE = 256 };
#define CHECK_IN_GAP (100 * MICROSECOND)

void wireup_check_memory(struct wireup *wireup, bool failed) {
    if (failed) wireup->owner->on_failure(wireup->arg, CONVENE_ENOMEM, "out of memory in wire-up");
}

void wireup_send(struct wireup *wireup, int rank, uint8_t type, struct writer *body) {
    wireup_check_memory(wireup, link_send(wireup_link(wireup, rank), LANE_CONTROL, type, body));
}

void wireup_review_soon(struct wireup *wireup, int64_t delay) {
    loop_within(loop_of(wireup), &wireup->review, delay);
}

struct link *wireup_link(struct wireup *wireup, int rank) {
    struct link *link = link_find(&wireup->links, rank);
    if (link) return link;
    link = link_get(&wireup->links, rank);
    if (link && (rankset_has(&wireup->roster.gone, rank) || wireup->leaving.state == LEAVING_DONE))
        link_end(link);
    return link;
}

static void pin(struct wireup *wireup, int rank) {
    struct link *link = wireup_link(wireup, rank);
    wireup_check_memory(wireup, !link);
    if (link) link_pin(link, true);
}

static void add_neighbour(struct wireup *wireup, int rank) {
    rankset_add(&wireup->neighbours, rank);
    wireup_check_memory(wireup, wireup->neighbours.failed);
    pin(wireup, rank);
}

static void attach(struct wireup *wireup) {
    const struct rankset *gone = &wireup->roster.gone;
    int index = 0;
    do wireup->uplink = span_superior(&wireup->lineage, index++);
    while (wireup->uplink >= 0 && rankset_has(gone, wireup->uplink));
    if (wireup->uplink < 0) {
        /* A restarted rank 0 may know nobody, so the top of the tree knocks at its door. */
        if (own_rank(wireup) > 0 && wireup->options.rejoin) pin(wireup, 0);
        return;
    }
    add_neighbour(wireup, wireup->uplink);
    struct writer body = {.pool = pool_of(wireup)};
    write_u8(&body, wireup_is_settled(wireup));
    write_tally(&body, &wireup->roster.news);
    wireup_send(wireup, wireup->uplink, MESSAGE_ATTACH, &body);
    wireup->joining.has_unsent = true;
    if (roster_life(wireup, wireup->uplink) > 0) joining_tell_settled(wireup, wireup->uplink);
}

static void review(struct timer *timer) {
    struct wireup *wireup = CONTAINER_OF(timer, struct wireup, review);
    if (wireup->leaving.state >= LEAVING_GOODBYE) return;
    if (!rankset_has(&wireup->neighbours, wireup->uplink)) attach(wireup);
    joining_review(wireup);
}

static int on_attach(struct wireup *wireup, struct link *link, struct reader *body) {
    bool is_settled = read_u8(body);
    int status = roster_on_news(wireup, link, body);
    if (status != CONVENE_OK) return status;
    add_neighbour(wireup, link->rank);
    /* One that joins late must learn why others have left before it learns that they have. */
    if (!is_settled && wireup_life(wireup, link->rank) == 0)
        wireup->owner->brief(wireup->arg, link);
    if (wireup->roster.news.entries) {
        struct writer news = {.pool = pool_of(wireup)};
        write_tally(&news, &wireup->roster.news);
        wireup_send(wireup, link->rank, MESSAGE_NEWS, &news);
    }
    if (!is_settled) joining_tell_settled(wireup, link->rank);
    return CONVENE_OK;
}

static int on_goodbye(struct wireup *wireup, struct link *link, struct reader *body) {
    int status = roster_on_news(wireup, link, body);
    if (status == CONVENE_OK) link_end(link);
    return status;
}

static int on_message(void *arg, struct link *link, const struct arrival *arrival) {
    struct wireup *wireup = arg;
    if (arrival->head[0] >= WIREUP_MESSAGE_TYPES)
        return wireup->owner->on_message(wireup->arg, link, arrival);
    if (!arrival->body) return CONVENE_ENOMEM;
    struct reader reader = reader_of(arrival->body->data, arrival->size);
    switch (arrival->head[0]) {
    case MESSAGE_ATTACH: return on_attach(wireup, link, &reader);
    case MESSAGE_JOINED: return joining_on_joined(wireup, &reader);
    case MESSAGE_SETTLED: return joining_on_settled(wireup, link, &reader);
    case MESSAGE_NEWS: return roster_on_news(wireup, link, &reader);
    case MESSAGE_GOODBYE: return on_goodbye(wireup, link, &reader);
    case MESSAGE_FETCH: return directory_on_fetch(wireup, link, &reader);
    case MESSAGE_CARDS: return directory_on_cards(wireup, &reader);
    default: return CONVENE_EPROTOCOL;
    }
}

static bool wants(void *arg, struct link *link, const struct arrival *arrival) {
    struct wireup *wireup = arg;
    return arrival->head[0] < WIREUP_MESSAGE_TYPES ||
           wireup->owner->wants(wireup->arg, link, arrival);
}

static void on_open(void *arg, struct link *link) {
    struct wireup *wireup = arg;
    rankset_remove(&wireup->roster.misfits, link->rank);
    if (wireup->leaving.state == LEAVING_GOODBYE) leaving_say_goodbye(wireup, link);
}

static void on_misfit(void *arg, int rank) {
    struct wireup *wireup = arg;
    if (rank < world_size(wireup)) rankset_add(&wireup->roster.misfits, rank);
}

static void on_ended(void *arg, struct link *link) {
    struct wireup *wireup = arg;
    if (rankset_has(&wireup->neighbours, link->rank)) {
        rankset_remove(&wireup->neighbours, link->rank);
        /* If the job is ending, this member is likely to leave before it has to find another. */
        bool has_left = wireup_fate(wireup, link->rank) == CONVENE_LEFT;
        wireup_review_soon(wireup, has_left ? 50 * MILLISECOND : 0);
    }
    wireup->owner->on_gone(wireup->arg, link);
}

static void on_failure(void *arg, int status, const char *text) {
    struct wireup *wireup = arg;
    wireup->owner->on_failure(wireup->arg, status, text);
}

static const char *setting(void *arg, const char *key) {
    struct wireup *wireup = arg;
    return wireup->owner->setting(wireup->arg, key);
}

int wireup_init(struct wireup *wireup, struct loop *loop, const struct wireup_options *options,
                const struct wireup_owner *owner, void *arg, convene_error *error) {
    static const struct link_owner link_owner = {.locate = directory_locate,
                                                 .has_joined = admit_has_joined,
                                                 .admit = admit_claim,
                                                 .on_open = on_open,
                                                 .on_turned_away = admit_on_turned_away,
                                                 .on_misfit = on_misfit,
                                                 .on_ended = on_ended,
                                                 .wants = wants,
                                                 .on_message = on_message,
                                                 .on_failure = on_failure,
                                                 .setting = setting};
    struct pool *pool = loop->pool;
    *wireup = (struct wireup){.options = *options,
                              .owner = owner,
                              .arg = arg,
                              .lineage = span_lineage(options->link.rank, options->link.members),
                              .uplink = -1,
                              .neighbours.pool = pool,
                              .review.fire = review,
                              .directory = {.cards.pool = pool, .waiters.pool = pool},
                              .joining = {.reports.pool = pool, .reported.pool = pool},
                              .leaving = {.told.pool = pool, .unanswered.pool = pool}};
    roster_init(&wireup->roster, pool);
    return links_init(&wireup->links, loop, &options->link, &link_owner, wireup, error);
}

static void on_source(void *arg, const char *root, const unsigned char *key,
                      const convene_error *error) {
    struct wireup *wireup = arg;
    if (error) {
        on_failure(wireup, error->status, error->text);
        return;
    }
    wireup->options.root = wireup->root = pool_strdup(pool_of(wireup), root);
    wireup_check_memory(wireup, !wireup->root);
    if (!wireup->links.has_key) links_set_key(&wireup->links, key);
    struct link *link = link_find(&wireup->links, 0);
    if (link) directory_fill(wireup, link);
}

int wireup_start(struct wireup *wireup, const unsigned char *key, convene_error *error) {
    int rank = own_rank(wireup);
    if (key) links_set_key(&wireup->links, key);
    if (wireup->options.source) {
        int status = source_start(loop_of(wireup), wireup->options.source,
                                  links_address(&wireup->links, ROUTE_BASE), on_source, wireup,
                                  &wireup->source, error);
        if (status != CONVENE_OK) return status;
    }
    if (is_rendezvous(wireup) && rank > 0) {
        struct link *root = wireup_link(wireup, 0);
        if (!root) return error_no_memory(error);
        link_defer(root, MAX(rank - CHECK_INS_AT_ONCE, 0) * CHECK_IN_GAP);
    }
    joining_start(wireup);
    wireup_review_soon(wireup, 0);
    return CONVENE_OK;
}

void wireup_fall_silent(struct wireup *wireup) {
    links_stop(&wireup->links);
    source_close(wireup->source);
    wireup->source = NULL;
    timer_stop(&wireup->review);
    timer_stop(&wireup->leaving.timer);
    timer_stop(&wireup->roster.spread);
}

void wireup_close(struct wireup *wireup) {
    wireup_fall_silent(wireup);
    links_close(&wireup->links);
    pool_free(wireup->root);
    rankset_clear(&wireup->neighbours);
    rankset_clear(&wireup->leaving.told);
    rankset_clear(&wireup->leaving.unanswered);
    rankset_clear(&wireup->joining.reported);
    tally_clear(&wireup->joining.reports);
    slice_drop(&wireup->joining.settlement);
    directory_free(&wireup->directory);
    roster_free(&wireup->roster);
}

bool wireup_is_cut_off(const struct wireup *wireup) {
    if (!is_rendezvous(wireup) || wireup_is_settled(wireup) || own_rank(wireup) == 0) return false;
    const struct link *root = link_find(&wireup->links, 0);
    return !root || !root->incarnation || root->is_ended || link_silence(root) > 100 * MILLISECOND;
}

bool wireup_would_know(const struct wireup *wireup) {
    return is_rendezvous(wireup) && !wireup_is_settled(wireup) && !wireup_is_cut_off(wireup);
}

void wireup_joined(const struct wireup *wireup, struct rankset *joined, struct rankset *unseen) {
    if (wireup_is_settled(wireup)) {
        rankset_add_range(joined, 0, world_size(wireup) - 1);
        return;
    }
    rankset_add_all(joined, &wireup->joining.reported);
    rankset_add_all(joined, &wireup->roster.gone);
    directory_list(wireup, joined);
    LINKS_EACH (link, &wireup->links)
        if (link->incarnation) rankset_add(joined, link->rank);
    if (!is_rendezvous(wireup) || own_rank(wireup) != 0) return;
    rankset_add_range(unseen, 0, world_size(wireup) - 1);
    rankset_remove_all(unseen, joined);
}

bool wireup_host(const struct wireup *wireup, int rank, char host[LINK_HOST_MAX]) {
    const struct link *link = link_find(&wireup->links, rank);
    const char *name = link ? link->host : NULL;
    struct card card;
    if (rank == own_rank(wireup)) name = wireup->options.link.host;
    if (!name && directory_find(wireup, rank, &card)) name = card.host;
    if (name) return snprintf(host, LINK_HOST_MAX, "%s", name) > 0;
    if (roster_host(wireup, rank, host)) return true;

    char address[CONVENE_ADDRESS_MAX];
    if (!wireup_given_address(&wireup->options, rank, address)) return false;
    address[strcspn(address, ",")] = '\0';
    const char *port = strrchr(address, ':');
    error_printable(host, LINK_HOST_MAX, address,
                    port ? (size_t)(port - address) : strlen(address));
    return *host;
}
