#include "api/user_secret.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/key.h"
#include "base/hex.h"
#include "base/user.h"

static bool write_secret(int fd) {
    unsigned char secret[KEY_SIZE];
    char line[2 * KEY_SIZE + 1];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) return false;
    hex_write(line, secret, sizeof secret);
    line[sizeof line - 1] = '\n';
    bool is_written = write(fd, line, sizeof line) == sizeof line && fsync(fd) == 0;
    explicit_bzero(secret, sizeof secret);
    explicit_bzero(line, sizeof line);
    return is_written;
}

/* All tasks of a first job may get here at once. The file appears whole and only once, since link
 * fails if the name exists, on NFS too. Returns an errno. */
static int make_file(const char *path) {
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0) return errno;
    int cause = write_secret(fd) && (link(draft, path) == 0 || errno == EEXIST) ? 0 : errno;
    close(fd);
    unlink(draft);
    return cause;
}

static int check_private(const char *path, const struct stat *facts, mode_t forbidden,
                         convene_error *error) {
    if (!user_is(facts->st_uid, geteuid()))
        return error_set(error, CONVENE_EINVAL, "%s %s", path,
                         facts->st_uid == geteuid()
                             ? "has an owner whom this user namespace does not map"
                             : "belongs to another user");
    if (facts->st_mode & forbidden)
        return error_set(error, CONVENE_EINVAL, "%s is open to other users; run: chmod go-rwx %s",
                         path, path);
    return CONVENE_OK;
}

/* CONVENE_ESYSTEM means that this place has no secret and cannot take one. */
static int load_from(const char *folder, int (*examine)(const char *, struct stat *),
                     struct pool *pool, unsigned char *secret, convene_error *error) {
    char path[PATH_MAX];
    struct stat facts;
    snprintf(path, sizeof path, "%s/secret", folder);
    if (examine(folder, &facts) != 0 &&
        ((mkdir(folder, 0700) != 0 && errno != EEXIST) || examine(folder, &facts) != 0))
        return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot make %s", folder);
    int status = check_private(folder, &facts, S_IWGRP | S_IWOTH, error);
    if (status != CONVENE_OK) return status;
    int cause = stat(path, &facts) == 0 ? 0 : make_file(path);
    if (cause || stat(path, &facts) != 0)
        return error_set_errno(error, CONVENE_ESYSTEM, cause ? cause : errno, "cannot make %s",
                               path);
    status = check_private(path, &facts, S_IRWXG | S_IRWXO, error);
    struct keyring keys = {0};
    if (status == CONVENE_OK) status = keys_from_file(pool, path, &keys, error);
    memcpy(secret, keys.keys[0], KEY_SIZE);
    explicit_bzero(&keys, sizeof keys);
    return status;
}

int user_secret_load(struct pool *pool, bool is_local, unsigned char secret[KEY_SIZE],
                     convene_error *error) {
    const char *home = secure_getenv("HOME");
    char folder[PATH_MAX - 16];
    convene_error cause;
    int status = error_set(&cause, CONVENE_ESYSTEM, "HOME names no folder");
    if (home && *home == '/' &&
        snprintf(folder, sizeof folder, "%s/.convene", home) < PATH_MAX - 16)
        status = load_from(folder, stat, pool, secret, &cause);
    if (status == CONVENE_ESYSTEM && is_local) {
        snprintf(folder, sizeof folder, "/tmp/.convene-%u", (unsigned)geteuid());
        status = load_from(folder, lstat, pool, secret, &cause);
    }
    if (status == CONVENE_OK) return status;
    char shown[sizeof cause.text];
    error_printable(shown, sizeof shown, cause.text, strlen(cause.text));
    return error_set(error, status,
                     "this launcher carries no key, so set key_file, or mend ~/%s: %s", USER_SECRET,
                     shown);
}
