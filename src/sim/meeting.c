/* The members of a simulated host meet over connections that faults can hit like any other. */
#include <utlist.h>

#include "sim/net.h"

int sim_meet(void *self, uint64_t name, convene_heard_fn heard, void *arg, void **first) {
    struct member *member = self, *holder = member->machine->firsts;
    if (member->starved) return CONVENE_ESYSTEM;
    while (holder && (holder->meeting != name || holder->state != MEMBER_UP))
        holder = holder->next_first;
    struct end *end = *first = holder ? net_connect(member, holder) : NULL;
    if (holder && !end) return CONVENE_ENOMEM;
    if (end)
        end->is_meeting = end->peer->is_meeting = true;
    else
        LL_PREPEND2(member->machine->firsts, member, next_first);
    member->meeting = name;
    member->heard = heard;
    member->heard_arg = arg;
    return CONVENE_OK;
}

void sim_tell(void *self, void *peer, const convene_slice *note) {
    turn_touch(self);
    if (((struct member *)self)->state != MEMBER_UP) return;
    net_send(peer, &(convene_frame){
                       .head = "", .slices = note, .slice_count = 1, .body_size = note->size});
}

void sim_part(void *self, void *peer) {
    struct member *member = self;
    turn_touch(member);
    if (peer) {
        if (member->state == MEMBER_UP) net_close(peer);
        return;
    }
    if (!member->heard) return;
    member->heard = NULL;
    struct member **at = &member->machine->firsts;
    while (*at && *at != member) at = &(*at)->next_first;
    if (*at) *at = member->next_first;
    for (struct end *end = member->ends, *next; end; end = next) {
        next = end->next;
        if (end->is_meeting) net_close(end);
    }
}

void meeting_deliver(const struct packet *packet) {
    struct end *end = packet->to;
    struct member *member = end->member;
    if (!member->heard || (packet->kind == PACKET_OPENED && member->starved)) {
        if (end_is_caller(end) && member->heard) return;
        net_close(end);
    } else if (packet->kind == PACKET_FRAME) {
        const struct frame_packet *frame = CONTAINER_OF(packet, struct frame_packet, packet);
        end->backlog -= (int64_t)frame->body_size;
        net_take(end, frame);
        member->heard(member->heard_arg, end, frame->slices);
    } else if (packet->kind == PACKET_CLOSED) {
        member->heard(member->heard_arg, end, NULL);
    } else if (!end_is_caller(end)) {
        member_charge(member, member->sim->model.connect);
    }
}
