#include "run/guard.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/process.h"
#include "run/program.h"
#include "run/protocol.h"

/* Kills only this process's children, since their pids cannot be reused before it reaps them. It
 * inherits their children for the next round. Returns how many it killed. */
static int kill_children(void) {
    DIR *proc = opendir("/proc");
    if (!proc) return 0;
    int count = 0;
    for (struct dirent *entry; (entry = readdir(proc));) {
        int pid;
        if (parse_number(entry->d_name, 2, INT_MAX, &pid) &&
            process_look_up(pid).parent == getpid() && kill(pid, SIGKILL) == 0)
            count++;
    }
    closedir(proc);
    return count;
}

static bool reap_and_find_more(void) {
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0) {
    }
    return pid == 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void guard_clean_up(const char *folder) {
    while (reap_and_find_more()) {
        int killed = kill_children();
        if (killed == 0) break; /* those that are left run as another user */
        while (killed-- > 0) waitpid(-1, NULL, 0);
    }
    if (folder && rmdir(folder) != 0)
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void wait_for(pid_t daemon, const sigset_t *blocked) {
    while (waitpid(daemon, NULL, WNOHANG) == 0) {
        int number = sigwaitinfo(blocked, NULL);
        if (number == SIGTERM || number == SIGINT || number == SIGHUP) kill(daemon, number);
    }
}

static void tell_end(int node, int up) {
    struct queue lines = {0};
    line_put(&lines, &(struct line){LINE_END, .node = node});
    while (queue_write(&lines, up, SIZE_MAX) >= 0 && lines.size)
        poll(&(struct pollfd){.fd = up, .events = POLLOUT}, 1, -1);
    queue_clear(&lines);
}

void guard_start(int node, int up, const char *folder) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    /* With this name, the guard survives when a user kills every convene-run, and can clean up. */
    prctl(PR_SET_NAME, "convene-guard");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t guard = getpid();
    pid_t daemon = fork();
    if (daemon == 0) {
        prctl(PR_SET_NAME, "convene-node");
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() != guard) _exit(STATUS_LAUNCHER);
        return;
    }
    if (daemon < 0)
        fprintf(stderr, "convene-run: cannot start a daemon: %s\n", strerror(errno));
    else
        wait_for(daemon, &all);
    guard_clean_up(folder);
    tell_end(node, up);
    _exit(0);
}
