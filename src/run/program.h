/* These helpers are for the launcher and the daemons. Unlike the library, those may print, and exit
 * when the system fails them. Exiting is always safe, since the surviving process ends the
 * tasks. */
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
/* Returns `memory`, or exits if it is NULL. */
void *must(void *memory);
/* The caller frees the result. */
char *format_text(const char *format, ...) PRINTF_LIKE(1);
/* Returns a text such as "0-3,7", which the caller frees. */
char *format_ranks(const struct rankset *ranks);
/* Parses a whole decimal number from `least` to `most`. */
bool parse_number(const char *text, int least, int most, int *number);
/* Parses a count that the user gave to `option`, and exits on a mistake. */
int count_of(const char *option, const char *text);
const char *own_host_name(void);

/* A list starts zeroed and owns its strings. Once it has one, `items` ends with NULL. */
struct strings {
    char **items;
    int count;
};

void strings_add(struct strings *list, const char *format, ...) PRINTF_LIKE(2);
void strings_add_all(struct strings *list, const struct strings *more);
/* Adds each run of bytes that are not among `separators`. */
void strings_split(struct strings *list, const char *text, const char *separators);
void strings_clear(struct strings *list);
/* Tells whether `text` begins with one of `prefixes`, which end with NULL. */
bool begins_with_any(const char *text, const char *const *prefixes);

/* These treat a list as an environment. Each string is NAME=VALUE, and no name appears twice. */
void environment_put(struct strings *list, const char *assignment);
void environment_set(struct strings *list, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
/* Sets the variable unless it is set already. */
void environment_default(struct strings *list, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
void environment_put_all(struct strings *list, const struct strings *more);
void environment_unset(struct strings *list, const char *name);
const char *environment_get(const struct strings *list, const char *name);
/* The first copies this process's environment, and the second replaces it. */
struct strings environment_of_process(void);
void environment_adopt(const struct strings *list);

struct setting {
    const char *key, *value;
};

/* Opens a context, and frees `config`. It first adds the settings that have a value, up to the one
 * without a key. */
int open_member(convene_config *config, const struct setting *settings, convene_context **context,
                convene_error *error);

struct pool *open_pool(void);
void open_loop(struct loop *loop);
/* Waits at most that many ms (-1 is no limit) for a timer or a descriptor, and serves what is
 * due. */
void turn_loop(struct loop *loop, int milliseconds);
/* Both do nothing for a descriptor of -1. */
void watch(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner);
void watch_with(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner,
                void *token);
/* Stops watching `*fd`, closes it and sets it to -1. It does nothing if it is -1 already. */
void unwatch_and_close(struct loop *loop, int *fd);
void set_nonblocking(int fd);
/* Returns the old limit, for children. */
struct rlimit raise_file_limit(void);

/* Blocks the signals of a list that ends with 0, and returns a descriptor that reports them. */
int catch_signals(const int *signals);
/* A child calls this before exec. */
void restore_signals(void);
/* Returns the file that a task would run for that name if it started in `directory`, or here if
 * that is "". The caller frees it. If there is none, it returns NULL and sets errno. */
char *program_find(const char *directory, const char *path, const char *name);
/* Execs a program from PATH. */
_Noreturn void execute(char *const *command);

#endif
