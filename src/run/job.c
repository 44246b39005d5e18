#include "run/job.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"

static void write_strings(struct writer *writer, const struct strings *list) {
    write_u32(writer, (uint32_t)list->count);
    for (int i = 0; i < list->count; i++) write_text(writer, list->items[i]);
}

/* Unlike read_text, it changes no byte. */
static char *read_string(struct reader *reader) {
    size_t size;
    const char *text = read_blob(reader, &size);
    return must(strndup(text ? text : "", size));
}

static void read_strings(struct reader *reader, struct strings *list) {
    for (uint32_t left = read_u32(reader); left > 0 && !reader->failed; left--) {
        char *text = read_string(reader);
        strings_add(list, "%s", text);
        free(text);
    }
}

static void write_nodes(struct writer *writer, const struct job *job) {
    write_strings(writer, &job->hosts);
    write_u32(writer, (uint32_t)job->spare_nodes);
    write_u32(writer, (uint32_t)job->universe);
    for (int node = 0; node < job->hosts.count; node++) {
        write_text(writer, job->routes[node].login);
        write_u32(writer, (uint32_t)job->routes[node].port);
        write_u32(writer, (uint32_t)job->routes[node].component);
    }
}

static void read_nodes(struct reader *reader, struct job *job) {
    read_strings(reader, &job->hosts);
    job->spare_nodes = read_below(reader, job->hosts.count);
    job->universe = read_below(reader, CONVENE_MEMBERS_MAX + 1);
    job->routes = must(calloc((size_t)job->hosts.count + 1, sizeof *job->routes));
    for (int node = 0; node < job->hosts.count; node++) {
        job->routes[node].login = read_string(reader);
        job->routes[node].port = read_below(reader, UINT16_MAX + 1);
        job->routes[node].component = (int)read_u32(reader);
    }
}

static void write_apps(struct writer *writer, const struct job *job) {
    write_u32(writer, (uint32_t)job->app_count);
    for (const struct app *app = job->apps; app < job->apps + job->app_count; app++) {
        write_u32(writer, (uint32_t)app->tasks);
        write_strings(writer, &app->command);
        write_strings(writer, &app->environment);
        write_text(writer, app->directory);
        write_text(writer, app->set);
    }
    for (int rank = 0; rank < job->tasks; rank++) write_u32(writer, (uint32_t)job->node_of[rank]);
}

static void read_apps(struct reader *reader, struct job *job) {
    job->app_count = read_below(reader, CONVENE_MEMBERS_MAX + 1);
    job->apps = must(calloc((size_t)job->app_count + 1, sizeof *job->apps));
    for (struct app *app = job->apps; app < job->apps + job->app_count; app++) {
        app->first = job->tasks;
        job->tasks += app->tasks = read_below(reader, CONVENE_MEMBERS_MAX - job->tasks + 1);
        read_strings(reader, &app->command);
        read_strings(reader, &app->environment);
        app->directory = read_string(reader);
        app->set = read_string(reader);
        reader->failed |= !app->command.count;
    }
    reader->failed |= !job->tasks;
    job->node_of = must(calloc((size_t)job->tasks + 1, sizeof *job->node_of));
    for (int rank = 0; rank < job->tasks; rank++)
        job->node_of[rank] = read_below(reader, job->hosts.count);
}

static void write_binding(struct writer *writer, const struct binding *binding) {
    write_u32(writer, binding->map);
    write_u32(writer, binding->bind);
    write_u32(writer, (uint32_t)binding->run);
    write_u32(writer, (uint32_t)binding->width);
    write_u8(writer, binding->report);
}

static void read_binding(struct reader *reader, struct binding *binding) {
    binding->map = (enum level)read_below(reader, LEVEL_COUNT);
    binding->bind = (enum level)read_below(reader, LEVEL_COUNT);
    binding->run = read_below(reader, INT_MAX);
    binding->width = read_below(reader, INT_MAX);
    binding->report = read_u8(reader);
}

void job_encode_keys(const struct job *job, struct writer *writer) {
    write_text(writer, job->key);
    write_text(writer, job->task_key);
}

bool job_decode_keys(struct job *job, struct reader *reader) {
    job->key = read_string(reader);
    job->task_key = read_string(reader);
    return !reader->failed;
}

void job_encode(const struct job *job, struct writer *writer) {
    write_text(writer, CONVENE_VERSION);
    write_nodes(writer, job);
    write_apps(writer, job);
    write_strings(writer, &job->environment);
    write_text(writer, job->name);
    write_text(writer, job->directory);
    write_text(writer, job->root_host);
    write_u64(writer, (uint64_t)job->start_timeout);
    write_u32(writer, job->mpi);
    write_binding(writer, &job->binding);
    write_u8(writer, job->one_machine);
    write_u8(writer, job->terminal);
    write_u8(writer, job->by_slurm);
    write_strings(writer, &job->ssh);
    write_u32(writer, (uint32_t)job->ssh_fanout);
    write_text(writer, job->remote_program);
    if (job->one_machine)
        job_encode_keys(job, writer);
    else
        write_raw(writer, job->public_key, sizeof job->public_key);
}

static bool decode(struct job *job, const void *bytes, size_t size) {
    struct reader reader = reader_of(bytes, size);
    char version[32];
    read_text(&reader, version, sizeof version);
    if (strcmp(version, CONVENE_VERSION) != 0) return false;
    read_nodes(&reader, job);
    read_apps(&reader, job);
    read_strings(&reader, &job->environment);
    job->name = read_string(&reader);
    job->directory = read_string(&reader);
    job->root_host = read_string(&reader);
    job->start_timeout = (int64_t)read_u64(&reader);
    job->mpi = read_u32(&reader);
    read_binding(&reader, &job->binding);
    job->one_machine = read_u8(&reader);
    job->terminal = read_u8(&reader);
    job->by_slurm = read_u8(&reader);
    read_strings(&reader, &job->ssh);
    job->ssh_fanout = read_below(&reader, INT_MAX);
    job->remote_program = read_string(&reader);
    if (job->one_machine) return job_decode_keys(job, &reader);
    const void *public_key = read_raw(&reader, sizeof job->public_key);
    if (public_key) memcpy(job->public_key, public_key, sizeof job->public_key);
    return !reader.failed && job->ssh_fanout > 0;
}

struct frame job_receive(struct job *job, struct queue *inbox, int fd) {
    struct frame frame;
    while (!frame_take(inbox, &frame))
        if (queue_read(inbox, fd) < 0) _exit(0);
    if (frame.type != DOWN_JOB || !decode(job, frame.bytes, frame.size))
        die(STATUS_LAUNCHER, "%s has release " CONVENE_VERSION ", and the launcher another",
            own_host_name());
    return frame;
}

int job_app_of(const struct job *job, int rank) {
    int app;
    BINARY_SEARCH(app, job->app_count - 1, job->apps[app + 1].first > rank);
    return app;
}

struct world job_world_of(const struct job *job, int rank) {
    return rank < job->tasks ? (struct world){.tasks = job->tasks}
                             : job->apps[job_app_of(job, rank)].world;
}

int job_count_on(const struct job *job, struct world world, int node) {
    int count = 0;
    for (int rank = 0; rank < world.tasks; rank++)
        count += job->node_of[world.first + rank] == node;
    return count;
}

const char *job_name_task(const struct job *job, int rank, char name[TASK_NAME_SIZE]) {
    struct world world = job_world_of(job, rank);
    struct text text = text_in(name, TASK_NAME_SIZE);
    text_add(&text, "rank %d", rank - world.first);
    if (world.index) text_add(&text, " of spawned job %d", world.index);
    text_add(&text, " on %s", job->hosts.items[job->node_of[rank]]);
    return name;
}
