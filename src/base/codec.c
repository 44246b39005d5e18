#include "base/codec.h"

#include "base/error.h"

static bool make_room(struct writer *writer, size_t size) {
    convene_slice whole = {0};
    if (writer->bytes.buffer) buffer_region(writer->bytes.buffer, &whole);
    size_t used = writer->bytes.size;
    if (writer->bytes.data && size <= whole.size - used) return true;
    convene_slice larger;
    if (size > SIZE_MAX / 4 || slice_new(writer->pool, 2 * used + size, &larger) != CONVENE_OK)
        return false;
    if (writer->bytes.data) memcpy(larger.data, writer->bytes.data, used);
    slice_drop(&writer->bytes);
    writer->bytes = (convene_slice){larger.buffer, larger.data, used};
    return true;
}

void write_raw(struct writer *writer, const void *data, size_t size) {
    if (writer->failed || size == 0) return;
    writer->failed = !make_room(writer, size);
    if (writer->failed) return;
    memcpy(writer->bytes.data + writer->bytes.size, data, size);
    writer->bytes.size += size;
}

void write_u8(struct writer *writer, uint8_t value) { write_raw(writer, &value, sizeof value); }

void write_u32(struct writer *writer, uint32_t value) {
    value = htole32(value);
    write_raw(writer, &value, sizeof value);
}

void write_u64(struct writer *writer, uint64_t value) {
    value = htole64(value);
    write_raw(writer, &value, sizeof value);
}

void write_blob(struct writer *writer, const void *data, size_t size) {
    write_u64(writer, size);
    write_raw(writer, data, size);
}

void write_text(struct writer *writer, const char *text) { write_blob(writer, text, strlen(text)); }

const void *read_raw(struct reader *reader, size_t size) {
    if (size > reader->left) reader->failed = true;
    if (reader->failed) return NULL;
    if (size == 0) return "";
    reader->at += size;
    reader->left -= size;
    return reader->at - size;
}

uint8_t read_u8(struct reader *reader) {
    const uint8_t *at = read_raw(reader, 1);
    return at ? *at : 0;
}

uint32_t read_u32(struct reader *reader) {
    const void *at = read_raw(reader, 4);
    return at ? load32(at) : 0;
}

uint64_t read_u64(struct reader *reader) {
    const void *at = read_raw(reader, 8);
    return at ? load64(at) : 0;
}

int read_below(struct reader *reader, int limit) {
    uint32_t value = read_u32(reader);
    if (value >= (uint32_t)limit) reader->failed = true;
    return reader->failed ? 0 : (int)value;
}

const void *read_blob(struct reader *reader, size_t *size) {
    uint64_t claimed = read_u64(reader);
    if (claimed > reader->left) reader->failed = true;
    *size = reader->failed ? 0 : (size_t)claimed;
    return read_raw(reader, *size);
}

void read_text(struct reader *reader, char *text, size_t capacity) {
    size_t size;
    const void *at = read_blob(reader, &size);
    error_printable(text, capacity, at, size);
}
