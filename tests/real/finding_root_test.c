/* Members of one process that find rank 0 by an id, or by discovery. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bootstrap/discovery.h"
#include "support/scratch.h"
#include "support/test.h"

static convene_error error;

static int open_with_id(int rank, const char *id, const char *advertise,
                        convene_context **context) {
    convene_config *config = convene_config_new();
    *context = NULL;
    assert_ok(convene_config_set(config, "rank", rank ? "1" : "0", NULL));
    assert_ok(convene_config_set(config, "size", "2", NULL));
    assert_ok(convene_config_set(config, "linger", "0", NULL));
    assert_ok(convene_config_set(config, "advertise", advertise, NULL));
    assert_ok(convene_config_set(config, "key", rank ? "overridden" : "too", NULL));
    int status = convene_config_set(config, "id", id, &error);
    if (status == CONVENE_OK) status = convene_open(config, context, &error);
    convene_config_free(config);
    return status;
}

TEST(an_id_is_all_that_the_others_need) {
    convene_context *contexts[2];
    convene_op *ops[2];
    char id[CONVENE_ID_SIZE], copy[CONVENE_ID_SIZE];
    assert_ok(open_with_id(0, "new", NULL, &contexts[0]));
    assert_ok(convene_id(contexts[0], id));
    assert_ok(open_with_id(1, id, NULL, &contexts[1]));
    assert_ok(convene_id(contexts[1], copy));
    assert_memory_equal(copy, id, sizeof id);
    for (int i = 0; i < 2; i++) assert_ok(convene_barrier(convene_world(contexts[i]), &ops[i]));
    while (convene_op_status(ops[0]) == CONVENE_EPENDING ||
           convene_op_status(ops[1]) == CONVENE_EPENDING)
        for (int i = 0; i < 2; i++) convene_progress(contexts[i]);
    for (int i = 0; i < 2; i++) {
        assert_ok(convene_op_status(ops[i]));
        convene_op_free(ops[i]);
        convene_close(contexts[i]);
    }
    assert_ok(open_with_id(0, "new", NULL, &contexts[0]));
    assert_ok(convene_id(contexts[0], copy));
    assert_memory_not_equal(copy + 4, id + 4, 32);
    convene_close(contexts[0]);
}

TEST(a_wrong_id_is_refused_without_being_shown) {
    convene_context *root, *other;
    char id[CONVENE_ID_SIZE], start[12];
    assert_ok(open_with_id(0, "new", NULL, &root));
    assert_ok(convene_id(root, id));
    convene_close(root);
    assert_status(open_with_id(0, id, NULL, &other), CONVENE_EINVAL);
    assert_contains(error.text, "rank 0 sets id=new");
    assert_status(open_with_id(1, "new", NULL, &other), CONVENE_EINVAL);
    snprintf(start, sizeof start, "%.8s", id + 4);
    id[strlen(id) - 1] = '\0';
    for (size_t length = strlen(id); length > 0; length /= 2) {
        id[length] = '\0';
        assert_status(open_with_id(1, id, NULL, &other), CONVENE_EINVAL);
        assert_null(strstr(error.text, start));
    }
    scratch_environment("CONVENE_SIZE=1");
    assert_ok(convene_open(NULL, &other, NULL));
    assert_status(convene_id(other, id), CONVENE_EINVAL);
    convene_close(other);
}

#define THREE_ADDRESSES "127.0.0.1:10001,127.0.0.1:10002,127.0.0.1:10003"

TEST(an_id_holds_as_many_whole_addresses_as_fit) {
    convene_context *root;
    char id[CONVENE_ID_SIZE];
    assert_ok(open_with_id(0, "new", THREE_ADDRESSES "," THREE_ADDRESSES, &root));
    assert_ok(convene_id(root, id));
    assert_string_equal(strchr(id, '@') + 1, THREE_ADDRESSES ",127.0.0.1:10001,127.0.0.1:10002");
    convene_close(root);
}

struct party {
    struct source *source;
    bool is_done;
    char root[CONVENE_ADDRESS_MAX];
    unsigned char key[KEY_SIZE];
    convene_error error;
};

static struct loop loop;
static struct test_heap heap;

static void on_done(void *arg, const char *root, const unsigned char *key,
                    const convene_error *failure) {
    struct party *party = arg;
    assert_false(party->is_done);
    party->is_done = true;
    if (failure) party->error = *failure;
    if (root) snprintf(party->root, sizeof party->root, "%s", root);
    if (key) memcpy(party->key, key, KEY_SIZE);
}

static struct source_options options_of(int rank, unsigned char secret) {
    return (struct source_options){.kind = SOURCE_DISCOVERY,
                                   .rank = rank,
                                   .size = 2,
                                   .root = "localhost:0",
                                   .name = (uint64_t)getpid(),
                                   .secret = {secret},
                                   .secret_advice = "; copy it",
                                   .is_local = true};
}

static int start(struct party *party, struct source_options options) {
    *party = (struct party){0};
    return source_start(&loop, &options, "root:1", on_done, party, &party->source, NULL);
}

static void turn(void) {
    loop_poll(&loop, 1);
    timers_fire(&loop.timers, loop.now, 16);
}

static void await(const struct party *party) {
    for (int turns = 0; !party->is_done; turns++, turn()) assert_in_range(turns, 0, 30000);
}

static void open_loop(long fail_at) {
    heap = (struct test_heap){0};
    struct allocator allocator = test_allocator(&heap);
    assert_ok(loop_open(&loop, &(struct platform){0}, pool_new(&allocator, 0), NULL));
    heap.fail_at = fail_at ? heap.calls + fail_at : 0;
}

static void close_loop(struct party *one, struct party *other) {
    source_close(one->source);
    source_close(other->source);
    assert_null(loop.timers.first);
    assert_null(loop.watches);
    loop_close(&loop);
    pool_close(loop.pool);
    assert_int_equal(heap.live_bytes, 0);
}

TEST(each_start_of_rank_0_makes_a_new_key) {
    unsigned char previous[KEY_SIZE] = {0};
    for (int round = 0; round < 2; round++) {
        struct party root, other;
        open_loop(0);
        assert_ok(start(&other, options_of(1, 7)));
        while (!strstr(source_obstacle(other.source), "refused")) turn();
        assert_ok(start(&root, options_of(0, 7)));
        await(&other);
        assert_null(source_obstacle(other.source));
        assert_string_equal(other.root, "root:1");
        assert_memory_equal(other.key, root.key, KEY_SIZE);
        assert_memory_not_equal(other.key, previous, KEY_SIZE);
        memcpy(previous, other.key, KEY_SIZE);
        close_loop(&root, &other);
    }
}

TEST(another_secret_is_named) {
    struct party root, other;
    open_loop(0);
    assert_ok(start(&root, options_of(0, 7)));
    assert_ok(start(&other, options_of(1, 8)));
    await(&other);
    assert_status(other.error.status, CONVENE_EREFUSED);
    assert_string_equal(other.error.text, "the key differs from that of rank 0; copy it");
    close_loop(&root, &other);
}

/* One port has a silent listener, and the next belongs to another job. */
TEST(taken_ports_are_passed_over) {
    struct party root, other, outsider;
    struct source_options options = options_of(0, 7), others = options_of(0, 8);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)discovery_port(&options, 0)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address) | listen(fd, 8), 0);
    open_loop(0);
    others.name++;
    others.ports.first = others.ports.last = discovery_port(&options, 1);
    assert_ok(start(&outsider, others));
    assert_ok(start(&root, options));
    assert_ok(start(&other, options_of(1, 7)));
    await(&other);
    assert_memory_equal(other.key, root.key, KEY_SIZE);
    source_close(outsider.source);
    close_loop(&root, &other);
    close(fd);
}

TEST(discovery_survives_each_failed_allocation) {
    for (long nth = 1; nth == 1 || heap.calls >= heap.fail_at; nth++) {
        struct party root, other = {0};
        open_loop(nth);
        if (start(&root, options_of(0, 7)) == CONVENE_OK &&
            start(&other, options_of(1, 7)) == CONVENE_OK) {
            await(&other);
            assert_memory_equal(other.key, root.key, KEY_SIZE);
        }
        close_loop(&root, &other);
    }
}

TEST_MAIN(CASE(an_id_is_all_that_the_others_need), CASE(a_wrong_id_is_refused_without_being_shown),
          CASE(an_id_holds_as_many_whole_addresses_as_fit),
          CASE(each_start_of_rank_0_makes_a_new_key), CASE(another_secret_is_named),
          CASE(taken_ports_are_passed_over), CASE(discovery_survives_each_failed_allocation))
