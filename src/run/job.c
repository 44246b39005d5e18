#include "run/job.h"

#include <stdlib.h>

#include "base/util.h"

static void write_strings(struct writer *writer, const struct strings *list) {
    write_u32(writer, (uint32_t)list->count);
    for (int i = 0; i < list->count; i++) write_text(writer, list->items[i]);
}

void job_encode(const struct job *job, struct writer *writer) {
    write_text(writer, CONVENE_VERSION);
    write_strings(writer, &job->hosts);
    write_strings(writer, &job->command);
    write_strings(writer, &job->environment);
    write_text(writer, job->name);
    write_text(writer, job->key);
    write_text(writer, job->directory);
    write_text(writer, job->root_host);
    write_u64(writer, (uint64_t)job->start_timeout);
    write_u32(writer, job->mpi);
    write_u8(writer, job->one_machine);
    write_u8(writer, job->terminal);
    write_u32(writer, (uint32_t)job->tasks);
    for (int rank = 0; rank < job->tasks; rank++) write_u32(writer, (uint32_t)job->node_of[rank]);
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

bool job_decode(struct job *job, const void *bytes, size_t size) {
    struct reader reader = reader_of(bytes, size);
    char version[32];
    read_text(&reader, version, sizeof version);
    if (strcmp(version, CONVENE_VERSION) != 0) return false;
    read_strings(&reader, &job->hosts);
    read_strings(&reader, &job->command);
    read_strings(&reader, &job->environment);
    job->name = read_string(&reader);
    job->key = read_string(&reader);
    job->directory = read_string(&reader);
    job->root_host = read_string(&reader);
    job->start_timeout = (int64_t)read_u64(&reader);
    job->mpi = read_u32(&reader);
    job->one_machine = read_u8(&reader);
    job->terminal = read_u8(&reader);
    job->tasks = read_below(&reader, CONVENE_MEMBERS_MAX + 1);
    if (job->tasks == 0 || job->command.count == 0) return false;
    job->node_of = must(calloc((size_t)job->tasks, sizeof *job->node_of));
    for (int rank = 0; rank < job->tasks; rank++)
        job->node_of[rank] = read_below(&reader, job->hosts.count);
    return !reader.failed;
}

bool job_withholds(const char *variable) {
    static const char *const prefixes[] = {
        "PMI_",           "PMIX_",        "CONVENE_RANK=",     "CONVENE_SIZE=", "CONVENE_ROOT=",
        "CONVENE_PEERS=", "CONVENE_KEY=", "CONVENE_KEY_FILE=", "CONVENE_HOST="};
    if (strncmp(variable, "PMIX_MCA_", strlen("PMIX_MCA_")) == 0) return false;
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++)
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0) return true;
    return false;
}
