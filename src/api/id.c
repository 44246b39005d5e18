#include "api/id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "api/setting_table.h"
#include "base/codec.h"
#include "base/hex.h"
#include "base/util.h"
#include "engine/lock.h"

/* The check digits reveal an id that was cut short or changed on its way. */
enum { CHECK_DIGITS = 4, AT_SIGN = CHECK_DIGITS + 2 * ID_SECRET_SIZE, ROOT_AT = AT_SIGN + 1 };

static void write_check(char check[CHECK_DIGITS + 1], const char *id) {
    snprintf(check, CHECK_DIGITS + 1, "%04x", (unsigned)(hash_text(id + CHECK_DIGITS) & 0xffff));
}

int id_parse(const char *text, unsigned char secret[ID_SECRET_SIZE], char root[CONVENE_ID_SIZE],
             convene_error *error) {
    size_t length = strlen(text);
    char check[CHECK_DIGITS + 1];
    if (length <= ROOT_AT || length >= CONVENE_ID_SIZE || text[AT_SIGN] != '@' ||
        !hex_read(secret, text + CHECK_DIGITS, ID_SECRET_SIZE))
        return error_set(error, CONVENE_EINVAL, "id: expected new, or what convene_id gave");
    write_check(check, text);
    if (memcmp(check, text, CHECK_DIGITS) != 0)
        return error_set(error, CONVENE_EINVAL, "id: it was cut short or changed on its way");
    if (root) memcpy(root, text + ROOT_AT, length - ROOT_AT + 1);
    return CONVENE_OK;
}

static int make_secret(struct settings *settings, convene_error *error) {
    const struct platform *platform = &settings->platform;
    if (platform->random)
        platform->random(settings->id_secret, ID_SECRET_SIZE, platform->random_arg);
    else if (getrandom(settings->id_secret, ID_SECRET_SIZE, 0) != ID_SECRET_SIZE)
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot get random bytes");
    return CONVENE_OK;
}

int id_apply(struct settings *settings, const char *text, char *job, size_t capacity,
             convene_error *error) {
    bool is_new = value_is(value_of(text), "new");
    if (is_new != (settings->rank == 0))
        return error_set(error, CONVENE_EINVAL,
                         "id: this is rank %d; rank 0 sets id=new, and the others set what "
                         "convene_id gives there",
                         settings->rank);
    int status = is_new ? make_secret(settings, error)
                        : id_parse(text, settings->id_secret, settings->origin.root, error);
    if (status != CONVENE_OK) return status;
    unsigned char name[KEY_SIZE];
    if (!sha256(settings->keys.keys[0], settings->id_secret, ID_SECRET_SIZE) ||
        !hmac_sha256(name, settings->keys.keys[0], "job", 3))
        return error_no_memory(error);
    settings->keys.count = 1;
    snprintf(job, capacity, "id-%016" PRIx64, load64(name));
    return CONVENE_OK;
}

/* A list is cut at a comma, which keeps the best addresses. The address of a host's own transport
 * cannot be cut. */
static size_t length_that_fits(const struct settings *settings, const char *root) {
    size_t room = CONVENE_ID_SIZE - 1 - ROOT_AT;
    if (strlen(root) <= room) return strlen(root);
    const char *comma = settings->transport.size ? NULL : memrchr(root, ',', room + 1);
    return comma ? (size_t)(comma - root) : 0;
}

int convene_id(const convene_context *context, char id[CONVENE_ID_SIZE]) {
    LOCK(context);
    if (!context || !id) return CONVENE_EINVAL;
    const struct settings *settings = &context->settings;
    memset(id, 0, CONVENE_ID_SIZE);
    if (settings->source != WIREUP_SOURCE || settings->origin.kind != SOURCE_ID)
        return CONVENE_EINVAL;
    if (!*convene_address(context)) return CONVENE_ECLOSED;
    const char *root = settings->rank ? settings->origin.root : convene_address(context);
    size_t length = length_that_fits(settings, root);
    if (!length) return CONVENE_ELIMIT;
    char check[CHECK_DIGITS + 1];
    hex_write(id + CHECK_DIGITS, settings->id_secret, ID_SECRET_SIZE);
    id[AT_SIGN] = '@';
    memcpy(id + ROOT_AT, root, length);
    write_check(check, id);
    memcpy(id, check, CHECK_DIGITS);
    return CONVENE_OK;
}
