/* The byte codec: little-endian integers and counted strings. A writer or reader that fails stays
 * failed, so a caller checks once, at the end. */
#ifndef BASE_CODEC_H
#define BASE_CODEC_H

#include <endian.h>
#include <string.h>

#include "base/pool.h"

static inline void store16(void *at, uint16_t value) {
    value = htole16(value);
    memcpy(at, &value, sizeof value);
}

static inline void store32(void *at, uint32_t value) {
    value = htole32(value);
    memcpy(at, &value, sizeof value);
}

static inline void store64(void *at, uint64_t value) {
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static inline uint16_t load16(const void *at) {
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return le16toh(value);
}

static inline uint32_t load32(const void *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

static inline uint64_t load64(const void *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

/* A writer starts as {.pool = pool}. `bytes` owns a reference, which slice_drop gives up. */
struct writer {
    struct pool *pool;
    convene_slice bytes;
    bool failed;
};

void write_raw(struct writer *writer, const void *data, size_t size);
void write_u8(struct writer *writer, uint8_t value);
void write_u32(struct writer *writer, uint32_t value);
void write_u64(struct writer *writer, uint64_t value);
/* Writes a 64-bit size, and then the bytes. */
void write_blob(struct writer *writer, const void *data, size_t size);
void write_text(struct writer *writer, const char *text);

struct reader {
    const unsigned char *at;
    size_t left;
    bool failed; /* once it is set, reads give 0 or NULL */
};

static inline struct reader reader_of(const void *data, size_t size) {
    return (struct reader){data, size, false};
}

const void *read_raw(struct reader *reader, size_t size);
uint8_t read_u8(struct reader *reader);
uint32_t read_u32(struct reader *reader);
uint64_t read_u64(struct reader *reader);
/* Reads a 32-bit number that must be below `limit`, such as a rank. */
int read_below(struct reader *reader, int limit);
const void *read_blob(struct reader *reader, size_t *size);
/* Cuts the text to fit, and replaces control characters, as error_printable does. */
void read_text(struct reader *reader, char *text, size_t capacity);

#endif
