/* --map-by ppr:N:socket and its like need to know each host before ranks can be placed. A short job
 * of its own asks them. */
#ifndef RUN_SURVEY_H
#define RUN_SURVEY_H

#include "run/place.h"

/* Exits if that job fails. */
void survey_take(struct survey *survey, const struct options *options);
/* The survey's tasks run this, as `convene-run --survey LEVEL`. It returns their status. */
int survey_answer(const char *level);

#endif
