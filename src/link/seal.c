#include "link/seal.h"

#include "wire/frame.h"

/* A smaller slice is copied beside its neighbours, since a call of the cipher costs more. */
enum { DIRECT_SLICE_MIN = 2048 };

struct seal *seal_new(struct pool *pool, const unsigned char out[KEY_SIZE],
                      const unsigned char in[KEY_SIZE]) {
    struct seal *seal = pool_alloc(pool, sizeof *seal);
    if (!seal) return NULL;
    *seal = (struct seal){.out.aead = aead_new(out, true), .in.aead = aead_new(in, false)};
    if (seal->out.aead && seal->in.aead) return seal;
    seal_free(seal);
    return NULL;
}

void seal_free(struct seal *seal) {
    if (!seal) return;
    aead_free(seal->out.aead);
    aead_free(seal->in.aead);
    pool_free(seal);
}

/* Noise's Rekey. GCM's key stream is the same for decrypting, so both directions can do this. */
static bool replace_key(struct direction *direction) {
    unsigned char key[KEY_SIZE] = {0};
    bool ok = aead_begin(direction->aead, UINT64_MAX) &&
              aead_add(direction->aead, key, key, sizeof key) && aead_set_key(direction->aead, key);
    explicit_bzero(key, sizeof key);
    direction->bytes = 0;
    return ok;
}

static bool begin(struct direction *direction, const unsigned char *head, size_t size) {
    if (direction->bytes >= SEAL_KEY_LIFE && !replace_key(direction)) return false;
    direction->bytes += size + TAG_SIZE;
    return aead_begin(direction->aead, direction->frames++) &&
           aead_add(direction->aead, NULL, head, SEALED_TAG);
}

bool seal_frame(struct seal *seal, const convene_frame *inner, unsigned char *head,
                unsigned char *body) {
    struct aead *aead = seal->out.aead;
    /* What lies between `plain` and `end` has been copied, and is yet to be encrypted. */
    unsigned char *plain = body, *end = mempcpy(body, inner->head, inner->head_size);
    store64(head, FRAME_SEALED | inner->head_size << 8 * SEALED_INNER_SIZE);
    if (!begin(&seal->out, head, inner->head_size + inner->body_size)) return false;
    for (size_t i = 0; i < inner->slice_count; end += inner->slices[i++].size) {
        const convene_slice *slice = &inner->slices[i];
        if (slice->size < DIRECT_SLICE_MIN) {
            if (slice->size) memcpy(end, slice->data, slice->size);
            continue;
        }
        if (!aead_add(aead, plain, plain, (size_t)(end - plain)) ||
            !aead_add(aead, end, slice->data, slice->size))
            return false;
        plain = end + slice->size;
    }
    return aead_add(aead, plain, plain, (size_t)(end - plain)) &&
           aead_end_encrypt(aead, head + SEALED_TAG);
}

size_t seal_open(struct seal *seal, const unsigned char *head, size_t head_size,
                 const convene_slice *body) {
    size_t inner = head[SEALED_INNER_SIZE];
    bool is_authentic = head[0] == FRAME_SEALED && head_size == SEALED_SIZE &&
                        inner <= body->size && begin(&seal->in, head, body->size) &&
                        aead_add(seal->in.aead, body->data, body->data, body->size) &&
                        aead_end_decrypt(seal->in.aead, head + SEALED_TAG);
    return is_authentic ? inner : 0;
}
