/* A layout is a list of mappings that hand out the ranks in order, as a launcher does. Blocks of
 * one size are one mapping, and so is a round robin; at worst each rank is a mapping of its own.
 * Questions are answered by walking the mappings, or from tables if there are many. */
#include "topology/layout.h"

#include <stdlib.h>

#include "base/util.h"

enum { FEW_MAPPINGS = 256 };

/* A mapping gives `each` ranks to each of the `hosts` hosts from `host` on, and does so `laps`
 * times. */
struct mapping {
    int host, hosts, each, laps;
};

/* The hosts from `host` up to the next band's have `size` members each. */
struct band {
    int host, position, size;
};

struct layout {
    convene_slice memory; /* is the buffer that holds the layout itself */
    uint64_t digest;
    int hosts;
    bool in_order, is_part;
    int mapping_count, band_count;
    struct band *bands; /* lie in memory after the mappings */
    /* Lie after the bands; they are NULL with few mappings, or if the ranks are in order. */
    int *positions, *ranks;
    struct mapping mappings[];
};

static int ranks_in(const struct mapping *mapping) {
    return mapping->hosts * mapping->each * mapping->laps;
}

static int share_of(const struct mapping *mapping, int host) {
    return host >= mapping->host && host < mapping->host + mapping->hosts
               ? mapping->each * mapping->laps
               : 0;
}

/* Returns each rank's host, numbered by first appearance. The caller frees the array with
 * pool_free. */
static int *number_hosts(struct pool *pool, const uint64_t *hosts, int members) {
    size_t size = 2;
    while (size < 2 * (size_t)members) size *= 2;
    int *numbers = pool_zalloc(pool, ((size_t)members + size) * sizeof *numbers);
    if (!numbers) return NULL;
    int *seen = numbers + members; /* is a hash table of each host's lowest rank, plus one */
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

static struct mapping longest_mapping(const int *numbers, int left) {
    struct mapping mapping = {numbers[0], 1, run_length(numbers, left), 1};
    int lap = mapping.each;
    while (lap < left && numbers[lap] == mapping.host + mapping.hosts &&
           run_length(numbers + lap, left - lap) == mapping.each) {
        mapping.hosts++;
        lap += mapping.each;
    }
    while ((mapping.laps + 1) * lap <= left &&
           memcmp(numbers, numbers + mapping.laps * lap, (size_t)lap * sizeof *numbers) == 0)
        mapping.laps++;
    return mapping;
}

static void write_mapping(struct writer *writer, const struct mapping *mapping) {
    write_u32(writer, (uint32_t)mapping->host);
    write_u32(writer, (uint32_t)mapping->hosts);
    write_u32(writer, (uint32_t)mapping->each);
    write_u32(writer, (uint32_t)mapping->laps);
}

void write_layout(struct writer *writer, const uint64_t *hosts, int members) {
    int *numbers = number_hosts(writer->pool, hosts, members);
    size_t start = writer->bytes.size;
    uint32_t count = 0;
    writer->failed |= !numbers;
    write_u32(writer, count);
    for (int rank = 0; rank < members && !writer->failed; count++) {
        struct mapping mapping = longest_mapping(numbers + rank, members - rank);
        write_mapping(writer, &mapping);
        rank += ranks_in(&mapping);
    }
    if (!writer->failed) store32(writer->bytes.data + start, count);
    pool_free(numbers);
}

/* The limits keep every product within `left` ranks, and let no host be skipped. */
static struct mapping read_mapping(struct reader *reader, int hosts_so_far, int left) {
    struct mapping mapping;
    mapping.host = read_below(reader, hosts_so_far + 1);
    mapping.hosts = read_below(reader, left + 1);
    mapping.each = read_below(reader, left / MAX(mapping.hosts, 1) + 1);
    mapping.laps = read_below(reader, left / MAX(mapping.hosts * mapping.each, 1) + 1);
    if (ranks_in(&mapping) == 0) reader->failed = true;
    return mapping;
}

static int by_host(const void *one, const void *other) {
    return ((const struct band *)one)->host - ((const struct band *)other)->host;
}

/* A band ends wherever some mapping's hosts begin or end. The bands first hold these edges, with
 * the change in size at each. */
static void find_bands(struct layout *layout) {
    struct band *edges = layout->bands, band = {0};
    int count = 0;
    for (int i = 0; i < layout->mapping_count; i++) {
        const struct mapping *mapping = &layout->mappings[i];
        edges[count++] = (struct band){mapping->host, 0, mapping->each * mapping->laps};
        edges[count++] =
            (struct band){mapping->host + mapping->hosts, 0, -mapping->each * mapping->laps};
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
    for (int rank = 0, i = 0; i < layout->mapping_count; i++) {
        const struct mapping *mapping = &layout->mappings[i];
        for (int at = 0; at < ranks_in(mapping); at++)
            layout->positions[rank++] =
                ranks[mapping->host + at / mapping->each % mapping->hosts]++;
    }
    for (int rank = 0; rank < members; rank++) ranks[layout->positions[rank]] = rank;
}

/* Checks the mappings, and keeps them if `mappings` is not NULL. */
static void read_mappings(struct reader *reader, int members, struct layout *layout,
                          struct mapping *mappings) {
    *layout = (struct layout){.in_order = true, .mapping_count = read_below(reader, members + 1)};
    for (int i = 0; i < layout->mapping_count && !reader->failed; i++) {
        struct mapping mapping = read_mapping(reader, layout->hosts, members);
        if (mappings) mappings[i] = mapping;
        if (mapping.host < layout->hosts - 1 || (mapping.laps > 1 && mapping.hosts > 1))
            layout->in_order = false;
        layout->hosts = MAX(layout->hosts, mapping.host + mapping.hosts);
        layout->digest =
            hash_mix(layout->digest, (uint64_t)mapping.host << 32 | (uint32_t)mapping.hosts);
        layout->digest =
            hash_mix(layout->digest, (uint64_t)mapping.each << 32 | (uint32_t)mapping.laps);
        members -= ranks_in(&mapping);
    }
    if (members != 0) reader->failed = true;
}

struct layout *read_layout(struct reader *reader, struct pool *pool, int members) {
    struct reader again = *reader;
    struct layout shape;
    read_mappings(reader, members, &shape, NULL);
    if (reader->failed) return NULL;
    bool has_tables = shape.mapping_count > FEW_MAPPINGS && !shape.in_order;
    size_t size = sizeof shape + (size_t)shape.mapping_count * sizeof(struct mapping) +
                  2 * (size_t)shape.mapping_count * sizeof(struct band) +
                  (has_tables ? 2 * (size_t)members * sizeof(int) : 0);
    convene_slice memory;
    if (slice_new(pool, size, &memory) != CONVENE_OK) return NULL;
    struct layout *layout = (void *)memory.data;
    read_mappings(&again, members, layout, layout->mappings);
    layout->memory = memory;
    layout->bands = (struct band *)(layout->mappings + layout->mapping_count);
    find_bands(layout);
    if (has_tables) fill_tables(layout, members);
    return layout;
}

struct layout *layout_hold(const struct layout *layout) {
    return (void *)slice_hold(layout->memory).data;
}

/* Returns the last band that starts at or before both the host and the position. */
static const struct band *band_at(const struct layout *layout, int host, int position) {
    const struct band *next = layout->bands + 1;
    int at;
    BINARY_SEARCH(at, layout->band_count - 1, next[at].host > host || next[at].position > position);
    return &layout->bands[at];
}

uint64_t layout_digest(const struct layout *layout) { return layout->digest; }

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
    const struct mapping *mapping = layout->mappings;
    while (rank >= ranks_in(mapping)) rank -= ranks_in(mapping++);
    int turn = rank / mapping->each;
    int host = mapping->host + turn % mapping->hosts;
    int position = layout_host_start(layout, host) + turn / mapping->hosts * mapping->each;
    for (const struct mapping *earlier = layout->mappings; earlier < mapping; earlier++)
        position += share_of(earlier, host);
    return position + rank % mapping->each;
}

int layout_rank(const struct layout *layout, int position) {
    if (layout->in_order) return position;
    if (layout->ranks) return layout->ranks[position];
    int host = layout_host_at(layout, position);
    int index = position - layout_host_start(layout, host);
    int rank = 0;
    const struct mapping *mapping = layout->mappings;
    for (; index >= share_of(mapping, host); mapping++) {
        index -= share_of(mapping, host);
        rank += ranks_in(mapping);
    }
    int turn = index / mapping->each * mapping->hosts + host - mapping->host;
    return rank + turn * mapping->each + index % mapping->each;
}

int layout_sharing(const struct layout *layout, int rank) {
    return band_at(layout, layout->hosts, layout_position(layout, rank))->size;
}

/* A mapper builds mappings, for ranks that never return to an earlier host. */
struct mapper {
    struct mapping mappings[FEW_MAPPINGS];
    int count, hosts;
    int last; /* is the whole layout's number for the latest host */
    bool is_full;
};

/* Adds `each` ranks on each of `hosts` hosts. The first of them is `host` in the whole layout. */
static void map_hosts(struct mapper *mapper, int host, int hosts, int each) {
    struct mapping *last = mapper->count ? &mapper->mappings[mapper->count - 1] : NULL;
    int first = mapper->hosts - (last && host == mapper->last);
    if (last && first < mapper->hosts && hosts == 1 && last->hosts == 1)
        last->each += each;
    else if (last && first == mapper->hosts && each == last->each)
        last->hosts += hosts;
    else if (mapper->count < FEW_MAPPINGS)
        mapper->mappings[mapper->count++] = (struct mapping){first, hosts, each, 1};
    else
        mapper->is_full = true;
    mapper->hosts = first + hosts;
    mapper->last = host + hosts - 1;
}

/* Takes time in proportion to the runs and not to the ranks. Returns false if that is not
 * possible. */
static bool write_ascending(struct writer *writer, const struct layout *whole,
                            const struct rank_run *runs, int count) {
    struct mapper mapper = {.count = 0};
    for (int i = 0; i < count; i++) {
        if (!whole->in_order || (i > 0 && runs[i].world < runs[i - 1].world)) return false;
        for (int at = runs[i].world, end = at + runs[i].count; at < end;) {
            const struct band *band = band_at(whole, whole->hosts, at);
            int host = layout_host_at(whole, at), room = layout_host_start(whole, host + 1) - at;
            int stop =
                band + 1 < whole->bands + whole->band_count ? MIN(end, band[1].position) : end;
            int each = MIN(room, end - at), hosts = each == band->size ? (stop - at) / each : 1;
            map_hosts(&mapper, host, hosts, each);
            if (mapper.is_full) return false;
            at += hosts * each;
        }
    }
    write_u32(writer, (uint32_t)mapper.count);
    for (int i = 0; i < mapper.count; i++) write_mapping(writer, &mapper.mappings[i]);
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

/* Drops the writer's bytes. */
static struct layout *read_written(struct writer *writer, int members, bool is_part) {
    struct reader reader = reader_of(writer->bytes.data, writer->bytes.size);
    struct layout *layout = writer->failed ? NULL : read_layout(&reader, writer->pool, members);
    slice_drop(&writer->bytes);
    if (layout) layout->is_part = is_part;
    return layout;
}

struct layout *layout_of_part(struct pool *pool, const struct layout *whole,
                              const struct rank_run *runs, int count) {
    int members = runs[count - 1].rank + runs[count - 1].count;
    struct writer writer = {.pool = pool};
    if (!write_ascending(&writer, whole, runs, count))
        write_any_order(&writer, whole, runs, count, members);
    return read_written(&writer, members, true);
}

struct layout *layout_of_hosts(struct pool *pool, const uint64_t *hosts, int members,
                               bool is_part) {
    struct writer writer = {.pool = pool};
    write_layout(&writer, hosts, members);
    return read_written(&writer, members, is_part);
}

bool layout_is_part(const struct layout *layout) { return layout->is_part; }

static void add_hosts(const struct layout *layout, int first, int end, struct rankset *ranks) {
    int rank = 0;
    for (int i = 0; i < layout->mapping_count; i++) {
        const struct mapping *mapping = &layout->mappings[i];
        int from = (MAX(first, mapping->host) - mapping->host) * mapping->each;
        int to = (MIN(end, mapping->host + mapping->hosts) - mapping->host) * mapping->each;
        for (int lap = 0; lap < mapping->laps && from < to; lap++) {
            int base = rank + lap * mapping->hosts * mapping->each;
            rankset_add_range(ranks, base + from, base + to - 1);
        }
        rank += ranks_in(mapping);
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
