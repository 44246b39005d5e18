/* Converts addresses of the form "provider/format/name", and keeps the address vector. The name is
 * in hexadecimal. A run of zeros is "z" and a count, since lnx's names are mostly zeros. */
#include <stdio.h>
#include <sys/socket.h>

#include "base/text.h"
#include "transport/ofi/ofi.h"

/* Each restart of a member takes an entry, and so does each unauthenticated peer. */
enum { EXTRA_PEERS = 65536 };

static void add_prefix(const struct ofi *ofi, struct text *text) {
    text_add(text, "%.64s/%u/", ofi->info->fabric_attr->prov_name, ofi->info->addr_format);
}

int peers_publish(struct ofi *ofi, convene_error *error) {
    struct text text = text_in(ofi->address, sizeof ofi->address);
    add_prefix(ofi, &text);
    for (size_t at = 0, zeros; at < ofi->name_size; at += MAX(zeros, 1)) {
        zeros = 0;
        while (at + zeros < ofi->name_size && zeros < UINT8_MAX && !ofi->name[at + zeros]) zeros++;
        text_add(&text, zeros ? "z%02x" : "%02x", zeros ? (unsigned)zeros : ofi->name[at]);
    }
    if (text.length < sizeof ofi->address) return CONVENE_OK;
    return endpoint_error(ofi, error, "fi_getname", -FI_ETOOSMALL);
}

static bool is_name(const struct ofi *ofi, const unsigned char *name, size_t size) {
    if (ofi->info->addr_format != FI_ADDR_STR) return size == ofi->name_size;
    return size > 0 && size <= NAME_SIZE && memchr(name, 0, size);
}

int peers_by_name(struct ofi *ofi, const void *name, size_t size, fi_addr_t *address,
                  convene_error *error) {
    const convene_transport_host *host = ofi->host;
    if (!is_name(ofi, name, size))
        return error_set(error, CONVENE_EINVAL, "the peer's libfabric address is malformed");
    struct peer *peer;
    HASH_FIND(hh, ofi->peers, name, size, peer);
    if (peer) {
        *address = peer->address;
        return CONVENE_OK;
    }
    if (HASH_COUNT(ofi->peers) >= (unsigned)host->members + EXTRA_PEERS)
        return error_set(error, CONVENE_ELIMIT, "too many libfabric addresses have been seen");

    peer = host_zalloc(host, sizeof *peer + MAX(size, sizeof(struct sockaddr_storage)));
    if (!peer) return error_no_memory(error);
    memcpy(peer->name, name, size);
    HASH_ADD_KEYPTR(hh, ofi->peers, peer->name, size, peer);
    if (!peer->hh.tbl) {
        host->release(peer);
        return error_no_memory(error);
    }
    int inserted = fi_av_insert(ofi->vector, peer->name, 1, &peer->address, 0, NULL);
    if (inserted != 1) {
        HASH_DEL(ofi->peers, peer);
        host->release(peer);
        return endpoint_error(ofi, error, "fi_av_insert", inserted ? inserted : -FI_EADDRNOTAVAIL);
    }
    *address = peer->address;
    return CONVENE_OK;
}

static int digit_of(char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; }

/* Returns the name's size, or 0 if the text is malformed. */
static size_t parse_name(const char *text, unsigned char name[NAME_SIZE]) {
    size_t size = 0;
    for (; *text; text += 2) {
        bool is_run = *text == 'z';
        text += is_run;
        if (strspn(text, "0123456789abcdef") < 2) return 0;
        int value = digit_of(text[0]) * 16 + digit_of(text[1]);
        size_t count = is_run ? (size_t)value : 1;
        if (count > NAME_SIZE - size) return 0;
        memset(name + size, is_run ? 0 : value, count);
        size += count;
    }
    return size;
}

int peers_by_address(struct ofi *ofi, const char *address, fi_addr_t *peer, convene_error *error) {
    char prefix[96], shown[80];
    struct text text = text_in(prefix, sizeof prefix);
    add_prefix(ofi, &text);
    if (strncmp(address, prefix, text.length) != 0) {
        error_printable(shown, sizeof shown, address, strlen(address));
        return error_set(error, CONVENE_EINVAL,
                         "the peer's libfabric address '%s' does not begin with '%s': give all "
                         "members the same `provider`, and an `interface` of the same family",
                         shown, prefix);
    }
    unsigned char name[NAME_SIZE];
    size_t size = parse_name(address + text.length, name);
    return peers_by_name(ofi, name, size, peer, error);
}

void peers_free(struct ofi *ofi) {
    const convene_transport_host *host = ofi->host;
    struct peer *peer, *next;
    HASH_ITER (hh, ofi->peers, peer, next) {
        HASH_DEL(ofi->peers, peer);
        host->release(peer);
    }
}
