#include "journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct job *jobs;
int last_job;

static FILE *file;

struct job *job_find(int number) {
    struct job *job = jobs;
    while (job && job->number != number) job = job->next;
    return job;
}

static bool *running_flag(const struct job *job, int rank) {
    for (int i = 0; job && i < job->node_count; i++)
        if (job->nodes[i] == rank && job->is_running[i]) return &job->is_running[i];
    return NULL;
}

bool job_runs_on(const struct job *job, int rank) { return running_flag(job, rank); }

bool job_has_failure(const struct job *job, convene_request_identity id) {
    for (size_t i = 0; i < job->failure_count; i++)
        if (job->failures[i].process == id.process && job->failures[i].number == id.number)
            return true;
    return false;
}

static int next_int(char **text) { return (int)strtol(*text, text, 10); }

static void add_job(int number, char *ranks) {
    struct job *job = must(calloc(1, sizeof *job));
    job->nodes = must(calloc(strlen(ranks) + 1, sizeof *job->nodes));
    job->is_running = must(calloc(strlen(ranks) + 1, sizeof *job->is_running));
    for (int rank; (rank = next_int(&ranks)) > 0; job->is_running[job->node_count++] = true)
        job->nodes[job->node_count] = rank;
    job->running_count = job->node_count;
    job->number = last_job = number;
    job->next = jobs;
    jobs = job;
}

static void end_on(struct job *job, int rank) {
    bool *is_running = running_flag(job, rank);
    if (!is_running) return;
    *is_running = false;
    if (--job->running_count > 0) return;
    struct job **slot = &jobs;
    while (*slot != job) slot = &(*slot)->next;
    *slot = job->next;
    free(job->nodes);
    free(job->is_running);
    free(job->failures);
    free(job);
}

static void add_failure(struct job *job, char *id) {
    job->failures =
        must(reallocarray(job->failures, job->failure_count + 1, sizeof *job->failures));
    job->failures[job->failure_count].process = strtoull(id, &id, 10);
    job->failures[job->failure_count++].number = strtoull(id, &id, 10);
}

/* A job that has failed on one node is killed on all. */
static void apply(char *line) {
    const char *word = strsep(&line, " ");
    if (!line) errx(1, "the journal is damaged");
    int number = next_int(&line);
    if (strcmp(word, "job") == 0) {
        add_job(number, line);
        return;
    }
    struct job *job = job_find(number);
    if (!job) errx(1, "the journal is damaged: job %d is not running", number);
    int rank = next_int(&line);
    bool is_end = strcmp(word, "end") == 0;
    job->is_killed |= !is_end || next_int(&line) != 0;
    if (strcmp(word, "failure") == 0) add_failure(job, line);
    if (is_end) end_on(job, rank);
}

void journal_open(const char *path) {
    if (!(file = fopen(path, "a+e"))) err(1, "%s", path);
    char *line = NULL;
    size_t capacity = 0;
    off_t whole = 0;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0 && line[size - 1] == '\n';) {
        whole += size;
        apply(line);
    }
    free(line);
    /* A crash may have cut the last line short. */
    if (ferror(file) || ftruncate(fileno(file), whole) || fseek(file, 0, SEEK_END))
        err(1, "%s", path);
}

void journal_write(const char *format, ...) {
    char *line;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&line, format, args);
    va_end(args);
    if (size < 0 || fprintf(file, "%s\n", line) < 0 || fflush(file) || fdatasync(fileno(file)))
        err(1, "cannot write the journal");
    apply(line);
    free(line);
}
