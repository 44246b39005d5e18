/* Connects the rooms. It routes messages to them by type, and each room's callbacks to those that
 * need them. */
#include <sched.h>
#include <unistd.h>

#include "engine/diagnosis.h"
#include "engine/flow.h"
#include "engine/service.h"
#include "engine/sharing.h"
#include "link/observer.h"

static void review_soon(convene_context *context, bool *reason) {
    *reason = true;
    loop_within(&context->loop, &context->review.timer, 0);
}

static int on_collective_message(convene_context *context, struct link *link,
                                 const struct arrival *arrival) {
    if (arrival->head_size < HEAD_SIZE) return CONVENE_EPROTOCOL;
    switch (arrival->head[0]) {
    case MESSAGE_BLOCK:
        return collective_on_block(context, link, arrival->head, arrival->body, arrival->size);
    case MESSAGE_CHECK: collective_on_check(context, link, arrival->head); return CONVENE_OK;
    default: return flow_on_signal(context, link, arrival->head);
    }
}

static int on_message(void *arg, struct link *link, const struct arrival *arrival) {
    convene_context *context = arg;
    unsigned char type = arrival->head[0];
    if (type >= MESSAGE_BLOCK && type <= MESSAGE_GO)
        return on_collective_message(context, link, arrival);
    switch (type) {
    case MESSAGE_INVENTORY:
    case MESSAGE_RECORDS:
    case MESSAGE_GOODBYE: return gossip_on_message(&context->membership, link, arrival);
    case MESSAGE_ATTACH: return overlay_on_attach(&context->overlay, link, arrival);
    case MESSAGE_MULTICAST: return multicast_on_request(&context->overlay, link, arrival);
    case MESSAGE_ANSWER: return multicast_on_answer(&context->overlay, link, arrival);
    case MESSAGE_OUTDATED:
    case MESSAGE_WITHDRAW:
    case MESSAGE_PULL:
    case MESSAGE_SEGMENT: return revoke_on_message(&context->overlay, link, arrival);
    case MESSAGE_JOINED:
    case MESSAGE_SETTLED:
    case MESSAGE_FETCH:
    case MESSAGE_CHECK_IN:
    case MESSAGE_CHECKED_IN:
    case MESSAGE_ADDRESSES: return bootstrap_on_message(&context->bootstrap, link, arrival);
    case MESSAGE_CENSUS:
        review_soon(context, &context->review.has_counted);
        return census_on_message(&context->bootstrap, link, arrival);
    case MESSAGE_INVITATION: return sharing_on_message(context, link, arrival);
    case MESSAGE_SUSPICION: return diagnosis_on_suspicion(context, link, arrival);
    case MESSAGE_REPORTS:
        return arrival->body ? diagnosis_on_reports(context, *arrival->body, false)
                             : CONVENE_ENOMEM;
    default: break;
    }
    /* Once a member has stopped serving, its goodbye is the only answer that a request gets. */
    SERVICES_EACH (service, context) {
        if (!service->on_message || type < service->first_type || type > service->last_type)
            continue;
        if (context->state <= CONTEXT_DRAINING) return service->on_message(context, link, arrival);
        if (context->state == CONTEXT_FLUSHING && service->turn_back)
            return service->turn_back(context, link, arrival);
    }
    return CONVENE_OK;
}

static bool wants(void *arg, struct link *link, const struct arrival *arrival) {
    if (arrival->head[0] != MESSAGE_BLOCK) return true;
    return arrival->head_size >= HEAD_SIZE &&
           collective_wants(arg, link, arrival->head, arrival->size);
}

static bool place(void *arg, struct link *link, const struct arrival *arrival,
                  convene_slice *place) {
    return arrival->head[0] == MESSAGE_BLOCK && arrival->head_size >= HEAD_SIZE &&
           collective_place(arg, link, arrival->head, arrival->size, place);
}

static void on_multicast(void *arg, struct multicast *multicast) {
    convene_context *context = arg;
    if (multicast->request.kind <= MULTICAST_ACCEPT) {
        diagnosis_on_multicast(context, multicast);
        return;
    }
    SERVICES_EACH (service, context) {
        if (!service->on_multicast || service->multicast_kind != multicast->request.kind) continue;
        service->on_multicast(context, multicast);
        return;
    }
    multicast_answer(multicast);
}

static void on_question(void *arg, convene_channel *channel, int rank) {
    convene_context *context = arg;
    SERVICES_EACH (service, context)
        if (service->on_question) service->on_question(context, channel, rank);
}

/* A launcher may have bound this process to its own share of the processors that the launcher has.
 */
static int members_per_cpu(const convene_context *context) {
    cpu_set_t cpus, parents;
    if (context->loop.epoll < 0 || sched_getaffinity(0, sizeof cpus, &cpus) != 0) return INT32_MAX;
    if (sched_getaffinity(getppid(), sizeof parents, &parents) == 0) CPU_OR(&cpus, &cpus, &parents);
    int sharing = layout_sharing(context->bootstrap.layout, context->settings.rank);
    return (sharing - 1) / CPU_COUNT(&cpus) + 1;
}

static void on_settled(void *arg) {
    convene_context *context = arg;
    context->spin.per_cpu = members_per_cpu(context);
    context_notify(context, CONVENE_EVENT_JOINED, NULL);
    review_soon(context, &context->review.has_settled);
}

static void on_event(void *arg, convene_event event, const struct rankset *ranks) {
    convene_context *context = arg;
    context_notify(context, event, ranks);
    if (event == CONVENE_EVENT_DEAD || event == CONVENE_EVENT_SUSPECTED)
        loop_log(&context->loop, CONVENE_LOG_WARNING, "rank %d is %s", rankset_next(ranks, -1),
                 event == CONVENE_EVENT_DEAD ? "dead" : "silent");
}

static void on_restarted(void *arg, const struct rankset *ranks) {
    convene_context *context = arg;
    groups_on_restarted(context, ranks);
    if (rankset_has(ranks, 0)) check_in_again(&context->bootstrap);
}

static void on_change(void *arg, bool is_urgent) {
    convene_context *context = arg;
    if (context->state >= CONTEXT_SHUT) return;
    review_soon(context, &context->review.has_changed);
    joining_review_soon(&context->bootstrap, false);
    if (is_urgent) overlay_on_news(&context->overlay);
}

static void on_open(void *arg, struct link *link, const struct standing *standing) {
    convene_context *context = arg;
    revoke_read_clock(link, standing->clock);
    detector_on_open(&context->membership, link, standing);
    gossip_compare(&context->membership, link, standing->digest, false);
    bootstrap_on_open(&context->bootstrap, link, standing);
    overlay_on_open(&context->overlay, link);
    listing_write(context);
}

static void on_broken(void *arg, struct link *link) {
    convene_context *context = arg;
    directory_on_broken(&context->bootstrap, link);
    detector_on_broken(&context->membership, link);
    if (link->rank == context->overlay.uplink && link->state != LINK_NEW)
        overlay_review_within(&context->overlay, context->loop.timing.grace);
}

static void on_starved(void *arg) {
    convene_context *context = arg;
    loop_within(&context->loop, &context->membership.starvation, 0);
}

static void on_ended(void *arg, struct link *link) {
    convene_context *context = arg;
    review_soon(context, &context->review.has_changed);
    overlay_on_ended(&context->overlay, link);
    flow_on_ended(context, link);
    SERVICES_EACH (service, context)
        if (service->on_ended) service->on_ended(context, link);
}

static enum refusal admit(void *arg, struct link *link, struct claim *claim) {
    convene_context *context = arg;
    directory_fill(&context->bootstrap, link);
    enum refusal refusal = membership_admit(&context->membership, link, claim);
    if (refusal) return refusal;
    directory_on_admitted(&context->bootstrap, link->rank, claim);
    /* An address from the settings takes precedence over the one that the peer claims. */
    directory_fill(&context->bootstrap, link);
    return REFUSAL_NONE;
}

static void on_misfit(void *arg, int rank) {
    convene_context *context = arg;
    if (rank < context->settings.size) rankset_add(&context->membership.misfits, rank);
}

static void locate(void *arg, struct link *link) {
    bootstrap_locate(&((convene_context *)arg)->bootstrap, link);
}

static struct standing standing(void *arg) {
    return membership_standing(&((convene_context *)arg)->membership);
}

static void on_replaced(void *arg, struct link *link, int64_t age) {
    detector_on_replaced(&((convene_context *)arg)->membership, link, age);
}

static void on_stale(void *arg, uint32_t restarts) {
    membership_on_stale(&((convene_context *)arg)->membership, restarts);
}

static enum directory_state directory(void *arg) {
    return directory_state(&((convene_context *)arg)->bootstrap);
}

static void on_uplink(void *arg) {
    convene_context *context = arg;
    struct link *uplink = link_find(&context->links, context->overlay.uplink);
    joining_review_soon(&context->bootstrap, true);
    /* A restarted uplink may not know that all have joined, though its link is open already. */
    if (context->settings.rejoin && uplink && link_is_open(uplink))
        joining_tell_settled(&context->bootstrap, uplink);
}

static void on_newcomer(void *arg, struct link *link) {
    joining_tell_settled(&((convene_context *)arg)->bootstrap, link);
}

static void on_failure(void *arg, int status, const char *text) { context_fail(arg, status, text); }

static const char *setting(void *arg, const char *key) {
    const struct settings *settings = &((convene_context *)arg)->settings;
    return settings->text_of(settings, key);
}

static void tell_of_change(convene_op *op, void *arg) {
    (void)arg;
    if (op->class->on_change) op->class->on_change(op);
}

static void fail_with_context(convene_op *op, void *arg) {
    (void)arg;
    if (!op->class->outlasts_shutdown) op_is_stillborn(op);
}

static bool take(bool *flag) {
    bool was_set = *flag;
    *flag = false;
    return was_set;
}

/* The last messages of wire-up are acknowledged by now, so their buffers can go. If operations have
 * begun, the buffers stay for those. */
static void trim_if_unused(struct timer *timer) {
    convene_context *context = CONTAINER_OF(timer, convene_context, review.trim);
    if (!context->loop.counters[CONVENE_COUNT_OPS_STARTED]) pool_trim(context_pool(context));
}

static void review(struct timer *timer) {
    convene_context *context = CONTAINER_OF(timer, convene_context, review.timer);
    if (context->errors.failure && context->state == CONTEXT_RUNNING) {
        ops_each(context, fail_with_context, NULL);
        context_notify(context, CONVENE_EVENT_FAILED, NULL);
        shutdown_begin(context);
    }
    if (take(&context->review.has_settled)) {
        /* What wire-up needed grows with the job, and will not be needed again. */
        pool_trim(context_pool(context));
        if (!context->loop.counters[CONVENE_COUNT_OPS_STARTED])
            loop_after(&context->loop, &context->review.trim, context->loop.timing.watch);
        collectives_on_settled(context);
    }
    if (take(&context->review.has_counted)) collectives_on_settled(context);
    if (take(&context->review.has_changed)) {
        ops_each(context, tell_of_change, NULL);
        multicasts_review(&context->overlay);
        diagnoses_on_change(context);
        SERVICES_EACH (service, context)
            if (service->on_change) service->on_change(context);
    }
    if (take(&context->review.needs_pruning)) flow_prune(context);
}

void context_assemble(convene_context *context, const struct link_options *links,
                      const struct bootstrap_options *bootstrap) {
    static const struct link_owner link_owner = {.locate = locate,
                                                 .standing = standing,
                                                 .admit = admit,
                                                 .on_open = on_open,
                                                 .on_broken = on_broken,
                                                 .on_replaced = on_replaced,
                                                 .on_stale = on_stale,
                                                 .on_misfit = on_misfit,
                                                 .on_starved = on_starved,
                                                 .on_ended = on_ended,
                                                 .wants = wants,
                                                 .place = place,
                                                 .on_message = on_message,
                                                 .on_question = on_question,
                                                 .on_failure = on_failure,
                                                 .setting = setting,
                                                 .observers = &observer_role};
    static const struct membership_owner membership_owner = {on_event, on_restarted, on_change};
    static const struct overlay_owner overlay_owner = {on_multicast, directory, on_uplink,
                                                       on_newcomer};
    const struct settings *settings = &context->settings;
    context->loop.timing =
        timing_of(settings->grace, settings->dead_after, settings->group.timeout);
    context->loop.timing.heartbeat = settings->heartbeat;
    context->review.timer.fire = review;
    context->review.trim.fire = trim_if_unused;
    context->flows.retry.fire = flow_retry;
    links_init(&context->links, &context->loop, links, &link_owner, context);
    membership_init(&context->membership, &context->links, settings->rejoin, &membership_owner,
                    context);
    overlay_init(&context->overlay, &context->membership, &overlay_owner, context);
    bootstrap_init(&context->bootstrap, &context->overlay, bootstrap, on_settled, context);
}
