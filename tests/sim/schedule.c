/* Draws a command line of convene-sim from a seed. */
#include <string.h>

#include "sim/scenario.h"

struct draw {
    uint64_t state;
    struct text text;
    int members, steps;
    int shrink; /* the step that is one, or -1 */
    bool cold;
};

static int below(struct draw *draw, int limit) {
    draw->state = hash_mix(draw->state, 0);
    return (int)(draw->state % (uint64_t)limit);
}

static bool one_in(struct draw *draw, int chances) { return below(draw, chances) == 0; }

/* Adds the prefix and one of the words that '|' separates. */
static void pick(struct draw *draw, const char *prefix, const char *words) {
    int count = 1;
    for (const char *at = words; *at; at++) count += *at == '|';
    for (int skip = below(draw, count); skip > 0; skip--) words = strchr(words, '|') + 1;
    text_add(&draw->text, "%s%.*s", prefix, (int)strcspn(words, "|"), words);
}

static void perhaps(struct draw *draw, int chances, const char *prefix, const char *words) {
    if (one_in(draw, chances)) pick(draw, prefix, words);
}

/* The lowest ranks are roots and coordinators, so they come up more often. */
static int some_rank(struct draw *draw) {
    return below(draw, one_in(draw, 3) ? MIN(draw->members, 3) : draw->members);
}

static void add_ranks(struct draw *draw, bool several) {
    int first = some_rank(draw);
    text_add(&draw->text, "%d", first);
    if (!several || draw->members < 4) return;
    if (first + 2 < draw->members && one_in(draw, 2))
        text_add(&draw->text, "-%d", first + 1 + below(draw, MIN(draw->members - first - 2, 5)));
    else
        text_add(&draw->text, ",%d", some_rank(draw));
}

static void add_step(struct draw *draw, int step, const char *subgroup) {
    if (step == draw->shrink) {
        text_add(&draw->text, "shrink ");
        return;
    }
    pick(draw, "",
         "barrier|barrier|allgather|allgather|bcast|gather|scatter|allreduce|fence|neighbours");
    bool on_subgroup = *subgroup && one_in(draw, 2);
    if (on_subgroup) text_add(&draw->text, "%s", subgroup);
    if (one_in(draw, 2))
        text_add(&draw->text, ":root=%d", below(draw, on_subgroup ? 2 : draw->members));
    perhaps(draw, 2, ":size=", draw->members <= 6 ? "0|8|1k|20k|70k|300k" : "0|8|100|1k|9k");
    perhaps(draw, 4, ":", "uneven");
    perhaps(draw, 2, ":algorithm=", "tree|ring|doubling");
    perhaps(draw, 3, ":fanout=", "2|2|3|8");
    if (step > 0) perhaps(draw, 3, ":", "overlap");
    text_add(&draw->text, " ");
}

static void add_steps(struct draw *draw) {
    char subgroup[64] = "";
    if (draw->members >= 3 && one_in(draw, 3)) {
        int first = below(draw, draw->members - 1);
        int last = first + 1 + below(draw, draw->members - first - 1);
        int another = below(draw, draw->members);
        snprintf(subgroup, sizeof subgroup, ":on=%d-%d,%d%s", first, last, another,
                 one_in(draw, 3) ? ":reverse" : "");
    }
    draw->steps = 1 + below(draw, 4);
    draw->shrink = one_in(draw, 4) ? below(draw, draw->steps) : -1;
    for (int step = 0; step < draw->steps; step++) add_step(draw, step, subgroup);
}

/* Before a call, in the midst of it, or about its deadline. */
static void add_moment(struct draw *draw, bool by_step) {
    if (by_step || one_in(draw, 2)) {
        bool in_shrink = draw->shrink >= 0 && one_in(draw, 2);
        text_add(&draw->text, ":step=%d", in_shrink ? draw->shrink : below(draw, draw->steps));
    }
    int when = below(draw, 10);
    if (when >= 9)
        text_add(&draw->text, ":at=%dus", 5000000 + below(draw, 1 << below(draw, 21)));
    else if (when >= 3)
        text_add(&draw->text, ":at=%dus", below(draw, 16 << below(draw, draw->cold ? 9 : 7)));
}

static void add_duration(struct draw *draw) {
    perhaps(draw, 2, ":for=", "100us|3ms|200ms|2s|4990ms|5010ms|5200ms|6s|9s");
}

static void add_fault(struct draw *draw) {
    text_add(&draw->text, " --fault ");
    int kind = below(draw, draw->cold ? 19 : 16);
    static const char *const names[] = {"crash",    "crash",  "crash",     "leave",    "restart",
                                        "poweroff", "pause",  "partition", "cut",      "slow",
                                        "reset",    "nomem",  "late",      "mismatch", "cancel",
                                        "detach",   "absent", "absent",    "absent"};
    const char *name = kind == 15 && one_in(draw, 2) ? "abort" : names[kind];
    int step = below(draw, draw->steps);
    if (!strcmp(name, "mismatch") && step == draw->shrink) name = "crash";
    text_add(&draw->text, "%s:", name);
    add_ranks(draw, one_in(draw, 4));
    if (!strcmp(name, "mismatch")) {
        text_add(&draw->text, ":step=%d", step);
        pick(draw, ":other=", "kind|root|algorithm|fanout");
    } else if (!strcmp(name, "late")) {
        text_add(&draw->text, ":step=%d", step);
    } else if (strcmp(name, "absent") != 0) {
        add_moment(draw, kind >= 14);
    }
    if (!strcmp(name, "slow")) pick(draw, ":by=", "200us|5ms|15ms");
    if (!strcmp(name, "nomem"))
        text_add(&draw->text, ":nth=%d", 1 + below(draw, draw->cold ? 40 : 6));
    if (strstr("restart poweroff pause partition cut slow late absent", name)) add_duration(draw);
}

void schedule_make(uint64_t seed, char *command, size_t capacity) {
    struct draw draw = {.state = seed, .text = text_in(command, capacity)};
    draw.members = 2 + below(&draw, one_in(&draw, 16) ? 70 : one_in(&draw, 3) ? 20 : 7);
    draw.cold = one_in(&draw, 4);
    add_steps(&draw);
    text_add(&draw.text, "-n %d --seed %llu --set timeout=5s", draw.members,
             (unsigned long long)seed);
    pick(&draw, " ", draw.cold ? "--cold" : "--warmup 0|--warmup 0|--warmup 1");
    perhaps(&draw, 3, " --wireup ", "root");
    perhaps(&draw, 3, " --close ", "eager|failure");
    perhaps(&draw, 4, " --per-host ", "2|3|8");
    perhaps(&draw, 8, " --sim placement=", "cyclic");
    perhaps(&draw, 2, " --sim jitter=", "20us|300us|3ms");
    perhaps(&draw, 2, " --sim completions=", "late|mixed");
    perhaps(&draw, 8, " --sim reset_every=", "30|100");
    perhaps(&draw, 16, " --sim conditions=", "off");
    perhaps(&draw, 12, " --set encrypt=", "on");
    for (int faults = (int[]){0, 1, 1, 1, 1, 2, 2, 3}[below(&draw, 8)]; faults > 0; faults--)
        add_fault(&draw);
}
