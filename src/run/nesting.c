#include "run/nesting.h"

#include <convene/pmi.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "run/queue.h"

#define ADDED "CONVENE_RUN_ADDED"
#define LINKS "/convene-launchers"

static const char *const launchers[] = {"mpiexec",        "mpirun",       "mpiexec.hydra",
                                        "mpiexec.mpich",  "mpirun.mpich", "mpiexec.openmpi",
                                        "mpirun.openmpi", "orterun",      "prterun",
                                        "oshrun",         "srun",         "sbatch",
                                        "salloc",         "torchrun"};

/* Slurm's step variables stay, since tasks do run in that step, and a nested srun needs the kind of
 * MPI that the user chose. */
static bool tells_place(const char *variable) {
    return begins_with_any(variable, (const char *[]){"CONVENE_JOB=", NULL}) ||
           (convene_pmi_withholds(variable) &&
            !begins_with_any(variable, (const char *[]){"SLURM_STEP", "SLURM_MPI_TYPE=", NULL}));
}

/* Users set some of these too, so they are removed only if the variable `mark` shows that a
 * launcher set them. */
static void forget_marked(struct strings *environment, const char *mark,
                          const char *const *prefixes) {
    if (!environment_get(environment, mark)) return;
    for (int i = environment->count; i-- > 0;)
        if (begins_with_any(environment->items[i], prefixes))
            environment_unset(environment, environment->items[i]);
}

static void forget_ours(struct strings *environment) {
    const char *added = environment_get(environment, ADDED);
    if (!added) return;
    struct strings names = {0};
    strings_split(&names, added, ",");
    for (int i = 0; i < names.count; i++) environment_unset(environment, names.items[i]);
    strings_clear(&names);
    environment_unset(environment, ADDED);
}

/* The task may have put more folders before the links. */
static void forget_links(struct strings *environment) {
    const char *path = environment_get(environment, "PATH");
    for (const char *end; path && (end = strstr(path, LINKS ":"));) {
        const char *start = end;
        while (start > path && start[-1] != ':') start--;
        environment_set(environment, "PATH", "%.*s%s", (int)(start - path), path,
                        end + strlen(LINKS ":"));
        path = environment_get(environment, "PATH");
    }
}

void nesting_forget(struct strings *environment) {
    forget_ours(environment);
    forget_links(environment);
    forget_marked(environment, "OMPI_COMM_WORLD_RANK",
                  (const char *[]){
                      "OMPI_WORLD_", "OMPI_COMMAND=", "OMPI_ARGV=", "OMPI_FILE_LOCATION=",
                      "OMPI_MCA_pmix=", "OMPI_MCA_num_procs=", "OMPI_MCA_initial_wdir=",
                      "OMPI_MCA_cpu_type=", "OMPI_MCA_mpi_oversubscribe=", "PRTE_LAUNCHED=", NULL});
    forget_marked(environment, "MPI_LOCALRANKID",
                  (const char *[]){"MPIR_CVAR_CH3_INTERFACE_HOSTNAME=", NULL});
    forget_marked(environment, "TORCHELASTIC_RUN_ID",
                  (const char *[]){"TORCHELASTIC_", "ROLE_",
                                   "GROUP_WORLD_SIZE=", "MASTER_ADDR=", "MASTER_PORT=", NULL});
    for (int i = environment->count; i-- > 0;)
        if (tells_place(environment->items[i]))
            environment_unset(environment, environment->items[i]);
}

void nesting_leave(void) {
    const char *number = getenv("PMI_FD");
    struct stat status;
    int fd;
    if (number && parse_number(number, 3, INT_MAX, &fd) && fstat(fd, &status) == 0 &&
        S_ISSOCK(status.st_mode))
        close(fd);
    struct strings environment = environment_of_process();
    nesting_forget(&environment);
    environment_adopt(&environment);
    strings_clear(&environment);
}

void nesting_note_added(struct strings *environment, int first) {
    struct queue names = {0};
    for (int i = first; i < environment->count; i++) {
        if (tells_place(environment->items[i])) continue;
        queue_add(&names, environment->items[i], strcspn(environment->items[i], "="));
        queue_add(&names, ",", 1);
    }
    if (names.size) environment_set(environment, ADDED, "%.*s", (int)names.size - 1, names.data);
    queue_clear(&names);
}

bool nesting_is_launcher(const char *program) {
    for (size_t i = 0; i < LENGTH_OF(launchers); i++)
        if (!strcmp(basename(program), launchers[i])) return true;
    return false;
}

/* Returns a bit for each launcher that the folders hold. */
static unsigned find_launchers(const char *path) {
    struct strings folders = {0};
    strings_split(&folders, path, ":");
    unsigned found = 0;
    for (int i = 0; i < folders.count; i++) {
        int folder = open(folders.items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        for (unsigned j = 0; folder >= 0 && j < LENGTH_OF(launchers); j++)
            if (!(found >> j & 1) && faccessat(folder, launchers[j], X_OK, 0) == 0)
                found |= 1U << j;
        if (folder >= 0) close(folder);
    }
    strings_clear(&folders);
    return found;
}

void nesting_make_links(struct strings *environment, const char *folder) {
    const char *path = environment_get(environment, "PATH");
    unsigned found = path && !strchr(folder, ':') ? find_launchers(path) : 0;
    char *program = found ? realpath("/proc/self/exe", NULL) : NULL;
    char *links = format_text("%s" LINKS, folder);
    bool made = program && mkdir(links, 0700) == 0;
    for (unsigned i = 0; made && i < LENGTH_OF(launchers); i++) {
        char *link = format_text("%s/%s", links, launchers[i]);
        made = !(found >> i & 1) || symlink(program, link) == 0;
        free(link);
    }
    if (made) environment_set(environment, "PATH", "%s:%s", links, path);
    free(links);
    free(program);
}

const char *nesting_link_name(void) {
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    const char *links = path ? strstr(path, LINKS "/") : NULL;
    return links ? basename(links) : NULL;
}
