/* The message by which a group comes to share memory. */
#ifndef WIRE_SHARING_H
#define WIRE_SHARING_H

#include "wire/block.h"

/* From the group's rank 0, or back to it from a member that declines. */
struct invitation_message {
    struct group_id group;
    uint64_t name;  /* of rank 0's Unix socket */
    uint64_t token; /* to show there */
    bool declines;
};
wire_layout wire_invitation;

#endif
