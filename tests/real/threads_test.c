/* Several contexts in one process, and work posted from other threads. CI runs it under
 * ThreadSanitizer too. Threads cannot use cmocka's assertions, so they report counts. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "support/test.h"

enum { MEMBERS = 3, POSTERS = 2, POSTS = 2000, ROUNDS = 50 };

struct guest {
    convene_context *context;
    int good_rounds, posts_run, out_of_order;
};

struct poster {
    struct guest *guest;
    int next; /* only the owning thread uses this */
    struct posting {
        struct poster *poster;
        int number;
    } postings[POSTS];
};

static void take_posting(void *arg) {
    struct posting *posting = arg;
    posting->poster->guest->posts_run++;
    posting->poster->guest->out_of_order += posting->number != posting->poster->next++;
}

static void *post_all(void *arg) {
    struct poster *poster = arg;
    for (int i = 0; i < POSTS; i++) {
        poster->postings[i] = (struct posting){poster, i};
        convene_post(poster->guest->context, take_posting, &poster->postings[i]);
        if (i % 500 == 499) usleep(20000); /* so that the owner sleeps, and must be woken */
    }
    return NULL;
}

static void *be_member(void *arg) {
    struct guest *guest = arg;
    convene_group *world = convene_world(guest->context);
    for (int32_t round = 0; round < ROUNDS; round++) {
        convene_op *op;
        convene_allreduce(world, &round, 1, CONVENE_INT32, CONVENE_SUM, &op);
        guest->good_rounds += convene_wait(op) == CONVENE_OK &&
                              *(const int32_t *)convene_result(op, 0, NULL) == round * MEMBERS;
        convene_op_free(op);
    }
    while (guest->posts_run < POSTERS * POSTS) {
        poll(&(struct pollfd){convene_fd(guest->context), POLLIN, 0}, 1,
             convene_poll_timeout(guest->context));
        convene_progress(guest->context);
    }
    convene_close(guest->context); /* while the last poster may still be inside its call */
    return NULL;
}

static convene_context *open_member(int rank, const char *root) {
    char number[16];
    convene_config *config = convene_config_new();
    convene_context *context;
    snprintf(number, sizeof number, "%d", rank);
    assert_ok(convene_config_set(config, "rank", number, NULL));
    snprintf(number, sizeof number, "%d", MEMBERS);
    assert_ok(convene_config_set(config, "size", number, NULL));
    assert_ok(convene_config_set(config, "root", root, NULL));
    assert_ok(convene_open(config, &context, NULL));
    convene_config_free(config);
    return context;
}

TEST(contexts_share_nothing_and_posts_run_in_order) {
    static struct poster posters[MEMBERS][POSTERS];
    struct guest guests[MEMBERS] = {{.context = open_member(0, "127.0.0.1:0")}};
    pthread_t threads[MEMBERS][1 + POSTERS];
    for (int rank = 1; rank < MEMBERS; rank++)
        guests[rank].context = open_member(rank, convene_address(guests[0].context));
    for (int rank = 0; rank < MEMBERS; rank++) {
        assert_int_equal(pthread_create(&threads[rank][POSTERS], NULL, be_member, &guests[rank]),
                         0);
        for (int i = 0; i < POSTERS; i++) {
            posters[rank][i].guest = &guests[rank];
            assert_int_equal(pthread_create(&threads[rank][i], NULL, post_all, &posters[rank][i]),
                             0);
        }
    }
    for (int rank = 0; rank < MEMBERS; rank++) {
        for (int i = 0; i <= POSTERS; i++) pthread_join(threads[rank][i], NULL);
        assert_int_equal(guests[rank].good_rounds, ROUNDS);
        assert_int_equal(guests[rank].out_of_order, 0);
    }
}

TEST_MAIN(CASE(contexts_share_nothing_and_posts_run_in_order))
