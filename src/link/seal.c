#include "link/seal.h"

#include "wire/frame.h"

/* A smaller slice is copied beside its neighbours, since a call of the cipher costs more. */
enum { DIRECT_SLICE_MIN = 2048 };
/* A channel that has only smaller frames is spared a second cipher. */
enum { OCB_FRAME_MIN = 4096 };

/* No frame has these numbers. The first is that of Noise's Rekey. */
#define NONCE_OF_NEXT_KEY UINT64_MAX
#define NONCE_OF_OCB_KEY (UINT64_MAX - 1)

struct seal *seal_new(struct pool *pool, const unsigned char out[KEY_SIZE],
                      const unsigned char in[KEY_SIZE]) {
    struct seal *seal = pool_alloc(pool, sizeof *seal);
    if (!seal) return NULL;
    *seal = (struct seal){.out.gcm = aead_new(out, true), .in.gcm = aead_new(in, false)};
    if (seal->out.gcm && seal->in.gcm) return seal;
    seal_free(seal);
    return NULL;
}

void seal_free(struct seal *seal) {
    if (!seal) return;
    aead_free(seal->out.gcm);
    aead_free(seal->out.ocb);
    aead_free(seal->in.gcm);
    aead_free(seal->in.ocb);
    pool_free(seal);
}

/* GCM's key stream is the same for decrypting, so both ends of a direction get the same key. */
static bool derive_key(struct direction *direction, uint64_t nonce, unsigned char key[KEY_SIZE]) {
    memset(key, 0, KEY_SIZE);
    return aead_begin(direction->gcm, nonce) && aead_add(direction->gcm, key, key, KEY_SIZE);
}

static bool replace_key(struct direction *direction) {
    unsigned char key[KEY_SIZE];
    bool ok = derive_key(direction, NONCE_OF_NEXT_KEY, key) && aead_set_key(direction->gcm, key);
    explicit_bzero(key, sizeof key);
    aead_free(direction->ocb);
    direction->ocb = NULL;
    direction->bytes = 0;
    return ok;
}

static struct aead *ocb_of(struct direction *direction, bool encrypts) {
    unsigned char key[KEY_SIZE];
    if (direction->ocb) return direction->ocb;
    if (derive_key(direction, NONCE_OF_OCB_KEY, key)) direction->ocb = aead_new_ocb(key, encrypts);
    explicit_bzero(key, sizeof key);
    return direction->ocb;
}

/* Gives the frame's cipher, or NULL. */
static struct aead *begin(struct direction *direction, bool encrypts, const unsigned char *head,
                          size_t size) {
    if (direction->bytes >= SEAL_KEY_BYTES_MAX && !replace_key(direction)) return NULL;
    struct aead *aead = head[SEALED_BY_OCB] ? ocb_of(direction, encrypts) : direction->gcm;
    if (!aead) return NULL;
    direction->bytes += size + TAG_SIZE;
    bool ok = aead_begin(aead, direction->frames++) && aead_add(aead, NULL, head, SEALED_TAG);
    return ok ? aead : NULL;
}

bool seal_frame(struct seal *seal, const convene_frame *inner, unsigned char *head,
                unsigned char *body) {
    size_t size = inner->head_size + inner->body_size;
    store64(head, FRAME_SEALED | inner->head_size << 8 * SEALED_INNER_SIZE);
    head[SEALED_BY_OCB] = seal->uses_ocb && size >= OCB_FRAME_MIN;
    struct aead *aead = begin(&seal->out, true, head, size);
    if (!aead) return false;
    /* What lies between `plain` and `end` has been copied, and is yet to be encrypted. */
    unsigned char *plain = body, *end = mempcpy(body, inner->head, inner->head_size);
    for (size_t i = 0; i < inner->slice_count; i++) {
        const unsigned char *from = inner->slices[i].data;
        size_t left = inner->slices[i].size;
        if (left >= DIRECT_SLICE_MIN) {
            size_t lead = (size_t)(plain - end) % CIPHER_BLOCK;
            size_t direct = (left - lead) / CIPHER_BLOCK * CIPHER_BLOCK;
            end = mempcpy(end, from, lead);
            if (!aead_add(aead, plain, plain, (size_t)(end - plain)) ||
                !aead_add(aead, end, from + lead, direct))
                return false;
            plain = end += direct;
            from += lead + direct;
            left -= lead + direct;
        }
        if (left) end = mempcpy(end, from, left);
    }
    return aead_add(aead, plain, plain, (size_t)(end - plain)) &&
           aead_end_encrypt(aead, head + SEALED_TAG);
}

size_t seal_open(struct seal *seal, const unsigned char *head, size_t head_size,
                 const convene_slice *body) {
    size_t inner = head[SEALED_INNER_SIZE];
    if (head[0] != FRAME_SEALED || head_size != SEALED_SIZE || inner > body->size) return 0;
    struct aead *aead = begin(&seal->in, false, head, body->size);
    bool is_authentic = aead && aead_add(aead, body->data, body->data, body->size) &&
                        aead_end_decrypt(aead, head + SEALED_TAG);
    return is_authentic ? inner : 0;
}
