/* A packet is one libfabric message. It has a little-endian header, and then what its kind says.
 *
 * Messages may complete in any order, so each direction of a channel numbers its packets. Every
 * header also tells how many packets its sender has consumed. That one number is the credit of the
 * flow control, and says that an offered body has been read. */
#ifndef OFI_PACKET_H
#define OFI_PACKET_H

#include "base/codec.h"
#include "base/util.h"

enum packet_kind {
    /* These packets carry a sequence number. */
    PACKET_ACCEPT = 1, /* the first packet of the accepting side */
    PACKET_FRAME,      /* the head, and the start of the body */
    PACKET_MORE,       /* more of that body */
    PACKET_OFFER,      /* the head, and the extents to read the body from */
    /* These have no sequence number. */
    PACKET_CONNECT, /* the sender's endpoint name */
    PACKET_CREDIT,
    PACKET_PROBE, /* asks for a CREDIT */
    PACKET_CLOSE  /* no packet from `number` on will come, and the sender reads no more */
};

enum {
    HEADER_SIZE = 16,
    EXTENT_SIZE = 24, /* address, key, size */
    PACKET_MIN = HEADER_SIZE + CONVENE_HEAD_MAX + CONVENE_SLICES_MAX * EXTENT_SIZE,
    PACKET_MAX = 16384, /* the most that rxm sends without a rendezvous of its own */
    WINDOW = 64         /* so many packets may be unconsumed; it is a power of two */
};

struct header {
    uint64_t channel; /* the receiver's id */
    uint16_t number, consumed;
    enum packet_kind kind;
    size_t head_size;
    size_t body_size; /* in a CLOSE, it is 1 if buffers stay exposed until a CLOSE comes back */
};

/* The header is packed tightly, since some providers inject only 64 bytes. */
_Static_assert(CONVENE_BODY_MAX < 1 << 22 && CONVENE_HEAD_MAX / 8 < 1 << 6, "the sizes fit");

static inline void header_store(unsigned char *at, const struct header *header) {
    store64(at, header->channel);
    store32(at + 8, header->number | (uint32_t)header->consumed << 16);
    store32(at + 12,
            (uint32_t)(header->kind | header->head_size / 8 << 4 | header->body_size << 10));
}

static inline struct header header_load(const unsigned char *at) {
    uint32_t counts = load32(at + 8), shape = load32(at + 12);
    return (struct header){.channel = load64(at),
                           .number = (uint16_t)counts,
                           .consumed = (uint16_t)(counts >> 16),
                           .kind = (enum packet_kind)(shape & 15),
                           .head_size = (size_t)(shape >> 4 & 63) * 8,
                           .body_size = shape >> 10};
}

/* Returns how far the packet number `to` is past `from`. */
static inline unsigned distance(uint16_t from, uint16_t to) { return (uint16_t)(to - from); }

#endif
