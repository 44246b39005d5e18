/* The controller's input. HOSTS is a list with commas, or "all" for those that are up.
 *
 *   run HOSTS TASKS USER COMMAND   starts so many tasks on each, which can use MPI
 *   kill JOB
 *   send HOSTS FILE                copies it to the folder that tasks start in
 *   nodes                          shows how each is
 *   wait                           until no job runs, and all files are sent
 *   quit HOSTS                     ends their daemons */
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "controller.h"

static struct launch launch;

static const char *next_word(char **line) {
    if (*line) *line += strspn(*line, " \t");
    return *line ? strsep(line, " \t") : "";
}

/* Returns the next word as a number from 1 to `most`, or else 0. */
static int next_number(char **line, int most) {
    char *end;
    long number = strtol(next_word(line), &end, 10);
    return *end || number < 1 || number > most ? 0 : (int)number;
}

/* Sets the nodes of `launch`. */
static bool read_hosts(char **line) {
    char *list = (char *)next_word(line);
    bool is_all = strcmp(list, "all") == 0;
    bool is_chosen[NODES_MAX + 1] = {0};
    for (const char *host; !is_all && list && *list && (host = strsep(&list, ","));) {
        int rank = 1;
        while (rank < cluster.size && strcmp(cluster.hosts[rank], host) != 0) rank++;
        if (rank == cluster.size) {
            printf("there is no host %s\n", host);
            return false;
        }
        is_chosen[rank] = true;
    }
    launch.node_count = 0;
    for (int rank = 1; rank < cluster.size; rank++)
        if (is_all ? convene_member_fate(cluster.context, rank) == CONVENE_PRESENT
                   : is_chosen[rank])
            launch.nodes[launch.node_count++] = rank;
    if (!launch.node_count) printf("no host is chosen\n");
    return launch.node_count;
}

static void run(char *line) {
    if (!read_hosts(&line)) return;
    launch.tasks = next_number(&line, TASKS_MAX);
    const struct passwd *user = getpwnam(next_word(&line));
    if (!launch.tasks || !user || !line || strlen(line) >= sizeof launch.command) {
        printf("run needs hosts, 1 to %d tasks, a known user and a command of under %d bytes\n",
               TASKS_MAX, TEXT_MAX);
        return;
    }
    launch.uid = user->pw_uid;
    launch.gid = user->pw_gid;
    strncpy(launch.command, line, sizeof launch.command - 1);
    launch_job(&launch);
}

static void kill_numbered(char *line) {
    const struct job *job = job_find(next_number(&line, last_job));
    if (!job) {
        printf("no such job runs\n");
        return;
    }
    journal_write("kill %d", job->number);
    kill_job(job);
}

static void show_replies(convene_op *op, void *what) {
    char replies[TEXT_MAX];
    if (convene_op_summary(op, replies, sizeof replies) >= 0)
        printf("%s, by rank:\n%s", (const char *)what, replies);
    end_call(op);
}

static void send_file(char *line) {
    if (!read_hosts(&line)) return;
    const char *path = line ? line : "";
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    size_t start = strlen(name) + 1;
    struct stat status;
    FILE *file = fopen(path, "re");
    bool fits = file && fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
                (size_t)status.st_size <= CONVENE_VALUE_MAX - start;
    size_t size = fits ? (size_t)status.st_size : 0;
    char *data = memcpy(must(malloc(start + size)), name, start);
    if (fits && fread(data + start, 1, size, file) == size)
        call_nodes(launch.nodes, launch.node_count, TOPIC_FILE, data, start + size, show_replies,
                   "sent");
    else
        printf("%s is no readable file of under %d bytes\n", path, CONVENE_VALUE_MAX);
    if (file) fclose(file);
    free(data);
}

static void show_nodes(void) {
    for (int rank = 1; rank < cluster.size; rank++)
        printf("%s: %s\n", cluster.hosts[rank],
               convene_fate_name(convene_member_fate(cluster.context, rank)));
}

bool obey(char *line) {
    line[strcspn(line, "\r\n")] = '\0';
    const char *word = next_word(&line);
    if (strcmp(word, "run") == 0) {
        run(line);
    } else if (strcmp(word, "kill") == 0) {
        kill_numbered(line);
    } else if (strcmp(word, "send") == 0) {
        send_file(line);
    } else if (strcmp(word, "nodes") == 0) {
        show_nodes();
    } else if (strcmp(word, "quit") == 0) {
        if (read_hosts(&line))
            call_nodes(launch.nodes, launch.node_count, TOPIC_QUIT, NULL, 0, show_replies, "quit");
    } else if (*word && strcmp(word, "wait") != 0) {
        printf("the commands are run, kill, send, nodes, wait and quit\n");
    }
    return strcmp(word, "wait") != 0;
}
