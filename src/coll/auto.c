#include "coll/auto.h"

#include "base/table.h"

struct parked {
    struct parked *prev, *next;
    int from;
    struct coll_tag tag;
    convene_slice body;
};

static int park(struct coll *coll, int from, const struct coll_tag *tag,
                const convene_slice *body) {
    struct parked *parked = pool_alloc(coll->pass.pool, sizeof *parked);
    if (!parked) return CONVENE_ENOMEM;
    *parked = (struct parked){.from = from, .tag = *tag, .body = slice_hold(*body)};
    DL_APPEND(coll->parked, parked);
    return CONVENE_OK;
}

void auto_drop_parked(struct coll *coll) {
    struct parked *parked, *next;
    DL_FOREACH_SAFE (coll->parked, parked, next) {
        slice_drop(&parked->body);
        pool_free(parked);
    }
    coll->parked = NULL;
}

static int deliver(struct coll *coll, int from, const struct coll_tag *tag,
                   const convene_slice *body) {
    struct pass *pass = &coll->pass;
    enum lane lane = LANES;
    int slot = pass_file(pass, from, tag, body, &lane);
    if (slot <= 0) return slot;
    switch (lane) {
    case LANE_UP: return tree_step(&coll->tree, pass, TREE_CHILD_ARRIVED);
    case LANE_DOWN: return tree_step(&coll->tree, pass, TREE_PARENT_ARRIVED);
    case LANE_DOUBLING: doubling_step(&coll->doubling, pass, DOUBLING_ARRIVED); break;
    default: ring_step(&coll->ring, pass, RING_ARRIVED, slot); break;
    }
    return CONVENE_OK;
}

static int begin_pass(struct coll *coll, const struct plan *plan) {
    struct pass *pass = &coll->pass;
    struct places *places = &pass->places;
    places_form_teams(places, plan->team_size);
    int slots =
        tree_init(&coll->tree, places, plan->width, plan->top == TOP_TREE ? plan->top_width : 0);
    coll->top = coll->tree.parent < 0 && places->teams > 1 ? plan->top : TOP_TREE;
    if (coll->top == TOP_DOUBLING) slots += doubling_init(&coll->doubling, places, plan->top_width);
    if (coll->top == TOP_RING) slots += ring_init(&coll->ring, places);
    int status = pass_open(pass, slots, coll->tree.span);
    if (status != CONVENE_OK) return status;
    tree_expect(&coll->tree, pass);
    if (coll->top == TOP_DOUBLING) doubling_expect(&coll->doubling, pass);
    if (coll->top == TOP_RING) ring_expect(&coll->ring, pass);
    return tree_step(&coll->tree, pass, TREE_START);
}

static int begin_first_pass(struct coll *coll, const struct layout *layout) {
    struct places *places = &coll->pass.places;
    struct plan plan = plan_first(&coll->pass.call, places->members, layout);
    if (plan.team_size == TEAM_IS_HOST) places->layout = layout_hold(layout);
    places->self = places_position(places, coll->rank);
    coll->pass.blocks.small = plan.small;
    return begin_pass(coll, &plan);
}

static int begin_second_pass(struct coll *coll) {
    const struct pass *pass = &coll->pass;
    struct plan plan = plan_second(&pass->call, pass->places.members, pass->places.layout,
                                   &pass->blocks.announced);
    int status = plan.striped ? pass_make_stripes(&coll->pass) : CONVENE_OK;
    if (status == CONVENE_OK) status = begin_pass(coll, &plan);
    for (struct parked *at = coll->parked; at && status == CONVENE_OK; at = at->next)
        status = deliver(coll, at->from, &at->tag, &at->body);
    auto_drop_parked(coll);
    return status;
}

static void start_leaders(struct coll *coll) {
    if (coll->top == TOP_DOUBLING) doubling_step(&coll->doubling, &coll->pass, DOUBLING_START);
    if (coll->top == TOP_RING) ring_step(&coll->ring, &coll->pass, RING_START, 0);
}

static bool leaders_are_done(const struct coll *coll) {
    if (coll->top == TOP_DOUBLING) return coll->doubling.state == DOUBLING_DONE;
    return coll->top == TOP_TREE || coll->ring.state == RING_DONE;
}

/* Takes every transition that the other machines' states allow. Only IDLE reads `layout`. */
static int auto_step(struct coll *coll, const struct layout *layout) {
    int status = CONVENE_OK;
    while (status == CONVENE_OK) {
        switch (coll->state) {
        case AUTO_IDLE:
            coll->state = AUTO_IN_TREE;
            status = begin_first_pass(coll, layout);
            break;
        case AUTO_IN_TREE:
            if (coll->tree.state == TREE_DONE) {
                coll->state = AUTO_PASSED;
            } else if (coll->tree.state == TREE_AT_TOP) {
                coll->state = AUTO_AMONG_LEADERS;
                start_leaders(coll);
            } else {
                return CONVENE_OK;
            }
            break;
        case AUTO_AMONG_LEADERS:
            if (!leaders_are_done(coll)) return CONVENE_OK;
            coll->state = AUTO_IN_TREE;
            status = tree_step(&coll->tree, &coll->pass, TREE_RELEASE);
            break;
        case AUTO_PASSED:
            if (coll->pass.blocks.announced.count > 0 && !coll->pass.blocks.second) {
                coll->state = AUTO_IN_TREE;
                status = begin_second_pass(coll);
            } else if (coll->parked) {
                return CONVENE_EPROTOCOL;
            } else {
                coll->state = AUTO_DONE;
            }
            break;
        case AUTO_DONE: return CONVENE_OK;
        }
    }
    return status;
}

int coll_on_start(struct coll *coll, const struct layout *layout, const struct coll_actions *out) {
    coll->pass.out = out;
    return auto_step(coll, layout);
}

int coll_on_message(struct coll *coll, int from, const struct coll_tag *tag,
                    const convene_slice *body, const struct coll_actions *out) {
    coll->pass.out = out;
    if (coll->state != AUTO_DONE && pass_is_early(&coll->pass, tag))
        return park(coll, from, tag, body);
    int status = deliver(coll, from, tag, body);
    return status == CONVENE_OK ? auto_step(coll, NULL) : status;
}
