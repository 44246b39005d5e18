/* Lists of hosts or addresses in Slurm's syntax, such as "node[01-64,70]:7000,login:7001".
 * They stay folded in memory. */
#ifndef BASE_HOSTLIST_H
#define BASE_HOSTLIST_H

#include "base/pool.h"
#include "base/text.h"

struct hostlist;

/* `text` is a list, or "@" and the name of a file of lists. More than `most` entries is refused. */
int hostlist_parse(struct pool *pool, const char *text, int most, struct hostlist **list,
                   convene_error *error);
/* Also requires each entry to be "host:port". Host names become lower case. */
int hostlist_parse_addresses(struct pool *pool, const char *text, int most, struct hostlist **list,
                             convene_error *error);
/* The list may be NULL. */
void hostlist_free(struct hostlist *list);
int hostlist_count(const struct hostlist *list);
/* Every entry fits in CONVENE_ADDRESS_MAX bytes. */
void hostlist_nth(const struct hostlist *list, int index, struct text *text);

/* Folds names into a list such as "node[15-16],login". Each appears once, in order of first
 * mention. */
void hostlist_fold(const char *const *names, int count, struct text *text);
/* Does the same in linear time, for names of which no two are equal. */
void hostlist_fold_distinct(const char *const *names, int count, struct text *text);

#endif
