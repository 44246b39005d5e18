/* A member checks in through its host's delegate, or else directly with rank 0. */
#include "bootstrap/check_in.h"

#include <assert.h>

static int parent_of(const struct link_options *own) {
    return span_superior(own->rank, own->members, 0);
}

static bool pace(struct bootstrap *bootstrap) {
    struct link *root = membership_link(bootstrap->membership, 0);
    if (root && !bootstrap->options.is_elastic && parent_of(&bootstrap->links->options) > 0)
        link_defer(root, check_in_pace(bootstrap->links->options.rank));
    return root;
}

void check_in_again(struct bootstrap *bootstrap) {
    if (!bootstrap_is_rendezvous(bootstrap) || bootstrap->membership->restarts) return;
    if (bootstrap->links->options.rank > 0)
        membership_check_memory(bootstrap->membership, !pace(bootstrap));
    struct link *root = link_find(bootstrap->links, 0);
    if (root) link_probe(root);
}

static void review_soon(struct check_in *check_in) {
    loop_within(check_in->bootstrap->links->loop, &check_in->timer, 0);
}

static void forget_known(struct check_in *check_in) {
    RANKSET_EACH (rank, &check_in->wanted) {
        struct link *link = link_find(check_in->bootstrap->links, rank);
        if (link && directory_fill(check_in->bootstrap, link))
            rankset_remove(&check_in->wanted, rank);
    }
    membership_check_memory(check_in->bootstrap->membership, check_in->wanted.failed);
}

static bool lacks_something(struct check_in *check_in) {
    forget_known(check_in);
    return !check_in->is_accepted || !rankset_is_empty(&check_in->wanted);
}

static void review(struct timer *timer) {
    struct check_in *check_in = CONTAINER_OF(timer, struct check_in, timer);
    struct loop *loop = check_in->bootstrap->links->loop;
    struct link *root = check_in_root(check_in);
    bool lacks = lacks_something(check_in);
    if (check_in->role == CHECK_IN_DELEGATE) {
        delegate_review(check_in);
    } else if (lacks && root->state == LINK_NEW) {
        check_in->is_dialing = true;
        link_probe(root);
        loop_after(loop, timer, loop->timing.timeout / 2);
    }
}

static void review_guest(struct check_in *check_in) {
    struct links *links = check_in->bootstrap->links;
    if (!lacks_something(check_in)) {
        timer_stop(&check_in->timer);
        if (check_in->is_dialing) link_rest(check_in_root(check_in));
        check_in->is_dialing = false;
    } else {
        int64_t delay = links->loop->timing.patience + check_in_pace(links->options.rank);
        loop_within(links->loop, &check_in->timer, check_in->role == CHECK_IN_GUEST ? delay : 0);
    }
}

static void leave_meeting(struct check_in *check_in) {
    if (check_in->port->is_open &&
        (check_in->role == CHECK_IN_GUEST || check_in->role == CHECK_IN_DELEGATE))
        check_in->port->transport.part(check_in->port->self, NULL);
    check_in->role = CHECK_IN_ALONE;
}

/* The delegate sends address records, and that of rank 0 says that this member is accepted. */
static void on_heard(void *arg, void *peer, const convene_slice *note) {
    struct check_in *check_in = arg;
    struct bootstrap *bootstrap = check_in->bootstrap;
    struct address_record record;
    if (check_in->role == CHECK_IN_DELEGATE) {
        delegate_on_heard(check_in, peer, note);
        return;
    }
    if (!note ||
        wire_decode(NULL, bootstrap->links->options.members, *note, wire_address_record, &record)) {
        leave_meeting(check_in);
    } else if (record.rank == 0) {
        check_in->is_accepted = true;
        directory_on_accepted(bootstrap, record.incarnation);
    } else {
        directory_learn(bootstrap, &record);
        rankset_remove(&check_in->wanted, record.rank);
    }
    review_guest(check_in);
}

/* Hashes all that must be equal among the members that share a delegate. Any user can see the name,
 * so the key is left out. */
static uint64_t meeting_name(const struct bootstrap *bootstrap) {
    const struct link_options *own = &bootstrap->links->options;
    const uint64_t words[] = {PROTOCOL_HIGHEST,       hash_text(bootstrap->options.root),
                              hash_text(own->job),    hash_text(own->host),
                              (uint64_t)own->members, own->encrypt,
                              own->direct_only,       own->loopback_only};
    uint64_t name = 0;
    for (size_t i = 0; i < LENGTH_OF(words); i++) name = hash_mix(name, words[i]);
    return name;
}

void check_in_meet(struct bootstrap *bootstrap) {
    struct check_in *check_in = bootstrap->check_in;
    struct links *links = bootstrap->links;
    if (!check_in || check_in->role != CHECK_IN_WAITING) return;
    const struct port *port = check_in->port;
    struct introduction own;
    links_own_record(bootstrap->links, &own.record);
    check_in->met_at = links->loop->now;
    if (!delegate_proof(links, &own.record, own.proof) ||
        port->transport.meet(port->self, meeting_name(bootstrap), on_heard, check_in,
                             &check_in->delegate) != CONVENE_OK) {
        loop_log(links->loop, CONVENE_LOG_INFO, "cannot meet the other members of this host");
        check_in->role = CHECK_IN_ALONE;
        loop_within(links->loop, &check_in->timer, check_in_pace(links->options.rank));
    } else if (!check_in->delegate) {
        loop_log(links->loop, CONVENE_LOG_DEBUG, "this member checks in for its host");
        check_in->role = CHECK_IN_DELEGATE;
        review_soon(check_in);
    } else {
        check_in->role = CHECK_IN_GUEST;
        check_in_tell(check_in, check_in->delegate, wire_introduction, &own);
        RANKSET_EACH (rank, &check_in->wanted)
            if (rank != parent_of(&links->options))
                check_in_tell(check_in, check_in->delegate, wire_fetch, &rank);
        review_guest(check_in);
    }
    assert(timer_is_armed(&check_in->timer));
}

/* Rank 0's children need a link to it anyway. With `rejoin`, rank 0 must see each process
 * itself. */
static bool may_meet(const struct bootstrap *bootstrap) {
    const struct links *links = bootstrap->links;
    const convene_transport *base = &links->ports[ROUTE_BASE].port.transport;
    return parent_of(&links->options) > 0 && !links->options.rejoin &&
           (bootstrap->options.meeting || (base->meet && base->tell && base->part));
}

int check_in_start(struct bootstrap *bootstrap, convene_error *error) {
    struct links *links = bootstrap->links;
    struct pool *pool = links->loop->pool;
    if (!bootstrap_is_rendezvous(bootstrap) || links->options.rank == 0) return CONVENE_OK;
    if (!may_meet(bootstrap)) return pace(bootstrap) ? CONVENE_OK : error_no_memory(error);
    if (!membership_link(bootstrap->membership, 0)) return error_no_memory(error);
    struct check_in *check_in = bootstrap->check_in = pool_alloc(pool, sizeof *check_in);
    if (!check_in) return error_no_memory(error);
    *check_in = (struct check_in){.bootstrap = bootstrap,
                                  .port = &links->ports[ROUTE_BASE].port,
                                  .wanted.pool = pool,
                                  .asked.pool = pool,
                                  .timer.fire = review};
    rankset_add(&check_in->wanted, parent_of(&links->options));
    if (check_in->wanted.failed) return error_no_memory(error);
    if (!bootstrap->options.meeting) return CONVENE_OK;
    check_in->port = &check_in->own_port;
    return port_open(check_in->port, links->loop, &(convene_transport_host){0},
                     bootstrap->options.meeting, NULL, error);
}

bool check_in_is_relayed(const struct bootstrap *bootstrap) {
    const struct check_in *check_in = bootstrap->check_in;
    return check_in && check_in_root(check_in)->state == LINK_NEW;
}

bool check_in_want(struct bootstrap *bootstrap, int rank) {
    struct check_in *check_in = bootstrap->check_in;
    if (!check_in_is_relayed(bootstrap) || bootstrap->links->is_leaving) return false;
    if (rank == 0 || rankset_has(&check_in->wanted, rank)) return true;
    rankset_add(&check_in->wanted, rank);
    membership_check_memory(bootstrap->membership, check_in->wanted.failed);
    if (check_in->role == CHECK_IN_GUEST)
        check_in_tell(check_in, check_in->delegate, wire_fetch, &rank);
    if (check_in->role == CHECK_IN_GUEST || check_in->role == CHECK_IN_ALONE)
        review_guest(check_in);
    return true;
}

void check_in_on_root_open(struct bootstrap *bootstrap) {
    struct check_in *check_in = bootstrap->check_in;
    if (!check_in) return;
    forget_known(check_in);
    if (check_in->guests) {
        review_soon(check_in);
        return;
    }
    directory_ask_root(bootstrap, &check_in->wanted);
    if (check_in->role != CHECK_IN_DELEGATE) leave_meeting(check_in);
}

void check_in_on_addresses(struct bootstrap *bootstrap) {
    if (bootstrap->check_in && bootstrap->check_in->guests) review_soon(bootstrap->check_in);
}

int check_in_on_answer(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival) {
    struct check_in *check_in = bootstrap->check_in;
    if (!check_in) return CONVENE_OK;
    if (link->rank != 0 || !check_in->awaits_answer) return CONVENE_EPROTOCOL;
    return delegate_on_answer(check_in, link, arrival);
}

void check_in_stop(struct bootstrap *bootstrap) {
    struct check_in *check_in = bootstrap->check_in;
    if (!check_in) return;
    bootstrap->check_in = NULL;
    if (check_in->is_dialing) link_rest(check_in_root(check_in));
    leave_meeting(check_in);
    port_close(&check_in->own_port);
    delegate_free(check_in);
    timer_stop(&check_in->timer);
    rankset_clear(&check_in->wanted);
    pool_free(check_in);
}
