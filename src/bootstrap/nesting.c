/* Chooses among launchers that run inside each other. A task inherits the variables of all of them.
 * The innermost set its variables last, so they are the first that one of this process's ancestors
 * lacks. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "bootstrap/ancestry.h"
#include "bootstrap/launcher_kinds.h"

#define EACH_KIND(kind, set)                                        \
    for (enum launcher_kind kind = 0; kind < LAUNCHER_NONE; kind++) \
        if ((set) >> kind & 1)

static enum launcher_kind first_of(unsigned set) {
    EACH_KIND (kind, set) return kind;
    return LAUNCHER_NONE;
}

/* Narrows the set to the launchers whose variables were set last, and returns the process that set
 * them. */
static pid_t keep_innermost(unsigned *set) {
    for (pid_t pid = getppid();; pid = process_parent(pid)) {
        unsigned lacking = 0;
        EACH_KIND (kind, *set)
            if (!process_shares_variables(pid, launcher_rows[kind].variables))
                lacking |= 1U << kind;
        if (!lacking) continue;
        *set = lacking;
        return pid;
    }
}

/* An inner launcher's process on another host lacks the outer launcher's variables too, and passes
 * both on. The name of its program then tells which launcher it is. */
static enum launcher_kind known_by_program(unsigned set, pid_t pid) {
    char program[64];
    process_program(pid, program, sizeof program);
    EACH_KIND (kind, set)
        for (const char *const *name = launcher_rows[kind].programs; *name; name++)
            if (strncmp(*name, program, strlen(*name)) == 0) return kind;
    return LAUNCHER_NONE;
}

static bool agree(enum launcher_kind one, enum launcher_kind other) {
    struct launcher a, b;
    return launcher_read_place(one, &a, NULL) == CONVENE_OK &&
           launcher_read_place(other, &b, NULL) == CONVENE_OK && a.rank == b.rank &&
           a.size == b.size;
}

static void describe(enum launcher_kind kind, struct text *text) {
    const struct launcher_row *row = &launcher_rows[kind];
    struct launcher place;
    if (launcher_read_place(kind, &place, NULL) == CONVENE_OK)
        text_add(text, "%s (%s=%d, %s=%d)", row->name, row->rank, place.rank, row->size,
                 place.size);
    else
        text_add(text, "%s (%s)", row->name, row->rank);
}

static int name_both(enum launcher_kind one, enum launcher_kind other, convene_error *error) {
    char both[400];
    struct text text = text_in(both, sizeof both);
    describe(one, &text);
    text_add(&text, " or by ");
    describe(other, &text);
    return error_set(error, CONVENE_EINVAL,
                     "cannot tell whether this process was started by %s; unset the variables of "
                     "the outer one",
                     both);
}

int launcher_choose(enum launcher_kind *chosen, convene_error *error) {
    unsigned set = 0;
    EACH_KIND (kind, ~0U)
        if (launcher_rows[kind].is_present()) set |= 1U << kind;
    enum launcher_kind known = LAUNCHER_NONE;
    if (set & (set - 1)) {
        pid_t setter = keep_innermost(&set);
        known = known_by_program(set, setter);
    }
    /* Without TORCHELASTIC_RUN_ID, RANK may come from a script that has since exec'd this
     * program. */
    if (known != LAUNCHER_NONE) set &= getenv("TORCHELASTIC_RUN_ID") ? 0 : 1U << LAUNCHER_TORCH;
    *chosen = known != LAUNCHER_NONE ? known : first_of(set);
    EACH_KIND (kind, set)
        if (kind != *chosen && !agree(*chosen, kind)) return name_both(*chosen, kind, error);
    return CONVENE_OK;
}
