#include "run/protocol.h"

#include <stdio.h>

#include "base/util.h"

enum {
    HEADER = 16,
    LINE_MOST = 1000, /* srun keeps lines of up to 1024 bytes whole */
    MARK = '\036',
    ESCAPE = '\037',
    FLIP = 0x40
};

void frame_put(struct queue *queue, const struct frame *frame) {
    char header[HEADER];
    store32(header, (uint32_t)frame->size);
    store32(header + 4, frame->type);
    store32(header + 8, (uint32_t)frame->rank);
    store32(header + 12, (uint32_t)frame->number);
    queue_add(queue, header, sizeof header);
    queue_add(queue, frame->bytes, frame->size);
}

bool frame_take(struct queue *queue, struct frame *frame) {
    if (queue->size < HEADER || queue->size - HEADER < load32(queue->data)) return false;
    *frame = (struct frame){.size = load32(queue->data),
                            .type = (enum frame_type)load32(queue->data + 4),
                            .rank = (int)load32(queue->data + 8),
                            .number = (int)load32(queue->data + 12),
                            .bytes = queue->data + HEADER};
    queue_take(queue, HEADER + frame->size);
    return true;
}

void lines_put(struct queue *lines, int node, struct queue *frames) {
    while (frames->size) {
        char *line = queue_room(lines, LINE_MOST);
        size_t length = (size_t)snprintf(line, LINE_MOST, "%c%d:", MARK, node);
        size_t taken = 0;
        while (taken < frames->size && length < LINE_MOST - 2) {
            char byte = frames->data[taken++];
            if (byte == '\n' || byte == '\0' || byte == ESCAPE || byte == MARK) {
                line[length++] = ESCAPE;
                byte ^= FLIP;
            }
            line[length++] = byte;
        }
        line[length++] = '\n';
        lines->size += length;
        queue_take(frames, taken);
    }
}

void lines_put_end(struct queue *lines, int node) {
    char line[32];
    queue_add(lines, line, (size_t)snprintf(line, sizeof line, "\n%c%d.\n", MARK, node));
}

static size_t unescape(char *bytes, size_t size) {
    size_t length = 0;
    for (size_t i = 0; i < size; i++)
        bytes[length++] = (char)(bytes[i] == ESCAPE && i + 1 < size ? bytes[++i] ^ FLIP : bytes[i]);
    return length;
}

bool line_take(struct queue *lines, int nodes, struct line *line) {
    char *start = lines->data;
    char *end = lines->size ? memchr(start, '\n', lines->size) : NULL;
    if (!end) return false;
    /* Foreign text need not end its line. */
    char *mark = memchr(start, MARK, (size_t)(end - start));
    size_t size = (size_t)((mark && mark != start ? mark : end + 1) - start);
    queue_take(lines, size);
    *line = (struct line){.kind = LINE_FOREIGN, .bytes = start, .size = size};
    if (mark != start) return true;

    char *at = start + 1;
    int node = 0;
    while (*at >= '0' && *at <= '9' && node < nodes) node = 10 * node + (*at++ - '0');
    if (at == start + 1 || node >= nodes) return true;
    if (*at == '.') *line = (struct line){.kind = LINE_END, .node = node};
    if (*at == ':')
        *line = (struct line){LINE_FRAMES, node, at + 1, unescape(at + 1, (size_t)(end - at - 1))};
    return true;
}
