/* Starts and ends wire-up, and routes its messages. */
#include "bootstrap/bootstrap.h"

void bootstrap_init(struct bootstrap *bootstrap, struct overlay *overlay,
                    const struct bootstrap_options *options, void (*on_settled)(void *arg),
                    void *arg) {
    struct pool *pool = overlay->loop->pool;
    *bootstrap = (struct bootstrap){.overlay = overlay,
                                    .membership = overlay->membership,
                                    .links = overlay->links,
                                    .options = *options,
                                    .on_settled = on_settled,
                                    .arg = arg,
                                    .directory = {.records.pool = pool,
                                                  .waiters.pool = pool,
                                                  .owed.pool = pool,
                                                  .unasked.pool = pool},
                                    .census = {.entries.pool = pool, .unasked.pool = pool},
                                    .joining = {.reports.pool = pool, .reported.pool = pool}};
}

static void on_source(void *arg, const char *root, const unsigned char *key,
                      const convene_error *error) {
    struct bootstrap *bootstrap = arg;
    struct links *links = bootstrap->links;
    if (error) {
        links->owner->on_failure(links->arg, error->status, error->text);
        return;
    }
    bootstrap->options.root = bootstrap->root = pool_strdup(links->loop->pool, root);
    membership_check_memory(bootstrap->membership, !bootstrap->root);
    if (!links->keys) {
        memcpy(bootstrap->keys->keys[bootstrap->keys->count++], key, KEY_SIZE);
        links_set_keys(links, bootstrap->keys);
    }
    struct link *link = link_find(links, 0);
    if (link) directory_fill(bootstrap, link);
    if (bootstrap->root) check_in_meet(bootstrap);
}

int bootstrap_start(struct bootstrap *bootstrap, struct keyring *keys, convene_error *error) {
    struct links *links = bootstrap->links;
    bootstrap->keys = keys;
    if (keys->count || !bootstrap->options.source) links_set_keys(links, keys);
    if (bootstrap->options.source) {
        int status =
            source_start(links->loop, bootstrap->options.source, links_address(links, ROUTE_BASE),
                         on_source, bootstrap, &bootstrap->source, error);
        if (status != CONVENE_OK) return status;
    }
    if (bootstrap->options.is_elastic) membership_enter(bootstrap->membership);
    int status = check_in_start(bootstrap, error);
    if (status != CONVENE_OK) return status;
    if (bootstrap->options.root) check_in_meet(bootstrap);
    heartbeat_start(bootstrap->overlay);
    joining_start(bootstrap);
    overlay_review_within(bootstrap->overlay, 0);
    return CONVENE_OK;
}

void bootstrap_locate(struct bootstrap *bootstrap, struct link *link) {
    if (!directory_fill(bootstrap, link) && bootstrap_is_rendezvous(bootstrap) &&
        !check_in_want(bootstrap, link->rank))
        directory_fetch(bootstrap, link);
}

int bootstrap_on_message(struct bootstrap *bootstrap, struct link *link,
                         const struct arrival *arrival) {
    switch (arrival->head[0]) {
    case MESSAGE_JOINED: return joining_on_joined(bootstrap, link, arrival);
    case MESSAGE_SETTLED: return joining_on_settled(bootstrap, link, arrival);
    case MESSAGE_FETCH: return directory_on_fetch(bootstrap, link, arrival);
    case MESSAGE_CHECK_IN: return directory_on_check_in(bootstrap, link, arrival);
    case MESSAGE_CHECKED_IN: return check_in_on_answer(bootstrap, link, arrival);
    default:
        check_in_on_addresses(bootstrap);
        return arrival->body ? directory_on_list(bootstrap, *arrival->body) : CONVENE_ENOMEM;
    }
}

void bootstrap_on_open(struct bootstrap *bootstrap, struct link *link,
                       const struct standing *standing) {
    directory_ask_soon(bootstrap);
    if (link->rank == 0) {
        directory_on_root_open(bootstrap);
        check_in_on_root_open(bootstrap);
        /* A member that stands in for rank 0 must make the same layout as rank 0 may have. */
        if (!bootstrap->layout && !bootstrap->membership->rejoin)
            joining_note_host(bootstrap, 0, standing->host);
    }
    /* A restarted superior learns from below that all have joined. A member that has missed the
     * word for long, or while others have gone, learns it from any peer, since its own superiors
     * may have left. */
    const struct loop *loop = link->links->loop;
    bool is_superior = link->is_pinned && link->rank < link->links->options.rank;
    const struct membership *membership = bootstrap->membership;
    bool is_overdue = !membership->rejoin &&
                      (!rankset_is_empty(&membership->table.down) ||
                       (int64_t)loop_stamp(loop) - membership->completed_at >= loop->timing.grace);
    if (!standing->is_complete && (is_superior || is_overdue))
        joining_tell_settled(bootstrap, link);
}

void bootstrap_awaited(const struct bootstrap *bootstrap, struct rankset *ranks) {
    const struct link_options *own = &bootstrap->links->options;
    struct span below = span_below_head(span_lineage(own->rank, own->members).own);
    if (bootstrap->layout) return;
    const struct rankset *down = &bootstrap->membership->table.down;
    int uplink = bootstrap->overlay->uplink;
    /* Wire-up goes around any member that is down, except the one that hands out the addresses. */
    if (uplink >= 0 && !rankset_has(down, uplink)) rankset_add(ranks, uplink);
    if (bootstrap_is_rendezvous(bootstrap) && own->rank > 0) rankset_add(ranks, 0);
    for (int i = 0; span_part(below, i).count > 0; i++) {
        int child = span_part(below, i).first;
        if (!rankset_has(&bootstrap->joining.reported, child) && !rankset_has(down, child))
            rankset_add(ranks, child);
    }
}

void bootstrap_stop(struct bootstrap *bootstrap) {
    source_close(bootstrap->source);
    bootstrap->source = NULL;
    check_in_stop(bootstrap);
    timer_stop(&bootstrap->directory.send);
    timer_stop(&bootstrap->directory.ask);
    timer_stop(&bootstrap->joining.review);
    timer_stop(&bootstrap->census.review);
}

void bootstrap_free(struct bootstrap *bootstrap) {
    bootstrap_stop(bootstrap);
    pool_free(bootstrap->root);
    pool_free(bootstrap->layout);
    rankset_clear(&bootstrap->joining.reported);
    tally_clear(&bootstrap->joining.reports);
    slice_drop(&bootstrap->joining.settlement);
    tally_clear(&bootstrap->census.entries);
    rankset_clear(&bootstrap->census.unasked);
    directory_free(&bootstrap->directory);
}
