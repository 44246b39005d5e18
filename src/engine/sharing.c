#include "engine/sharing.h"

#include "transport/shm/local.h"
#include "wire/sharing.h"

/* A group that makes only this many collectives, as at a start-up, gains nothing by a board. */
enum { FIRST_TRY = 2, BOARDS_MOST = 16 };
#define PATIENCE (200 * MILLISECOND)

static void log_failure(const convene_group *group, const char *cause) {
    char name[200];
    struct text text = text_in(name, sizeof name);
    group_describe(group, &text);
    loop_log(&group->context->loop, CONVENE_LOG_INFO, "no shared memory for %s: %s", name, cause);
}

/* Declining spares rank 0 the wait for this member. */
static void decline(struct link *link, const struct group_id *id, uint64_t name) {
    link_send(link, MESSAGE_INVITATION, wire_invitation,
              &(struct invitation_message){*id, name, .declines = true});
}

void sharing_end(convene_group *group) {
    struct share *share = group->share;
    if (!share) return;
    convene_context *context = group->context;
    seating_stop(&share->seating);
    timer_stop(&share->patience);
    if (share->seating.board) {
        loop_watch(&context->loop, share->seating.board->doorbell, 0, NULL, NULL, NULL);
        board_close(share->seating.board);
    }
    DL_DELETE(context->sharing.shares, share);
    context->sharing.count--;
    group->share = NULL;
    group->held = 0;
    pool_free(share);
}

/* The caller holds a reference to the group. */
static bool drive(const struct share *share) {
    bool has_moved = false;
    for (struct board_op *rested; (rested = board_advance(share->board, &has_moved));)
        share->on_rest(rested);
    return has_moved;
}

static void on_doorbell(void *owner, void *token, unsigned events) {
    (void)token, (void)events;
    doorbell_drain(((struct board *)owner)->doorbell);
}

static int on_board(void *arg, struct board *board, uint64_t *started) {
    struct share *share = arg;
    int status = loop_watch(&share->group->context->loop, board->doorbell, CONVENE_READABLE,
                            on_doorbell, board, NULL);
    if (status == CONVENE_OK) share->board = board;
    *started = MAX(share->group->started, share->group->held);
    return status;
}

static void on_end(void *arg, const convene_error *error) {
    struct share *share = arg;
    convene_group *group = share->group;
    convene_context *context = group->context;
    timer_stop(&share->patience);
    group->held = 0;
    if (error) log_failure(group, error->text);
    if (error && group->rank > 0)
        decline(membership_link(&context->membership, group_to_world(group, 0)), &group->id,
                share->name);
    group->references++;
    if (share->board) drive(share);
    if (!share->board || word_load(&share->board->first) == FIRST_NEVER) sharing_end(group);
    if (group->rank == 0) collectives_on_settled(context);
    group_unref(group);
}

static void give_up(struct share *share, const char *cause, int rank) {
    convene_error error;
    error_set(&error, CONVENE_ESYSTEM, "rank %d %s", group_to_world(share->group, rank), cause);
    seating_stop(&share->seating);
    on_end(share, word_load(&share->board->first) == FIRST_NEVER ? &error : NULL);
}

static void on_patience(struct timer *timer) {
    struct share *share = CONTAINER_OF(timer, struct share, patience);
    int rank = 1;
    while (rank < share->group->size - 1 && board_is_seated(share->board, rank)) rank++;
    give_up(share, "did not answer in time", rank);
}

static struct share *share_new(convene_group *group) {
    static const struct seating_owner owner = {on_board, on_end};
    convene_context *context = group->context;
    if (context->sharing.count == BOARDS_MOST || context->state != CONTEXT_RUNNING) return NULL;
    struct share *share = group->share = pool_alloc(context_pool(context), sizeof *share);
    if (!share) return NULL;
    *share = (struct share){.group = group,
                            .seating = {.loop = &context->loop,
                                        .owner = &owner,
                                        .arg = share,
                                        .budget = &context->sharing.budget,
                                        .rank = group->rank,
                                        .members = group->size},
                            .patience.fire = on_patience};
    group->end_share = sharing_end;
    DL_APPEND(context->sharing.shares, share);
    context->sharing.count++;
    return share;
}

static bool may_share(convene_group *group) {
    const convene_context *context = group->context;
    if (!context->settings.shared_memory || !group_knows_hosts(group) || group->share ||
        group->size < 2 || group->size > BOARD_MEMBERS_MAX ||
        !rankset_is_empty(&group->restarted) ||
        rankset_overlaps(&context->membership.table.down, &group->members))
        return false;
    const struct layout *layout = group_layout(group);
    return layout && layout_hosts(layout) == 1;
}

void sharing_consider(convene_group *group) {
    convene_context *context = group->context;
    if (group->started < MAX(FIRST_TRY, group->next_invitation)) return;
    group->next_invitation = 4 * group->started;
    struct share *share = may_share(group) ? share_new(group) : NULL;
    if (!share) return;
    struct invitation invitation;
    convene_error error;
    group->held = group->started + 1;
    if (seating_invite(&share->seating, &invitation, &error) != CONVENE_OK) {
        log_failure(group, error.text);
        sharing_end(group);
        return;
    }
    share->name = invitation.name;
    loop_after(&context->loop, &share->patience, PATIENCE);
    struct invitation_message message = {group->id, invitation.name, invitation.token, false};
    /* If memory runs out for an invitation, its member just counts as not answering. */
    for (int rank = 1; rank < group->size; rank++)
        link_send(membership_link(&context->membership, group_to_world(group, rank)),
                  MESSAGE_INVITATION, wire_invitation, &message);
}

int sharing_on_message(convene_context *context, struct link *link, const struct arrival *arrival) {
    struct invitation_message message;
    int status = link_decode(link, arrival, wire_invitation, &message);
    if (status != CONVENE_OK) return status;
    convene_group *group = group_find(context, &message.group);
    int rank = group && group->is_made ? group_from_world(group, link->rank) : -1;
    if (message.declines) {
        if (rank > 0 && group->held && group->share->name == message.name)
            give_up(group->share, "cannot take part", rank);
        return CONVENE_OK;
    }
    struct share *share = rank == 0 && may_share(group) ? share_new(group) : NULL;
    if (!share) {
        decline(link, &message.group, message.name);
        return CONVENE_OK;
    }
    convene_error error;
    share->name = message.name;
    if (seating_accept(&share->seating, &(struct invitation){message.name, message.token}, &error))
        on_end(share, &error);
    return CONVENE_OK;
}

bool sharing_progress(convene_context *context) {
    bool has_moved = false;
    for (struct share *share = context->sharing.shares, *next; share; share = next) {
        convene_group *group = share->group;
        group->references++;
        if (share->board) has_moved |= drive(share);
        next = share->next;
        group_unref(group);
    }
    return has_moved;
}
