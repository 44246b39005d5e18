#include "run/elf.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

enum { WORDS_MAX = 16 };
#define SECTION_MAX (64 * MIB)

/* This holds the dynamic section and its strings. A NUL follows each of the two. */
struct dynamic {
    ElfW(Dyn) * entries;
    char *texts;
    size_t count, size;
};

static bool read_at(int fd, void *into, size_t size, uint64_t offset) {
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool read_header(int fd, const ElfW(Ehdr) * file, size_t index, ElfW(Shdr) * section) {
    return index < file->e_shnum &&
           read_at(fd, section, sizeof *section, file->e_shoff + index * sizeof *section);
}

static void *read_section(int fd, const ElfW(Shdr) * section) {
    void *bytes = section->sh_size < SECTION_MAX ? must(calloc(section->sh_size + 1, 1)) : NULL;
    if (bytes && read_at(fd, bytes, section->sh_size, section->sh_offset)) return bytes;
    free(bytes);
    return NULL;
}

static bool find_sections(int fd, ElfW(Shdr) * entries, ElfW(Shdr) * texts) {
    ElfW(Ehdr) file;
    if (!read_at(fd, &file, sizeof file, 0) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 ||
        file.e_shentsize != sizeof *entries)
        return false;
    for (size_t i = 0; read_header(fd, &file, i, entries); i++)
        if (entries->sh_type == SHT_DYNAMIC) return read_header(fd, &file, entries->sh_link, texts);
    return false;
}

/* The caller frees both parts. */
static struct dynamic read_dynamic(const char *file) {
    struct dynamic dynamic = {0};
    int fd = open(file, O_RDONLY | O_CLOEXEC);
    ElfW(Shdr) entries, texts;
    if (fd >= 0 && find_sections(fd, &entries, &texts)) {
        dynamic.entries = read_section(fd, &entries);
        dynamic.texts = read_section(fd, &texts);
        dynamic.count = dynamic.entries ? entries.sh_size / sizeof *dynamic.entries : 0;
        dynamic.size = dynamic.texts ? texts.sh_size : 0;
    }
    if (fd >= 0) close(fd);
    return dynamic;
}

void elf_find_programs(const char *directory, const struct strings *command,
                       struct strings *files) {
    for (int i = 0; i < command->count && i < WORDS_MAX; i++) {
        const char *word = command->items[i];
        char *found = *word == '-' ? NULL : program_find(directory, getenv("PATH"), word);
        char *file = found ? realpath(found, NULL) : NULL;
        struct stat status;
        if (file && stat(file, &status) == 0 && S_ISREG(status.st_mode))
            strings_add(files, "%s", file);
        free(file);
        free(found);
    }
}

void elf_run_path(const char *file, struct strings *folders) {
    struct dynamic dynamic = read_dynamic(file);
    for (size_t i = 0; i < dynamic.count; i++) {
        ElfW(Dyn) entry = dynamic.entries[i];
        if ((entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH) &&
            entry.d_un.d_val < dynamic.size)
            strings_split(folders, dynamic.texts + entry.d_un.d_val, ":");
    }
    free(dynamic.entries);
    free(dynamic.texts);
}

bool elf_mentions(const char *file, const char *text) {
    struct dynamic dynamic = read_dynamic(file);
    bool found = false;
    for (size_t at = 0; at < dynamic.size && !found; at += strlen(dynamic.texts + at) + 1)
        found = strcasestr(dynamic.texts + at, text);
    free(dynamic.entries);
    free(dynamic.texts);
    return found;
}
