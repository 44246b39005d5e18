/* Amounts as people write them: "40us", "1.5s", "64k". */
#ifndef SIM_UNITS_H
#define SIM_UNITS_H

#include "base/text.h"

enum unit {
    UNIT_COUNT, /* a whole number */
    UNIT_BYTES, /* perhaps with k, m or g, which are powers of 1024 */
    UNIT_TIME   /* with ns, us, ms, s or m; seconds without. At most a year */
};

/* `name` says in an error what the text was given for. */
int unit_parse(enum unit unit, const char *name, const char *text, int64_t least, int64_t most,
               int64_t *value, convene_error *error);
/* The index of `text` among words that '|' separates. */
int unit_parse_word(const char *words, const char *name, const char *text, int64_t *value,
                    convene_error *error);

#endif
