/* TCP among hosts of the test's own: what is bound, advertised and dialed, and what is concluded
 * when that fails. Rank i lives on host i; dialers are on the host entered last. */
#include <stdio.h>

#include "support/hosts.h"
#include "support/names.h"
#include "support/tcp_rig.h"

#define PORT ":7000"

static struct node *open_on(int host, const char *const *settings) {
    hosts_enter(host);
    return tcp_must_open(host, PORT, settings);
}

static void add_bridge(int host, const char *name, const char *address) {
    hosts_run(host, "ip link add %s up type bridge; ip address add %s dev %s", name, address, name);
}

static void assert_reaches(int from, const char *address, int to) {
    struct end *a, *b;
    rig_join(tcp_rig, from, to, address, &a, &b);
}

static void dial_until_up(const char *address) {
    while (!tcp_dial(0, address)->up) rig_run_for(tcp_rig, 100 * MILLISECOND);
}

static void assert_advertises(const char *known_as, const char *const *settings,
                              const char *address) {
    struct node *node = tcp_must_open(0, known_as, settings);
    assert_string_equal(node_address(node), address);
    node_close(node);
}

static void assert_invalid(int status, const char *first, const char *second) {
    assert_status(status, CONVENE_EINVAL);
    assert_contains(tcp_rig_error.text, first);
    assert_contains(tcp_rig_error.text, second);
}

TEST(settings_decide_what_is_advertised) {
    static const char *const table[][3] = {
        {"job", "", "10.7.0.1:7000,10.8.0.1:7000,[fd00::1]:7000,172.17.0.1:7000"},
        {"interface", "ib0", "10.8.0.1:7000"},
        {"interface", "ib*, eth0", "10.8.0.1:7000,10.7.0.1:7000"},
        {"interface", "10.8.0.0/15", "10.8.0.1:7000"},
        {"interface", "fd00::/8,10.7.0.1", "[fd00::1]:7000,10.7.0.1:7000"},
        {"interface", "^docker0,10.7.0.0/16", "10.8.0.1:7000,[fd00::1]:7000"},
        {"interface", "!ib0,10.0.0.0/8", "10.7.0.1:7000"},
        {"interface", "lo", "127.0.0.1:7000"},
        {"listen", "0.0.0.0", "10.7.0.1:7000,10.8.0.1:7000,172.17.0.1:7000"},
        {"listen", "10.8.0.1:81", "10.8.0.1:81"},
        {"listen", "fd00::1", "[fd00::1]:7000"},
        {"listen", "[::ffff:10.8.0.1]:82", "10.8.0.1:82"},
        {"listen", "LocalHost:83", "127.0.0.1:83"},
        {"advertise", "gateway:80, fd00::9", "gateway:80,[fd00::9]:7000"},
    };
    hosts_make(1);
    add_bridge(0, "docker0", "172.17.0.1/16");
    hosts_add_network("ib0", "10.8.0.", 24);
    hosts_add_network("six0", "fd00::", 64);
    for (size_t i = 0; i < LENGTH_OF(table); i++)
        assert_advertises("10.7.0.1" PORT, SETTINGS(table[i][0], table[i][1]), table[i][2]);
    assert_advertises(NULL, SETTINGS("listen", "84", "interface", "ib0"), "10.8.0.1:84");
    assert_advertises("localhost" PORT, NULL, "127.0.0.1" PORT);
    assert_advertises("[::1]" PORT, NULL, "[::1]" PORT);
    assert_int_equal(names_lookups(), 0);
}

TEST(listeners_share_out_a_range_of_ports) {
    hosts_make(1);
    hosts_enter(0);
    const char *const *settings =
        SETTINGS("ports", "7000-7002", "interface", "lo", "root", "127.0.0.1:7001");
    assert_string_equal(node_address(tcp_must_open(0, NULL, settings)), "127.0.0.1:7000");
    assert_string_equal(node_address(tcp_must_open(1, NULL, settings)), "127.0.0.1:7002");
    assert_status(tcp_try_open(2, NULL, settings), CONVENE_ESYSTEM);
    assert_contains(tcp_rig_error.text, "none of 7000-7002 is free");
    node_close(&tcp_rig->nodes[0]);
    assert_string_equal(node_address(tcp_must_open(2, NULL, settings)), "127.0.0.1:7000");
}

TEST(bad_settings_and_addresses_are_named) {
    static const char *const table[][3] = {
        {"interface", "ib7", "eth0 10.7.0.1/24"},
        {"interface", "10.9.0.0/16", "10.9.0.0/16"},
        {"interface", "10.7.0.0/33", "/33"},
        {"interface", "eth0/8", "eth0/8"},
        {"interface", "^*", "matches nothing"},
        {"listen", "a:65536", "a:65536"},
        {"listen", "[::1", "[::1"},
        {"listen", "300.1.1.1:5", "300.1.1.1"},
        {"listen", ":1,:2", "one address"},
        {"advertise", "0.0.0.0", "needs a host"},
        {"advertise", "%n\033:1", "%n?:1"},
    };
    hosts_make(1);
    for (size_t i = 0; i < LENGTH_OF(table); i++)
        assert_invalid(tcp_try_open(0, NULL, SETTINGS(table[i][0], table[i][1])), table[i][0],
                       table[i][2]);
    assert_status(tcp_try_open(0, NULL, SETTINGS("listen", "10.7.0.9:80")), CONVENE_ESYSTEM);
    assert_contains(tcp_rig_error.text, "10.7.0.9:80");

    static const char *const addresses[] = {"", "node", "node:0", ":80", "a:b", "10.7.0.1:1,a/b:1"};
    open_on(0, NULL);
    struct end *end;
    for (size_t i = 0; i < LENGTH_OF(addresses); i++)
        assert_invalid(tcp_try_dial(0, addresses[i], &end), "cannot connect", "");
}

TEST(without_a_key_only_loopback_is_used) {
    hosts_make(1);
    names_add("far", "10.7.0.1");
    names_add("near", "127.0.1.1");
    for (int rank = 0; rank < RIG_NODES; rank++) tcp_rig->nodes[rank].keyless = true;
    assert_invalid(tcp_try_open(0, "10.7.0.1" PORT, NULL), "key", "10.7.0.1");
    assert_invalid(tcp_try_open(0, NULL, SETTINGS("listen", "[::]")), "key", "listen");
    assert_invalid(tcp_try_open(0, NULL, SETTINGS("advertise", "10.7.0.1")), "key", "advertise");
    struct node *node = open_on(0, NULL);
    assert_string_equal(node_address(node), "127.0.0.1" PORT);
    assert_int_equal(plain_connect("10.7.0.1" PORT), -1);
    struct end *end;
    assert_invalid(tcp_try_dial(0, "10.7.0.1" PORT, &end), "key", "10.7.0.1");
    assert_false(tcp_dial(0, "far" PORT)->up);
    assert_status(node->failure.status, CONVENE_EINVAL);
    assert_contains(node->failure.text, "key");

    node = tcp_must_open(1, "far:7001", NULL);
    UNTIL(node->failure.status);
    assert_contains(node->failure.text, "key");
    tcp_must_open(2, "near:7002", NULL);
    dial_until_up("near:7002");
    assert_int_equal(plain_connect("10.7.0.1:7002"), -1);
}

TEST(an_address_that_every_host_has_is_not_dialed) {
    hosts_make(2);
    for (int host = 0; host < 2; host++) {
        hosts_run(host,
                  "ip address flush dev eth0; ip address add 172.17.0.1/16 dev eth0;"
                  "ip address add 10.7.0.%d/24 dev eth0",
                  host + 1);
    }
    const char *address = node_address(open_on(1, NULL));
    assert_string_equal(address, "172.17.0.1:7000,10.7.0.2:7000");
    struct node *node = open_on(0, NULL);
    assert_reaches(0, address, 1);
    assert_int_equal(node->end_count, 1);

    hosts_run(0, "ip link set eth0 down");
    assert_int_equal(tcp_dial(0, "172.17.0.1:7001,10.7.0.2:7001")->condition,
                     CONVENE_PEER_NO_ANSWER);
    assert_reaches(0, node_address(tcp_must_open(2, NULL, NULL)), 2);
}

TEST(a_silent_candidate_delays_neither_a_connection_nor_a_refusal) {
    hosts_make(2);
    add_bridge(0, "private", "10.9.0.1/24");
    hosts_run(0, "ip neighbor add 10.9.0.2 lladdr 02:00:00:00:00:02 dev private");
    open_on(1, NULL);
    open_on(0, NULL);
    assert_int_equal(tcp_dial(0, "10.9.0.2:1,10.7.0.2:1")->condition, CONVENE_PEER_REFUSED);
    assert_reaches(0, "10.9.0.2" PORT ",[fd01::2]" PORT ",10.7.0.2" PORT, 1);
}

TEST(a_refusal_by_a_local_container_proves_nothing) {
    hosts_make(2);
    hosts_add_network("docker0", "172.17.0.", 16);
    open_on(0, NULL);
    struct end *end = tcp_dial(0, "172.17.0.2" PORT ",10.20.0.5" PORT);
    assert_int_equal(end->condition, CONVENE_PEER_NO_ANSWER);
    assert_contains(end->cause, "10.20.0.5" PORT ": Network is unreachable");
    assert_contains(end->cause, "172.17.0.2" PORT ": Connection refused");
}

TEST(a_name_with_both_families_reaches_either) {
    hosts_make(2);
    hosts_add_network("six0", "fd00::", 64);
    names_add("dual", "fd00::2,10.7.0.2");
    hosts_enter(1);
    tcp_must_open(1, NULL, SETTINGS("listen", "0.0.0.0:4"));
    tcp_must_open(2, NULL, SETTINGS("listen", "[fd00::2]:6"));
    tcp_must_open(3, NULL, SETTINGS("listen", "[::1]:6"));
    assert_reaches(1, "localhost:6", 3);
    open_on(0, NULL);
    assert_reaches(0, "dual:4", 1);
    assert_reaches(0, "dual:6", 2);
}

TEST(a_slow_lookup_blocks_nothing_and_serves_the_next_attempt) {
    hosts_make(1);
    names_add("slow", "10.7.0.1");
    names_add("slower", "10.7.0.1");
    open_on(0, NULL);
    tcp_must_open(1, ":7001", NULL);
    int lookups = names_lookups(), inheritable = descriptors_inheritable();
    names_hold(true);
    struct end *end;
    for (int i = 0; i < 5; i++) {
        assert_ok(tcp_try_dial(0, "slow:7001", &end));
        UNTIL(names_lookups() > lookups);
        assert_int_equal(end_condition(end), CONVENE_PEER_CANNOT_TELL);
        end_disconnect(end);
    }
    assert_int_equal(descriptors_inheritable(), inheritable);
    assert_reaches(0, "slow:7001,10.7.0.1:7001", 1);
    assert_ok(tcp_try_dial(0, "slow:7001", &end));
    assert_ok(tcp_try_dial(1, "slower" PORT, &(struct end *){NULL}));
    node_close(&tcp_rig->nodes[1]);
    tcp_must_open(1, ":7001", NULL);
    names_hold(false);
    UNTIL(end->up && names_lookups() == lookups + 2);
    assert_int_equal(names_lookups_open_to_signals(), 0);
}

TEST(many_lookups_share_few_threads_and_may_fail) {
    hosts_make(1);
    open_on(0, NULL);
    int lookups = names_lookups();
    names_hold(true);
    struct end *ends[20];
    for (int i = 0; i < 20; i++) {
        char address[32];
        snprintf(address, sizeof address, "node%d" PORT, i);
        assert_ok(tcp_try_dial(0, address, &ends[i]));
    }
    UNTIL(names_lookups() >= lookups + 8);
    rig_run_for(tcp_rig, 20 * MILLISECOND);
    assert_int_equal(names_lookups(), lookups + 8);
    names_hold(false);
    for (int i = 0; i < 20; i++) UNTIL(ends[i]->closed);
    assert_int_equal(ends[7]->condition, CONVENE_PEER_CANNOT_TELL);
    assert_contains(ends[7]->cause, "cannot look up node7" PORT);
    names_add("node7", "10.7.0.1");
    dial_until_up("node7" PORT);
}

TEST(listening_on_a_name_waits_for_its_lookup) {
    hosts_make(1);
    open_on(0, NULL);
    struct node *node = tcp_must_open(1, NULL, SETTINGS("listen", "later"));
    UNTIL(strstr(node->log, "cannot look up later"));
    names_add("later", "10.7.0.1");
    dial_until_up(node_address(node));
    char loopback[32];
    snprintf(loopback, sizeof loopback, "127.0.0.1:%d", port_in(node_address(node)));
    assert_int_equal(plain_connect(loopback), -1);
}

TEST(a_socket_that_meets_itself_was_refused) {
    hosts_make(1);
    open_on(0, NULL);
    hosts_run(0, "echo 7001 7001 >/proc/sys/net/ipv4/ip_local_port_range");
    for (int i = 0; i < 3; i++)
        assert_int_equal(tcp_dial(0, "127.0.0.1:7001")->condition, CONVENE_PEER_GONE);
    assert_true(tcp_dial(0, "127.0.0.1" PORT)->up);
    tcp_must_open(1, "127.0.0.1:7001", NULL); /* although that connection has the port */
}

TEST(a_firewall_is_not_the_peer) {
    hosts_make(2);
    hosts_add_network("six0", "fd00::", 64);
    open_on(1, NULL);
    open_on(0, NULL);
    assert_int_equal(tcp_dial(0, "10.7.0.2:1")->condition, CONVENE_PEER_REFUSED);
    hosts_filter(1, "tcp dport 7000 reject");
    static const char *const addresses[] = {"10.7.0.2" PORT, "[fd00::2]" PORT};
    for (size_t i = 0; i < LENGTH_OF(addresses); i++) {
        struct end *end = tcp_dial(0, addresses[i]);
        assert_int_equal(end->condition, CONVENE_PEER_NO_ANSWER);
        assert_contains(end->cause, "firewall");
    }
}

TEST(a_link_that_is_down_gives_no_answer_at_either_end) {
    hosts_make(2);
    open_on(1, NULL);
    open_on(0, NULL);
    struct end *a, *b;
    rig_join(tcp_rig, 0, 1, NULL, &a, &b);
    hosts_run(1, "ip link set eth0 down");
    end_send(a, 8, 8, 1);
    end_send(b, 8, 8, 1);
    UNTIL(end_condition(a) == CONVENE_PEER_NO_ANSWER && end_condition(b) == CONVENE_PEER_NO_ANSWER);
    hosts_run(1, "ip link set eth0 up");
    UNTIL(a->received == 1 && b->received == 2);
    UNTIL(end_condition(a) == CONVENE_PEER_SILENT && end_condition(b) == CONVENE_PEER_SILENT);
}

TEST_MAIN(TCP_CASE(settings_decide_what_is_advertised),
          TCP_CASE(listeners_share_out_a_range_of_ports),
          TCP_CASE(bad_settings_and_addresses_are_named),
          TCP_CASE(without_a_key_only_loopback_is_used),
          TCP_CASE(an_address_that_every_host_has_is_not_dialed),
          TCP_CASE(a_silent_candidate_delays_neither_a_connection_nor_a_refusal),
          TCP_CASE(a_refusal_by_a_local_container_proves_nothing),
          TCP_CASE(a_name_with_both_families_reaches_either),
          TCP_CASE(a_slow_lookup_blocks_nothing_and_serves_the_next_attempt),
          TCP_CASE(many_lookups_share_few_threads_and_may_fail),
          TCP_CASE(listening_on_a_name_waits_for_its_lookup),
          TCP_CASE(a_socket_that_meets_itself_was_refused), TCP_CASE(a_firewall_is_not_the_peer),
          TCP_CASE(a_link_that_is_down_gives_no_answer_at_either_end))
