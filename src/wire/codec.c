#include "wire/codec.h"

#include "base/util.h"

void wire_encode(struct writer *writer, wire_layout *layout, const void *message) {
    layout(&(struct codec){.writer = writer}, (void *)message);
}

int wire_decode(struct pool *pool, int members, convene_slice body, wire_layout *layout,
                void *message) {
    struct codec codec = {
        .reader = reader_of(body.data, body.size), .whole = body, .pool = pool, .members = members};
    layout(&codec, message);
    if (codec.lacks_memory) return CONVENE_ENOMEM;
    return codec.reader.failed ? CONVENE_EPROTOCOL : CONVENE_OK;
}

void wire_state(struct tally *tally, uint8_t key, wire_layout *layout, const void *message,
                const struct rankset *ranks) {
    struct writer writer = {.pool = tally->pool};
    write_u8(&writer, key);
    wire_encode(&writer, layout, message);
    tally->failed |= writer.failed;
    if (!writer.failed) tally_add_all(tally, writer.bytes.data, writer.bytes.size, ranks);
    slice_drop(&writer.bytes);
}

void wire_require(struct codec *codec, bool condition) { codec->reader.failed |= !condition; }

void wire_u8(struct codec *codec, uint8_t *value) {
    if (codec->writer)
        write_u8(codec->writer, *value);
    else
        *value = read_u8(&codec->reader);
}

void wire_bool(struct codec *codec, bool *value) {
    if (codec->writer)
        write_u8(codec->writer, *value);
    else
        *value = read_u8(&codec->reader);
}

void wire_u32(struct codec *codec, uint32_t *value) {
    if (codec->writer)
        write_u32(codec->writer, *value);
    else
        *value = read_u32(&codec->reader);
}

void wire_int(struct codec *codec, int *value) { wire_u32(codec, (uint32_t *)value); }

void wire_u64(struct codec *codec, uint64_t *value) {
    if (codec->writer)
        write_u64(codec->writer, *value);
    else
        *value = read_u64(&codec->reader);
}

void wire_time(struct codec *codec, int64_t *value) {
    if (codec->writer)
        write_u64(codec->writer, (uint64_t)MAX(*value, 0));
    else
        *value = (int64_t)(read_u64(&codec->reader) & UINT64_MAX >> 4);
}

void wire_rank(struct codec *codec, int *rank) {
    if (codec->writer)
        write_u32(codec->writer, (uint32_t)*rank);
    else
        *rank = read_below(&codec->reader, codec->members);
}

void wire_raw(struct codec *codec, void *bytes, size_t size) {
    const void *found = codec->writer ? NULL : read_raw(&codec->reader, size);
    if (codec->writer) write_raw(codec->writer, bytes, size);
    if (found) memcpy(bytes, found, size);
}

void wire_text(struct codec *codec, char *text, size_t capacity) {
    if (codec->writer)
        write_text(codec->writer, text);
    else
        read_text(&codec->reader, text, capacity);
}

void wire_blob(struct codec *codec, convene_slice *blob) {
    if (codec->writer) {
        write_blob(codec->writer, blob->data, blob->size);
        return;
    }
    size_t size;
    read_blob(&codec->reader, &size);
    *blob = slice_part(codec->whole, codec->whole.size - codec->reader.left - size, size);
}

void wire_align(struct codec *codec) {
    size_t at = codec->writer ? codec->writer->bytes.size : codec->whole.size - codec->reader.left;
    wire_raw(codec, &(uint64_t){0}, align8(at) - at);
}

void wire_name(struct codec *codec, const char **name) {
    convene_slice bytes = codec->writer ? wire_bytes(*name, strlen(*name) + 1) : (convene_slice){0};
    wire_blob(codec, &bytes);
    wire_align(codec);
    if (codec->writer) return;
    *name = (const char *)bytes.data;
    wire_require(codec, *name && bytes.size >= 2 && bytes.size <= CONVENE_NAME_MAX + 1 &&
                            strnlen(*name, bytes.size) == bytes.size - 1);
}

void wire_set(struct codec *codec, struct rankset *set, int limit) {
    if (codec->writer)
        write_rankset(codec->writer, set);
    else
        read_rankset(&codec->reader, set, limit);
    codec->lacks_memory |= set->failed;
}

void wire_tally(struct codec *codec, struct tally *tally) {
    if (codec->writer)
        write_tally(codec->writer, tally);
    else if (!codec->reader.failed)
        codec->lacks_memory |= read_tally(&codec->reader, tally, codec->members) == CONVENE_ENOMEM;
}

void wire_encoded(struct codec *codec, void *message) {
    convene_slice *bytes = message;
    wire_raw(codec, bytes->data, bytes->size);
}

void wire_list_add(struct writer *list, wire_layout *layout, const void *message) {
    size_t start = list->bytes.size;
    write_u64(list, 0);
    wire_encode(list, layout, message);
    if (!list->failed) store64(list->bytes.data + start, list->bytes.size - start - 8);
    wire_align(&(struct codec){.writer = list});
}

bool wire_list_next(convene_slice *list, convene_slice *record) {
    struct codec codec = {.reader = reader_of(list->data, list->size), .whole = *list};
    wire_blob(&codec, record);
    wire_align(&codec);
    if (codec.reader.failed) return false;
    *list = slice_part(*list, list->size - codec.reader.left, codec.reader.left);
    return true;
}
