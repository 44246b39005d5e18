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

/* One of these signs follows the node's number, and gives the line's kind. */
static const char signs[] = {[LINE_FRAMES] = ':', [LINE_END] = '.', [LINE_UNREACHED] = '!'};

void line_put(struct queue *lines, const struct line *line) {
    if (line->kind == LINE_FOREIGN) {
        queue_add(lines, line->bytes, line->size);
        return;
    }
    if (line->kind == LINE_END) queue_add(lines, "\n", 1);
    size_t taken = 0;
    do {
        char *text = queue_room(lines, LINE_MOST);
        size_t length =
            (size_t)snprintf(text, LINE_MOST, "%c%d%c", MARK, line->node, signs[line->kind]);
        while (taken < line->size && length < LINE_MOST - 2) {
            char byte = line->bytes[taken++];
            if (byte == '\n' || byte == '\0' || byte == ESCAPE || byte == MARK) {
                text[length++] = ESCAPE;
                byte ^= FLIP;
            }
            text[length++] = byte;
        }
        text[length++] = '\n';
        lines->size += length;
    } while (taken < line->size);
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
    /* Text from other programs need not end its line. */
    char *mark = memchr(start, MARK, (size_t)(end - start));
    size_t size = (size_t)((mark && mark != start ? mark : end + 1) - start);
    queue_take(lines, size);
    *line = (struct line){.kind = LINE_FOREIGN, .bytes = start, .size = size};
    if (mark != start) return true;

    char *at = start + 1;
    int node = 0;
    while (*at >= '0' && *at <= '9' && node < nodes) node = 10 * node + (*at++ - '0');
    const char *sign = memchr(signs, *at, sizeof signs);
    if (at > start + 1 && node < nodes && sign)
        *line = (struct line){(enum line_kind)(sign - signs), node, at + 1,
                              unescape(at + 1, (size_t)(end - at - 1))};
    return true;
}
