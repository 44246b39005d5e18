/* The end of a context. */
#ifndef API_CONTEXT_H
#define API_CONTEXT_H

#include "engine/context.h"

/* Frees all but the handles. */
void context_destroy(convene_context *context);

#endif
