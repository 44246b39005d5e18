/* One function gives each message's layout, and serves as both its encoder and its decoder.
 *
 * A decoder ignores whatever follows the fields that it knows, in a message and in each nested
 * record. A later release may therefore add fields at the end of either. */
#ifndef WIRE_CODEC_H
#define WIRE_CODEC_H

#include "base/tally.h"

struct codec {
    struct writer *writer; /* is NULL while decoding */
    struct reader reader;
    convene_slice whole; /* is the body that is being decoded */
    struct pool *pool;
    int members; /* a decoded rank must be below this */
    bool lacks_memory;
};

/* Only a decoder changes the message. */
typedef void wire_layout(struct codec *codec, void *message);

void wire_encode(struct writer *writer, wire_layout *layout, const void *message);
/* Gives CONVENE_OK, CONVENE_EPROTOCOL or CONVENE_ENOMEM. Decoded slices and names point into `body`
 * and hold no reference. Sets and tallies must have been given their pool. */
int wire_decode(struct pool *pool, int members, convene_slice body, wire_layout *layout,
                void *message);

static inline convene_slice wire_bytes(const void *data, size_t size) {
    return (convene_slice){NULL, (unsigned char *)data, size};
}

/* Adds a statement to a tally. Its key is one byte for the kind of statement, and then a
 * message. */
void wire_state(struct tally *tally, uint8_t key, wire_layout *layout, const void *message,
                const struct rankset *ranks);
static inline convene_slice wire_statement(const struct tally_entry *entry) {
    return wire_bytes(entry->key + 1, entry->size - 1);
}

/* Each of these encodes or decodes one field. */
void wire_u8(struct codec *codec, uint8_t *value);
void wire_bool(struct codec *codec, bool *value);
void wire_u32(struct codec *codec, uint32_t *value);
void wire_int(struct codec *codec, int *value);
void wire_u64(struct codec *codec, uint64_t *value);
/* A time is in nanoseconds. A decoded one is small enough that a sum of several cannot overflow. */
void wire_time(struct codec *codec, int64_t *value);
void wire_rank(struct codec *codec, int *rank);
void wire_raw(struct codec *codec, void *bytes, size_t size);
/* A decoded text is printable, and is cut to fit. */
void wire_text(struct codec *codec, char *text, size_t capacity);
void wire_blob(struct codec *codec, convene_slice *blob);
/* Pads with zeros to a multiple of 8 bytes from the start of the message. */
void wire_align(struct codec *codec);
/* A name is a key or a topic, and travels with its NUL. */
void wire_name(struct codec *codec, const char **name);
void wire_set(struct codec *codec, struct rankset *set, int limit);
void wire_tally(struct codec *codec, struct tally *tally);
/* Makes a decoder fail unless the condition holds. */
void wire_require(struct codec *codec, bool condition);

/* This layout takes a convene_slice that is encoded already. It cannot decode. */
wire_layout wire_encoded;

/* A list is a row of nested records. Each is a blob that is padded to a multiple of 8 bytes. */
void wire_list_add(struct writer *list, wire_layout *layout, const void *message);
/* Takes the next record off the front of `list`. Returns false at the end. It also does if the list
 * is malformed, and then leaves it nonempty. */
bool wire_list_next(convene_slice *list, convene_slice *record);

#endif
