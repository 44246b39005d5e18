#include "run/ssh.h"

#include "base/util.h"

/* The remote shell sees only this program's path and numbers. All else goes by standard input. */
void ssh_become(const struct job *job, const struct rankset *nodes) {
    const struct route *route = &job->routes[rankset_next(nodes, -1)];
    struct strings command = {0};
    strings_add_all(&command, &job->ssh);
    if (route->port) {
        strings_add(&command, "-p");
        strings_add(&command, "%d", route->port);
    }
    strings_add(&command, "%s", route->login);
    struct queue quoted = {0};
    for (const char *at = job->remote_program; *at; at++)
        queue_add(&quoted, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    strings_add(&command, "exec '%.*s' --%s %s", (int)quoted.size, quoted.data,
                rankset_count(nodes) > 1 ? "relay" : "daemon", format_ranks(nodes));

    /* ssh keeps the terminal, to ask for a password, but only the launcher reacts to its
     * signals. */
    restore_signals();
    static const int ignored[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP};
    for (size_t i = 0; i < LENGTH_OF(ignored); i++) signal(ignored[i], SIG_IGN);
    execute(command.items);
}

bool ssh_was_turned_away(const struct queue *errors) {
    static const char *const signs[] = {"_exchange_identification", "during banner exchange",
                                        "MaxStartups", "Session open refused by peer"};
    for (size_t i = 0; errors->size && i < LENGTH_OF(signs); i++)
        if (memmem(errors->data, errors->size, signs[i], strlen(signs[i]))) return true;
    return false;
}
