#include "api/key.h"

#include <ctype.h>
#include <sodium.h>
#include <sys/stat.h>

#include "api/setting_table.h"
#include "base/textfile.h"
#include "base/util.h"
#include "engine/settings.h"

void key_from_text(const char *text, size_t size, unsigned char *key) {
    bool is_hex = true;
    for (size_t i = 0; i < size; i++) is_hex &= isxdigit((unsigned char)text[i]) != 0;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, SETTINGS_KEY_SIZE);
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)(is_hex ? text[i] | 0x20 : text[i]);
        crypto_generichash_update(&state, &c, 1);
    }
    crypto_generichash_final(&state, key, SETTINGS_KEY_SIZE);
    sodium_memzero(&state, sizeof state);
}

static int read_key(struct textfile *file, unsigned char *key, convene_error *error) {
    if (textfile_is_binary(file)) {
        crypto_generichash(key, SETTINGS_KEY_SIZE, (unsigned char *)file->data, file->size, NULL,
                           0);
        return CONVENE_OK;
    }
    const char *line = textfile_next(file);
    if (!line) return error_set(error, CONVENE_EINVAL, "%s holds no key", file->name);
    if (value_is(value_of(line), "none"))
        error_set(error, CONVENE_EINVAL, "only the setting key can turn the key off");
    else if (textfile_next(file))
        error_set(error, CONVENE_EINVAL, "a second line of text; the key must stand on one");
    else {
        key_from_text(line, strlen(line), key);
        return CONVENE_OK;
    }
    return textfile_blame(file, CONVENE_EINVAL, error);
}

static int refuse_if_public(const struct textfile *file, convene_error *error) {
    if (!S_ISREG(file->mode) || !(file->mode & (S_IROTH | S_IWOTH))) return CONVENE_OK;
    return error_set(error, CONVENE_EINVAL,
                     "every user may %s the key (mode %04o); run: chmod o-rwx %s",
                     file->mode & S_IROTH ? "read" : "replace", file->mode & ALLPERMS, file->name);
}

int key_from_file(struct pool *pool, const char *path, unsigned char *key, convene_error *error) {
    struct textfile file;
    int status = textfile_open(&file, pool, path, 64 * KIB, error);
    if (status == CONVENE_OK) status = refuse_if_public(&file, error);
    if (status == CONVENE_OK) status = read_key(&file, key, error);
    textfile_close(&file);
    return status;
}
