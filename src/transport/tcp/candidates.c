#include "transport/tcp/candidates.h"

/* The best comes first. */
enum reach {
    REACH_PROVEN,
    REACH_ON_LINK,
    REACH_ROUTED,
    /* This is reached by an interface that is excluded, or leads to this host's containers. */
    REACH_DOUBTFUL,
    REACH_OWN
};

static uint64_t hash_of_host(const union address *address) {
    size_t size;
    const unsigned char *bytes = address_bytes(address, &size);
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = hash_mix(hash, bytes[i]);
    return hash;
}

static bool is_proven(const struct tcp *tcp, uint64_t hash) {
    for (int i = 0; i < PROVEN_HOSTS; i++)
        if (tcp->proven[i] == hash) return true;
    return false;
}

void candidates_note_proven(struct tcp *tcp, const union address *address) {
    uint64_t hash = hash_of_host(address);
    if (!is_proven(tcp, hash)) tcp->proven[tcp->proven_next++ % PROVEN_HOSTS] = hash;
}

void candidates_add(struct candidates *candidates, union address address, int port) {
    for (int i = 0; i < candidates->count; i++) {
        const union address *known = &candidates->all[i].address;
        if (address_same_host(known, &address) && address_port(known) == port) return;
    }
    if (candidates->count < CANDIDATES_MAX)
        candidates->all[candidates->count++] =
            (struct candidate){address_with_port(address, port), true};
}

static enum reach reach_of(const struct tcp *tcp, const union address *address) {
    if (interfaces_own(&tcp->interfaces, address)) return REACH_OWN;
    const struct interface *by = interfaces_toward(&tcp->interfaces, address);
    if (by && (by->choice == NOT_CHOSEN || by->grade == GRADE_HOST_PRIVATE)) return REACH_DOUBTFUL;
    if (is_proven(tcp, hash_of_host(address))) return REACH_PROVEN;
    return by ? REACH_ON_LINK : REACH_ROUTED;
}

static bool all_loopback(const struct candidates *candidates) {
    for (int i = 0; i < candidates->count; i++)
        if (!address_is_loopback(&candidates->all[i].address)) return false;
    return true;
}

int candidates_rank(struct candidates *candidates, struct tcp *tcp, convene_error *error) {
    if (candidates->count == 1 || all_loopback(candidates)) return CONVENE_OK;
    if (!tcp->interfaces.all) {
        int status = interfaces_scan(&tcp->interfaces, tcp->host, error);
        if (status != CONVENE_OK) return status;
    }
    enum reach reaches[CANDIDATES_MAX], best = REACH_OWN;
    for (int i = 0; i < candidates->count; i++) {
        reaches[i] = reach_of(tcp, &candidates->all[i].address);
        best = MIN(best, reaches[i]);
    }
    if (best == REACH_OWN) return CONVENE_OK;
    struct candidates ranked = {.count = 0};
    for (enum reach reach = best; reach < REACH_OWN; reach++) {
        for (int i = 0; i < candidates->count; i++) {
            if (reaches[i] != reach) continue;
            /* Beyond a router, a host's further addresses may well be another host's too. */
            bool credible = reach == best && (reach <= REACH_ON_LINK || ranked.count == 0);
            ranked.all[ranked.count++] = (struct candidate){candidates->all[i].address, credible};
        }
    }
    *candidates = ranked;
    return CONVENE_OK;
}
