/* Simulates partitions and firewalls, which decide who cannot send to whom. */
#include <stdlib.h>
#include <utlist.h>

#include "sim/net.h"
#include "sim/ranks.h"

struct cut {
    struct rankset from, to;
    struct cut *next;
};

static bool any_between(const struct cut *cut, const struct member *from, const struct member *to) {
    for (; cut; cut = cut->next)
        if (rankset_has(&cut->from, from->rank) && rankset_has(&cut->to, to->rank)) return true;
    return false;
}

bool cuts_block(const struct member *from, const struct member *to) {
    return from->unplugged || to->unplugged || any_between(from->sim->cuts, from, to);
}

bool cuts_reject(const struct member *one, const struct member *other) {
    const struct cut *firewalls = one->sim->firewalls;
    return any_between(firewalls, one, other) || any_between(firewalls, other, one);
}

static void cut_free(struct cut *cut) {
    rankset_clear(&cut->from);
    rankset_clear(&cut->to);
    free(cut);
}

void cuts_free(convene_sim *sim) {
    struct cut *cut, *next;
    LL_FOREACH_SAFE (sim->cuts, cut, next) cut_free(cut);
    LL_FOREACH_SAFE (sim->firewalls, cut, next) cut_free(cut);
}

static int cut_new(convene_sim *sim, const char *from, const char *to, struct cut **made,
                   convene_error *error) {
    if (!sim || (!from && !to)) {
        error_set(error, CONVENE_EINVAL, "a cut needs a simulation and a set of ranks");
        return CONVENE_EINVAL;
    }
    struct cut *cut = malloc(sizeof *cut);
    if (!cut) {
        error_no_memory(error);
        return CONVENE_ENOMEM;
    }
    *cut = (struct cut){.from.pool = sim->pool, .to.pool = sim->pool};
    int status = from ? rankset_parse(&cut->from, from, sim->size, error) : CONVENE_OK;
    if (!status && to) status = rankset_parse(&cut->to, to, sim->size, error);
    if (!from || !to) {
        struct rankset *rest = from ? &cut->to : &cut->from;
        rankset_add_range(rest, 0, sim->size - 1);
        rankset_remove_all(rest, from ? &cut->from : &cut->to);
        if (!status && rest->failed) status = error_no_memory(error);
    }
    if (status) cut_free(cut);
    *made = status ? NULL : cut;
    return status;
}

int convene_sim_cut(convene_sim *sim, const char *from, const char *to, convene_error *error) {
    struct cut *cut;
    int status = cut_new(sim, from, to, &cut, error);
    if (!status) LL_PREPEND(sim->cuts, cut);
    return status;
}

/* Takes the cut that is like `wanted` off the list, and frees both. */
static int undo(struct cut **list, struct cut *wanted, convene_error *error) {
    struct cut *cut = *list;
    while (cut && !(ranksets_are_equal(&cut->from, &wanted->from) &&
                    ranksets_are_equal(&cut->to, &wanted->to)))
        cut = cut->next;
    cut_free(wanted);
    if (!cut) return error_set(error, CONVENE_ENOTFOUND, "there is no such cut or firewall");
    LL_DELETE(*list, cut);
    cut_free(cut);
    return CONVENE_OK;
}

int convene_sim_heal(convene_sim *sim, const char *from, const char *to, convene_error *error) {
    struct cut *wanted;
    int status = cut_new(sim, from, to, &wanted, error);
    if (!status) status = undo(&sim->cuts, wanted, error);
    if (!status) net_resume(sim);
    return status;
}

int convene_sim_firewall(convene_sim *sim, const char *one, const char *other, bool raised,
                         convene_error *error) {
    struct cut *firewall;
    int status = cut_new(sim, one, other, &firewall, error);
    if (status) return status;
    if (!raised) return undo(&sim->firewalls, firewall, error);
    LL_PREPEND(sim->firewalls, firewall);
    for (struct member *member = sim->members; member < sim->members + sim->size; member++)
        for (struct end *end = member->ends; end; end = end->next)
            if (cuts_reject(member, end->peer->member)) net_reject(end);
    return CONVENE_OK;
}
