#include "run/mapping.h"

#include <string.h>
#include <strings.h>

#include "base/amount.h"

#define PARTS "hwthread, core, l1cache, l2cache, l3cache, numa or socket"

/* These words ask for what is always allowed here. */
static bool is_permission(const char *word) {
    return is_word(word, "oversubscribe") || is_word(word, "overload-allowed") ||
           is_word(word, "if-supported");
}

/* Reads the words from `first` on, which follow the level. MPICH writes "core:2" for
 * "core:PE=2". */
static void take_modifiers(struct binding *binding, const char *option, enum level level,
                           const struct strings *words, int first) {
    for (int i = first; i < words->count; i++) {
        const char *word = words->items[i];
        bool is_unit = level == LEVEL_CORE || level == LEVEL_HWTHREAD;
        if (!strncasecmp(word, "pe=", 3))
            binding->width = count_of("PE=", word + 3);
        else if (is_unit && *word >= '0' && *word <= '9')
            binding->width = count_of(option, word);
        else if (!is_permission(word))
            die(STATUS_USAGE, "%s: '%s' is not supported; see convene-run(1)", option, word);
    }
}

void mapping_map_by(struct mapping *mapping, const char *text) {
    struct binding *binding = &mapping->binding;
    struct strings words = {0};
    if (*text == ':') strings_add(&words, "slot");
    strings_split(&words, text, ":,");
    bool counts = words.count >= 3 && is_word(words.items[0], "ppr");
    int count = counts ? count_of("--map-by ppr:", words.items[1]) : 0, at = counts ? 2 : 0;
    const char *name = words.count ? words.items[at] : "";
    bool by_node = is_word(name, "node");
    binding->map = level_named(name);
    if (binding->map <= LEVEL_NONE && !by_node && (counts || !is_word(name, "slot")))
        die(STATUS_USAGE, "--map-by takes slot, node, ppr:N:node, or [ppr:N:]" PARTS ", not '%s'",
            text);
    mapping->cyclic = by_node && !counts;
    if (by_node && counts) mapping->per_node = count;
    binding->run = by_node ? 0 : count;
    take_modifiers(binding, "--map-by", binding->map, &words, at + 1);
    strings_clear(&words);
}

void mapping_bind_to(struct mapping *mapping, const char *text) {
    struct binding *binding = &mapping->binding;
    struct strings words = {0};
    strings_split(&words, text, ":,");
    binding->bind = words.count ? level_named(words.items[0]) : LEVEL_DEFAULT;
    if (!binding->bind) die(STATUS_USAGE, "--bind-to takes none, " PARTS ", not '%s'", text);
    take_modifiers(binding, "--bind-to", binding->bind, &words, 1);
    strings_clear(&words);
}
