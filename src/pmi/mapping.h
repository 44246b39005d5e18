/* Formats PMI_process_mapping, which is "(vector,(first_node,nodes,tasks_per_node),...)". The
 * blocks take consecutive ranks, and their list repeats until all ranks are placed. */
#ifndef PMI_MAPPING_H
#define PMI_MAPPING_H

#include "base/text.h"

/* MPICH 4 accepts no longer value, with its NUL, under the limits that the server states. */
enum { PMI_MAPPING_MAX = 674 };

/* Returns false if the mapping does not fit. */
bool pmi_mapping_format(const int *nodes, int tasks, struct text *text);

#endif
