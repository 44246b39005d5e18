/* Partitions: who cannot send to whom. */
#include <stdlib.h>
#include <utlist.h>

#include "sim/net.h"
#include "sim/ranks.h"

struct cut {
    struct rankset from, to;
    struct cut *next;
};

bool cuts_block(const struct member *from, const struct member *to) {
    if (from->unplugged || to->unplugged) return true;
    for (const struct cut *cut = from->sim->cuts; cut; cut = cut->next)
        if (rankset_has(&cut->from, from->rank) && rankset_has(&cut->to, to->rank)) return true;
    return false;
}

static void cut_free(struct cut *cut) {
    rankset_clear(&cut->from);
    rankset_clear(&cut->to);
    free(cut);
}

void cuts_free(convene_sim *sim) {
    struct cut *cut, *next;
    LL_FOREACH_SAFE (sim->cuts, cut, next) cut_free(cut);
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

int convene_sim_heal(convene_sim *sim, const char *from, const char *to, convene_error *error) {
    struct cut *wanted;
    int status = cut_new(sim, from, to, &wanted, error);
    if (status) return status;
    struct cut *cut = sim->cuts;
    while (cut && !(ranksets_are_equal(&cut->from, &wanted->from) &&
                    ranksets_are_equal(&cut->to, &wanted->to)))
        cut = cut->next;
    cut_free(wanted);
    if (!cut) return error_set(error, CONVENE_ENOTFOUND, "there is no such cut");
    LL_DELETE(sim->cuts, cut);
    cut_free(cut);
    net_resume(sim);
    return CONVENE_OK;
}
