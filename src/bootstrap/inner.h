/* What the files of this room share. */
#ifndef BOOTSTRAP_INNER_H
#define BOOTSTRAP_INNER_H

#include "base/util.h"
#include "bootstrap/wireup.h"

/* All on the control lane. These numbers travel. */
enum {
    MESSAGE_ATTACH = 1, /* to a new uplink: whether the sender is settled, and its news */
    MESSAGE_JOINED,     /* up: reports of who has joined */
    MESSAGE_SETTLED,    /* down: the summary, and cards */
    MESSAGE_NEWS,
    MESSAGE_GOODBYE, /* news, with the sender's own leaving */
    MESSAGE_FETCH,   /* a rank */
    MESSAGE_CARDS
};

static inline struct loop *loop_of(const struct wireup *wireup) { return wireup->links.loop; }
static inline struct pool *pool_of(const struct wireup *wireup) { return loop_of(wireup)->pool; }
static inline int own_rank(const struct wireup *wireup) { return wireup->options.link.rank; }
static inline int world_size(const struct wireup *wireup) { return wireup->options.link.members; }
static inline bool is_rendezvous(const struct wireup *wireup) {
    return wireup->options.root || wireup->options.source;
}

/* wireup.c. What wire-up says is said once, so without memory for it this member fails. */
void wireup_check_memory(struct wireup *wireup, bool failed);
void wireup_send(struct wireup *wireup, int rank, uint8_t type, struct writer *body);
void wireup_review_soon(struct wireup *wireup, int64_t delay);

/* admit.c */
bool admit_has_joined(void *arg, const struct link *link);
enum refusal admit_claim(void *arg, struct link *link, const struct claim *claim);
void admit_on_turned_away(void *arg, struct link *link, bool had_joined);

/* directory.c */
struct card {
    uint64_t incarnation;
    const char *host, *address; /* until the directory next changes */
};
bool directory_find(const struct wireup *wireup, int rank, struct card *card);
void directory_put(struct wireup *wireup, int rank, const struct card *card);
/* Gives the link its address, if that takes no asking. */
bool directory_fill(struct wireup *wireup, struct link *link);
void directory_locate(void *arg, struct link *link);
/* The cards that `rank` is to keep. */
void write_cards_for(struct writer *writer, const struct wireup *wireup, int rank);
int directory_on_cards(struct wireup *wireup, struct reader *body);
int directory_on_fetch(struct wireup *wireup, struct link *link, struct reader *body);
void directory_list(const struct wireup *wireup, struct rankset *ranks);
void directory_free(struct directory *directory);

/* joining.c */
void joining_start(struct wireup *wireup);
void joining_review(struct wireup *wireup);
void joining_tell_settled(struct wireup *wireup, int rank);
int joining_on_joined(struct wireup *wireup, struct reader *body);
int joining_on_settled(struct wireup *wireup, struct link *link, struct reader *body);

/* roster.c */
void roster_init(struct roster *roster, struct pool *pool);
void roster_free(struct roster *roster);
int roster_on_news(struct wireup *wireup, struct link *link, struct reader *body);
void roster_vanish(struct wireup *wireup, struct link *link);
void roster_rejoin(struct wireup *wireup, const struct claim *claim);
void roster_leave(struct wireup *wireup);
/* As the news of its death gave it. */
bool roster_host(const struct wireup *wireup, int rank, char host[LINK_HOST_MAX]);
/* How many times that rank has rejoined. */
uint32_t roster_life(const struct wireup *wireup, int rank);

/* leaving.c */
void leaving_say_goodbye(struct wireup *wireup, struct link *link);

#endif
