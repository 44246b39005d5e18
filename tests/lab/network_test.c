/* Jobs across awkward networks. Rank i runs on host i. */
#include <unistd.h>

#include "support/hosts.h"
#include "support/names.h"
#include "support/outsider.h"

#define ROOT "root=10.7.0.1:7000"

enum { READY, DONE };

static void go_to_host(struct member *member) { hosts_enter(member->rank); }

/* Between them these algorithms connect members that wire-up did not. */
static void exchange(struct member *member) {
    static const char *const algorithms[] = {"tree", "ring", "doubling"};
    for (int i = 0; i < 3; i++) {
        assert_ok(convene_group_set(member->world, "algorithm", algorithms[i], NULL));
        member_allgather(member->world, uneven_size, i);
    }
}

static void name_own_host_as_debian_does(struct member *member) {
    go_to_host(member);
    names_add("node0", member->rank == 0 ? "127.0.1.1" : "10.7.0.1");
}

static void exchange_without_loopback(struct member *member) {
    assert_null(strstr(convene_address(member->context), "127."));
    exchange(member);
    assert_int_equal(convene_count(member->context, CONVENE_COUNT_ROLL_CALLS), 0);
}

TEST(members_get_past_bridges_dead_ends_and_127_0_1_1) {
    hosts_make(4);
    for (int host = 0; host < 4; host++)
        hosts_run(host,
                  "ip -batch - <<E\naddress flush dev eth0\naddress add 192.168.122.1/24 dev eth0\n"
                  "address add 10.7.0.%d/24 dev eth0\nlink add docker0 up type bridge\n"
                  "address add 172.17.0.1/16 dev docker0\nlink add bmc up type bridge\n"
                  "address add 10.9.0.%d/24 dev bmc\nE",
                  host + 1, host + 1);
    job_run((struct job){4, exchange_without_loopback, name_own_host_as_debian_does,
                         .settings = "root=node0:7000 listen=7000"});
}

static void prefer_a_family(struct member *member) {
    go_to_host(member);
    names_add("node0", member->rank % 2 ? "fd00::1,10.7.0.1" : "10.7.0.1,fd00::1");
    member_set(member, member->rank % 2 ? "interface=::/0,0.0.0.0/0" : "interface=0.0.0.0/0,::/0");
}

TEST(either_family_will_do) {
    struct job job = {4, exchange, prefer_a_family, .settings = "root=node0:7000"};
    hosts_make(4);
    hosts_add_network("six0", "fd00::", 64);
    job_run(job);
    hosts_run(HOSTS_SWITCH, "ip link set eth0-1 nomaster; ip link set eth0-2 nomaster");
    job_run(job);
    for (int host = 0; host < 4; host++) hosts_run(host, "ip link delete eth0");
    job_run((struct job){4, exchange, go_to_host, .settings = "root=[fd00::1]:7000"});
}

static void meet_in_a_pair(struct member *member) {
    if (member->rank > 0) {
        convene_group *pair;
        assert_ok(convene_subgroup(member->world, "1-2", 0, &pair));
        member_barrier(pair);
        convene_group_free(pair);
    }
    member_barrier(member->world);
}

static void advertise_the_outside(struct member *member) {
    go_to_host(member);
    if (member->rank == 1) member_set(member, "listen=7000 advertise=10.7.0.99:17000");
}

TEST(advertise_serves_a_host_behind_translation) {
    hosts_make(3);
    hosts_filter(2, "tcp flags == syn drop");
    hosts_filter(1, "ct status dnat accept\ntcp flags == syn drop");
    hosts_run(1, "ip address add 10.7.0.99/24 dev eth0; nft -f - <<E\ntable ip nat {\nchain in {\n"
                 "type nat hook prerouting priority -100\n"
                 "ip daddr 10.7.0.99 tcp dport 17000 dnat to 10.7.0.2:7000\n}\n}\nE");
    job_run((struct job){3, meet_in_a_pair, advertise_the_outside, .settings = ROOT});
}

static void root_comes_late(struct member *member) {
    if (member->rank == 0) {
        member_await(member, READY, member->size - 1);
        usleep(50000);
        member_open(member);
        hosts_run(0, "ip link set eth0 up");
    } else {
        member_open(member);
        member_serve_for(member, 20);
        member_raise(member, READY);
    }
    exchange(member);
}

TEST(the_root_may_start_late_with_its_link_down) {
    hosts_make(3);
    hosts_run(0, "ip link set eth0 down");
    job_run((struct job){3, root_comes_late, go_to_host, .settings = ROOT, .opens_itself = true});
}

static void lookup_hangs_then_fails_then_works(struct member *member) {
    if (member->rank == 1) {
        names_hold(true);
        member_open(member);
        while (names_lookups() == 0) member_serve_for(member, 5);
        member_serve_for(member, 20);
        names_hold(false);
        while (names_lookups() < 2) member_serve_for(member, 5);
        names_add("node0", "10.7.0.1");
    } else {
        member_open(member);
    }
    member_barrier(member->world);
}

TEST(a_lookup_is_retried_and_blocks_nothing) {
    hosts_make(2);
    job_run((struct job){2, lookup_hangs_then_fails_then_works, go_to_host,
                         .settings = "root=node0:7000", .opens_itself = true});
}

static void miss_the_root(struct member *member) {
    static const char *const roots[][2] = {
        {"root=10.7.0.1:7000", "10.7.0.1:7000: Connection refused"},
        {"root=10.20.0.1:7000", "10.20.0.1:7000: Network is unreachable"},
        {"root=nowhere:7000", "cannot look up nowhere"},
        {"root=10.7.0.77:7000", "10.7.0.77:7000"}};
    hosts_enter(1);
    member_set(member, "rank=1 size=2 timeout=0.7 grace=0.3 linger=0");
    member_set(member, roots[member->rank][0]);
    member_open(member);
    barrier_fails(member, CONVENE_ETIMEDOUT, "", roots[member->rank][1]);
}

TEST(a_root_that_never_answers_is_reported_with_address_and_cause) {
    hosts_make(2);
    job_run((struct job){4, miss_the_root, .opens_itself = true});
}

static void rank_2_lacks_the_subnet(struct member *member) {
    if (member->rank == 2) {
        convene_error error;
        assert_status(convene_open(member->config, &member->context, &error), CONVENE_EINVAL);
        assert_contains(error.text, "interface: \"10.7.0.0/24\" matches nothing here");
        return;
    }
    member_open(member);
    while (!convene_count(member->context, CONVENE_COUNT_CONNECTIONS)) member_serve_for(member, 1);
    barrier_times_out(member, 3, 1000, CONVENE_ETIMEDOUT, "PPSP", "rank 2");
}

TEST(a_rank_that_fails_in_setup_says_why_and_alone_is_blamed) {
    hosts_make(4);
    hosts_run(2, "ip address flush dev eth0; ip address add 10.8.0.3/24 dev eth0");
    job_run((struct job){4, rank_2_lacks_the_subnet, go_to_host, .opens_itself = true,
                         .settings = ROOT " interface=10.7.0.0/24 fanout=2 linger=0" LONG_GRACE});
}

static void go_without_a_key(struct member *member) {
    convene_config_free(member->config);
    member->config = convene_config_new();
    member_set(member, member->rank ? "rank=1 size=2 " ROOT : "rank=0 size=2 " ROOT);
    go_to_host(member);
    convene_error error;
    if (convene_open(member->config, &member->context, &error) != CONVENE_OK) {
        assert_status(error.status, CONVENE_EINVAL);
        assert_contains(error.text, "key");
        return;
    }
    member->world = convene_world(member->context);
    barrier_fails(member, CONVENE_EINVAL, "", "key");
}

TEST(hosts_need_a_key_unless_it_is_none) {
    hosts_make(2);
    job_run((struct job){2, go_without_a_key, .opens_itself = true});
    job_run((struct job){2, exchange, go_to_host, .settings = ROOT " key=none"});
}

static void lose_a_host(struct member *member) {
    int victim = *(int *)member->arg;
    exchange(member);
    member_meet(member, READY, member->size);
    if (member->rank == victim) {
        hosts_run(victim, "ip link set eth0 down");
        member_raise(member, DONE);
        member_die(member);
    }
    member_serve_until(member, DONE, 1);
    char fates[] = "PPPP";
    fates[victim] = 'U';
    barrier_times_out(member, 3, 500, CONVENE_ETIMEDOUT, fates,
                      victim ? "rank 2 (node2)" : "rank 0 (node0)");
}

TEST(a_host_without_power_is_named_unreachable) {
    for (int victim = 0; victim <= 2; victim += 2) {
        hosts_make(4);
        job_run((struct job){4, lose_a_host, go_to_host, .settings = ROOT " linger=0.2" LONG_GRACE,
                             .arg = &victim});
    }
}

static void outlast_a_cut(struct member *member) {
    exchange(member);
    if (member->rank == 1) {
        hosts_run(HOSTS_SWITCH, "ip link set eth0-1 down");
        convene_op *op;
        assert_ok(convene_barrier(member->world, &op));
        member_serve_for(member, 300);
        hosts_run(HOSTS_SWITCH, "ip link set eth0-1 up");
        op_expect(op, CONVENE_OK);
        convene_op_free(op);
    } else {
        member_barrier(member->world);
    }
    exchange(member);
}

TEST(a_link_that_is_briefly_down_fails_nothing) {
    hosts_make(3);
    job_run((struct job){3, outlast_a_cut, go_to_host, .settings = ROOT});
}

static size_t mixed_size(int rank) { return rank == 4 ? 20000 : uneven_size(rank); }

static void endure_resets(struct member *member) {
    static const char *const algorithms[] = {"tree", "ring", "doubling", "auto"};
    for (int round = 0; round < 1500; round++) {
        assert_ok(convene_group_set(member->world, "algorithm", algorithms[round % 4], NULL));
        if (round % 3 == 0)
            member_barrier(member->world);
        else
            member_allgather(member->world, round % 3 == 1 ? uneven_size : mixed_size, round);
    }
    assert_true(convene_count(member->context, CONVENE_COUNT_RECONNECTIONS) >= 10);
}

TEST(collectives_stay_right_while_a_firewall_resets_connections) {
    hosts_make(1);
    hosts_filter(0, "tcp flags & (syn | rst) == 0 numgen inc mod 199 == 0 reject with tcp reset");
    job_run((struct job){6, .body = endure_resets});
}

TEST_MAIN(CASE(members_get_past_bridges_dead_ends_and_127_0_1_1), CASE(either_family_will_do),
          CASE(advertise_serves_a_host_behind_translation),
          CASE(the_root_may_start_late_with_its_link_down),
          CASE(a_lookup_is_retried_and_blocks_nothing),
          CASE(a_root_that_never_answers_is_reported_with_address_and_cause),
          CASE(a_rank_that_fails_in_setup_says_why_and_alone_is_blamed),
          CASE(hosts_need_a_key_unless_it_is_none), CASE(a_host_without_power_is_named_unreachable),
          CASE(a_link_that_is_briefly_down_fails_nothing),
          CASE(collectives_stay_right_while_a_firewall_resets_connections))
