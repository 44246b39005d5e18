/* Addresses, as "provider/format/name in hexadecimal", and the address vector. */
#include <stdio.h>

#include "base/text.h"
#include "transport/ofi/ofi.h"

/* Each restart of a member takes an entry, and so does each stranger. */
enum { EXTRA_PEERS = 65536 };

static void add_prefix(const struct ofi *ofi, struct text *text) {
    text_add(text, "%.64s/%u/", ofi->info->fabric_attr->prov_name, ofi->info->addr_format);
}

void peers_publish(struct ofi *ofi) {
    struct text text = text_in(ofi->address, sizeof ofi->address);
    add_prefix(ofi, &text);
    for (size_t i = 0; i < ofi->name_size; i++) text_add(&text, "%02x", ofi->name[i]);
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

    peer = host_zalloc(host, sizeof *peer + NAME_SIZE);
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
    const char *digits = address + text.length;
    size_t count = strspn(digits, "0123456789abcdef");
    unsigned char name[NAME_SIZE];
    size_t size = digits[count] || count % 2 || count > 2 * sizeof name ? 0 : count / 2;
    for (size_t i = 0; i < size; i++)
        name[i] = (unsigned char)(digit_of(digits[2 * i]) * 16 + digit_of(digits[2 * i + 1]));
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
