/* Hosts made of network namespaces that have no name, and so end with the test. */
#ifndef SUPPORT_HOSTS_H
#define SUPPORT_HOSTS_H

#include "base/error.h"

enum { HOSTS_MAX = 8, HOSTS_SWITCH = HOSTS_MAX };

/* Replaces the earlier ones, and enters host 0. Host i has 10.7.0.(i+1)/24 on eth0, which ends in
 * the switch's port eth0-i. Skips the case where namespaces are not allowed. */
void hosts_make(int count);
/* Joins all hosts by another switch. Host i gets the address PREFIX(i+1)/BITS on it. */
void hosts_add_network(const char *interface, const char *prefix, int bits);
/* Sockets that the calling thread makes from now on are that host's. */
void hosts_enter(int host);
/* Runs a shell command, which must succeed. */
void hosts_run(int host, const char *format, ...) PRINTF_LIKE(2);
/* Gives the host one nftables rule for its input, or none. Skips the case without nft. */
void hosts_filter(int host, const char *rule);

#endif
