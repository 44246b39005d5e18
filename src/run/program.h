/* What the launcher and the daemons, being programs, may do: print, and exit when the system fails
 * them. Exiting is always safe, since whoever outlives the other ends the tasks. */
#ifndef RUN_PROGRAM_H
#define RUN_PROGRAM_H

#include <signal.h>
#include <sys/resource.h>

#include "base/loop.h"
#include "base/rankset.h"

enum {
    STATUS_USAGE = 2,
    STATUS_TIME_LIMIT = 124,
    STATUS_LAUNCHER = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128
};

_Noreturn void die(int status, const char *format, ...) PRINTF_LIKE(2);
/* Returns `memory`, unless it is NULL. */
void *must(void *memory);
/* The caller frees it. */
char *format_text(const char *format, ...) PRINTF_LIKE(1);
/* As in "0-3,7". The caller frees it. */
char *format_ranks(const struct rankset *ranks);
/* A whole decimal number from `least` to `most`. */
bool parse_number(const char *text, int least, int most, int *number);
/* A count of tasks or the like that the user gave to `option`; exits on a mistake. */
int count_of(const char *option, const char *text);
const char *own_host_name(void);

/* Starts zeroed and owns its strings. Once one was added, `items` ends with NULL. */
struct strings {
    char **items;
    int count;
};

void strings_add(struct strings *list, const char *format, ...) PRINTF_LIKE(2);
void strings_add_all(struct strings *list, const struct strings *more);
/* Adds each run of bytes that are not among `separators`. */
void strings_split(struct strings *list, const char *text, const char *separators);
void strings_clear(struct strings *list);
/* Whether a word of the list, which ends with NULL, begins `text`. */
bool begins_with_any(const char *text, const char *const *prefixes);

/* As an environment: each string is NAME=VALUE, and no name stands twice. */
void environment_put(struct strings *list, const char *assignment);
void environment_set(struct strings *list, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
/* Unless the name is there. */
void environment_default(struct strings *list, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
void environment_put_all(struct strings *list, const struct strings *more);
void environment_unset(struct strings *list, const char *name);
const char *environment_get(const struct strings *list, const char *name);
/* A copy of this process's, and the reverse. */
struct strings environment_of_process(void);
void environment_adopt(const struct strings *list);

struct setting {
    const char *key, *value;
};

/* Adds the settings that have a value, up to one without a key; opens; and frees `config`. */
int open_member(convene_config *config, const struct setting *settings, convene_context **context,
                convene_error *error);

struct pool *open_pool(void);
void open_loop(struct loop *loop);
/* Fires what is due, after waiting for it or for a descriptor at most that many ms (-1: any). */
void turn_loop(struct loop *loop, int milliseconds);
/* Both do nothing for a descriptor of -1. */
void watch(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner);
void watch_with(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner,
                void *token);
/* Forgets and closes `*fd` unless it is -1, and leaves it -1. */
void unwatch_and_close(struct loop *loop, int *fd);
void set_nonblocking(int fd);
/* Returns the old limit, for children. */
struct rlimit raise_file_limit(void);

/* Blocks the signals of a list that ends with 0, and returns a descriptor that reports them. */
int catch_signals(const int *signals);
/* For a child, before exec. */
void restore_signals(void);
/* The file that a task would run for that name if it started in `directory`, or here if that is "".
 * The caller frees it. NULL, with errno set, if there is none. */
char *program_find(const char *directory, const char *path, const char *name);
/* Becomes a program from PATH. */
_Noreturn void execute(char *const *command);

#endif
