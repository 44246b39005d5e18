/* Parses and checks the values of options. Its errors name the option. */
#ifndef SIM_UNITS_H
#define SIM_UNITS_H

#include "base/text.h"

enum unit { UNIT_COUNT, UNIT_BYTES, UNIT_TIME /* at most a year */ };

/* `name` says in an error what the text was given for. */
int unit_parse(enum unit unit, const char *name, const char *text, int64_t least, int64_t most,
               int64_t *value, convene_error *error);
/* Gives the index of `text` among words that '|' separates. */
int unit_parse_word(const char *words, const char *name, const char *text, int64_t *value,
                    convene_error *error);

#endif
