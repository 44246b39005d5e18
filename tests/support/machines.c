#include "support/machines.h"

#include <stdlib.h>

struct member {
    struct network *network;
    struct coll *coll;
    bool started;
    unsigned char *into, *data; /* what it has lent */
    bool is_detached;
    struct rankset awaited; /* claimed so far, and not heard from since */
};

struct network {
    const struct trial *trial;
    uint64_t seed;
    struct pool *pool, *wire; /* the machines', and the test's own */
    struct layout *layout;
    struct member *members;
    struct letter *letters;
    int letter_count;
    long deliveries;
    struct outcome outcome;
};

void place_ranks(enum placement placement, uint64_t *hosts, int members, uint64_t *seed) {
    int some = 2 + test_random(seed, 7);
    for (int rank = 0, host = 0; rank < members; rank++) {
        switch (placement) {
        case OWN_HOSTS: host = rank; break;
        case BLOCKS: host = rank / some; break;
        case ROUND_ROBIN: host = rank % some; break;
        case UNEVEN: host += test_random(seed, some) == 0; break;
        case RANDOM: host = test_random(seed, 2 * some); break;
        default: break;
        }
        hosts[rank] = hash_mix(7, (uint64_t)host);
    }
}

struct layout *layout_of(struct pool *pool, const uint64_t *hosts, int members) {
    struct writer writer = {.pool = pool};
    write_layout(&writer, hosts, members);
    struct reader reader = reader_of(writer.bytes.data, writer.bytes.size);
    struct layout *layout = read_layout(&reader, pool, members);
    assert_non_null(layout);
    assert_int_equal(reader.left, 0);
    slice_drop(&writer.bytes);
    return layout;
}

bool has_one_size(const struct coll_call *call) {
    return call->kind == COLL_ALLREDUCE || call->kind == COLL_ALLGATHER_INTO ||
           call->kind == COLL_BCAST_INTO;
}

static bool adds_doubles(const struct trial *trial) { return trial->call.type == CONVENE_DOUBLE; }

static size_t size_of(const struct trial *trial, int rank) {
    if (has_one_size(&trial->call)) return (size_t)trial->call.size;
    return trial->sizes ? trial->sizes[rank] : trial->size;
}

static void *make_block(const struct trial *trial, int rank) {
    size_t words = size_of(trial, rank) / 8 + 1;
    uint64_t *block = malloc(8 * words), word = hash_mix(0, (uint64_t)rank) | 1;
    for (size_t i = 0; i < words; i++) block[i] = word * (2 * i + 1);
    for (size_t i = 0; adds_doubles(trial) && i < words; i++)
        memcpy(&block[i], &(double){1 + 1 / (double)(block[i] % 1000 + 1)}, 8);
    return block;
}

/* Each word is the map x -> high * x + low, and these are composed. */
static void compose(void *left, const void *right, size_t size, void *arg) {
    assert_non_null(arg);
    uint32_t *a = left;
    const uint32_t *b = right;
    for (size_t i = 0; i < size / 4; i += 2) {
        a[i + 1] = a[i + 1] * b[i] + b[i + 1];
        a[i] *= b[i];
    }
}

static void post(struct network *network, struct letter letter) {
    size_t room = (size_t)(network->letter_count + 1) * sizeof letter;
    network->letters = pool_grow(network->wire, network->letters, room);
    network->letters[network->letter_count++] = letter;
}

static void on_send(void *arg, const struct coll_send *send) {
    struct member *member = arg;
    struct network *network = member->network;
    const struct trial *trial = network->trial;
    struct letter letter = {
        .from = (int)(member - network->members), .to = send->to, .tag = send->tag};
    for (size_t i = 0; member->is_detached && i < send->slice_count; i++)
        assert_false(buffer_is_loan(send->slices[i].buffer));
    assert_in_range(send->to, 0, trial->members - 1);
    assert_int_not_equal(send->to, letter.from);
    if (send->expected && !trial->spoil) assert_true(network->members[send->to].started);
    size_t size = 0;
    for (size_t i = 0; i < send->slice_count; i++) size += send->slices[i].size;
    if (size) assert_ok(slice_new(network->wire, size, &letter.body));
    for (size_t i = 0, at = 0; size && i < send->slice_count; at += send->slices[i++].size)
        memcpy(letter.body.data + at, send->slices[i].data, send->slices[i].size);
    post(network, letter);

    struct outcome *outcome = &network->outcome;
    bool crosses = trial->hosts && trial->hosts[letter.from] != trial->hosts[letter.to];
    outcome->messages++;
    outcome->expected += send->expected;
    outcome->bytes += size;
    outcome->crossings += crosses;
    outcome->crossed_bytes += crosses ? size : 0;
    outcome->most_slices = MAX(outcome->most_slices, send->slice_count);
}

/* Whoever is vouched for has started, and whoever is awaited sends something later. */
static void check_claims(struct network *network, struct member *member, int heard) {
    const struct trial *trial = network->trial;
    struct rankset ranks = {.pool = network->wire};
    coll_vouched(member->coll, &ranks);
    if (!trial->spoil) {
        RANKSET_EACH (rank, &ranks) assert_true(network->members[rank].started);
        if (heard >= 0 && coll_is_done(member->coll)) assert_true(rankset_has(&ranks, heard));
        if (coll_is_done(member->coll) && coll_synchronizes(&trial->call))
            assert_int_equal(rankset_count(&ranks), trial->members);
    }
    rankset_clear(&ranks);
    coll_awaited(member->coll, &ranks);
    assert_int_equal(rankset_is_empty(&ranks), coll_is_done(member->coll));
    int next = coll_next_sender(member->coll);
    assert_true(next == -1 || rankset_has(&ranks, next));
    assert_int_equal(strcmp(coll_state_name(member->coll), "done") == 0,
                     coll_is_done(member->coll));
    if (heard >= 0) rankset_remove(&member->awaited, heard);
    rankset_add_all(&member->awaited, &ranks);
    rankset_clear(&ranks);
}

/* Lends memory of exactly the right size, and on every other rank has the input in its place. */
static void lend(const struct trial *trial, struct member *member, struct coll_input *input) {
    bool gathers = trial->call.kind == COLL_ALLGATHER_INTO;
    bool is_bcast = trial->call.kind == COLL_BCAST_INTO;
    unsigned char *data = input->into = member->into =
        calloc(MAX(input->size * (gathers ? (size_t)trial->members : 1), 1), 1);
    if (gathers) data += input->size * (size_t)input->rank;
    if (input->rank % 2 && !is_bcast) data = member->data = malloc(MAX(input->size, 1));
    if (input->size && (!is_bcast || input->rank == trial->call.root))
        memcpy(data, input->data, input->size);
    input->data = data;
}

static int take_back(struct member *member) {
    int status = coll_detach(member->coll);
    free(member->into);
    free(member->data);
    member->into = member->data = NULL;
    member->is_detached = true;
    return status;
}

static int start(struct network *network, int rank, void **blocks, const size_t *sizes) {
    const struct trial *trial = network->trial;
    struct member *member = &network->members[rank];
    struct coll_input input = {rank, trial->members, .combine = compose, .arg = network};
    if (trial->call.kind == COLL_SCATTER && rank == trial->call.root) {
        input.blocks = (const void *const *)blocks;
        input.sizes = sizes;
    } else if (trial->call.kind == COLL_ALLTOALL) {
        input.blocks = (const void *const *)blocks + rank; /* both arrays run twice around */
        input.sizes = sizes + rank;
    } else if (trial->call.kind != COLL_SCATTER && trial->call.kind != COLL_BARRIER) {
        input.data = sizes[rank] ? blocks[rank] : NULL;
        input.size = sizes[rank];
    }
    if (has_one_size(&trial->call) && (trial->into || trial->call.kind != COLL_ALLREDUCE))
        lend(trial, member, &input);
    member->coll = coll_new(network->pool, &trial->call, &input);
    if (!member->coll) return CONVENE_ENOMEM;
    member->started = true;
    struct coll_actions out = {on_send, member};
    bool is_unaware = trial->unaware && test_random(&network->seed, trial->unaware) == 0;
    int status = coll_on_start(member->coll, is_unaware ? NULL : network->layout, &out);
    if (status == CONVENE_OK && is_unaware) coll_insist(member->coll, &out);
    if (status == CONVENE_OK && !trial->quick) check_claims(network, member, -1);
    return status;
}

static int deliver(struct network *network, int index) {
    const struct trial *trial = network->trial;
    struct letter letter = network->letters[index];
    struct member *member = &network->members[letter.to];
    network->letters[index] = network->letters[--network->letter_count];
    if (trial->repeats && !letter.repeat && test_random(&network->seed, 3) == 0)
        post(network,
             (struct letter){letter.from, letter.to, letter.tag, slice_hold(letter.body), true});
    if (trial->spoil && network->deliveries++ == trial->spoil_at)
        trial->spoil(&letter, &network->seed);
    long before = network->outcome.messages;
    convene_slice body;
    if (letter.body.size && (trial->quick || test_random(&network->seed, 4)) &&
        coll_place(member->coll, letter.from, &letter.tag, letter.body.size, &body)) {
        memcpy(body.data, letter.body.data, body.size);
        network->outcome.placed += body.size;
    } else {
        body = letter.body;
    }
    int status = coll_on_message(member->coll, letter.from, &letter.tag, &body,
                                 &(struct coll_actions){on_send, member});
    if (status == CONVENE_OK && trial->detaches && member->into && letter.to % 3 == 1 &&
        test_random(&network->seed, 3) == 0)
        status = take_back(member);
    slice_drop(&letter.body);
    if (letter.repeat && !trial->spoil) assert_int_equal(network->outcome.messages, before);
    if (status == CONVENE_OK && !trial->quick)
        check_claims(network, member, letter.repeat ? -1 : letter.from);
    return status;
}

/* Returns a random letter whose receiver has started, or -1. */
static int pick_letter(struct network *network) {
    if (network->letter_count == 0) return -1;
    int index = test_random(&network->seed, network->letter_count);
    return network->members[network->letters[index].to].started ? index : -1;
}

static int run(struct network *network, void **blocks, const size_t *sizes) {
    int members = network->trial->members, waiting = members, status = CONVENE_OK;
    int eagerness = 1 << test_random(&network->seed, 6);
    while (status == CONVENE_OK && (waiting || network->letter_count)) {
        int index = pick_letter(network);
        if (waiting && (index < 0 || test_random(&network->seed, eagerness) == 0)) {
            int rank = test_random(&network->seed, members);
            while (network->members[rank].started) rank = (rank + 1) % members;
            waiting--;
            status = start(network, rank, blocks, sizes);
        } else {
            status = deliver(network, index);
        }
    }
    return status;
}

static bool gets(const struct coll_call *call, int rank, int of) {
    switch (call->kind) {
    case COLL_BARRIER: return false;
    case COLL_BCAST_INTO:
    case COLL_BCAST: return of == call->root;
    case COLL_GATHER: return rank == call->root;
    case COLL_SCATTER: return of == rank;
    default: return true;
    }
}

static void reduce_into_first(const struct trial *trial, void **blocks) {
    for (int rank = 1; rank < trial->members; rank++) {
        if (trial->call.reduction == COLL_OWN_FUNCTION)
            compose(blocks[0], blocks[rank], trial->call.size, blocks);
        else if (adds_doubles(trial))
            for (size_t i = 0; i < trial->call.size / 8; i++)
                ((double *)blocks[0])[i] += ((double *)blocks[rank])[i];
        else
            for (size_t i = 0; i < trial->call.size / 8; i++)
                ((uint64_t *)blocks[0])[i] += ((uint64_t *)blocks[rank])[i];
    }
}

static const void *result_of(const struct member *member, int of, size_t *size) {
    const struct coll_call *call = &member->network->trial->call;
    const void *result = coll_result(member->coll, of, size);
    if (!member->into) return result;
    assert_null(result);
    *size = (size_t)call->size;
    if (call->kind == COLL_BCAST_INTO && of != call->root) return NULL;
    return member->into + (call->kind == COLL_ALLGATHER_INTO ? *size * (size_t)of : 0);
}

/* Rounding depends on the order, so the first member's sum, if it is near, is what all must have.
 */
static void adopt_sum(struct network *network, double *wanted) {
    size_t size;
    const double *sum = result_of(&network->members[0], 0, &size);
    for (size_t i = 0; i < size / 8; i++) {
        assert_true(sum[i] > wanted[i] - 1e-9 && sum[i] < wanted[i] + 1e-9);
        wanted[i] = sum[i];
        network->outcome.digest = hash_mix(network->outcome.digest, load64(&sum[i]));
    }
}

static void check_results(struct network *network, void **blocks, const size_t *sizes) {
    const struct trial *trial = network->trial;
    bool reduces = trial->call.kind == COLL_ALLREDUCE;
    if (reduces) reduce_into_first(trial, blocks);
    if (adds_doubles(trial)) adopt_sum(network, blocks[0]);
    int results = trial->call.kind == COLL_BARRIER || reduces ? 1 : trial->members;
    for (int rank = 0; rank < trial->members; rank++) {
        const struct member *member = &network->members[rank];
        assert_true(coll_is_done(member->coll));
        assert_true(trial->unaware || rankset_is_empty(&member->awaited));
        for (int of = 0; of < results && !member->is_detached; of++) {
            size_t size;
            const void *result = result_of(member, reduces ? rank : of, &size);
            assert_int_equal(result != NULL, gets(&trial->call, rank, of));
            if (!result) continue;
            int block = trial->call.kind == COLL_ALLTOALL ? of + rank : of;
            assert_true(size == sizes[block] && (member->into || (uintptr_t)result % 8 == 0));
            assert_int_equal(memcmp(result, blocks[block], size), 0);
        }
    }
}

struct outcome run_trial(const struct trial *trial) {
    struct test_heap heap = {0}, wire_heap = {0};
    struct allocator allocator = test_allocator(&heap), wire = test_allocator(&wire_heap);
    struct network network = {.trial = trial, .seed = trial->seed};
    network.pool = pool_new(&allocator, 0);
    network.wire = pool_new(&wire, MIB);
    heap.calls = 0;
    heap.fail_at = trial->fail_at;
    if (trial->hosts) network.layout = layout_of(network.wire, trial->hosts, trial->members);
    if (trial->unaware) {
        struct layout *whole = network.layout;
        network.layout =
            layout_of_part(network.wire, whole, &(struct rank_run){.count = trial->members}, 1);
        pool_free(whole);
    }
    size_t members = (size_t)trial->members;
    network.members = calloc(members, sizeof *network.members);
    void **blocks = calloc(2 * members, sizeof *blocks);
    size_t *sizes = calloc(2 * members, sizeof *sizes);
    for (int rank = 0; rank < trial->members; rank++) {
        network.members[rank] = (struct member){&network, .awaited.pool = network.wire};
        blocks[rank] = blocks[rank + trial->members] = make_block(trial, rank);
        sizes[rank] = sizes[rank + trial->members] = size_of(trial, rank);
    }

    network.outcome.status = run(&network, blocks, sizes);
    pool_free(network.layout); /* results outlive it */
    if (network.outcome.status == CONVENE_OK && !trial->spoil)
        check_results(&network, blocks, sizes);
    network.outcome.copied = pool_stats(network.pool)->copied;
    network.outcome.memory = pool_stats(network.pool)->used;
    network.outcome.allocations = heap.calls;

    for (size_t rank = 0; rank < members; rank++) {
        coll_free(network.members[rank].coll);
        rankset_clear(&network.members[rank].awaited);
        free(network.members[rank].into);
        free(network.members[rank].data);
        free(blocks[rank]);
    }
    for (int i = 0; i < network.letter_count; i++) slice_drop(&network.letters[i].body);
    pool_free(network.letters);
    free(network.members);
    free(blocks);
    free(sizes);
    pool_close(network.pool);
    pool_close(network.wire);
    assert_int_equal(heap.live_bytes + wire_heap.live_bytes, 0);
    return network.outcome;
}
