/* What the controller and the daemons say to each other. All nodes have one byte order. */
#ifndef MINIRM_PROTOCOL_H
#define MINIRM_PROTOCOL_H

#include <stdint.h>

#define TOPIC_LAUNCH "launch"         /* a call; a code other than 0 comes with the reason */
#define TOPIC_COMPLETION "completion" /* a submission */
#define TOPIC_QUIT "quit"             /* a call */

enum { COMMAND_MAX = 4096 };

/* Sent up to the command's NUL. */
struct launch {
    uint32_t job;
    char command[COMMAND_MAX];
};

struct completion {
    uint32_t job;
    int32_t status;
};

#endif
