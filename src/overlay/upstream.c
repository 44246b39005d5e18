#include "overlay/overlay.h"

/* Each silent superior lets so many more be probed at once, up to a bound on the silent ones. */
enum { WIDENING = 4, SILENT_MOST = 256 };

struct link *overlay_upstream(struct overlay *overlay, const struct upstream *tree) {
    struct link *chosen = NULL;
    int silent = 0;
    int hopeful = 0;
    int lower = 0;
    for (int index = 0; hopeful <= WIDENING * silent && silent < SILENT_MOST; index++) {
        int position = lower ? -1 : span_superior(tree->position, tree->count, index);
        if (position < 0 && (!tree->is_exhaustive || lower == tree->position)) break;
        int rank = tree->rank_at(tree->arg, position < 0 ? lower++ : position);
        if (rank < 0 || membership_is_down(overlay->membership, rank)) continue;
        struct link *link = membership_link(overlay->membership, rank);
        if (!link) break;
        bool is_silent = link_silence(link) >= tree->patience;
        bool is_open = link_is_open(link);
        link_probe(link);
        silent += is_silent;
        hopeful += !is_silent;
        if (!is_silent && !chosen) chosen = link;
        if (!silent && is_open) break;
    }
    return chosen;
}
