/* Which provider and which of its domains a member opens, among those that the strict one lists. */
#include <errno.h>

#include "fabric/module.h"
#include "support/rig.h"
#include "support/scratch.h"

#define FAR "1022-1023"

static const convene_transport *module;
static struct strict *strict;
static struct rig *rig;
static struct node *node;
static convene_error error;

static int set_up(void **state) {
    (void)state;
    scratch_environment("");
    rig = rig_new();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    rig_free(rig);
    return 0;
}

static int open_as(int rank, const char *provider, const char *interface) {
    static const char *settings[] = {"transport", "ofi", "provider", NULL, "interface", NULL, NULL};
    settings[3] = provider;
    settings[5] = interface;
    node = &rig->nodes[rank];
    node_close(node);
    node->settings = settings;
    *node->log = '\0';
    return node_open(rig, rank, module, NULL, &error);
}

static const char *offers(void) { return node->port.transport.offers(node->port.self); }

/* Checks the domain that each rank opens. `digits` has one digit for each rank. */
static void assert_domains(const char *interface, const char *digits) {
    for (int rank = 0; digits[rank]; rank++) {
        char wanted[] = "provider cxi on nic?";
        wanted[sizeof wanted - 2] = digits[rank];
        assert_ok(open_as(rank, "cxi", interface));
        assert_contains(node->log, wanted);
    }
}

TEST(a_provider_that_dies_with_its_peers_must_be_named_and_draws_a_warning) {
    *strict = (struct strict){.posing_as = "psm2"};
    assert_ok(open_as(0, "", "lo"));
    assert_null(strstr(offers(), "psm"));
    assert_ok(open_as(0, "psm2", "lo"));
    assert_contains(node->log, "abort the process when a peer dies");
}

TEST(a_provider_that_does_not_open_is_not_offered) {
    *strict = (struct strict){.posing_as = "cxi"};
    assert_ok(open_as(0, "", "lo"));
    assert_contains(offers(), "cxi,tcp");
    *strict = (struct strict){.posing_as = "cxi", .failing_domain = "nic*", .error = ENOSYS};
    assert_ok(open_as(0, "", "lo"));
    assert_int_equal(strncmp(offers(), "tcp", 3), 0);
    assert_contains(node->log, "fi_domain failed on provider cxi (nic0)");
}

TEST(when_none_opens_the_error_has_every_reason) {
    *strict = (struct strict){.posing_as = "cxi", .failing_domain = "*", .error = EIO};
    assert_status(open_as(0, "", "lo"), CONVENE_ESYSTEM);
    assert_contains(error.text, "provider cxi (nic0)");
    assert_contains(error.text, "provider tcp;ofi_rxm (lo)");
    assert_contains(error.text, "provider udp;ofi_rxd (lo)");
}

TEST(members_are_spread_over_the_nearest_domains) {
    *strict = (struct strict){.posing_as = "cxi", .cpus = {FAR, "0-1021\n", FAR, "1023,0-1021"}};
    assert_domains("lo", "1313");
    *strict = (struct strict){.posing_as = "cxi", .cpus = {FAR, FAR, FAR}};
    assert_domains("lo", "0120");
    scratch_environment("SLURM_LOCALID=5");
    assert_domains("lo", "22");
}

TEST(a_domain_that_does_not_open_gives_way_to_the_next) {
    *strict = (struct strict){
        .posing_as = "cxi", .cpus = {FAR, FAR}, .failing_domain = "nic0", .error = EIO};
    assert_domains("lo", "11");
}

TEST(interface_names_and_excludes_domains) {
    *strict = (struct strict){.posing_as = "cxi", .cpus = {FAR, FAR, FAR, FAR}};
    assert_domains("nic2", "22");
    assert_domains("lo,nic[13]", "131");
    assert_domains("lo,^nic0,nic1", "232");
    assert_ok(open_as(0, "", "nic2"));
    assert_string_equal(offers(), "cxi");
    assert_status(open_as(0, "cxi", "nic7"), CONVENE_EINVAL);
    assert_contains(error.text, "check `interface`");
}

#define STEP(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest cases[] = {
        STEP(a_provider_that_dies_with_its_peers_must_be_named_and_draws_a_warning),
        STEP(a_provider_that_does_not_open_is_not_offered),
        STEP(when_none_opens_the_error_has_every_reason),
        STEP(members_are_spread_over_the_nearest_domains),
        STEP(a_domain_that_does_not_open_gives_way_to_the_next),
        STEP(interface_names_and_excludes_domains),
    };
    strict = module_make_strict();
    module = module_or_skip();
    test_filter();
    return cmocka_run_group_tests(cases, NULL, NULL);
}
