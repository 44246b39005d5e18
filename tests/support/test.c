#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

void test_filter(void) {
    if (getenv("CASE")) cmocka_set_test_filter(getenv("CASE"));
}

void test_status(int status, int wanted, const char *file, int line) {
    if (status == wanted) return;
    fprintf(stderr, "%s:%d: got \"%s\", not \"%s\"\n", file, line, convene_strerror(status),
            convene_strerror(wanted));
    _fail(file, line);
}

void test_contains(const char *text, const char *part, const char *file, int line) {
    if (text && strstr(text, part)) return;
    fprintf(stderr, "%s:%d: \"%s\" lacks \"%s\"\n", file, line, text ? text : "(null)", part);
    _fail(file, line);
}

static void *heap_allocate(size_t size, void *arg) {
    struct test_heap *heap = arg;
    if (++heap->calls == heap->fail_at) return NULL;
    heap->live_bytes += size;
    return malloc(size);
}

static void heap_release(void *memory, size_t size, void *arg) {
    ((struct test_heap *)arg)->live_bytes -= size;
    free(memory);
}

struct allocator test_allocator(struct test_heap *heap) {
    return (struct allocator){heap_allocate, heap_release, heap};
}

void test_seeds(unsigned long long *first, unsigned long long *count) {
    const char *seeds = getenv("SEEDS");
    if (seeds) assert_int_equal(sscanf(seeds, "%llu,%llu", first, count), 2);
}
