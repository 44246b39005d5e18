/* Writes the file in `status_dir` by which convene-status finds this member. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/context.h"
#include "link/observer.h"
#include "wire/inspect.h"

static bool encode(const convene_context *context, const char *address, struct writer *writer) {
    struct keyring keys = {0};
    struct listing listing = {.rank = context->settings.rank, .size = context->settings.size};
    bool has_keys = observer_keys(context->links.keys, &keys);
    listing.key_count = (uint8_t)keys.count;
    memcpy(listing.keys, keys.keys, sizeof keys.keys);
    snprintf(listing.job, sizeof listing.job, "%s", context->settings.job);
    snprintf(listing.program, sizeof listing.program, "%s", program_invocation_short_name);
    snprintf(listing.address, sizeof listing.address, "%s", address);
    wire_encode(writer, wire_listing, &listing);
    explicit_bzero(&keys, sizeof keys);
    explicit_bzero(&listing, sizeof listing);
    return has_keys && !writer->failed;
}

/* Only its owner can read the file. Returns an errno. */
static int write_file(char *path, convene_slice bytes) {
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) return errno;
    ssize_t written = write(fd, bytes.data, bytes.size);
    int cause = written < 0 ? errno : (size_t)written < bytes.size ? ENOSPC : 0;
    close(fd);
    if (cause) unlink(path);
    return cause;
}

void listing_write(convene_context *context) {
    const struct settings *settings = &context->settings;
    if (context->listing.is_settled || !context->links.keys) return;
    const char *folder = settings->text_of(settings, "status_dir");
    const char *address = links_address(&context->links, ROUTE_BASE);
    context->listing.is_settled = !folder || settings->transport.size || *address;
    if (!folder || settings->transport.size || !*address) return;

    char path[PATH_MAX + 16];
    struct writer writer = {.pool = context_pool(context)};
    snprintf(path, sizeof path, "%s/" LISTING_PREFIX "XXXXXX", folder);
    int cause = encode(context, address, &writer) ? write_file(path, writer.bytes) : ENOMEM;
    if (writer.bytes.size) explicit_bzero(writer.bytes.data, writer.bytes.size);
    slice_drop(&writer.bytes);
    if (cause) {
        convene_error error;
        error_set_errno(&error, CONVENE_ESYSTEM, cause, "status_dir: cannot write in %s", folder);
        loop_log(&context->loop, CONVENE_LOG_WARNING, "%s", error.text);
        return;
    }
    context->listing.path = pool_strdup(writer.pool, path);
    if (!context->listing.path) unlink(path);
}

void listing_remove(convene_context *context) {
    if (context->listing.path) unlink(context->listing.path);
    pool_free(context->listing.path);
    context->listing.path = NULL;
}
