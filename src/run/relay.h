/* A relay runs on a host that ssh reached. It starts that host's daemon, logs in to further hosts,
 * and passes frames and lines between them and its own standard input and output. */
#ifndef RUN_RELAY_H
#define RUN_RELAY_H

/* `text` lists nodes, as in "4-9". The first is this host. */
_Noreturn void relay_run(const char *text);

#endif
