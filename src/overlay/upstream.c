#include "overlay/overlay.h"

struct link *overlay_upstream(struct overlay *overlay, const struct upstream *tree) {
    struct link *chosen = NULL;
    struct probed probed = {0};
    int lower = 0;
    for (int index = 0; may_probe_more(probed); index++) {
        int position = lower ? -1 : span_superior(tree->position, tree->count, index);
        if (position < 0 && (!tree->is_exhaustive || lower == tree->position)) break;
        int rank = tree->rank_at(tree->arg, position < 0 ? lower++ : position);
        if (rank < 0 || membership_is_down(overlay->membership, rank)) continue;
        struct link *link = membership_link(overlay->membership, rank);
        if (!link) break;
        bool is_silent = link_silence(link) >= tree->patience;
        bool is_open = link_is_open(link);
        link_probe(link);
        probed.silent += is_silent;
        probed.others += !is_silent;
        if (!is_silent && !chosen) chosen = link;
        if (!probed.silent && is_open) break;
    }
    return chosen;
}
