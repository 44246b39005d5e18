/* convene as the contestant of measure.h: one member of a job. A failure ends the process. */
#ifndef BENCH_MEMBER_H
#define BENCH_MEMBER_H

#include <convene.h>

/* Returns the world. A NULL config reads the environment. */
convene_group *member_open(const convene_config *config);
void member_close(void);

#endif
