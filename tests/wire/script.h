/* What three members do while their traffic is recorded, and again when it is replayed. Changing
 * it invalidates the recordings. */
#ifndef WIRE_SCRIPT_H
#define WIRE_SCRIPT_H

#include <convene.h>

enum { CAST = 3 };

struct actor {
    int rank, step;
    convene_context *context;
    convene_group *group; /* the world, and later the shrunken one */
    convene_op *op;
};

/* Checks the operation that has ended, if any, and starts the next. False after the last. */
bool script_advance(struct actor *actor);

#endif
