#include "status/jobs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/id.h"
#include "api/key.h"
#include "base/run_folder.h"
#include "base/user.h"
#include "link/observer.h"

static int add_address(struct pool *pool, struct job *job, const char *address,
                       convene_error *error) {
    if (job->count == MEMBERS_TRIED) return CONVENE_OK;
    job->addresses[job->count] = pool_strdup(pool, address);
    if (!job->addresses[job->count]) return error_no_memory(error);
    job->count++;
    return CONVENE_OK;
}

/* Failures come in runs of ranks, so a long list is sampled evenly. */
static int add_list(struct pool *pool, struct job *job, const char *text, convene_error *error) {
    struct hostlist *list;
    int status = hostlist_parse_addresses(pool, text, CONVENE_MEMBERS_MAX, &list, error);
    int count = status == CONVENE_OK ? hostlist_count(list) : 0;
    for (int i = 0; i < count && status == CONVENE_OK; i += (count - 1) / MEMBERS_TRIED + 1) {
        char address[CONVENE_ADDRESS_MAX];
        struct text line = text_in(address, sizeof address);
        hostlist_nth(list, i, &line);
        status = add_address(pool, job, address, error);
    }
    hostlist_free(list);
    return status;
}

/* Fills in only the keys of `settings`, and the root of an id. */
static int load_keys(struct pool *pool, const convene_config *config, struct settings *settings,
                     convene_error *error) {
    char name[64];
    const char *path = config->texts[SETTING_KEY_FILE], *id = config->texts[SETTING_ID];
    if (path) return keys_from_file(pool, path, &settings->keys, error);
    if (id && !value_is(value_of(id), "new"))
        return id_apply(settings, id, name, sizeof name, error);
    settings->keys.count = config->key_state == KEY_GIVEN;
    memcpy(settings->keys.keys[0], config->key, KEY_SIZE);
    return CONVENE_OK;
}

int jobs_from_settings(struct pool *pool, const convene_config *config, const char *list,
                       struct job **jobs, convene_error *error) {
    struct settings settings = {.rank = 1};
    int status = load_keys(pool, config, &settings, error);
    if (!list && *settings.origin.root) list = settings.origin.root;
    if (!list) list = config->texts[SETTING_ROOT];
    if (!list) list = config->texts[SETTING_PEERS];
    if (status != CONVENE_OK || !list) return status;
    struct job *job = pool_zalloc(pool, sizeof *job);
    if (!job) return error_no_memory(error);
    LL_APPEND(*jobs, job);
    if (!observer_keys(&settings.keys, &job->keys)) return error_no_memory(error);
    return add_list(pool, job, list, error);
}

static bool is_own(int fd, mode_t type) {
    struct stat facts;
    return fstat(fd, &facts) == 0 && (facts.st_mode & S_IFMT) == type &&
           user_is(facts.st_uid, geteuid());
}

/* Also returns false for a file that is still being written. */
static bool read_listing(int folder, const char *name, struct listing *listing) {
    unsigned char bytes[2 * sizeof *listing];
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) return false;
    ssize_t size = is_own(fd, S_IFREG) ? read(fd, bytes, sizeof bytes) : -1;
    close(fd);
    return size > 0 && wire_decode(NULL, CONVENE_MEMBERS_MAX, wire_bytes(bytes, (size_t)size),
                                   wire_listing, listing) == CONVENE_OK;
}

static bool is_same_job(const struct listing *one, const struct listing *other) {
    return one->size == other->size && strcmp(one->job, other->job) == 0 &&
           memcmp(one->keys[0], other->keys[0], KEY_SIZE) == 0;
}

/* The lowest rank is tried first, since it has the links that an inspection needs. */
static int add_member(struct pool *pool, const struct listing *listing, struct job **jobs,
                      convene_error *error) {
    struct job *job = *jobs;
    while (job && !is_same_job(&job->listing, listing)) job = job->next;
    if (!job) {
        job = pool_zalloc(pool, sizeof *job);
        if (!job) return error_no_memory(error);
        job->listing = *listing;
        job->keys.count = listing->key_count;
        memcpy(job->keys.keys, listing->keys, sizeof listing->keys);
        LL_APPEND(*jobs, job);
    }
    bool is_lowest = listing->rank < job->listing.rank;
    if (is_lowest && job->count == MEMBERS_TRIED) pool_free(job->addresses[--job->count]);
    int status = add_address(pool, job, listing->address, error);
    if (status != CONVENE_OK || !is_lowest) return status;
    char *lowest = job->addresses[job->count - 1];
    job->addresses[job->count - 1] = job->addresses[0];
    job->addresses[0] = lowest;
    job->listing = *listing;
    return CONVENE_OK;
}

static bool begins_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Closes the folder. */
static int add_members(struct pool *pool, DIR *folder, struct job **jobs, convene_error *error) {
    int status = CONVENE_OK;
    for (struct dirent *entry; status == CONVENE_OK && (entry = readdir(folder));) {
        struct listing listing = {0};
        if (begins_with(entry->d_name, LISTING_PREFIX) &&
            read_listing(dirfd(folder), entry->d_name, &listing))
            status = add_member(pool, &listing, jobs, error);
    }
    closedir(folder);
    return status;
}

int jobs_from_folder(struct pool *pool, const char *folder, struct job **jobs,
                     convene_error *error) {
    DIR *entries = opendir(folder);
    if (!entries) return error_set_errno(error, CONVENE_ESYSTEM, errno, "cannot read %s", folder);
    return add_members(pool, entries, jobs, error);
}

static int search_place(struct pool *pool, const char *place, struct job **jobs,
                        convene_error *error) {
    DIR *entries = opendir(place);
    if (!entries) return CONVENE_OK;
    int status = CONVENE_OK;
    for (struct dirent *entry; status == CONVENE_OK && (entry = readdir(entries));) {
        if (!begins_with(entry->d_name, RUN_FOLDER_PREFIX)) continue;
        int fd = openat(dirfd(entries), entry->d_name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        DIR *folder = fd >= 0 && is_own(fd, S_IFDIR) ? fdopendir(fd) : NULL;
        if (folder)
            status = add_members(pool, folder, jobs, error);
        else if (fd >= 0)
            close(fd);
    }
    closedir(entries);
    return status;
}

int jobs_from_launchers(struct pool *pool, struct job **jobs, convene_error *error) {
    int status = CONVENE_OK;
    for (int i = 0; i < RUN_FOLDER_PLACES && status == CONVENE_OK; i++) {
        const char *place = run_folder_place(i), *before = i ? run_folder_place(i - 1) : NULL;
        if (place && (!before || strcmp(place, before) != 0))
            status = search_place(pool, place, jobs, error);
    }
    return status;
}

void jobs_free(struct job *jobs) {
    for (struct job *job; (job = jobs); pool_free(job)) {
        jobs = job->next;
        for (int i = 0; i < job->count; i++) pool_free(job->addresses[i]);
        slice_drop(&job->document);
    }
}
