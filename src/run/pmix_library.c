#include "run/pmix_library.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Wrappers and interpreters come early in a command. */
enum { WORDS_MAX = 16, RUN_PATH_MAX = 65536 };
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

static bool read_at(int fd, void *into, size_t size, uint64_t offset) {
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool read_section(int fd, const ElfW(Ehdr) * file, size_t index, ElfW(Shdr) * section) {
    return index < file->e_shnum &&
           read_at(fd, section, sizeof *section, file->e_shoff + index * sizeof *section);
}

/* Adds the folders of an ELF file's DT_RPATH or DT_RUNPATH, as they are written. */
static void read_run_path(int fd, struct strings *folders) {
    ElfW(Ehdr) file;
    ElfW(Shdr) dynamic = {0}, texts;
    if (!read_at(fd, &file, sizeof file, 0) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 ||
        file.e_shentsize != sizeof dynamic)
        return;
    for (size_t i = 0; dynamic.sh_type != SHT_DYNAMIC; i++)
        if (!read_section(fd, &file, i, &dynamic)) return;
    if (!read_section(fd, &file, dynamic.sh_link, &texts)) return;
    ElfW(Dyn) entry;
    for (uint64_t at = dynamic.sh_offset; read_at(fd, &entry, sizeof entry, at) && entry.d_tag;
         at += sizeof entry) {
        if (entry.d_tag != DT_RPATH && entry.d_tag != DT_RUNPATH) continue;
        char *text = must(calloc(RUN_PATH_MAX + 1, 1));
        if (pread(fd, text, RUN_PATH_MAX, (off_t)(texts.sh_offset + entry.d_un.d_val)) > 0)
            strings_split(folders, text, ":");
        free(text);
        return;
    }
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

static char *search_program(const char *name) {
    char *file = realpath(name, NULL), *found = NULL;
    struct stat status;
    int fd = file && stat(file, &status) == 0 && S_ISREG(status.st_mode)
                 ? open(file, O_RDONLY | O_CLOEXEC)
                 : -1;
    if (fd >= 0) {
        struct strings folders = {0};
        read_run_path(fd, &folders);
        *strrchr(file, '/') = '\0';
        found = search(&folders, file);
        strings_clear(&folders);
        close(fd);
    }
    free(file);
    return found;
}

static char *search_word(const char *directory, const char *word) {
    char *file = program_find(directory, getenv("PATH"), word);
    char *found = file ? search_program(file) : NULL;
    free(file);
    return found;
}

char *pmix_library_folder(const struct job *job) {
    char *found = NULL;
    for (const struct app *app = job->apps; app < job->apps + job->app_count && !found; app++)
        for (int i = 0; i < app->command.count && i < WORDS_MAX && !found; i++)
            if (*app->command.items[i] != '-')
                found = search_word(app->directory, app->command.items[i]);
    return found ? found : search_word("", "prte");
}
