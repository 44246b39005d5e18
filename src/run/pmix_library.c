#include "run/pmix_library.h"

#include <stdlib.h>

#include "run/elf.h"

/* libpmix 5.0.0 is libpmix.so.2.13.0. */
enum { FIRST_MINOR = 13 };

static bool has_new_libpmix(const char *folder) {
    static const char start[] = "libpmix.so.2.";
    char *link = format_text("%s/libpmix.so.2", folder), *file = realpath(link, NULL);
    bool is_new = file && strncmp(basename(file), start, strlen(start)) == 0 &&
                  strtol(basename(file) + strlen(start), NULL, 10) >= FIRST_MINOR;
    free(file);
    free(link);
    return is_new;
}

/* `origin` is the folder of the file. */
static char *search(const struct strings *folders, const char *origin) {
    for (int i = 0; i < folders->count; i++) {
        const char *name = folders->items[i];
        size_t skipped = strncmp(name, "$ORIGIN", 7) == 0     ? 7
                         : strncmp(name, "${ORIGIN}", 9) == 0 ? 9
                                                              : 0;
        char *folder = format_text("%s%s", skipped ? origin : "", name + skipped);
        if (*folder == '/' && has_new_libpmix(folder)) return folder;
        free(folder);
    }
    return NULL;
}

char *pmix_library_folder(const struct job *job) {
    struct strings files = {0}, launcher = {0};
    for (const struct app *app = job->apps; app < job->apps + job->app_count; app++)
        elf_find_programs(app->directory, &app->command, &files);
    strings_add(&launcher, "prte");
    elf_find_programs("", &launcher, &files);
    char *found = NULL;
    for (int i = 0; i < files.count && !found; i++) {
        struct strings folders = {0};
        elf_run_path(files.items[i], &folders);
        *strrchr(files.items[i], '/') = '\0';
        found = search(&folders, files.items[i]);
        strings_clear(&folders);
    }
    strings_clear(&launcher);
    strings_clear(&files);
    return found;
}
