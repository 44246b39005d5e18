#include "run/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/amount.h"
#include "base/util.h"

void die(int status, const char *format, ...) {
    char line[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    char shown[sizeof line];
    error_printable(shown, sizeof shown, line, strlen(line));
    fprintf(stderr, "convene-run: %s\n", shown);
    _exit(status);
}

void *must(void *memory) {
    if (!memory) die(STATUS_LAUNCHER, "out of memory");
    return memory;
}

static __attribute__((format(printf, 1, 0))) char *format_list(const char *format, va_list args) {
    char *text;
    return must(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = format_list(format, args);
    va_end(args);
    return text;
}

char *format_ranks(const struct rankset *ranks) {
    size_t capacity = 20 * (size_t)ranks->length + 1;
    struct text text = text_in(must(ranks->failed ? NULL : malloc(capacity)), capacity);
    rankset_format(ranks, INT_MAX, &text);
    return text.data;
}

bool parse_number(const char *text, int least, int most, int *number) {
    int64_t value;
    if (!parse_count(text, &value) || value < least || value > most) return false;
    *number = (int)value;
    return true;
}

int count_of(const char *option, const char *text) {
    int count;
    if (!parse_number(text, 1, CONVENE_MEMBERS_MAX, &count))
        die(STATUS_USAGE, "%s takes a number from 1 to %d, not '%s'", option, CONVENE_MEMBERS_MAX,
            text);
    return count;
}

const char *own_host_name(void) {
    static struct utsname system;
    if (!*system.nodename) uname(&system);
    return system.nodename;
}

static void append(struct strings *list, char *text) {
    size_t count = (size_t)list->count++;
    if ((count & (count + 1)) == 0)
        list->items = must(reallocarray(list->items, 2 * (count + 1), sizeof *list->items));
    list->items[count] = text;
    list->items[count + 1] = NULL;
}

void strings_add(struct strings *list, const char *format, ...) {
    va_list args;
    va_start(args, format);
    append(list, format_list(format, args));
    va_end(args);
}

void strings_add_all(struct strings *list, const struct strings *more) {
    for (int i = 0; i < more->count; i++) append(list, must(strdup(more->items[i])));
}

void strings_split(struct strings *list, const char *text, const char *separators) {
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        append(list, must(strndup(text, length)));
        text += length;
    }
}

bool begins_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0) prefixes++;
    return *prefixes;
}

void strings_clear(struct strings *list) {
    for (int i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

static char **find_variable(const struct strings *list, const char *name) {
    size_t length = strcspn(name, "=");
    for (int i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return &list->items[i];
    return NULL;
}

void environment_put(struct strings *list, const char *assignment) {
    char *copy = must(strdup(assignment));
    char **slot = find_variable(list, assignment);
    if (slot) {
        free(*slot);
        *slot = copy;
    } else {
        append(list, copy);
    }
}

static void put_value(struct strings *list, const char *name, char *value) {
    char *assignment = format_text("%s=%s", name, value);
    environment_put(list, assignment);
    free(assignment);
    free(value);
}

void environment_set(struct strings *list, const char *name, const char *format, ...) {
    va_list args;
    va_start(args, format);
    put_value(list, name, format_list(format, args));
    va_end(args);
}

void environment_default(struct strings *list, const char *name, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!find_variable(list, name)) put_value(list, name, format_list(format, args));
    va_end(args);
}

void environment_put_all(struct strings *list, const struct strings *more) {
    for (int i = 0; i < more->count; i++) environment_put(list, more->items[i]);
}

void environment_unset(struct strings *list, const char *name) {
    char **slot = find_variable(list, name);
    if (!slot) return;
    free(*slot);
    memmove(slot, slot + 1, (size_t)(list->items + list->count-- - slot) * sizeof *slot);
}

const char *environment_get(const struct strings *list, const char *name) {
    char **slot = find_variable(list, name);
    return slot ? strchr(*slot, '=') + 1 : NULL;
}

struct strings environment_of_process(void) {
    struct strings list = {0};
    for (char **variable = environ; *variable; variable++)
        if (strchr(*variable, '=')) strings_add(&list, "%s", *variable);
    return list;
}

void environment_adopt(const struct strings *list) {
    static struct strings own;
    static char *none[1];
    strings_clear(&own);
    strings_add_all(&own, list);
    environ = own.count ? own.items : none;
}

int open_member(convene_config *config, const struct setting *settings, convene_context **context,
                convene_error *error) {
    int status = CONVENE_OK;
    for (; status == CONVENE_OK && settings->key; settings++)
        if (settings->value && *settings->value)
            status = convene_config_set(config, settings->key, settings->value, error);
    if (status == CONVENE_OK) status = convene_open(config, context, error);
    convene_config_free(config);
    return status;
}

struct pool *open_pool(void) {
    return must(pool_new(NULL, 4 * MIB));
}

void open_loop(struct loop *loop) {
    convene_error error;
    if (loop_open(loop, &(struct platform){0}, open_pool(), &error) != CONVENE_OK)
        die(STATUS_LAUNCHER, "%s", error.text);
}

void turn_loop(struct loop *loop, int milliseconds) {
    int64_t due = timers_next(&loop->timers);
    if (due != INT64_MAX) {
        int64_t left = (MAX(due - loop_tick(loop), 0) + MILLISECOND - 1) / MILLISECOND;
        if (milliseconds < 0 || left < milliseconds) milliseconds = (int)MIN(left, INT_MAX);
    }
    loop_poll(loop, milliseconds);
    timers_fire(&loop->timers, loop->now, INT_MAX);
}

void watch(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner) {
    watch_with(loop, fd, events, ready, owner, NULL);
}

void watch_with(struct loop *loop, int fd, unsigned events, loop_ready_fn *ready, void *owner,
                void *token) {
    if (fd >= 0 && loop_watch(loop, fd, events, ready, owner, token) != CONVENE_OK)
        die(STATUS_LAUNCHER, "cannot watch a descriptor: %s", strerror(errno));
}

void unwatch_and_close(struct loop *loop, int *fd) {
    if (*fd < 0) return;
    loop_watch(loop, *fd, 0, NULL, NULL, NULL);
    close(*fd);
    *fd = -1;
}

void set_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

struct rlimit raise_file_limit(void) {
    struct rlimit old;
    getrlimit(RLIMIT_NOFILE, &old);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){old.rlim_max, old.rlim_max});
    return old;
}

int catch_signals(const int *signals) {
    sigset_t set;
    sigemptyset(&set);
    while (*signals) sigaddset(&set, *signals++);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0) die(STATUS_LAUNCHER, "cannot catch signals: %s", strerror(errno));
    return fd;
}

void restore_signals(void) {
    /* A shell ignores the first two for what it runs in the background. */
    static const int ignored[] = {SIGINT, SIGQUIT, SIGPIPE, SIGTTIN};
    for (size_t i = 0; i < LENGTH_OF(ignored); i++) signal(ignored[i], SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void execute(char *const *command) {
    execvp(command[0], command);
    die(STATUS_NOT_FOUND, "cannot run %s: %s", command[0], strerror(errno));
}

char *program_find(const char *directory, const char *path, const char *name) {
    struct strings files = {0}, folders = {0};
    if (path && !strchr(name, '/')) strings_split(&folders, path, ":");
    for (int i = 0; i < folders.count; i++) strings_add(&files, "%s/%s", folders.items[i], name);
    strings_add(&files, "%s", name);
    char *found = NULL;
    int number = 0;
    for (int i = 0; i < files.count; i++) {
        bool is_relative = *files.items[i] != '/' && *directory;
        found = is_relative ? format_text("%s/%s", directory, files.items[i])
                            : format_text("%s", files.items[i]);
        if (access(found, X_OK) == 0) break;
        number = errno;
        free(found);
        found = NULL;
    }
    strings_clear(&files);
    strings_clear(&folders);
    errno = number;
    return found;
}
