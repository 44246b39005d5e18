/* Writes the timeline, in the JSON format that Perfetto and Chrome read. Each member is a
 * process. */
#include <inttypes.h>
#include <string.h>

#include "sim/world.h"

enum { NAME_MAX_BYTES = 200, EVENT_MAX = 8 * NAME_MAX_BYTES };

static void add_time(struct text *text, const char *key, int64_t time) {
    text_add(text, ",\"%s\":%" PRId64 ".%03d", key, time / 1000, (int)(time % 1000));
}

/* Whatever is not plain ASCII is escaped byte by byte, so that any text gives valid JSON. */
static struct text begin(char *data, const struct member *member, char phase, const char *name,
                         int64_t time) {
    struct text text = text_in(data, EVENT_MAX);
    text_add(&text, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":\"", phase, member->rank + 1,
             member->rank + 1);
    for (size_t i = 0; name[i] && i < NAME_MAX_BYTES; i++) {
        unsigned char c = (unsigned char)name[i];
        if (c < ' ' || c > '~' || c == '"' || c == '\\')
            text_add(&text, "\\u%04x", c);
        else
            text_add(&text, "%c", c);
    }
    text_add(&text, "\"");
    add_time(&text, "ts", time);
    return text;
}

static void emit(const convene_sim *sim, struct text *text) {
    text_add(text, "}");
    sim->trace(text->data, text->length, sim->trace_arg);
}

void trace_frame(struct member *member, const struct member *peer, bool sending, uint64_t id,
                 size_t size, int64_t cost) {
    if (!member->sim->trace) return;
    char data[EVENT_MAX];
    struct text text = begin(data, member, 'X', sending ? "send" : "receive", member_now(member));
    add_time(&text, "dur", cost);
    text_add(&text, ",\"args\":{\"peer\":%d,\"bytes\":%zu}", peer->rank, size);
    emit(member->sim, &text);
    text = begin(data, member, sending ? 's' : 'f', "frame", member_now(member));
    text_add(&text, ",\"cat\":\"frame\",\"bp\":\"e\",\"id\":%" PRIu64, id);
    emit(member->sim, &text);
}

void trace_instant(struct member *member, const char *what) {
    if (!member->sim->trace) return;
    char data[EVENT_MAX];
    struct text text = begin(data, member, 'i', what, member_now(member));
    text_add(&text, ",\"s\":\"t\"");
    emit(member->sim, &text);
}

int convene_sim_note(convene_sim *sim, int rank, int64_t since, const char *what) {
    const struct member *member = sim_member(sim, rank);
    if (!member || !what || since < 0 || since > member_now(member)) return CONVENE_EINVAL;
    if (!sim->trace) return CONVENE_OK;
    sim->notes++;
    for (int ends = 0; ends < 2; ends++) {
        char data[EVENT_MAX];
        struct text text =
            begin(data, member, ends ? 'e' : 'b', what, ends ? member_now(member) : since);
        text_add(&text, ",\"cat\":\"note\",\"id\":%" PRIu64, sim->notes);
        emit(sim, &text);
    }
    return CONVENE_OK;
}

int convene_sim_trace(convene_sim *sim, void (*write)(const char *text, size_t size, void *arg),
                      void *arg) {
    static const char opening[] = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
    static const char closing[] = "\n]}\n";
    if (!sim) return CONVENE_EINVAL;
    if (sim->trace) sim->trace(closing, strlen(closing), sim->trace_arg);
    sim->trace = write;
    sim->trace_arg = arg;
    if (!write) return CONVENE_OK;
    write(opening, strlen(opening), arg);
    for (int rank = 0; rank < sim->size; rank++) {
        char data[EVENT_MAX];
        struct text text = begin(data, &sim->members[rank], 'M', "process_name", 0);
        text_add(&text, ",\"args\":{\"name\":\"rank %d (node%d)\"}}", rank, host_of(sim, rank));
        size_t comma = rank == 0;
        write(data + comma, text.length - comma, arg);
    }
    return CONVENE_OK;
}
