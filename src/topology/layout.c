/* A layout is a list of deals that hand out the ranks in order, as a launcher does. Blocks of one
 * size are one deal, and so is a round robin; at worst each rank is a deal of its own.
 * Questions are answered by walking the deals, or from tables if there are many. */
#include "topology/layout.h"

#include <stdlib.h>

#include "base/util.h"

enum { FEW_DEALS = 256 };

/* `laps` times over, `each` ranks go to each of the `hosts` hosts from `host` on. */
struct deal {
    int host, hosts, each, laps;
};

/* The hosts from `host` up to the next band's have `size` members each. */
struct band {
    int host, position, size;
};

struct layout {
    convene_slice memory; /* its own */
    int hosts;
    bool in_order, is_part;
    int deal_count, band_count;
    struct band *bands;     /* behind the deals */
    int *positions, *ranks; /* behind the bands; NULL with few deals, or if it is in order */
    struct deal deals[];
};

static int ranks_in(const struct deal *deal) { return deal->hosts * deal->each * deal->laps; }

static int share_of(const struct deal *deal, int host) {
    return host >= deal->host && host < deal->host + deal->hosts ? deal->each * deal->laps : 0;
}

/* Each rank's host, numbered by first appearance; for pool_free. */
static int *number_hosts(struct pool *pool, const uint64_t *hosts, int members) {
    size_t size = 2;
    while (size < 2 * (size_t)members) size *= 2;
    int *numbers = pool_zalloc(pool, ((size_t)members + size) * sizeof *numbers);
    if (!numbers) return NULL;
    int *seen = numbers + members; /* open addressing: a host's lowest rank, plus one */
    for (int rank = 0, count = 0; rank < members; rank++) {
        size_t at = (size_t)hash_mix(0, hosts[rank]) & (size - 1);
        while (seen[at] && hosts[seen[at] - 1] != hosts[rank]) at = (at + 1) & (size - 1);
        numbers[rank] = seen[at] ? numbers[seen[at] - 1] : count++;
        if (!seen[at]) seen[at] = rank + 1;
    }
    return numbers;
}

static int run_length(const int *numbers, int left) {
    int length = 1;
    while (length < left && numbers[length] == numbers[0]) length++;
    return length;
}

static struct deal longest_deal(const int *numbers, int left) {
    struct deal deal = {numbers[0], 1, run_length(numbers, left), 1};
    int lap = deal.each;
    while (lap < left && numbers[lap] == deal.host + deal.hosts &&
           run_length(numbers + lap, left - lap) == deal.each) {
        deal.hosts++;
        lap += deal.each;
    }
    while ((deal.laps + 1) * lap <= left &&
           memcmp(numbers, numbers + deal.laps * lap, (size_t)lap * sizeof *numbers) == 0)
        deal.laps++;
    return deal;
}

static void write_deal(struct writer *writer, const struct deal *deal) {
    write_u32(writer, (uint32_t)deal->host);
    write_u32(writer, (uint32_t)deal->hosts);
    write_u32(writer, (uint32_t)deal->each);
    write_u32(writer, (uint32_t)deal->laps);
}

void write_layout(struct writer *writer, const uint64_t *hosts, int members) {
    int *numbers = number_hosts(writer->pool, hosts, members);
    size_t start = writer->bytes.size;
    uint32_t count = 0;
    writer->failed |= !numbers;
    write_u32(writer, count);
    for (int rank = 0; rank < members && !writer->failed; count++) {
        struct deal deal = longest_deal(numbers + rank, members - rank);
        write_deal(writer, &deal);
        rank += ranks_in(&deal);
    }
    if (!writer->failed) store32(writer->bytes.data + start, count);
    pool_free(numbers);
}

/* The limits keep every product within `left` ranks, and let no host be skipped. */
static struct deal read_deal(struct reader *reader, int hosts_so_far, int left) {
    struct deal deal;
    deal.host = read_below(reader, hosts_so_far + 1);
    deal.hosts = read_below(reader, left + 1);
    deal.each = read_below(reader, left / MAX(deal.hosts, 1) + 1);
    deal.laps = read_below(reader, left / MAX(deal.hosts * deal.each, 1) + 1);
    if (ranks_in(&deal) == 0) reader->failed = true;
    return deal;
}

static int by_host(const void *one, const void *other) {
    return ((const struct band *)one)->host - ((const struct band *)other)->host;
}

/* A band ends wherever some deal's hosts begin or end. The bands first hold these edges, with the
 * change in size at each. */
static void find_bands(struct layout *layout) {
    struct band *edges = layout->bands, band = {0};
    int count = 0;
    for (int i = 0; i < layout->deal_count; i++) {
        const struct deal *deal = &layout->deals[i];
        edges[count++] = (struct band){deal->host, 0, deal->each * deal->laps};
        edges[count++] = (struct band){deal->host + deal->hosts, 0, -deal->each * deal->laps};
    }
    qsort(edges, (size_t)count, sizeof *edges, by_host);
    for (int i = 0; i < count; i++) {
        struct band edge = edges[i];
        if (edge.host > band.host) layout->bands[layout->band_count++] = band;
        band = (struct band){edge.host, band.position + (edge.host - band.host) * band.size,
                             band.size + edge.size};
    }
}

/* At first `ranks` holds the next position of each host. */
static void fill_tables(struct layout *layout, int members) {
    layout->positions = (int *)(layout->bands + layout->band_count);
    int *ranks = layout->ranks = layout->positions + members;
    for (int host = 0; host < layout->hosts; host++) ranks[host] = layout_host_start(layout, host);
    for (int rank = 0, i = 0; i < layout->deal_count; i++) {
        const struct deal *deal = &layout->deals[i];
        for (int at = 0; at < ranks_in(deal); at++)
            layout->positions[rank++] = ranks[deal->host + at / deal->each % deal->hosts]++;
    }
    for (int rank = 0; rank < members; rank++) ranks[layout->positions[rank]] = rank;
}

/* Checks the deals, and keeps them if `deals` is not NULL. */
static void read_deals(struct reader *reader, int members, struct layout *layout,
                       struct deal *deals) {
    *layout = (struct layout){.in_order = true, .deal_count = read_below(reader, members + 1)};
    for (int i = 0; i < layout->deal_count && !reader->failed; i++) {
        struct deal deal = read_deal(reader, layout->hosts, members);
        if (deals) deals[i] = deal;
        if (deal.host < layout->hosts - 1 || (deal.laps > 1 && deal.hosts > 1))
            layout->in_order = false;
        layout->hosts = MAX(layout->hosts, deal.host + deal.hosts);
        members -= ranks_in(&deal);
    }
    if (members != 0) reader->failed = true;
}

struct layout *read_layout(struct reader *reader, struct pool *pool, int members) {
    struct reader again = *reader;
    struct layout shape;
    read_deals(reader, members, &shape, NULL);
    if (reader->failed) return NULL;
    bool has_tables = shape.deal_count > FEW_DEALS && !shape.in_order;
    size_t size = sizeof shape + (size_t)shape.deal_count * sizeof(struct deal) +
                  2 * (size_t)shape.deal_count * sizeof(struct band) +
                  (has_tables ? 2 * (size_t)members * sizeof(int) : 0);
    convene_slice memory;
    if (slice_new(pool, size, &memory) != CONVENE_OK) return NULL;
    struct layout *layout = (void *)memory.data;
    read_deals(&again, members, layout, layout->deals);
    layout->memory = memory;
    layout->bands = (struct band *)(layout->deals + layout->deal_count);
    find_bands(layout);
    if (has_tables) fill_tables(layout, members);
    return layout;
}

struct layout *layout_hold(const struct layout *layout) {
    return (void *)slice_hold(layout->memory).data;
}

/* The last band that starts at or before both. */
static const struct band *band_at(const struct layout *layout, int host, int position) {
    int low = 0, high = layout->band_count - 1;
    while (low < high) {
        int middle = (low + high + 1) >> 1;
        if (layout->bands[middle].host <= host && layout->bands[middle].position <= position)
            low = middle;
        else
            high = middle - 1;
    }
    return &layout->bands[low];
}

int layout_hosts(const struct layout *layout) { return layout->hosts; }

bool layout_has_teams(const struct layout *layout) {
    return layout->hosts > 1 && layout_host_start(layout, layout->hosts) > layout->hosts;
}

bool layout_is_in_order(const struct layout *layout) { return layout->in_order; }

int layout_per_host(const struct layout *layout) {
    for (int i = 1; i < layout->band_count; i++)
        if (layout->bands[i].size != layout->bands[0].size) return 0;
    return layout->bands[0].size;
}

int layout_host_at(const struct layout *layout, int position) {
    const struct band *band = band_at(layout, layout->hosts, position);
    return band->host + (position - band->position) / band->size;
}

int layout_host_start(const struct layout *layout, int host) {
    const struct band *band = band_at(layout, host, CONVENE_MEMBERS_MAX);
    return band->position + (host - band->host) * band->size;
}

int layout_position(const struct layout *layout, int rank) {
    if (layout->in_order) return rank;
    if (layout->positions) return layout->positions[rank];
    const struct deal *deal = layout->deals;
    while (rank >= ranks_in(deal)) rank -= ranks_in(deal++);
    int turn = rank / deal->each;
    int host = deal->host + turn % deal->hosts;
    int position = layout_host_start(layout, host) + turn / deal->hosts * deal->each;
    for (const struct deal *earlier = layout->deals; earlier < deal; earlier++)
        position += share_of(earlier, host);
    return position + rank % deal->each;
}

int layout_rank(const struct layout *layout, int position) {
    if (layout->in_order) return position;
    if (layout->ranks) return layout->ranks[position];
    int host = layout_host_at(layout, position);
    int index = position - layout_host_start(layout, host);
    int rank = 0;
    const struct deal *deal = layout->deals;
    for (; index >= share_of(deal, host); deal++) {
        index -= share_of(deal, host);
        rank += ranks_in(deal);
    }
    int turn = index / deal->each * deal->hosts + host - deal->host;
    return rank + turn * deal->each + index % deal->each;
}

int layout_sharing(const struct layout *layout, int rank) {
    return band_at(layout, layout->hosts, layout_position(layout, rank))->size;
}

/* Deals in the making, for ranks whose hosts never come back. */
struct dealer {
    struct deal deals[FEW_DEALS];
    int count, hosts;
    int last; /* the whole's number for the latest host */
    bool is_full;
};

/* The next ranks are `each` on each of `hosts` hosts, the first of which the whole calls `host`. */
static void deal_out(struct dealer *dealer, int host, int hosts, int each) {
    struct deal *last = dealer->count ? &dealer->deals[dealer->count - 1] : NULL;
    int first = dealer->hosts - (last && host == dealer->last);
    if (last && first < dealer->hosts && hosts == 1 && last->hosts == 1)
        last->each += each;
    else if (last && first == dealer->hosts && each == last->each)
        last->hosts += hosts;
    else if (dealer->count < FEW_DEALS)
        dealer->deals[dealer->count++] = (struct deal){first, hosts, each, 1};
    else
        dealer->is_full = true;
    dealer->hosts = first + hosts;
    dealer->last = host + hosts - 1;
}

/* Takes time by the runs and not by the ranks. False if that is not possible. */
static bool write_ascending(struct writer *writer, const struct layout *whole,
                            const struct rank_run *runs, int count) {
    struct dealer dealer = {.count = 0};
    for (int i = 0; i < count; i++) {
        if (!whole->in_order || (i > 0 && runs[i].world < runs[i - 1].world)) return false;
        for (int at = runs[i].world, end = at + runs[i].count; at < end;) {
            const struct band *band = band_at(whole, whole->hosts, at);
            int host = layout_host_at(whole, at), room = layout_host_start(whole, host + 1) - at;
            int stop =
                band + 1 < whole->bands + whole->band_count ? MIN(end, band[1].position) : end;
            int each = MIN(room, end - at), hosts = each == band->size ? (stop - at) / each : 1;
            deal_out(&dealer, host, hosts, each);
            if (dealer.is_full) return false;
            at += hosts * each;
        }
    }
    write_u32(writer, (uint32_t)dealer.count);
    for (int i = 0; i < dealer.count; i++) write_deal(writer, &dealer.deals[i]);
    return true;
}

static void write_any_order(struct writer *writer, const struct layout *whole,
                            const struct rank_run *runs, int count, int members) {
    uint64_t *hosts = pool_alloc(writer->pool, (size_t)members * sizeof *hosts);
    writer->failed |= !hosts;
    if (!hosts) return;
    for (const struct rank_run *run = runs; run < runs + count; run++)
        for (int i = 0; i < run->count; i++)
            hosts[run->rank + i] =
                (uint64_t)layout_host_at(whole, layout_position(whole, run->world + i));
    write_layout(writer, hosts, members);
    pool_free(hosts);
}

struct layout *layout_of_part(struct pool *pool, const struct layout *whole,
                              const struct rank_run *runs, int count) {
    int members = runs[count - 1].rank + runs[count - 1].count;
    struct writer writer = {.pool = pool};
    if (!write_ascending(&writer, whole, runs, count))
        write_any_order(&writer, whole, runs, count, members);
    struct reader reader = reader_of(writer.bytes.data, writer.bytes.size);
    struct layout *layout = writer.failed ? NULL : read_layout(&reader, pool, members);
    slice_drop(&writer.bytes);
    if (layout) layout->is_part = true;
    return layout;
}

bool layout_is_part(const struct layout *layout) { return layout->is_part; }

static void add_hosts(const struct layout *layout, int first, int end, struct rankset *ranks) {
    int rank = 0;
    for (int i = 0; i < layout->deal_count; i++) {
        const struct deal *deal = &layout->deals[i];
        int from = (MAX(first, deal->host) - deal->host) * deal->each;
        int to = (MIN(end, deal->host + deal->hosts) - deal->host) * deal->each;
        for (int lap = 0; lap < deal->laps && from < to; lap++) {
            int base = rank + lap * deal->hosts * deal->each;
            rankset_add_range(ranks, base + from, base + to - 1);
        }
        rank += ranks_in(deal);
    }
}

void layout_add_ranks(const struct layout *layout, int first, int end, struct rankset *ranks) {
    if (first >= end) return;
    int first_whole = first == 0 ? 0 : layout_host_at(layout, first - 1) + 1;
    int end_whole = layout_host_at(layout, end);
    int head_end = MIN(end, layout_host_start(layout, first_whole));
    int tail = MAX(head_end, layout_host_start(layout, end_whole));
    for (int at = first; at < head_end; at++) rankset_add(ranks, layout_rank(layout, at));
    for (int at = tail; at < end; at++) rankset_add(ranks, layout_rank(layout, at));
    if (first_whole < end_whole) add_hosts(layout, first_whole, end_whole, ranks);
}
