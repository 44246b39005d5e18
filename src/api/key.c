#include "api/key.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/setting_table.h"
#include "base/textfile.h"
#include "base/util.h"

static int hash(const void *secret, size_t size, unsigned char *key, convene_error *error) {
    if (sha256(key, secret, size)) return CONVENE_OK;
    return error_set(error, CONVENE_ESYSTEM, "libcrypto has no SHA-256, or no memory for it");
}

int key_from_text(const char *text, size_t size, unsigned char key[KEY_SIZE],
                  convene_error *error) {
    for (size_t i = 0; i < size; i++)
        if (!isxdigit((unsigned char)text[i])) return hash(text, size, key, error);
    char *lower = malloc(size + 1);
    if (!lower) return error_no_memory(error);
    for (size_t i = 0; i < size; i++) lower[i] = (char)(text[i] | 0x20);
    int status = hash(lower, size, key, error);
    explicit_bzero(lower, size);
    free(lower);
    return status;
}

/* base64 and openssl wrap a long key at these widths. Its short last line would be a weak second
 * key. */
static bool is_wrapped(size_t previous, size_t length) {
    return (previous == 64 || previous == 76) && length < 16;
}

static int read_keys(struct textfile *file, struct keyring *keys, convene_error *error) {
    keys->count = 0;
    if (textfile_is_binary(file))
        return hash(file->data, file->size, keys->keys[keys->count++], error);
    size_t previous = 0;
    for (const char *line; (line = textfile_next(file)); previous = strlen(line)) {
        int status = CONVENE_EINVAL;
        if (value_is(value_of(line), "none"))
            error_set(error, status, "only the setting key can turn the key off");
        else if (keys->count == KEYS_MAX)
            error_set(error, status,
                      "a third line of text; there may be two keys, each on one line");
        else if (is_wrapped(previous, strlen(line)))
            error_set(error, status, "this looks like the end of a key; it must stand on one line");
        else
            status = key_from_text(line, strlen(line), keys->keys[keys->count++], error);
        if (status != CONVENE_OK) return textfile_blame(file, status, error);
    }
    return keys->count ? CONVENE_OK
                       : error_set(error, CONVENE_EINVAL, "%s holds no key", file->name);
}

static int refuse_if_public(const struct textfile *file, convene_error *error) {
    if (!S_ISREG(file->mode) || !(file->mode & (S_IROTH | S_IWOTH))) return CONVENE_OK;
    return error_set(error, CONVENE_EINVAL,
                     "every user may %s the key (mode %04o); run: chmod o-rwx %s",
                     file->mode & S_IROTH ? "read" : "replace", file->mode & ALLPERMS, file->name);
}

int keys_from_file(struct pool *pool, const char *path, struct keyring *keys,
                   convene_error *error) {
    struct textfile file;
    int status = textfile_open(&file, pool, path, 64 * KIB, error);
    if (status == CONVENE_OK) status = refuse_if_public(&file, error);
    if (status == CONVENE_OK) status = read_keys(&file, keys, error);
    textfile_close(&file);
    return status;
}
