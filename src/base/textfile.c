#include "base/textfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

enum { DOS_END_OF_FILE = 0x1a };

void textfile_close(struct textfile *file) {
    if (file->data) explicit_bzero(file->data, file->size);
    pool_free(file->data);
    file->data = NULL;
    file->size = file->at = 0;
}

static void replace_data(struct textfile *file, char *data, size_t size) {
    textfile_close(file);
    file->data = data;
    file->size = size;
}

/* The buffer grows, since a pipe tells no size. pool_grow would leave unwiped copies behind. */
static int read_all(struct textfile *file, struct pool *pool, int fd, size_t most,
                    convene_error *error) {
    for (size_t capacity = 0; file->size <= most;) {
        if (file->size == capacity) {
            capacity = MIN(MAX(4 * capacity, KIB - 1), most + 1);
            char *larger = pool_alloc(pool, capacity + 1);
            if (!larger) return error_no_memory(error);
            if (file->size) memcpy(larger, file->data, file->size);
            replace_data(file, larger, file->size);
        }
        ssize_t got = read(fd, file->data + file->size, capacity - file->size);
        if (got == 0) return CONVENE_OK;
        if (got < 0 && errno != EINTR)
            return error_set_errno(error, CONVENE_EINVAL, errno, "cannot read %s", file->name);
        file->size += (size_t)MAX(got, 0);
    }
    return error_set(error, CONVENE_ELIMIT, "%s is larger than %zu bytes", file->name, most);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int convert_utf16(struct textfile *file, struct pool *pool, convene_error *error) {
    size_t high = starts_with(file->data, "\xff\xfe");
    if ((!high && !starts_with(file->data, "\xfe\xff")) || file->size % 2) return CONVENE_OK;
    unsigned char *into = pool_alloc(pool, file->size / 2 * 3);
    if (!into) return error_no_memory(error);
    const unsigned char *from = (const unsigned char *)file->data;
    size_t size = 0;
    for (size_t i = 2; i < file->size; i += 2) {
        unsigned unit = (unsigned)from[i + high] << 8 | from[i + 1 - high];
        if (unit >= 0x800) {
            into[size++] = (unsigned char)(0xe0 | unit >> 12);
            into[size++] = (unsigned char)(0x80 | (unit >> 6 & 0x3f));
        } else if (unit >= 0x80) {
            into[size++] = (unsigned char)(0xc0 | unit >> 6);
        }
        into[size++] = (unsigned char)(unit < 0x80 ? unit : 0x80 | (unit & 0x3f));
    }
    into[size] = '\0';
    replace_data(file, (char *)into, size);
    return CONVENE_OK;
}

int textfile_open(struct textfile *file, struct pool *pool, const char *path, size_t most,
                  convene_error *error) {
    *file = (struct textfile){0};
    error_printable(file->name, sizeof file->name, path, strlen(path));
    int fd;
    do fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    while (fd < 0 && errno == EINTR);
    if (fd < 0) return error_set_errno(error, CONVENE_EINVAL, errno, "cannot open %s", file->name);
    struct stat facts;
    if (fstat(fd, &facts) == 0) file->mode = facts.st_mode;
    int status = read_all(file, pool, fd, most, error);
    close(fd);
    if (status != CONVENE_OK) return status;
    file->data[file->size] = '\0';
    return convert_utf16(file, pool, error);
}

static size_t text_end(const struct textfile *file) {
    return file->size - (file->size && file->data[file->size - 1] == DOS_END_OF_FILE);
}

static bool is_control(unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; }

bool textfile_is_binary(const struct textfile *file) {
    int owed = 0; /* counts the continuation bytes still to come */
    for (size_t i = 0; i < text_end(file); i++) {
        unsigned char c = (unsigned char)file->data[i];
        if (((c & 0xc0) == 0x80) != (owed > 0)) return true;
        if (c > 0xf4 || (is_control(c) && c != '\r' && c != '\n')) return true;
        owed = owed ? owed - 1 : (c >= 0xc0) + (c >= 0xe0) + (c >= 0xf0);
    }
    return owed > 0;
}

/* cat leaves byte order marks in mid-file, and pasting leaves no-break and zero-width spaces. */
static void blank_out_invisibles(char *at) {
    static const char *const invisibles[] = {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b"};
    for (size_t i = 0; i < LENGTH_OF(invisibles); i++)
        if (starts_with(at, invisibles[i])) memset(at, ' ', strlen(invisibles[i]));
}

static char *clean(char *line, size_t size) {
    size_t end = 0;
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)line[i] >= 0xc2) blank_out_invisibles(line + i);
        if (is_control((unsigned char)line[i])) line[i] = '?';
        if (line[i] == '#' && (i == 0 || i > end)) break;
        if (line[i] != ' ' && line[i] != '\t') end = i + 1;
    }
    line[end] = '\0';
    return line + strspn(line, " \t");
}

char *textfile_next(struct textfile *file) {
    for (size_t end = text_end(file); file->at < end;) {
        char *line = file->data + file->at;
        size_t size = 0;
        while (file->at + size < end && line[size] != '\n' && line[size] != '\r') size++;
        file->at += size + 1 + starts_with(line + size, "\r\n");
        file->line++;
        line = clean(line, size);
        if (*line) return line;
    }
    return NULL;
}

int textfile_blame(const struct textfile *file, int status, convene_error *error) {
    if (!error) return status;
    convene_error cause = *error;
    return error_set(error, status, "%s:%d: %s", file->name, file->line, cause.text);
}
