/* News of deaths, goodbyes and restarts, which every member passes on once to its neighbours.
 *
 * A rank's lives are numbered, so that news of an earlier one cannot undo a restart. An item is
 *   CONVENE_DEAD     life  host name
 *   CONVENE_LEFT     life  farewell
 *   CONVENE_PRESENT  life  incarnation, host name, address */
#include "bootstrap/inner.h"

enum { ITEM_FATE = 0, ITEM_LIFE = 1, ITEM_DETAIL = 5 };
/* Beyond so many items, farewells are not told apart, so that goodbyes keep merging. */
enum { ITEMS_MOST = 64 };
/* Goodbyes come in crowds, and are passed on together. */
#define GOODBYE_DELAY (20 * MILLISECOND)

static void spread(struct timer *timer) {
    struct wireup *wireup = CONTAINER_OF(timer, struct wireup, roster.spread);
    struct roster *roster = &wireup->roster;
    struct writer news = {.pool = pool_of(wireup)};
    write_tally(&news, &roster->fresh);
    tally_clear(&roster->fresh);
    RANKSET_EACH (rank, &wireup->neighbours) {
        if (rank == roster->fresh_from || wireup->leaving.state >= LEAVING_GOODBYE) continue;
        struct writer shared = {news.pool, slice_hold(news.bytes), news.failed};
        wireup_send(wireup, rank, MESSAGE_NEWS, &shared);
    }
    slice_drop(&news.bytes);
}

void roster_init(struct roster *roster, struct pool *pool) {
    *roster = (struct roster){.news.pool = pool,
                              .fresh.pool = pool,
                              .spread.fire = spread,
                              .dead.pool = pool,
                              .left.pool = pool,
                              .gone.pool = pool,
                              .misfits.pool = pool,
                              .latecomers.pool = pool};
}

void roster_free(struct roster *roster) {
    tally_clear(&roster->news);
    tally_clear(&roster->fresh);
    rankset_clear(&roster->dead);
    rankset_clear(&roster->left);
    rankset_clear(&roster->gone);
    rankset_clear(&roster->misfits);
    tally_clear(&roster->latecomers);
}

uint32_t roster_life(const struct wireup *wireup, int rank) {
    uint32_t life = 0;
    TALLY_EACH (item, &wireup->roster.news)
        if (rankset_has(&item->ranks, rank)) life = MAX(life, load32(item->key + ITEM_LIFE));
    return life;
}

uint32_t wireup_life(const struct wireup *wireup, int rank) {
    return wireup->options.rejoin ? roster_life(wireup, rank) : 0;
}

void wireup_lives(const struct wireup *wireup, struct tally *lives) {
    TALLY_EACH (item, &wireup->roster.news)
        if (load32(item->key + ITEM_LIFE))
            tally_add_all(lives, item->key + ITEM_LIFE, sizeof(uint32_t), &item->ranks);
}

uint64_t wireup_successor(const struct wireup *wireup, int rank) {
    TALLY_EACH (item, &wireup->roster.news)
        if (item->key[ITEM_FATE] == CONVENE_PRESENT && rankset_has(&item->ranks, rank) &&
            item->size >= ITEM_DETAIL + sizeof(uint64_t))
            return load64(item->key + ITEM_DETAIL);
    return 0;
}

convene_fate wireup_fate(const struct wireup *wireup, int rank) {
    if (rankset_has(&wireup->roster.left, rank)) return CONVENE_LEFT;
    return rankset_has(&wireup->roster.dead, rank) ? CONVENE_DEAD : CONVENE_PRESENT;
}

bool wireup_is_gone(const struct wireup *wireup, int rank) {
    if (!rankset_has(&wireup->roster.gone, rank)) return false;
    const struct link *link = link_find(&wireup->links, rank);
    return !link || link->is_ended;
}

void wireup_farewells(const struct wireup *wireup,
                      void (*visit)(void *arg, const struct rankset *ranks, struct reader farewell),
                      void *arg) {
    TALLY_EACH (item, &wireup->roster.news)
        if (item->key[ITEM_FATE] == CONVENE_LEFT)
            visit(arg, &item->ranks, reader_of(item->key + ITEM_DETAIL, item->size - ITEM_DETAIL));
}

static void apply_gone(struct wireup *wireup, convene_fate fate, const struct rankset *ranks) {
    struct roster *roster = &wireup->roster;
    rankset_add_all(fate == CONVENE_DEAD ? &roster->dead : &roster->left, ranks);
    rankset_add_all(&roster->gone, ranks);
    if (rankset_count(ranks) == 1) {
        struct link *link = link_find(&wireup->links, rankset_next(ranks, -1));
        if (link) link_end_soon(link);
    } else {
        LINKS_EACH (link, &wireup->links)
            if (rankset_has(ranks, link->rank)) link_end_soon(link);
    }
    if (!wireup_is_settled(wireup)) wireup_review_soon(wireup, 0);
    wireup->owner->on_gone(wireup->arg, NULL);
}

static void apply_rejoined(struct wireup *wireup, int rank, struct reader detail) {
    struct roster *roster = &wireup->roster;
    char host[LINK_HOST_MAX];
    char address[CONVENE_ADDRESS_MAX];
    struct card card = {read_u64(&detail), host, address};
    read_text(&detail, host, sizeof host);
    read_text(&detail, address, sizeof address);
    tally_remove_rank(&roster->news, rank);
    if (rank == own_rank(wireup)) return;
    struct link *link = link_find(&wireup->links, rank);
    if (link && link->incarnation != card.incarnation) link_revive(link);
    rankset_remove(&roster->dead, rank);
    rankset_remove(&roster->left, rank);
    rankset_remove(&roster->gone, rank);
    directory_put(wireup, rank, &card);
    wireup_review_soon(wireup, 0);
}

/* Takes out of `ranks` those for whom the item is no news. */
static void drop_known(const struct wireup *wireup, const unsigned char *item,
                       struct rankset *ranks) {
    const struct roster *roster = &wireup->roster;
    uint32_t life = load32(item + ITEM_LIFE);
    bool is_rejoin = item[ITEM_FATE] == CONVENE_PRESENT;
    TALLY_EACH (known, &roster->news) {
        uint32_t known_life = load32(known->key + ITEM_LIFE);
        if (known_life > life || (known_life == life && is_rejoin))
            rankset_remove_all(ranks, &known->ranks);
    }
    if (is_rejoin) return;
    rankset_remove_all(ranks, &roster->left);
    if (item[ITEM_FATE] == CONVENE_DEAD) rankset_remove_all(ranks, &roster->dead);
}

static void learn(struct wireup *wireup, const unsigned char *item, size_t size,
                  struct rankset *ranks, int from) {
    struct roster *roster = &wireup->roster;
    convene_fate fate = item[ITEM_FATE];
    drop_known(wireup, item, ranks);
    /* Until a restarted member is settled, such news may be of its predecessor. */
    if (fate == CONVENE_DEAD && rankset_has(ranks, own_rank(wireup)) && wireup_is_settled(wireup))
        wireup->owner->on_failure(wireup->arg, CONVENE_EREFUSED, "the job holds this member dead");
    if (fate != CONVENE_PRESENT) rankset_remove(ranks, own_rank(wireup));
    wireup_check_memory(wireup, ranks->failed);
    if (rankset_is_empty(ranks) || ranks->failed) return;
    if (fate == CONVENE_LEFT && HASH_COUNT(roster->news.entries) >= ITEMS_MOST &&
        rankset_is_empty(tally_get(&roster->news, item, size)))
        size = ITEM_DETAIL;
    if (fate == CONVENE_PRESENT) {
        RANKSET_EACH (rank, ranks)
            apply_rejoined(wireup, rank, reader_of(item + ITEM_DETAIL, size - ITEM_DETAIL));
    } else {
        apply_gone(wireup, fate, ranks);
    }
    roster->fresh_from = roster->fresh.entries && roster->fresh_from != from ? -1 : from;
    tally_add_all(&roster->news, item, size, ranks);
    tally_add_all(&roster->fresh, item, size, ranks);
    loop_within(loop_of(wireup), &roster->spread, fate == CONVENE_LEFT ? GOODBYE_DELAY : 0);
    wireup_check_memory(wireup, roster->news.failed || roster->fresh.failed ||
                                    roster->dead.failed || roster->left.failed ||
                                    roster->gone.failed);
    wireup->owner->on_news(wireup->arg, fate, ranks);
}

int roster_on_news(struct wireup *wireup, struct link *link, struct reader *body) {
    struct tally news = {.pool = pool_of(wireup)};
    int status = read_tally(body, &news, world_size(wireup));
    TALLY_EACH (item, &news) {
        unsigned char fate = item->key[ITEM_FATE];
        if (status == CONVENE_OK &&
            (item->size < ITEM_DETAIL ||
             (fate != CONVENE_DEAD && fate != CONVENE_LEFT &&
              (fate != CONVENE_PRESENT || rankset_count(&item->ranks) != 1))))
            status = CONVENE_EPROTOCOL;
        if (status == CONVENE_OK) learn(wireup, item->key, item->size, &item->ranks, link->rank);
    }
    tally_clear(&news);
    return status;
}

static struct writer begin_item(struct wireup *wireup, convene_fate fate, int rank) {
    struct writer item = {.pool = pool_of(wireup)};
    write_u8(&item, (uint8_t)fate);
    write_u32(&item, roster_life(wireup, rank) + (fate == CONVENE_PRESENT));
    return item;
}

static void announce(struct wireup *wireup, struct writer *item, int rank) {
    struct rankset ranks = {.pool = pool_of(wireup)};
    rankset_add(&ranks, rank);
    wireup_check_memory(wireup, item->failed);
    if (!item->failed) learn(wireup, item->bytes.data, item->bytes.size, &ranks, -1);
    rankset_clear(&ranks);
    slice_drop(&item->bytes);
}

void wireup_declare_dead(struct wireup *wireup, int rank) {
    struct writer item = begin_item(wireup, CONVENE_DEAD, rank);
    const struct link *link = link_find(&wireup->links, rank);
    if (link && link->host) write_raw(&item, link->host, strlen(link->host));
    announce(wireup, &item, rank);
}

bool roster_host(const struct wireup *wireup, int rank, char host[LINK_HOST_MAX]) {
    TALLY_EACH (item, &wireup->roster.news) {
        if (item->key[ITEM_FATE] != CONVENE_DEAD || !rankset_has(&item->ranks, rank)) continue;
        error_printable(host, LINK_HOST_MAX, item->key + ITEM_DETAIL, item->size - ITEM_DETAIL);
        return *host;
    }
    return false;
}

void roster_vanish(struct wireup *wireup, struct link *link) {
    rankset_add(&wireup->roster.gone, link->rank);
    wireup_check_memory(wireup, wireup->roster.gone.failed);
    link_end(link);
    wireup_review_soon(wireup, 0);
}

void roster_rejoin(struct wireup *wireup, const struct claim *claim) {
    struct writer item = begin_item(wireup, CONVENE_PRESENT, claim->rank);
    write_u64(&item, claim->incarnation);
    write_text(&item, claim->host);
    write_text(&item, claim->address);
    announce(wireup, &item, claim->rank);
}

void roster_leave(struct wireup *wireup) {
    struct writer item = begin_item(wireup, CONVENE_LEFT, own_rank(wireup));
    wireup->owner->write_farewell(wireup->arg, &item);
    wireup->roster.news.failed |= item.failed;
    if (!item.failed)
        tally_add(&wireup->roster.news, item.bytes.data, item.bytes.size, own_rank(wireup));
    slice_drop(&item.bytes);
}
