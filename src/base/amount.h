/* Amounts as people write them, in any letter case and whatever the locale. */
#ifndef BASE_AMOUNT_H
#define BASE_AMOUNT_H

#include <stdbool.h>
#include <stdint.h>

/* Each is false unless the whole text is such an amount, and the amount fits. */

/* "42" */
bool parse_count(const char *text, int64_t *count);
/* "4096", "64k", "1.5GiB": powers of 1024 */
bool parse_bytes(const char *text, int64_t *bytes);
/* "30", "1.5s", "200ms", "5m" */
bool parse_duration(const char *text, int64_t *nanoseconds);

/* Whether `text` is the lower-case `word`. Not strcasecmp, which follows the host's locale. */
bool is_word(const char *text, const char *word);

#endif
