/* The delegate checks in for its whole host. It disconnects a guest that it cannot help, which then
 * goes to rank 0 and learns the reason there. */
#include "bootstrap/check_in.h"

struct guest {
    struct guest *prev, *next;
    void *peer;
    enum { GUEST_NEW, GUEST_SENT, GUEST_ACCEPTED } state;
    struct rankset wanted;
    struct address_record record;
};

bool delegate_proof(const struct links *links, const struct address_record *record,
                    unsigned char proof[KEY_SIZE]) {
    memset(proof, 0, KEY_SIZE);
    if (!links->keys->count) return true;
    struct writer text = {.pool = links->loop->pool};
    write_text(&text, "convene guest");
    wire_encode(&text, wire_address_record, record);
    bool is_made =
        !text.failed && hmac_sha256(proof, links->keys->keys[0], text.bytes.data, text.bytes.size);
    slice_drop(&text.bytes);
    return is_made;
}

static void guest_free(struct check_in *check_in, struct guest *guest) {
    DL_DELETE(check_in->guests, guest);
    check_in->guest_count--;
    rankset_clear(&guest->wanted);
    pool_free(guest);
}

static void dismiss(struct check_in *check_in, void *peer, struct guest *guest) {
    check_in->port->transport.part(check_in->port->self, peer);
    if (guest) guest_free(check_in, guest);
}

static struct guest *guest_new(struct check_in *check_in, void *peer, convene_slice note) {
    const struct links *links = check_in->bootstrap->links;
    struct introduction introduction;
    unsigned char proof[KEY_SIZE];
    if (check_in->guest_count >= links->options.connections / 2 ||
        wire_decode(NULL, links->options.members, note, wire_introduction, &introduction) ||
        !delegate_proof(links, &introduction.record, proof) ||
        !digests_equal(proof, introduction.proof))
        return NULL;
    int rank = introduction.record.rank;
    struct guest *guest;
    DL_SEARCH_SCALAR(check_in->guests, guest, record.rank, rank);
    if (guest || rank == 0 || rank == links->options.rank) return NULL;
    guest = pool_alloc(links->loop->pool, sizeof *guest);
    if (!guest) return NULL;
    *guest = (struct guest){
        .peer = peer, .wanted.pool = links->loop->pool, .record = introduction.record};
    rankset_add(&guest->wanted, span_superior(rank, links->options.members, 0));
    DL_APPEND(check_in->guests, guest);
    check_in->guest_count++;
    return guest;
}

void delegate_on_heard(struct check_in *check_in, void *peer, const convene_slice *note) {
    const struct links *links = check_in->bootstrap->links;
    struct guest *guest;
    int rank;
    DL_SEARCH_SCALAR(check_in->guests, guest, peer, peer);
    bool is_good = note;
    if (is_good && !guest)
        is_good = (guest = guest_new(check_in, peer, *note));
    else if (is_good &&
             (is_good = !wire_decode(NULL, links->options.members, *note, wire_fetch, &rank)))
        rankset_add(&guest->wanted, rank);
    if (!is_good || guest->wanted.failed) dismiss(check_in, peer, guest);
    loop_within(links->loop, &check_in->timer, 0);
}

static void serve(struct check_in *check_in, struct guest *guest) {
    struct address_record record;
    RANKSET_EACH (rank, &guest->wanted) {
        if (rank == check_in->bootstrap->links->options.rank)
            links_own_record(check_in->bootstrap->links, &record);
        else if (!directory_find(check_in->bootstrap, rank, &record))
            continue;
        check_in_tell(check_in, guest->peer, wire_address_record, &record);
        rankset_remove(&guest->wanted, rank);
    }
}

/* Returns this host's place in the order of check-ins, for ranks in blocks or round robin. It is
 * never later than the place that one of its members would have alone. */
static int place_of_host(const struct check_in *check_in) {
    const struct link_options *own = &check_in->bootstrap->links->options;
    int lowest = own->rank, count = check_in->guest_count + 1;
    for (const struct guest *guest = check_in->guests; guest; guest = guest->next)
        lowest = MIN(lowest, guest->record.rank);
    return lowest < own->members / count ? lowest : lowest / count;
}

/* The delegate redials more often than its guests, so that it is the first to reach a late rank
 * 0. */
static void dial_root(struct check_in *check_in) {
    struct bootstrap *bootstrap = check_in->bootstrap;
    struct loop *loop = bootstrap->links->loop;
    int64_t due = check_in->met_at + directory_window(bootstrap);
    if (loop->now >= due) due += check_in_pace(place_of_host(check_in));
    if (loop->now >= due) {
        int hosts = bootstrap->links->options.members / (check_in->guest_count + 1);
        link_probe(check_in_root(check_in));
        due = loop->now +
              (check_in->guests ? PING_GAP + check_in_pace(hosts) : loop->timing.timeout / 2);
    }
    timer_set(&loop->timers, &check_in->timer, due);
}

/* Adds the addresses that rank 0 has yet to be asked for. Returns false if there is nothing to
 * tell. */
static bool find_news(const struct check_in *check_in, struct rankset *wanted) {
    bool has_new_guests = false;
    rankset_add_all(wanted, &check_in->wanted);
    for (const struct guest *guest = check_in->guests; guest; guest = guest->next) {
        rankset_add_all(wanted, &guest->wanted);
        has_new_guests |= guest->state == GUEST_NEW;
    }
    for (const struct guest *guest = check_in->guests; guest; guest = guest->next)
        rankset_remove(wanted, guest->record.rank);
    rankset_remove(wanted, check_in->bootstrap->links->options.rank);
    rankset_remove_all(wanted, &check_in->asked);
    return has_new_guests || !rankset_is_empty(wanted) || wanted->failed;
}

static void send_news(struct check_in *check_in, struct rankset *wanted) {
    struct writer list = {.pool = wanted->pool};
    for (struct guest *guest = check_in->guests; guest; guest = guest->next) {
        if (guest->state != GUEST_NEW) continue;
        wire_list_add(&list, wire_address_record, &guest->record);
        guest->state = GUEST_SENT;
    }
    rankset_add_all(&check_in->asked, wanted);
    check_in->awaits_answer = true;
    check_in->send_at = 0;
    membership_check_memory(check_in->bootstrap->membership,
                            list.failed || check_in->asked.failed ||
                                link_send(check_in_root(check_in), MESSAGE_CHECK_IN, wire_check_ins,
                                          &(struct check_ins){list.bytes, wanted}));
    slice_drop(&list.bytes);
}

void delegate_review(struct check_in *check_in) {
    struct loop *loop = check_in->bootstrap->links->loop;
    struct link *root = check_in_root(check_in);
    for (struct guest *guest = check_in->guests, *next; guest; guest = next) {
        next = guest->next;
        if (guest->state == GUEST_ACCEPTED) serve(check_in, guest);
        if (link_has_ended(root) || guest->wanted.failed) dismiss(check_in, guest->peer, guest);
    }
    struct rankset wanted = {.pool = loop->pool};
    if (!check_in->awaits_answer && find_news(check_in, &wanted)) {
        if (!check_in->send_at)
            check_in->send_at = MAX(loop->now + directory_window(check_in->bootstrap), 1);
        if (root->state != LINK_NEW && loop->now >= check_in->send_at)
            send_news(check_in, &wanted);
        else
            timer_set(&loop->timers, &check_in->timer, check_in->send_at);
    }
    rankset_clear(&wanted);
    if (root->state == LINK_NEW) dial_root(check_in);
}

int delegate_on_answer(struct check_in *check_in, struct link *link,
                       const struct arrival *arrival) {
    struct bootstrap *bootstrap = check_in->bootstrap;
    struct rankset accepted = {.pool = check_in->asked.pool};
    struct check_ins answer = {.ranks = &accepted};
    int status = link_decode(link, arrival, wire_check_ins, &answer);
    if (status == CONVENE_OK) status = directory_on_list(bootstrap, answer.records);
    for (struct guest *guest = check_in->guests, *next; guest && !status; guest = next) {
        next = guest->next;
        if (guest->state != GUEST_SENT) continue;
        if (!rankset_has(&accepted, guest->record.rank)) {
            dismiss(check_in, guest->peer, guest);
            continue;
        }
        guest->state = GUEST_ACCEPTED;
        directory_learn(bootstrap, &guest->record);
        check_in_tell(check_in, guest->peer, wire_address_record,
                      &(struct address_record){.incarnation = link->incarnation});
    }
    check_in->awaits_answer = status != CONVENE_OK;
    loop_within(link->links->loop, &check_in->timer, 0);
    rankset_clear(&accepted);
    return status;
}

void delegate_free(struct check_in *check_in) {
    while (check_in->guests) guest_free(check_in, check_in->guests);
    rankset_clear(&check_in->asked);
}
