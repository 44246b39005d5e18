/* A job that uses every kind of message, on the contexts of wires.h. */
#ifndef FUZZ_WORKLOAD_H
#define FUZZ_WORKLOAD_H

#include "fuzz/wires.h"

/* The bits of `variant` pick the settings and the ending. Where the hook cannot forge a message,
 * `is_honest` has every operation end, and every result that is OK be right.
 * Returns how many operations were not OK. */
int workload_run(unsigned variant, bool has_key, bool is_honest,
                 void (*hook)(struct wire_frame *frame));

#endif
