#include "link/proof.h"

#include "link/noise.h"
#include "wire/frame.h"

enum { ANSWER_SIZE = NOISE_OVERHEAD + GREETING_FIELDS };

struct proof {
    size_t count;
    struct noise attempts[KEYS_MAX];
};

static bool write_message(struct loop *loop, struct noise *noise, const unsigned char *payload,
                          size_t size, unsigned char *message) {
    unsigned char secret[KEY_SIZE];
    loop_random(loop, secret, sizeof secret);
    bool ok = noise_write(noise, secret, payload, size, message);
    explicit_bzero(secret, sizeof secret);
    return ok;
}

static int make_seal(struct loop *loop, const struct noise *noise, bool is_dialer,
                     struct seal **seal) {
    unsigned char keys[2][KEY_SIZE];
    *seal =
        noise_split(noise, keys) ? seal_new(loop->pool, keys[!is_dialer], keys[is_dialer]) : NULL;
    explicit_bzero(keys, sizeof keys);
    return *seal ? CONVENE_OK : CONVENE_ENOMEM;
}

int proof_begin(struct loop *loop, const struct keyring *keys, const unsigned char *hello,
                convene_slice *hello_body, struct proof **proof) {
    *proof = pool_zalloc(loop->pool, sizeof **proof);
    if (!*proof || slice_new(loop->pool, keys->count * NOISE_OVERHEAD, hello_body) != CONVENE_OK)
        return CONVENE_ENOMEM;
    for (size_t i = 0; i < keys->count; i++) {
        struct noise *noise = &(*proof)->attempts[(*proof)->count++];
        if (!noise_begin(noise, keys->keys[i], hello, GREETING_SIZE) ||
            !write_message(loop, noise, NULL, 0, hello_body->data + i * NOISE_OVERHEAD))
            return CONVENE_ENOMEM;
    }
    return CONVENE_OK;
}

/* `noise` needs a noise_end only if this succeeds. */
static bool read_any(struct noise *noise, const struct keyring *keys, const unsigned char *hello,
                     const convene_slice *body) {
    for (size_t theirs = 0; theirs < MIN(body->size / NOISE_OVERHEAD, KEYS_MAX); theirs++) {
        for (size_t own = 0; own < keys->count; own++) {
            if (noise_begin(noise, keys->keys[own], hello, GREETING_SIZE) &&
                noise_read(noise, body->data + theirs * NOISE_OVERHEAD, NULL, 0))
                return true;
            noise_end(noise);
        }
    }
    return false;
}

int proof_answer(struct loop *loop, const struct keyring *keys, const unsigned char *hello,
                 const convene_slice *hello_body, const unsigned char *challenge,
                 convene_slice *challenge_body, struct answered *answered) {
    struct noise noise;
    if (!read_any(&noise, keys, hello, hello_body)) return CONVENE_EREFUSED;
    answered->nonce = load32(noise.remote);
    int status = slice_new(loop->pool, ANSWER_SIZE, challenge_body);
    if (status == CONVENE_OK)
        status = write_message(loop, &noise, challenge, GREETING_FIELDS, challenge_body->data)
                     ? make_seal(loop, &noise, false, &answered->seal)
                     : CONVENE_ENOMEM;
    noise_end(&noise);
    return status;
}

int proof_finish(struct loop *loop, struct proof *proof, const unsigned char *challenge,
                 const convene_slice *challenge_body, struct seal **seal) {
    for (size_t i = 0; i < proof->count && challenge_body->size >= ANSWER_SIZE; i++) {
        unsigned char fields[GREETING_FIELDS];
        if (noise_read(&proof->attempts[i], challenge_body->data, fields, sizeof fields) &&
            memcmp(fields, challenge, sizeof fields) == 0)
            return make_seal(loop, &proof->attempts[i], true, seal);
    }
    return CONVENE_EREFUSED;
}

void proof_free(struct proof *proof) {
    for (size_t i = 0; proof && i < proof->count; i++) noise_end(&proof->attempts[i]);
    pool_free(proof);
}
