#include "sim/cli/history.h"

#include <limits.h>
#include <stdlib.h>

#define SLIGHT_DELAY (20 * MILLISECOND)

#define EACH_INJECTION(each, play)                          \
    for (const struct injection *each = (play)->injections; \
         (each) < (play)->injections + (play)->injection_count; (each)++)

static bool overlaps(const struct injection *injection, struct span span) {
    return injection->began != NEVER && injection->began <= span.until &&
           injection->ended >= span.from;
}

/* A process that starts meanwhile runs, so the job is not paused as a whole. */
static bool pauses_all(const struct plan *plan, const struct fault *pause) {
    if (pause->kind != FAULT_PAUSE || pause->step >= 0 ||
        rankset_count(&pause->ranks) < plan->members)
        return false;
    const unsigned starting = FAULT_BIT(RESTART) | FAULT_BIT(ABSENT) | FAULT_BIT(POWER_OFF);
    for (const struct fault *fault = plan->faults; fault < plan->faults + plan->fault_count;
         fault++)
        if (starting >> fault->kind & 1 && fault->duration != NEVER) return false;
    return true;
}

bool is_active(const struct injection *injection, unsigned kinds, struct span span) {
    const struct fault *fault = injection->fault;
    return kinds >> fault->kind & 1 && overlaps(injection, span) &&
           (fault->kind != FAULT_SLOW || fault->by > SLIGHT_DELAY) &&
           !pauses_all(injection->actor->play->plan, fault);
}

bool any_fault(const struct play *play, unsigned kinds, struct span span) {
    EACH_INJECTION(injection, play) {
        if (is_active(injection, kinds, span)) return true;
    }
    return false;
}

bool has_fault(const struct actor *actor, unsigned kinds, struct span span) {
    for (const struct injection *each = actor->injections; each; each = each->next)
        if (is_active(each, kinds & ~FAULTS_OF_LINKS, span)) return true;
    return false;
}

bool holds_still(const struct play *play, struct span span) {
    struct span wider = with_recovery(play, span);
    EACH_INJECTION(injection, play) {
        if (!is_active(injection, ~(FAULT_BIT(RESET) | FAULT_BIT(DETACH)), wider)) continue;
        /* Nobody knows when an allocation fails. */
        if (injection->began > span.from || injection->ended <= span.until ||
            injection->fault->kind == FAULT_NO_MEMORY)
            return false;
    }
    return true;
}

bool has_healed(const struct play *play, struct span span) {
    EACH_INJECTION(injection, play) {
        if (is_active(injection, FAULTS_OF_LINKS, span) && injection->ended <= span.until)
            return true;
    }
    return false;
}

bool may_have_left_unheard(const struct actor *actor, struct span span) {
    EACH_INJECTION(each, actor->play) {
        if (is_active(each, FAULTS_SILENCING, span) && each->began >= actor->closing) return true;
    }
    return false;
}

struct span with_recovery(const struct play *play, struct span span) {
    const struct fault *counted = NULL;
    span.from -= 2 * play->plan->grace;
    EACH_INJECTION(each, play) {
        if (each->fault == counted || !overlaps(each, span) || !pauses_all(play->plan, each->fault))
            continue;
        span.from -= MIN(each->ended, span.until) - each->began;
        counted = each->fault;
    }
    return span;
}

int64_t time_paused(const struct actor *actor, struct span span, int64_t *longest) {
    int64_t sum = 0, most = 0;
    for (const struct injection *each = actor->injections; each; each = each->next) {
        if (each->fault->kind != FAULT_PAUSE || !overlaps(each, span)) continue;
        int64_t length = each->ended - MAX(each->began, span.from);
        sum = MIN(sum + length, NEVER / 2);
        most = MAX(most, MIN(length, NEVER / 2));
    }
    if (longest) *longest = most;
    return sum;
}

const struct injection *next_cut(const struct play *play, const struct injection *after,
                                 struct span span) {
    const struct plan *plan = play->plan;
    for (const struct fault *fault = after ? after->fault + 1 : plan->faults;
         fault < plan->faults + plan->fault_count; fault++) {
        if (!(FAULTS_OF_LINKS >> fault->kind & 1)) continue;
        const struct injection *cut = play->actors[rankset_next(&fault->ranks, -1)].injections;
        while (cut->fault != fault) cut = cut->next;
        if (overlaps(cut, span)) return cut;
    }
    return NULL;
}

bool cut_touches(const struct fault *cut, int rank) {
    return rankset_has(&cut->ranks, rank) || rankset_has(&cut->to, rank);
}

bool cut_separates(const struct fault *cut, int one, int other) {
    return (rankset_has(&cut->ranks, one) && rankset_has(&cut->to, other)) ||
           (rankset_has(&cut->to, one) && rankset_has(&cut->ranks, other));
}

bool cut_is_clean(const struct play *play, const struct fault *cut) {
    return cut->kind != FAULT_CUT && !rankset_overlaps(&cut->ranks, &cut->to) &&
           rankset_count(&cut->ranks) + rankset_count(&cut->to) == play->plan->members;
}

bool leaves_culprits(const struct failure *failure) {
    return !step_of(failure->first->actor->play, failure->call)->kind->target &&
           (failure->partial || failure_has_culprits(failure));
}

bool had_failure(const struct actor *actor, int64_t time, bool blaming) {
    int64_t failed_at = -1, succeeded_at = -1;
    for (int call = 0; call < actor->play->calls; call++) {
        const struct outcome *outcome = outcome_of(actor->play, call, actor->rank);
        if (outcome->ended > time) continue;
        if (outcome->failure && outcome->status != CONVENE_ECLOSED &&
            (!blaming || leaves_culprits(outcome->failure)))
            failed_at = MAX(failed_at, outcome->ended);
        if (!outcome->status && blaming && !step_of(actor->play, call)->kind->target)
            succeeded_at = MAX(succeeded_at, outcome->called);
    }
    /* A member that has gone on to a successful collective closes of its own accord. */
    return failed_at > succeeded_at;
}

bool was_waiting(const struct actor *actor, struct span span) {
    for (int call = 0; call < actor->play->calls; call++) {
        const struct outcome *outcome = outcome_of(actor->play, call, actor->rank);
        if (outcome->called <= span.until && outcome->ended >= span.from) return true;
    }
    return false;
}

/* A reset looks like a firewall's, so only an intact connection proves a death. Nobody knows which
 * members have one, so no other member may have joined, gone or been out of reach just before. */
bool deaths_are_certain(const struct play *play, int64_t time) {
    if (play->plan->blind || play->plan->resets) return false;
    EACH_INJECTION(death, play) {
        if (!is_active(death, FAULTS_KILLING, up_to(time))) continue;
        struct span about = with_recovery(play, (struct span){death->began, death->began});
        about.until += play->plan->grace;
        EACH_INJECTION(other, play) {
            bool is_over = other->began < about.from && other->fault->kind == FAULT_CRASH;
            bool is_past = other->began < about.from && other->fault->kind == FAULT_RESET;
            if (other != death && !is_over && !is_past &&
                is_active(other, FAULTS_SILENCING | FAULT_BIT(RESET), about))
                return false;
        }
        for (int rank = 0; rank < play->plan->members; rank++) {
            const struct actor *actor = &play->actors[rank];
            if (actor->joined > death->began - SLIGHT_DELAY ||
                (actor->closing <= death->began + SLIGHT_DELAY && actor->stopped >= about.from))
                return false;
        }
    }
    return true;
}

const struct outcome *scene_outcome(const struct scene *scene, int rank) {
    static const struct outcome none = {.called = NEVER, .ended = NEVER};
    const struct outcome *outcome = outcome_of(scene->play, scene->call, rank);
    return outcome->team == scene->team ? outcome : &none;
}

bool scene_needs(const struct scene *scene, int rank) {
    enum target target = scene->step->kind->target;
    int place = team_rank(scene->team, rank);
    if (target == TARGET_ROOT) return place == scene->step->root % scene->team->size;
    return target == TARGET_FIRST ? place == 0 : place >= 0;
}

int vote_of(const struct outcome *outcome) {
    return outcome->mismatch ? (int)outcome->mismatch->other : OTHERS;
}

/* A process cannot tell exactly when it was stopped, so up to `grace` of a pause may count. */
static int64_t earliest_deadline(const struct scene *scene, const struct outcome *outcome) {
    int64_t deadline = outcome->called + scene->step->timeout, paused;
    int64_t slack = scene->play->plan->grace;
    time_paused(outcome->actor, (struct span){outcome->called, deadline - slack}, &paused);
    return deadline + MAX(paused - slack, 0);
}

/* Returns when others could first know that the member will not do its part. */
static int64_t trouble_with(const struct scene *scene, const struct actor *actor) {
    const struct outcome *outcome = scene_outcome(scene, actor->rank);
    int64_t first = outcome->mismatch ? outcome->called : actor->broke;
    if (outcome->ended > actor->closing || outcome->status || actor->lost_data)
        first = MIN(first, actor->closing);
    if (scene->step->kind->target) first = MIN(first, MIN(actor->closing, actor->freed));
    for (const struct injection *each = actor->injections; each; each = each->next) {
        if (FAULTS_KILLING >> each->fault->kind & 1) first = MIN(first, each->began);
        if (each->fault->kind == FAULT_POWER_OFF) first = MIN(first, each->ended);
    }
    return first;
}

static void count_votes(struct scene *scene) {
    struct span span = up_to(scene->last_end);
    for (int i = 0; i <= OTHERS; i++) scene->votes[i] = (struct votes){0, 0, INT_MAX, INT_MAX};
    RANKSET_EACH (rank, &scene->team->ranks) {
        const struct outcome *outcome = scene_outcome(scene, rank);
        if (outcome->called == NEVER) continue;
        struct votes *votes = &scene->votes[vote_of(outcome)];
        votes->possible++;
        votes->lowest_possible = MIN(votes->lowest_possible, rank);
        if (outcome->called >= scene->deadline || next_cut(scene->play, NULL, span) ||
            has_fault(outcome->actor, FAULTS_SILENCING | FAULT_BIT(LEAVE), span) ||
            (outcome->status == CONVENE_ECLOSED && scene->step->kind->synchronizes))
            continue;
        votes->certain++;
        votes->lowest_certain = MIN(votes->lowest_certain, rank);
    }
}

static struct scene scene_of(struct play *play, int call, const struct team *team) {
    struct scene scene = {.play = play, .call = call, .step = step_of(play, call), .team = team};
    scene.first_call = scene.deadline = scene.trouble = NEVER;
    RANKSET_EACH (rank, &team->ranks) {
        const struct outcome *outcome = scene_outcome(&scene, rank);
        scene.first_call = MIN(scene.first_call, outcome->called);
        scene.last_call = MAX(scene.last_call, outcome->called);
        if (scene_needs(&scene, rank))
            scene.trouble = MIN(scene.trouble, trouble_with(&scene, &play->actors[rank]));
        if (outcome->called != NEVER)
            scene.deadline = MIN(scene.deadline, earliest_deadline(&scene, outcome));
        if (outcome->ended != NEVER) scene.last_end = MAX(scene.last_end, outcome->ended);
        scene.failed |= outcome->failure != NULL;
        scene.has_group |= outcome->made != NULL;
    }
    for (const struct injection *cut = NULL; (cut = next_cut(play, cut, up_to(NEVER)));)
        if (cut->fault->kind == FAULT_FIREWALL && cut->ended - cut->began >= play->plan->dead_after)
            scene.trouble = MIN(scene.trouble, cut->began + play->plan->dead_after);
    scene.trouble = MAX(MIN(scene.trouble, scene.deadline), scene.first_call);
    count_votes(&scene);
    return scene;
}

static bool add_scene(struct history *history, int call, const struct team *team) {
    for (size_t i = history->count; i-- > 0 && history->scenes[i].call == call;)
        if (history->scenes[i].team == team) return true;
    if (!(history->count & (history->count - 1))) {
        struct scene *more = reallocarray(history->scenes, 2 * history->count + 1, sizeof *more);
        if (!more) return false;
        history->scenes = more;
    }
    history->scenes[history->count++] = scene_of(history->play, call, team);
    return true;
}

static void find_overlap(struct history *history, const struct scene *shrink) {
    RANKSET_EACH (holder, &shrink->team->ranks) {
        const struct team *made = scene_outcome(shrink, holder)->made;
        if (!made) continue;
        RANKSET_EACH (rank, &made->ranks) {
            const struct outcome *outcome = scene_outcome(shrink, rank);
            if (outcome->made && outcome->made != made)
                history->first_overlap = MIN(history->first_overlap, outcome->ended);
        }
    }
}

bool is_in_two_groups(const struct history *history, int rank, int64_t time) {
    for (size_t i = 0; i < history->count && history->first_overlap <= time; i++) {
        const struct scene *shrink = &history->scenes[i];
        RANKSET_EACH (holder, &shrink->team->ranks) {
            const struct team *made = scene_outcome(shrink, holder)->made;
            if (made && rankset_has(&made->ranks, rank) &&
                scene_outcome(shrink, rank)->made != made)
                return true;
        }
    }
    return false;
}

static int by_trouble(const void *left, const void *right) {
    const struct scene *a = left, *b = right;
    return a->trouble == b->trouble ? a->call - b->call : a->trouble < b->trouble ? -1 : 1;
}

static void find_episodes(struct history *history) {
    struct span episode = {0, -1};
    int64_t deadline = NEVER;
    if (history->count) qsort(history->scenes, history->count, sizeof *history->scenes, by_trouble);
    for (size_t i = 0; i < history->count; i++) {
        struct scene *scene = &history->scenes[i];
        if (scene->trouble > episode.until) {
            episode.from = scene->trouble;
            deadline = NEVER;
        }
        if (scene->failed || scene->last_end >= scene->deadline) {
            episode.until = MAX(episode.until, scene->last_end);
            deadline = MIN(deadline, scene->deadline);
        }
        scene->episode = episode.from;
        scene->episode_deadline = MIN(deadline, scene->deadline);
        if (scene->votes[OTHERS].possible < scene->team->size) {
            scene->next_mismatch = history->mismatches;
            for (int other = 0; other < OTHERS; other++)
                if (scene->votes[other].possible) history->mismatches = scene;
        }
        if (!scene->failed) continue;
        history->first_trouble = MIN(history->first_trouble, scene->episode);
        history->first_deadline = MIN(history->first_deadline, scene->episode_deadline);
    }
}

bool history_read(struct history *history, struct play *play) {
    *history = (struct history){.play = play};
    history->first_trouble = history->first_deadline = history->first_retreat = NEVER;
    for (int call = 0; call < play->calls; call++) {
        for (int rank = 0; rank < play->plan->members; rank++) {
            const struct team *team = outcome_of(play, call, rank)->team;
            if (team && !add_scene(history, call, team)) return false;
        }
    }
    find_episodes(history);
    history->first_overlap = history->first_close = NEVER;
    for (size_t i = 0; i < history->count && !play->plan->quorum; i++)
        find_overlap(history, &history->scenes[i]);
    for (const struct actor *actor = play->actors; actor < play->actors + play->plan->members;
         actor++) {
        history->first_close = MIN(history->first_close, actor->closing);
        if (actor->closing != NEVER && had_failure(actor, actor->closing, false))
            history->first_retreat = MIN(history->first_retreat, actor->closing);
        if (actor->stopped > history->first_trouble || (actor->starts > 1 && play->plan->cold))
            history->last_join = MAX(history->last_join, actor->starts > 1 ? NEVER : actor->joined);
    }
    return true;
}
