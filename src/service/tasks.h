/* Many local tasks behind one member. */
#ifndef SERVICE_TASKS_H
#define SERVICE_TASKS_H

#include "service/services.h"

/* Lets go of the meeting that some tasks have yet to come to, if there is one. */
void meeting_abandon(struct group_services *home);

#endif
