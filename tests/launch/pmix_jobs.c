/* usage: pmix_jobs FOLDER CLIENT many|spawn|users [UID UID]
 * A daemon on the public headers alone, which serves several jobs on one node. */
#include <arpa/inet.h>
#include <convene/pmix.h>
#include <dirent.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "check.h"

enum { AT_ONCE = 3, TURNS = 4, TASKS_MAX = 4, VARIABLES_MAX = 64 };

struct job {
    convene_group *group;
    convene_pmix *server;
    convene_pmi_user user;
    pid_t tasks[TASKS_MAX]; /* 0 unless it runs */
    long port;
};

static convene_context *context;
static const char *top, *client;
static struct job jobs[AT_ONCE];
static const int here[TASKS_MAX];

static void on_event(convene_pmi_event event, int rank, int code, const char *message, void *arg) {
    (void)rank, (void)code, (void)arg;
    if (event >= CONVENE_PMI_ABORT) puts(message);
    CHECK(event < CONVENE_PMI_ABORT);
}

static void become(convene_pmi_user user) { CHECK(setgid(user.gid) == 0 && setuid(user.uid) == 0); }

static void start_task(struct job *job, int rank, const convene_pmi_program *program) {
    const char *const *variables, *environment[VARIABLES_MAX] = {"HOME=/"};
    CHECK(convene_pmix_attach(job->server, rank, &variables, NULL) == CONVENE_OK);
    int count = 1;
    for (const char *const *list = program->variables; list && *list; list++)
        if (!strncmp(*list, "ROLE=", 5)) environment[count++] = *list;
    for (; *variables; environment[count++] = *variables++) {
        CHECK(count < VARIABLES_MAX - 1);
        if (strstr(*variables, "_URI")) job->port = strtol(strrchr(*variables, ':') + 1, NULL, 10);
    }
    job->tasks[rank] = fork();
    if (job->tasks[rank]) return;
    become(job->user);
    _exit(execve(program->command[0], (char *const *)program->command, (char *const *)environment));
}

static void on_spawn(const void *request, size_t size, void *arg) {
    struct job *job = arg;
    convene_pmi_spawn *spawn;
    CHECK(convene_pmi_spawn_read(request, size, &spawn, NULL) == CONVENE_OK);
    int first = convene_pmix_add(job->server, spawn, here, NULL), rank = first;
    CHECK(first == 1 && first + spawn->tasks <= TASKS_MAX);
    for (int i = 0; i < spawn->program_count; i++)
        for (int j = 0; j < spawn->programs[i].tasks; j++)
            start_task(job, rank++, &spawn->programs[i]);
    CHECK(convene_pmix_spawned(job->server, spawn, first) == CONVENE_OK);
    convene_pmi_spawn_free(spawn);
}

/* The jobs in odd places are polled. */
static void open_job(int place, const char *name, int tasks, const char *scene,
                     convene_pmi_user user) {
    static uint32_t serial;
    struct job *job = &jobs[place];
    char folder[512];
    snprintf(folder, sizeof folder, "%s/%u", top, ++serial);
    CHECK(mkdir(folder, 0700) == 0 && chown(folder, user.uid, user.gid) == 0);
    *job = (struct job){.user = user};
    CHECK(convene_subgroup(convene_world(context), "0", serial, &job->group) == CONVENE_OK);
    convene_pmix_job description = {sizeof description,
                                    name,
                                    tasks,
                                    here,
                                    (const char *const[]){"a"},
                                    folder,
                                    on_event,
                                    job,
                                    .user = &user,
                                    .spawn = on_spawn,
                                    .polled = place % 2};
    convene_error error;
    if (convene_pmix_open(job->group, &description, &job->server, &error)) puts(error.text);
    CHECK(job->server);
    for (int rank = 0; rank < tasks; rank++)
        start_task(job, rank,
                   &(convene_pmi_program){.command = (const char *const[]){client, scene, NULL}});
}

/* Returns how many of its tasks still run. */
static int reap(struct job *job) {
    int running = 0, status;
    for (int rank = 0; rank < TASKS_MAX; rank++) {
        if (job->tasks[rank] && waitpid(job->tasks[rank], &status, WNOHANG) > 0) {
            CHECK(status == 0 && convene_pmix_detach(job->server, rank) == CONVENE_OK);
            job->tasks[rank] = 0;
        }
        running += job->tasks[rank] != 0;
    }
    return running;
}

static void run_tasks(void) {
    for (int running = 1; running;) {
        struct pollfd fds[] = {{convene_fd(context), POLLIN, 0},
                               {convene_pmix_fd(jobs[1].server), POLLIN, 0}};
        poll(fds, 2, convene_poll_timeout(context) ? 5 : 0);
        if (fds[1].revents) CHECK(convene_pmix_progress(jobs[1].server) == CONVENE_OK);
        convene_progress(context);
        running = 0;
        for (int place = 0; place < AT_ONCE; place++) running += reap(&jobs[place]);
    }
}

static void close_jobs(void) {
    for (int place = 0; place < AT_ONCE; place++) {
        convene_pmix_close(jobs[place].server);
        convene_group_free(jobs[place].group);
        jobs[place] = (struct job){0};
    }
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    CHECK(folder);
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void many(convene_pmi_user user) {
    static const char *const names[AT_ONCE] = {"a", "b", "c"};
    int descriptors = count_entries("/proc/self/fd");
    for (int turn = 0; turn < TURNS; turn++) {
        for (int place = 0; place < AT_ONCE; place++)
            open_job(place, names[place], 2, "collect", user);
        run_tasks();
        close_jobs();
    }
    CHECK(count_entries("/proc/self/fd") == descriptors);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0);
}

/* The user connects to the job's port, and says nothing. A server that admits it waits. */
static bool is_hung_up_on(const struct job *job, convene_pmi_user user, int milliseconds) {
    pid_t child = fork();
    if (child == 0) {
        become(user);
        struct sockaddr_in address = {AF_INET, htons((uint16_t)job->port),
                                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
        _exit(poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

/* The second job's tasks look for the first's data, under the name that they know. */
static void users(convene_pmi_user first, convene_pmi_user second) {
    open_job(0, "another-job", 2, "collect", first);
    run_tasks();
    open_job(1, "own-job", 2, "unoffered", second);
    CHECK(is_hung_up_on(&jobs[0], second, 60000) && is_hung_up_on(&jobs[1], first, 60000));
    CHECK(!is_hung_up_on(&jobs[0], first, 100));
    run_tasks();
    close_jobs();
}

static convene_pmi_user user_of(const char *text) {
    unsigned id = (unsigned)strtoul(text, NULL, 10);
    return (convene_pmi_user){id, id};
}

int main(int argc, char **argv) {
    CHECK(argc >= 4);
    top = argv[1];
    client = argv[2];
    convene_config *config = convene_config_new();
    CHECK(convene_config_set(config, "size", "1", NULL) == CONVENE_OK);
    CHECK(convene_open(config, &context, NULL) == CONVENE_OK);
    convene_config_free(config);
    convene_pmi_user own = {getuid(), getgid()};
    if (!strcmp(argv[3], "many")) {
        many(own);
    } else if (!strcmp(argv[3], "spawn")) {
        open_job(0, "parent", 1, "spawn", own);
        run_tasks();
        close_jobs();
    } else {
        CHECK(argc == 6);
        users(user_of(argv[4]), user_of(argv[5]));
    }
    convene_progress(context);
    convene_close(context);
    return 0;
}
