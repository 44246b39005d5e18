#include "pmi/spawn.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

void pmi_spawn_write_head(struct writer *writer, int parent, uint64_t ticket) {
    write_u32(writer, (uint32_t)parent);
    write_u64(writer, ticket);
}

void pmi_spawn_write(struct writer *writer, enum pmi_spawn_tag tag, const char *text) {
    if (!text) return;
    size_t size = strlen(text) + 1;
    if (writer->bytes.size + size >= PMI_SPAWN_MAX) writer->failed = true;
    write_u8(writer, (uint8_t)tag);
    write_raw(writer, text, size);
}

static void write_list(struct writer *writer, enum pmi_spawn_tag tag, const char *const *list) {
    while (list && *list) pmi_spawn_write(writer, tag, *list++);
}

void pmi_spawn_write_program(struct writer *writer, const convene_pmi_program *program) {
    char tasks[16];
    snprintf(tasks, sizeof tasks, "%d", program->tasks);
    pmi_spawn_write(writer, PMI_SPAWN_PROGRAM, "");
    pmi_spawn_write(writer, PMI_SPAWN_TASKS, tasks);
    write_list(writer, PMI_SPAWN_WORD, program->command);
    write_list(writer, PMI_SPAWN_VARIABLE, program->variables);
    pmi_spawn_write(writer, PMI_SPAWN_DIRECTORY, program->directory);
    pmi_spawn_write(writer, PMI_SPAWN_SET, program->set);
    pmi_spawn_write(writer, PMI_SPAWN_HOSTS, program->hosts);
    pmi_spawn_write(writer, PMI_SPAWN_PATH, program->path);
}

/* Returns the text, or NULL at the end or if the reader fails. */
static const char *read_record(struct reader *reader, enum pmi_spawn_tag *tag) {
    if (!reader->left) return NULL;
    *tag = read_u8(reader);
    if (*tag == PMI_SPAWN_NOTHING || *tag >= PMI_SPAWN_TAGS) reader->failed = true;
    return read_raw(reader, strnlen((const char *)reader->at, reader->left) + 1);
}

/* The cursor says where the next text of each list goes. The lists are zeroed, so each ends with
 * NULL. */
struct cursor {
    const char **words, **variables, **puts;
    convene_pmi_program *program; /* is NULL before the first program */
};

static int read_tasks(const char *text) {
    char *end;
    long tasks = strtol(text, &end, 10);
    return *end || tasks < 0 || tasks > CONVENE_MEMBERS_MAX ? 0 : (int)tasks;
}

static void take_record(struct cursor *at, enum pmi_spawn_tag tag, const char *text) {
    convene_pmi_program *program = at->program;
    switch (tag) {
    case PMI_SPAWN_PROGRAM:
        program->command = ++at->words;
        program->variables = ++at->variables;
        break;
    case PMI_SPAWN_TASKS: program->tasks = read_tasks(text); break;
    case PMI_SPAWN_WORD: *at->words++ = text; break;
    case PMI_SPAWN_VARIABLE: *at->variables++ = text; break;
    case PMI_SPAWN_DIRECTORY: program->directory = text; break;
    case PMI_SPAWN_SET: program->set = text; break;
    case PMI_SPAWN_HOSTS: program->hosts = text; break;
    case PMI_SPAWN_PATH: program->path = text; break;
    default: break;
    }
}

/* One allocation holds the spawn, its programs, its lists and a copy of the records. */
static struct pmi_spawn *allocate(const size_t counts[PMI_SPAWN_TAGS], struct reader *records,
                                  struct cursor *at) {
    size_t programs = counts[PMI_SPAWN_PROGRAM];
    size_t words = counts[PMI_SPAWN_WORD] + programs + 1;
    size_t variables = counts[PMI_SPAWN_VARIABLE] + programs + 1, puts = counts[PMI_SPAWN_PUT] + 1;
    struct pmi_spawn *spawn =
        calloc(1, sizeof *spawn + programs * sizeof(convene_pmi_program) +
                      (words + variables + puts) * sizeof(char *) + records->left);
    if (!spawn) return NULL;
    convene_pmi_program *list = (convene_pmi_program *)(void *)(spawn + 1);
    spawn->shown.programs = list;
    at->words = (const char **)(void *)(list + programs);
    at->variables = at->words + words;
    spawn->puts = at->puts = at->variables + variables;
    records->at = memcpy(at->puts + puts, records->at, records->left);
    return spawn;
}

static bool fill(struct pmi_spawn *spawn, struct reader records, struct cursor at) {
    convene_pmi_spawn *shown = &spawn->shown;
    convene_pmi_program *programs = (convene_pmi_program *)(void *)(spawn + 1);
    enum pmi_spawn_tag tag;
    for (const char *text; (text = read_record(&records, &tag));) {
        if (tag == PMI_SPAWN_PROGRAM) at.program = &programs[shown->program_count++];
        if (tag == PMI_SPAWN_PUT)
            *at.puts++ = text;
        else if (at.program)
            take_record(&at, tag, text);
    }
    for (int i = 0; i < shown->program_count; i++) {
        if (!programs[i].tasks || programs[i].tasks > CONVENE_MEMBERS_MAX - shown->tasks)
            return false;
        shown->tasks += programs[i].tasks;
    }
    return true;
}

int pmi_spawn_decode(const void *request, size_t size, convene_pmi_spawn **spawn) {
    struct reader records = reader_of(request, size);
    int parent = read_below(&records, CONVENE_MEMBERS_MAX);
    uint64_t ticket = read_u64(&records);
    size_t counts[PMI_SPAWN_TAGS] = {0};
    struct reader reader = records;
    enum pmi_spawn_tag tag;
    while (size <= PMI_SPAWN_MAX && read_record(&reader, &tag)) counts[tag]++;
    if (reader.failed || !counts[PMI_SPAWN_PROGRAM]) return CONVENE_EINVAL;
    struct cursor at = {0};
    struct pmi_spawn *made = allocate(counts, &records, &at);
    if (!made) return CONVENE_ENOMEM;
    made->shown.parent = parent;
    made->ticket = ticket;
    if (!fill(made, records, at)) {
        free(made);
        return CONVENE_EINVAL;
    }
    *spawn = &made->shown;
    return CONVENE_OK;
}

int convene_pmi_spawn_read(const void *request, size_t size, convene_pmi_spawn **spawn,
                           convene_error *error) {
    if (!request || !spawn)
        return error_set(error, CONVENE_EINVAL, "the request or the spawn is NULL");
    *spawn = NULL;
    int status = pmi_spawn_decode(request, size, spawn);
    for (int i = 0; status == CONVENE_OK && i < (*spawn)->program_count; i++)
        if (!(*spawn)->programs[i].command[0]) status = CONVENE_EINVAL;
    if (status == CONVENE_OK) return status;
    free(*spawn);
    *spawn = NULL;
    return status == CONVENE_ENOMEM ? error_no_memory(error)
                                    : error_set(error, status, "the bytes are no request to spawn");
}

void convene_pmi_spawn_free(convene_pmi_spawn *spawn) { free(spawn); }

bool pmi_spawn_is_sound(const void *request, size_t size) {
    convene_pmi_spawn *spawn = NULL;
    int status = convene_pmi_spawn_read(request, size, &spawn, NULL);
    free(spawn);
    return status == CONVENE_OK;
}
