/* The services over libfabric. */
#include "support/services.h"

#include "fabric/module.h"

static void use_all(struct member *member) {
    use_all_services(member->world);
    assert_int_not_equal(convene_count(member->context, CONVENE_COUNT_DIRECT_FRAMES), 0);
}

TEST(all_services_work) {
    job_run((struct job){.size = 3, .body = use_all, .settings = "transport=ofi interface=lo"});
}

int main(void) {
    const struct CMUnitTest cases[] = {CASE(all_services_work)};
    module_or_skip();
    return cmocka_run_group_tests(cases, NULL, NULL);
}
