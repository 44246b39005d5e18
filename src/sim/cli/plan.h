/* A plan is what a command line asks for: the steps that every member takes, and the faults. */
#ifndef SIM_CLI_PLAN_H
#define SIM_CLI_PLAN_H

#include "base/util.h"
#include "sim/ranks.h"

#define NEVER (INT64_MAX / 2)

enum { STEPS_MAX = 64, FAULTS_MAX = 256, PAIRS_MAX = 64, WORD_MAX = 16 };

struct step {
    const struct kind *kind;
    int64_t size, root, timeout;
    int64_t uneven;  /* sizes vary from 0 to twice `size` */
    int64_t overlap; /* it starts without waiting for the step before */
    int64_t reverse; /* the subgroup is in descending order */
    char algorithm[WORD_MAX], fanout[WORD_MAX];
    struct rankset on; /* is empty for the world */
    int slot;          /* is the first step on the same group */
};

/* These are in the order of FAULT_NAMES. Those from FAULT_LATE on concern one step. */
enum fault_kind {
    FAULT_CRASH,
    FAULT_RESTART,
    FAULT_POWER_OFF,
    FAULT_PAUSE,
    FAULT_PARTITION,
    FAULT_CUT,
    FAULT_FIREWALL,
    FAULT_RESET,
    FAULT_SLOW,
    FAULT_NO_MEMORY,
    FAULT_ABSENT,
    FAULT_LEAVE,
    FAULT_LATE,
    FAULT_MISMATCH,
    FAULT_CANCEL,
    FAULT_DETACH,
    FAULT_ABORT
};
#define FAULT_NAMES                                                                           \
    "crash|restart|poweroff|pause|partition|cut|firewall|reset|slow|nomem|absent|leave|late|" \
    "mismatch|cancel|detach|abort"
#define FAULT_BIT(name) (1u << FAULT_##name)
#define FAULTS_ALL (~0u)
/* These faults stand between `ranks` and `to`. */
#define FAULTS_OF_LINKS (FAULT_BIT(PARTITION) | FAULT_BIT(CUT) | FAULT_BIT(FIREWALL))

enum { OTHER_KIND, OTHER_ROOT, OTHER_ALGORITHM, OTHER_FANOUT, OTHERS };

struct fault {
    enum fault_kind kind;
    struct rankset ranks, to;
    /* `at` counts from when the member reaches this step, or with -1 from the beginning. */
    int64_t step;
    int64_t at, duration, by, nth, other;
};

enum { CLOSE_TOGETHER, CLOSE_EAGERLY, CLOSE_ON_FAILURE };
enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_CSV };

struct pair {
    char key[32];
    const char *value;
};

struct plan {
    int members;
    int64_t seed, warmups, repeats, closing, format;
    int64_t timeout, grace, dead_after, quorum; /* the settings */
    bool cold; /* the steps begin at the open, without waiting for wire-up */
    bool blind, resets, by_root, verbose, wants_help, wants_version;
    const char *trace;
    int step_count, fault_count, setting_count, model_count;
    struct step steps[STEPS_MAX];
    struct fault faults[FAULTS_MAX];
    struct pair settings[PAIRS_MAX], model[PAIRS_MAX];
    struct pool *pool;
};

/* The plan points into `words`, and is to be freed also after an error. */
int plan_parse(struct plan *plan, int count, char **words, convene_error *error);
void plan_free(struct plan *plan);

/* These are in spec.c, and parse "NAME:KEY=VALUE:...". `step` holds the defaults. */
int step_parse(const struct plan *plan, const char *text, struct step *step, convene_error *error);
int fault_parse(const struct plan *plan, const char *text, struct fault *fault,
                convene_error *error);

#endif
