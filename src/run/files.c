#include "run/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"

/* The letters are MPICH's, and %R is the rank with as many digits as the highest has. */
char *file_pattern(const char *option, const char *text) {
    for (const char *at = text; (at = strchr(at, '%')); at += 2)
        if (!at[1] || !strchr("rRhpg%", at[1]))
            die(STATUS_USAGE, "%s: '%.2s' is unknown; %%r is the rank and %%h the host", option,
                at);
    return must(strdup(text));
}

void file_names_in_folder(struct file_names *names, const char *text) {
    const char *colon = strrchr(text, ':');
    names->copies = !colon || strcmp(colon, ":nocopy") != 0;
    names->makes_folders = true;
    struct queue folder = {0};
    for (const char *at = text; *at && (names->copies || at < colon); at++)
        queue_add(&folder, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    if (!folder.size) die(STATUS_USAGE, "--output-filename needs a folder");
    for (int i = 0; i < 2; i++)
        names->patterns[i] =
            format_text("%.*s/1/rank.%%R/std%s", (int)folder.size, folder.data, i ? "err" : "out");
    queue_clear(&folder);
}

static void expand(const char *pattern, const struct job *job, int rank, struct text *path) {
    for (const char *at = pattern; *at; at++) {
        switch (*at == '%' ? *++at : '%') {
        case 'r': text_add(path, "%d", rank); break;
        case 'R': text_add(path, "%0*d", snprintf(NULL, 0, "%d", job->tasks - 1), rank); break;
        case 'h': text_add(path, "%s", job->hosts.items[job->node_of[rank]]); break;
        case 'p': text_add(path, "%d", job->node_of[rank]); break;
        case 'g': text_add(path, "0"); break;
        default: text_add(path, "%c", *at);
        }
    }
}

static void make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

int *files_open(const struct file_names *names, int number, const struct job *job) {
    if (!names->patterns[number - 1]) return NULL;
    int *fds = must(calloc((size_t)job->tasks, sizeof *fds));
    char paths[2][PATH_MAX + 1];
    for (int rank = 0; rank < job->tasks; rank++) {
        struct text path = text_in(paths[rank % 2], sizeof *paths);
        expand(names->patterns[number - 1], job, rank, &path);
        if (rank && !strcmp(paths[0], paths[1])) {
            fds[rank] = fds[rank - 1];
            continue;
        }
        if (names->makes_folders) make_folders(path.data);
        fds[rank] = open(path.data, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
        if (fds[rank] < 0)
            die(STATUS_LAUNCHER, "cannot open %s for output: %s", path.data, strerror(errno));
    }
    return fds;
}
