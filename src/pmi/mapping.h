/* PMI_process_mapping: "(vector,(first_node,nodes,tasks_per_node),...)". The blocks hand out
 * consecutive ranks, and their list repeats until all ranks are placed. */
#ifndef PMI_MAPPING_H
#define PMI_MAPPING_H

#include "base/text.h"

/* With the NUL: the longest value that MPICH 4 takes, given the limits that the server states. */
enum { PMI_MAPPING_MAX = 674 };

/* False if it does not fit. */
bool pmi_mapping_format(const int *nodes, int tasks, struct text *text);

#endif
