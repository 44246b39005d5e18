/* What observers can get from a member, and what they cannot take from it. */
#include "api/key.h"
#include "link/observer.h"
#include "status/visit.h"
#include "support/test.h"

enum { VISITS = 60, TURNS_MOST = 20000 };

static struct pool *pool;
static struct loop loop;
static struct port port;
static convene_context *members[2];
static struct keyring job_keys = {1, {{0}}}, keys;
static struct visit visits[VISITS];

static void open_member(int rank, const char *key, const char *value) {
    const char *const settings[][2] = {{"rank", rank ? "1" : "0"},
                                       {"size", "2"},
                                       {"key", "secret"},
                                       {"connections", "24"},
                                       {"linger", "0"},
                                       {"listen", "127.0.0.1"},
                                       {key, value}};
    convene_config *config = convene_config_new();
    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        assert_ok(convene_config_set(config, settings[i][0], settings[i][1], NULL));
    assert_ok(convene_open(config, &members[rank], NULL));
    convene_config_free(config);
}

static void begin(void) {
    pool = pool_new(NULL, 0);
    assert_ok(loop_open(&loop, &(struct platform){0}, pool, NULL));
    assert_ok(visits_open(&port, &loop, NULL));
    assert_ok(key_from_text("secret", 6, job_keys.keys[0], NULL));
    assert_true(observer_keys(&job_keys, &keys));
    open_member(0, "root", "127.0.0.1:0");
}

static void end(void) {
    for (int i = 0; i < VISITS; i++) {
        if (visits[i].port) visit_end(&visits[i], VISIT_IDLE, "");
        slice_drop(&visits[i].document);
        visits[i].port = NULL;
    }
    for (int rank = 2; rank-- > 0; members[rank] = NULL) convene_close(members[rank]);
    port_close(&port);
    loop_close(&loop);
    pool_close(pool);
}

static void turn(void) {
    loop_poll(&loop, 1);
    port_progress(&port);
    for (int rank = 0; rank < 2; rank++)
        if (members[rank]) assert_ok(convene_progress(members[rank]));
}

/* Returns the state in which the visit stops. */
static enum visit_state settle(const struct visit *visit) {
    for (int i = 0; visit->state == VISIT_CONNECTING || visit->state == VISIT_GREETING ||
                    visit->state == VISIT_ASKING;
         i++, turn())
        assert_in_range(i, 0, TURNS_MOST);
    return visit->state;
}

static enum visit_state greet(struct visit *visit, const struct keyring *with) {
    *visit = (struct visit){&port, with, .address = convene_address(members[0])};
    visit_begin(visit);
    return settle(visit);
}

TEST(only_the_observers_key_gets_an_answer) {
    begin();
    assert_int_equal(greet(&visits[0], &(struct keyring){0}), VISIT_ABSENT);
    assert_int_equal(greet(&visits[1], &job_keys), VISIT_ABSENT);

    /* One that has replayed a greeting cannot seal its question. */
    assert_int_equal(greet(&visits[2], &keys), VISIT_GREETED);
    seal_free(visits[2].seal);
    visits[2].seal = NULL;
    visit_ask(&visits[2], -1);
    assert_int_equal(settle(&visits[2]), VISIT_IDLE);
    assert_int_equal(visits[2].document.size, 0);

    assert_int_equal(greet(&visits[3], &keys), VISIT_GREETED);
    visit_ask(&visits[3], -1);
    assert_int_equal(settle(&visits[3]), VISIT_ANSWERED);
    assert_non_null(memmem(visits[3].document.data, visits[3].document.size, "\"size\":2", 8));
    end();
}

TEST(observers_that_stay_leave_room_for_members) {
    begin();
    int staying = 0;
    for (int i = 0; i < VISITS; i++) greet(&visits[i], &keys);
    for (int i = 0; i < 10; i++) turn();
    for (int i = 0; i < VISITS; i++) staying += visits[i].state == VISIT_GREETED;
    assert_int_equal(staying, 24 / 4);

    convene_op *ops[2];
    open_member(1, "root", convene_address(members[0]));
    for (int rank = 0; rank < 2; rank++)
        assert_ok(convene_barrier(convene_world(members[rank]), &ops[rank]));
    for (int rank = 0; rank < 2; rank++) {
        for (int i = 0; i < TURNS_MOST && convene_op_status(ops[rank]) == CONVENE_EPENDING; i++)
            turn();
        assert_ok(convene_op_status(ops[rank]));
        convene_op_free(ops[rank]);
    }
    end();
}

TEST(a_member_can_close_while_it_is_asked) {
    begin();
    assert_int_equal(greet(&visits[0], &keys), VISIT_GREETED);
    visit_ask(&visits[0], 0);
    for (int i = 0; i < 5; i++) turn();
    convene_close(members[0]);
    members[0] = NULL;
    enum visit_state last = settle(&visits[0]);
    assert_true(last == VISIT_IDLE || last == VISIT_ANSWERED);
    end();
}

TEST_MAIN(CASE(only_the_observers_key_gets_an_answer),
          CASE(observers_that_stay_leave_room_for_members),
          CASE(a_member_can_close_while_it_is_asked))
