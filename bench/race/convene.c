/* convene in the race. A variant holds settings of the group; without one, none is touched. */
#include "member.h"
#include "racer.h"

static convene_group *world;
static bool forced;

void racer_open(int members, int *rank) {
    world = member_open(NULL);
    if (convene_size(world) != members) die("was not launched with %d members", members);
    *rank = convene_rank(world);
}

static void set(const char *key, const char *value) {
    convene_error error;
    if (convene_group_set(world, key, value, &error) != CONVENE_OK) die("%s", error.text);
}

void racer_prepare(const struct cell *cell, char *variant) {
    (void)cell;
    if (forced) {
        set("algorithm", "auto");
        set("fanout", "auto");
    }
    forced = *variant != '\0';
    for (const char *key, *value; variant_next(&variant, &key, &value);) set(key, value);
}

void racer_close(void) { member_close(); }
