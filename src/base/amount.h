/* Parses amounts as people write them, in any letter case and whatever the locale. */
#ifndef BASE_AMOUNT_H
#define BASE_AMOUNT_H

#include <stdbool.h>
#include <stdint.h>

/* Each returns false unless the whole text is such an amount, and the amount fits. */

/* Takes a text such as "42". */
bool parse_count(const char *text, int64_t *count);
/* Takes "4096", "64k" or "1.5GiB". The units are powers of 1024. */
bool parse_bytes(const char *text, int64_t *bytes);
/* Takes "30", "1.5s", "200ms" or "5m". */
bool parse_duration(const char *text, int64_t *nanoseconds);

/* Tells whether `text` is the lower-case `word` in any case. strcasecmp would follow the locale. */
bool is_word(const char *text, const char *word);

#endif
