#include "pmi/mapping.h"

#include <string.h>

static int run_length(const int *nodes, int tasks, int at) {
    int end = at;
    while (end < tasks && nodes[end] == nodes[at]) end++;
    return end - at;
}

static bool repeats(const int *nodes, int tasks, int period) {
    return memcmp(nodes, nodes + period, (size_t)(tasks - period) * sizeof *nodes) == 0;
}

bool pmi_mapping_format(const int *nodes, int tasks, struct text *text) {
    text_add(text, "(vector");
    int at = 0;
    do {
        int first = nodes[at], each = run_length(nodes, tasks, at), count = 0;
        for (; at < tasks && nodes[at] == first + count && run_length(nodes, tasks, at) == each;
             at += each)
            count++;
        text_add(text, ",(%d,%d,%d)", first, count, each);
    } while (text->length < text->capacity && !repeats(nodes, tasks, at));
    text_add(text, ")");
    return text->length < text->capacity;
}
