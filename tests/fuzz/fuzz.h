/* What the fuzz targets share. A target checks more than memory safety where it can. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* The caller frees the text. */
static inline char *fuzz_text(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    REQUIRE(text);
    return text;
}

static inline void fuzz_close_pool(struct pool *pool) {
    REQUIRE(pool_stats(pool)->used == 0);
    pool_close(pool);
}

static inline void fuzz_require_printable(const char *text) {
    for (; *text; text++) REQUIRE((unsigned char)*text >= ' ');
}

#endif
