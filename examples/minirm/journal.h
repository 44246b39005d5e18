/* The controller's jobs. Every change is a line of a file, and is on disk before anybody hears of
 * it, so a successor that reads the file knows all that its predecessor has said or acknowledged.
 *
 *   job JOB RANK...                  it is about to be launched on those nodes
 *   kill JOB
 *   end JOB RANK STATUS              it is over on that node
 *   failure JOB RANK PROCESS NUMBER  the submission with that id has been dealt with */
#ifndef MINIRM_JOURNAL_H
#define MINIRM_JOURNAL_H

#include "protocol.h"

enum { STATUS_LOST = -1 };

/* A job is kept until it is over on all nodes. */
struct job {
    int number;
    bool is_killed;
    int node_count, running_count;
    int *nodes;
    bool *is_running; /* has a flag for each of `nodes` */
    convene_request_identity *failures;
    size_t failure_count;
    struct job *next;
};

extern struct job *jobs;
extern int last_job;

void journal_open(const char *path);
/* Appends a line, and changes the jobs as it says. */
void journal_write(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct job *job_find(int number);
bool job_runs_on(const struct job *job, int rank);
bool job_has_failure(const struct job *job, convene_request_identity id);

#endif
