#include "support/hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"

static int namespaces[HOSTS_MAX + 1];
static int host_count;

static bool write_line(const char *path, const char *line) {
    FILE *file = fopen(path, "we");
    return file && (fputs(line, file) >= 0) + (fclose(file) == 0) == 2;
}

static bool become_root(void) {
    char users[32], groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_line("/proc/self/setgroups", "deny") &&
           write_line("/proc/self/uid_map", users) && write_line("/proc/self/gid_map", groups);
}

static int namespace_new(void) {
    if (unshare(CLONE_NEWNET) != 0 && !(become_root() && unshare(CLONE_NEWNET) == 0)) {
        print_message("network namespaces are not allowed: %s\n", strerror(errno));
        skip();
    }
    int fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    assert_true(fd >= 0);
    return fd;
}

void hosts_enter(int host) { assert_int_equal(setns(namespaces[host], CLONE_NEWNET), 0); }

static int shell(int host, const char *command) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
        for (int i = 0; i < host_count; i++) fcntl(namespaces[i], F_SETFD, 0);
        if (setns(namespaces[host], CLONE_NEWNET) == 0)
            execl("/bin/sh", "sh", "-ec", command, (char *)NULL);
        _exit(126);
    }
    int status;
    while (waitpid(child, &status, 0) < 0) assert_int_equal(errno, EINTR);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128;
}

void hosts_run(int host, const char *format, ...) {
    char command[2000];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    int status = shell(host, command);
    if (status == 127) {
        print_message("a program is missing for: %s\n", command);
        skip();
    }
    if (status != 0) fail_msg("status %d from: %s", status, command);
}

/* Showing a link makes the kernel act on its carrier now, and not up to a second later. */
void hosts_add_network(const char *interface, const char *prefix, int bits) {
    hosts_run(HOSTS_SWITCH, "ip link add %s up type bridge mcast_snooping 0", interface);
    for (int i = 0; i < host_count; i++) {
        hosts_run(HOSTS_SWITCH,
                  "ip link add %s-%d up master %s type veth peer name %s netns /proc/self/fd/%d",
                  interface, i, interface, interface, namespaces[i]);
        hosts_run(i,
                  "ip -batch - >/dev/null <<E\nlink set lo up\naddress add %s%d/%d dev %s %s\n"
                  "link set %s up\nlink show %s\nE",
                  prefix, i + 1, bits, interface, strchr(prefix, ':') ? "nodad" : "", interface,
                  interface);
    }
    hosts_run(HOSTS_SWITCH, "ip link show >/dev/null");
}

void hosts_make(int count) {
    assert_true(count <= HOSTS_MAX);
    if (host_count) close(namespaces[HOSTS_SWITCH]);
    while (host_count > 0) close(namespaces[--host_count]);
    namespaces[HOSTS_SWITCH] = namespace_new();
    for (; host_count < count; host_count++) namespaces[host_count] = namespace_new();
    hosts_add_network("eth0", "10.7.0.", 24);
    hosts_enter(0);
}

void hosts_filter(int host, const char *rule) {
    hosts_run(host,
              "nft -f - <<E\nflush ruleset\ntable inet test {\nchain input {\n"
              "type filter hook input priority 0\n%s\n}\n}\nE",
              rule ? rule : "");
}
