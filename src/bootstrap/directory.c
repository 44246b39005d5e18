/* Addresses. They are given (peers, a resolver), or else rank 0 collects a card from each member
 * that checks in. Once all have, it hands them down the tree: all of them to each member of a small
 * job; in a large one, all to its own children, the keepers, and to the others only those of their
 * subtree, their ancestors and the keepers. A member fetches any other card up the tree. */
#include "bootstrap/inner.h"

enum { SMALL_JOB = 128 };

struct card_place {
    int rank;
    size_t offset; /* of its incarnation, host and address in `cards` */
};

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

static struct card card_at(const struct directory *directory, int index) {
    const char *at = (const char *)directory->cards.bytes.data + directory->places[index].offset;
    const char *host = at + sizeof(uint64_t);
    return (struct card){load64(at), host, host + strlen(host) + 1};
}

bool directory_find(const struct wireup *wireup, int rank, struct card *card) {
    const struct directory *directory = &wireup->directory;
    int index = first_from(directory, rank);
    if (index == directory->count || directory->places[index].rank != rank) return false;
    *card = card_at(directory, index);
    return true;
}

void directory_list(const struct wireup *wireup, struct rankset *ranks) {
    for (int i = 0; i < wireup->directory.count; i++)
        rankset_add(ranks, wireup->directory.places[i].rank);
}

static bool store(struct directory *directory, int rank, const struct card *card) {
    int index = first_from(directory, rank);
    bool is_new = index == directory->count || directory->places[index].rank != rank;
    if (!is_new && card_at(directory, index).incarnation == card->incarnation) return true;
    struct card_place place = {rank, directory->cards.bytes.size};
    write_u64(&directory->cards, card->incarnation);
    write_raw(&directory->cards, card->host, strlen(card->host) + 1);
    write_raw(&directory->cards, card->address, strlen(card->address) + 1);
    struct card_place *places = pool_grow(directory->cards.pool, directory->places,
                                          (size_t)(directory->count + 1) * sizeof place);
    if (places) directory->places = places;
    if (!places || directory->cards.failed) return false;
    if (is_new)
        memmove(places + index + 1, places + index,
                (size_t)(directory->count++ - index) * sizeof place);
    places[index] = place;
    return true;
}

static void write_card(struct writer *writer, int rank, const struct card *card) {
    write_u32(writer, (uint32_t)rank);
    write_u64(writer, card->incarnation);
    write_text(writer, card->host);
    write_text(writer, card->address);
}

static void send_card(struct wireup *wireup, int to, int rank, const struct card *card) {
    struct writer body = {.pool = pool_of(wireup)};
    write_card(&body, rank, card);
    wireup_send(wireup, to, MESSAGE_CARDS, &body);
}

static void serve_waiters(struct wireup *wireup, int rank, const struct card *card) {
    struct tally *waiters = &wireup->directory.waiters;
    RANKSET_EACH (waiter, tally_get(waiters, &rank, sizeof rank))
        send_card(wireup, waiter, rank, card);
    tally_remove(waiters, &rank, sizeof rank);
}

void directory_put(struct wireup *wireup, int rank, const struct card *card) {
    wireup_check_memory(wireup, !store(&wireup->directory, rank, card));
    serve_waiters(wireup, rank, card);
}

bool wireup_given_address(const struct wireup_options *options, int rank, char *address) {
    struct text text = text_in(address, CONVENE_ADDRESS_MAX);
    if (options->root && rank == 0) text_add(&text, "%s", options->root);
    if (options->peers) hostlist_nth(options->peers, rank, &text);
    if (options->resolve &&
        options->resolve(rank, address, CONVENE_ADDRESS_MAX, options->resolve_arg) != CONVENE_OK)
        return false;
    address[CONVENE_ADDRESS_MAX - 1] = '\0';
    return *address;
}

static void give_card(struct link *link, const struct card *card) {
    if (!link->incarnation) link->incarnation = card->incarnation;
    if (*card->address) link_set_address(link, card->address);
}

bool directory_fill(struct wireup *wireup, struct link *link) {
    char address[CONVENE_ADDRESS_MAX];
    struct card card;
    if (link->paths[ROUTE_BASE].address) return true;
    if (wireup_given_address(&wireup->options, link->rank, address))
        link_set_address(link, address);
    if (directory_find(wireup, link->rank, &card)) give_card(link, &card);
    return link->paths[ROUTE_BASE].address;
}

static struct span keeper_span(const struct wireup *wireup, int index) {
    return span_part((struct span){1, world_size(wireup) - 1}, index);
}

/* The uplink first; each further attempt goes around it, to rank 0 or to a keeper. After three
 * keepers it turns to new ones only rarely: they are more likely swamped than all silent. */
static int whom_to_ask(const struct wireup *wireup, int attempt) {
    if (!wireup_is_settled(wireup)) return 0;
    if (attempt == 0 && wireup->uplink >= 0) return wireup->uplink;
    int detour = MIN(attempt, 3);
    for (int next = 16; next <= attempt && detour < SPAN_FANOUT; next *= 2) detour++;
    for (int i = 0; i <= SPAN_FANOUT; i++) {
        int rank = keeper_span(wireup, (own_rank(wireup) + detour + i) % (SPAN_FANOUT + 1)).first;
        if (rank < world_size(wireup) && !rankset_has(&wireup->roster.gone, rank)) return rank;
    }
    return 0;
}

static void fetch(struct wireup *wireup, int rank, int attempt) {
    int source = whom_to_ask(wireup, attempt);
    if (source == own_rank(wireup) || source == rank) return;
    struct writer body = {.pool = pool_of(wireup)};
    write_u32(&body, (uint32_t)rank);
    wireup_send(wireup, source, MESSAGE_FETCH, &body);
}

void directory_locate(void *arg, struct link *link) {
    struct wireup *wireup = arg;
    if (directory_fill(wireup, link) || !is_rendezvous(wireup)) return;
    int attempt = link->paths[ROUTE_BASE].attempts;
    /* Rank 0 remembers a question until it can answer it. */
    if (attempt == 0 || wireup_is_settled(wireup)) fetch(wireup, link->rank, attempt);
}

int directory_on_fetch(struct wireup *wireup, struct link *link, struct reader *body) {
    int rank = read_below(body, world_size(wireup));
    struct card card;
    if (body->failed) return CONVENE_EPROTOCOL;
    if (directory_find(wireup, rank, &card)) {
        send_card(wireup, link->rank, rank, &card);
        return CONVENE_OK;
    }
    tally_add(&wireup->directory.waiters, &rank, sizeof rank, link->rank);
    wireup_check_memory(wireup, wireup->directory.waiters.failed);
    if (wireup_is_settled(wireup) && wireup->uplink >= 0) fetch(wireup, rank, 0);
    return CONVENE_OK;
}

int directory_on_cards(struct wireup *wireup, struct reader *body) {
    while (body->left > 0) {
        char host[LINK_HOST_MAX];
        char address[CONVENE_ADDRESS_MAX];
        int rank = read_below(body, world_size(wireup));
        struct card card = {read_u64(body), host, address};
        read_text(body, host, sizeof host);
        read_text(body, address, sizeof address);
        if (body->failed) return CONVENE_EPROTOCOL;
        struct card known;
        struct link *link = link_find(&wireup->links, rank);
        /* The news of a restart brought a newer card. A card that only passes through is not kept.
         */
        if (directory_find(wireup, rank, &known)) continue;
        if (!wireup_is_settled(wireup) || link) directory_put(wireup, rank, &card);
        serve_waiters(wireup, rank, &card);
        if (link) directory_fill(wireup, link);
    }
    return CONVENE_OK;
}

static void write_cards(struct writer *writer, const struct directory *directory,
                        struct span span) {
    for (int i = first_from(directory, span.first);
         i < directory->count && directory->places[i].rank - span.first < span.count; i++) {
        struct card card = card_at(directory, i);
        write_card(writer, directory->places[i].rank, &card);
    }
}

void write_cards_for(struct writer *writer, const struct wireup *wireup, int rank) {
    const struct directory *directory = &wireup->directory;
    struct lineage lineage = span_lineage(rank, world_size(wireup));
    if (world_size(wireup) <= SMALL_JOB || lineage.depth <= 1) {
        write_cards(writer, directory, (struct span){0, world_size(wireup)});
        return;
    }
    for (int i = 0; i < SPAN_FANOUT; i++)
        write_cards(writer, directory, (struct span){keeper_span(wireup, i).first, 1});
    for (int i = 0; i < lineage.depth; i++)
        write_cards(writer, directory, (struct span){lineage.ancestors[i], 1});
    write_cards(writer, directory, lineage.own);
}

void directory_free(struct directory *directory) {
    pool_free(directory->places);
    slice_drop(&directory->cards.bytes);
    tally_clear(&directory->waiters);
}
