/* With this message, a group begins to share memory. */
#ifndef WIRE_SHARING_H
#define WIRE_SHARING_H

#include "wire/block.h"

/* The group's rank 0 sends this, and a member that declines sends it back. */
struct invitation_message {
    struct group_id group;
    uint64_t name;  /* names rank 0's Unix socket */
    uint64_t token; /* admits the member at that socket */
    bool declines;
};
wire_layout wire_invitation;

#endif
