/* One benchmark serves two protocols. Each links main.c with its own functions, which exit on
 * failure. */
#ifndef BENCH_FENCE_FENCE_H
#define BENCH_FENCE_FENCE_H

#include <stdbool.h>
#include <stddef.h>

void client_open(int *rank, int *size);
/* Replaces this task's text, and fences so that every task has every other's. */
void client_exchange(const char *text, size_t length);
/* Tells whether the latest exchange brought this text from that task. */
bool client_has(int rank, const char *text, size_t length);
void client_close(void);

void require(bool condition, const char *what);

#endif
