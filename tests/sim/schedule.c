/* Draws a command line of convene-sim from a seed. */
#include <string.h>

#include "sim/scenario.h"

enum { RACK = 32, SMALL_MAX = 100, STEPS_DRAWN_MAX = 40, DELEGATES_EVERY = 50 };

struct draw {
    uint64_t state;
    struct text text;
    int members, steps;
    int shrink;                        /* is the last step that is a shrink, or -1 */
    bool is_compared[STEPS_DRAWN_MAX]; /* the step is one that a member can mismatch */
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

/* Data grows with the square of a large group, so that one moves little of it. */
static void add_collective(struct draw *draw) {
    if (draw->members > SMALL_MAX) {
        pick(draw, "", "barrier|barrier|bcast|gather|allreduce|scatter");
        text_add(&draw->text, ":size=8");
        return;
    }
    pick(draw, "",
         "barrier|barrier|allgather|allgather|bcast|bcast|gather|scatter|allreduce|fence|"
         "neighbours|alltoall|bcast_into|allgather_into|allreduce_into|split");
    bool may_be_large = draw->members <= 6 && one_in(draw, 4);
    perhaps(draw, 2, ":size=", may_be_large ? "20k|70k|300k" : "0|8|100|1k|9k");
    perhaps(draw, 4, ":", "uneven");
    perhaps(draw, 2, ":algorithm=", "tree|ring|doubling");
    perhaps(draw, 3, ":fanout=", "2|2|3|8");
}

static void draw_subgroup(struct draw *draw, char *option, size_t capacity) {
    int first = below(draw, draw->members - 1);
    int last = first + 1 + below(draw, draw->members - first - 1);
    int another = below(draw, draw->members);
    snprintf(option, capacity, ":on=%d-%d,%d%s", first, last, another,
             one_in(draw, 3) ? ":reverse" : "");
}

/* A run of one rooted operation lets some members get far ahead of others. */
static void add_steps(struct draw *draw) {
    char groups[3][64] = {""};
    int group_count = draw->members >= 3 && one_in(draw, 3) ? 2 + below(draw, 2) : 1;
    for (int i = 1; i < group_count; i++) draw_subgroup(draw, groups[i], sizeof groups[i]);
    int most = draw->members > SMALL_MAX ? 3
               : one_in(draw, 40)        ? STEPS_DRAWN_MAX
               : one_in(draw, 4)         ? 16
                                         : 4;
    draw->steps = 1 + below(draw, most);
    draw->shrink = one_in(draw, 3) ? below(draw, draw->steps) : -1;
    bool has_services = one_in(draw, 4);
    const char *run =
        one_in(draw, 8) ? (const char *[]){"bcast", "gather", "scatter"}[below(draw, 3)] : NULL;
    for (int step = 0; step < draw->steps; step++) {
        const char *group = groups[below(draw, group_count)];
        if (step == draw->shrink || (step < draw->shrink && one_in(draw, 8))) {
            text_add(&draw->text, "shrink%s ", one_in(draw, 3) ? group : "");
            continue;
        }
        draw->is_compared[step] = !has_services || one_in(draw, 2);
        if (!draw->is_compared[step])
            pick(draw, "", step % 2 ? "get|call|submit" : "receive:uneven:size=20k|call|submit");
        else if (run)
            text_add(&draw->text, "%s", run);
        else
            add_collective(draw);
        text_add(&draw->text, "%s", group);
        if (!run && one_in(draw, 2))
            text_add(&draw->text, ":root=%d", below(draw, *group ? 2 : draw->members));
        if (step > 0) perhaps(draw, 3, ":", "overlap");
        text_add(&draw->text, " ");
    }
}

static int some_step(struct draw *draw) {
    return draw->shrink >= 0 && one_in(draw, 2) ? draw->shrink : below(draw, draw->steps);
}

/* The time falls before a call, in the midst of it, or about its deadline. */
static void add_time(struct draw *draw) {
    int when = below(draw, 10);
    if (when >= 9)
        text_add(&draw->text, ":at=%dus", 5000000 + below(draw, 1 << below(draw, 21)));
    else if (when >= 3)
        text_add(&draw->text, ":at=%dus", below(draw, 16 << below(draw, draw->cold ? 9 : 7)));
}

static void add_moment(struct draw *draw, bool by_step) {
    if (by_step || one_in(draw, 2)) text_add(&draw->text, ":step=%d", some_step(draw));
    add_time(draw);
}

static void add_duration(struct draw *draw) {
    perhaps(draw, 2, ":for=", "100us|3ms|200ms|2s|4990ms|5010ms|5200ms|6s|9s");
}

static void add_members_fault(struct draw *draw) {
    static const char *const names[] = {"crash",    "crash",    "crash",  "leave",  "restart",
                                        "poweroff", "pause",    "slow",   "reset",  "nomem",
                                        "late",     "mismatch", "cancel", "detach", "abort",
                                        "absent",   "absent",   "absent"};
    const char *name = names[below(draw, draw->cold ? 18 : one_in(draw, 2) ? 15 : 13)];
    int step = below(draw, draw->steps);
    if (!strcmp(name, "mismatch") && !draw->is_compared[step]) name = "crash";
    text_add(&draw->text, "%s:", name);
    add_ranks(draw, one_in(draw, 4));
    if (strstr("mismatch late", name))
        text_add(&draw->text, ":step=%d", step);
    else if (strcmp(name, "absent") != 0)
        add_moment(draw, strstr("cancel detach abort", name));
    if (!strcmp(name, "mismatch")) pick(draw, ":other=", "kind|root|algorithm|fanout");
    if (!strcmp(name, "slow")) pick(draw, ":by=", "200us|5ms|15ms");
    if (!strcmp(name, "nomem"))
        text_add(&draw->text, ":nth=%d", 1 + below(draw, draw->cold ? 40 : 6));
    if (strstr("restart poweroff pause slow late absent", name)) add_duration(draw);
}

/* Draws a single link, one set against the rest, or two sets member by member. */
static void add_sides(struct draw *draw) {
    int one = some_rank(draw), shape = below(draw, 4);
    int other = (one + 1 + below(draw, draw->members - 1)) % draw->members;
    if (shape == 0) {
        add_ranks(draw, one_in(draw, 2));
    } else if (shape == 1) {
        text_add(&draw->text, "0-%d", below(draw, draw->members - 1));
    } else {
        uint64_t salt = draw->state;
        for (uint64_t side = 0; side < 2; side++) {
            text_add(&draw->text, "%s%d", side ? ":to=" : "", side ? other : one);
            for (int rank = 0; shape == 2 && rank < MIN(draw->members, RACK); rank++)
                if (rank != one && rank != other && hash_mix(salt, (uint64_t)rank) % 3 == side)
                    text_add(&draw->text, ",%d", rank);
        }
    }
}

static void add_fault(struct draw *draw) {
    text_add(&draw->text, " --fault ");
    int kind = below(draw, 20);
    if (kind < 4) {
        pick(draw, "", "partition:|partition:|cut:");
        add_sides(draw);
        add_moment(draw, false);
        add_duration(draw);
    } else if (kind == 4) {
        text_add(&draw->text, "firewall:");
        add_sides(draw);
        add_moment(draw, false);
        pick(draw, ":for=", "1ms|300ms|300ms|2s|4500ms|7s");
    } else if (kind == 5) {
        text_add(&draw->text, "pause:0-%d", draw->members - 1);
        add_time(draw);
        pick(draw, ":for=", "2s|4990ms|5010ms|9s|10m");
    } else if (kind == 6 || (draw->members > SMALL_MAX && kind < 13)) {
        int count = 1 + below(draw, draw->members * 2 / 3);
        int first = one_in(draw, 4) ? 0 : below(draw, draw->members - count + 1);
        pick(draw, "", "poweroff|poweroff|crash");
        text_add(&draw->text, ":%d-%d", first, first + count - 1);
        add_time(draw);
    } else {
        add_members_fault(draw);
    }
}

/* A run costs more than in proportion to its size, so each larger size is much rarer. */
static int draw_members(struct draw *draw) {
    if (one_in(draw, 20000)) return one_in(draw, 2) ? 4096 : 1025 + below(draw, 3072);
    if (one_in(draw, 1500)) return SMALL_MAX + 1 + below(draw, 500);
    return 2 + below(draw, one_in(draw, 60) ? 70 : one_in(draw, 8) ? 20 : one_in(draw, 3) ? 10 : 5);
}

void schedule_make(uint64_t seed, char *command, size_t capacity) {
    struct draw draw = {.state = seed, .text = text_in(command, capacity)};
    draw.members = draw_members(&draw);
    draw.cold = one_in(&draw, 5);
    /* Only members below rank 0's children check in through a delegate. */
    bool has_delegates = seed % DELEGATES_EVERY == DELEGATES_EVERY - 1;
    if (has_delegates) draw.members = 19 + below(&draw, one_in(&draw, 40) ? 400 : 24);
    draw.cold |= has_delegates;
    add_steps(&draw);
    text_add(&draw.text, "-n %d --seed %llu --set timeout=5s", draw.members,
             (unsigned long long)seed);
    pick(&draw, " ", draw.cold ? "--cold" : "--warmup 0|--warmup 0|--warmup 0|--warmup 1");
    perhaps(&draw, has_delegates ? 1 : 3, " --wireup ", "root");
    perhaps(&draw, 3, " --close ", "eager|failure");
    perhaps(&draw, has_delegates ? 1 : 4, " --per-host ",
            draw.members > SMALL_MAX ? "32|128" : "2|3|8");
    perhaps(&draw, 8, " --sim placement=", "cyclic");
    perhaps(&draw, 2, " --sim jitter=", "20us|300us|3ms");
    perhaps(&draw, 2, " --sim completions=", "late|mixed");
    perhaps(&draw, 6, " --sim buffer=", "16k|128k");
    perhaps(&draw, 10, " --sim reset_every=", "30|100");
    perhaps(&draw, 20, " --sim conditions=", "off");
    perhaps(&draw, 12, " --set encrypt=", "on");
    if (draw.shrink >= 0) perhaps(&draw, 8, " --set quorum=", "off");
    for (int faults = (int[]){0, 1, 1, 1, 1, 2, 2, 3}[below(&draw, 8)]; faults > 0; faults--)
        add_fault(&draw);
}
