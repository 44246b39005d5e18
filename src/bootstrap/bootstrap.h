/* In wire-up, a member learns the others' addresses, and that all have joined.
 *
 * Reports of joining go up the overlay's tree. Then the settlement comes down, which holds the
 * layout of hosts and the chosen provider. Ranks here are the world's. */
#ifndef BOOTSTRAP_BOOTSTRAP_H
#define BOOTSTRAP_BOOTSTRAP_H

#include "base/hostlist.h"
#include "bootstrap/source.h"
#include "overlay/overlay.h"
#include "topology/layout.h"

/* At most one of root, source, peers and resolve is set. All pointers must outlast the wire-up. */
struct bootstrap_options {
    const char *root;
    const struct source_options *source;
    const struct hostlist *peers;
    convene_resolve_fn resolve;
    void *resolve_arg;
    /* This is NULL to use the base transport's `meet`, if it has one. */
    const convene_transport *meeting;
    bool is_elastic;
};

/* The directory holds the addresses that were learned, and not given by the settings. */
struct directory {
    struct writer records;          /* a list, which only grows */
    struct directory_place *places; /* a hash table by rank, at most half full */
    int count, capacity;
    struct tally waiters; /* says who has asked for which rank's address */
    struct tally owed;    /* says which addresses have yet to be sent to whom */
    struct tally unasked; /* says whom to ask for which addresses */
    struct timer send, ask;
    int64_t serving_since; /* is the time since which rank 0 has answered */
    bool was_relayed;      /* rank 0 has answered only through a delegate so far */
    int64_t broken_at;     /* is when the channel to rank 0 broke, or 0 once another is open */
};

struct joining {
    struct tally reports;
    struct rankset reported;
    bool has_unsent;
    convene_slice settlement; /* is empty until all have joined */
    struct timer review;
};

struct census {
    struct tally entries;
    struct rankset unasked; /* are those whose entries some collective waits for */
    int asked, told;        /* the member last asked, and the uplink last reported to */
    bool is_running;        /* the entries are on their way up and down the tree */
    struct timer review;
};

struct bootstrap {
    struct overlay *overlay;
    struct membership *membership;
    struct links *links;
    struct keyring *keys;
    struct bootstrap_options options;
    void (*on_settled)(void *arg);
    void *arg;
    struct source *source;
    char *root; /* is the address that the source gave */
    struct directory directory;
    /* This exists until all have joined, if this member meets the others of its host. */
    struct check_in *check_in;
    struct joining joining;
    struct census census;
    struct layout *layout; /* is NULL until all have joined */
};

static inline bool bootstrap_is_rendezvous(const struct bootstrap *bootstrap) {
    return bootstrap->options.root || bootstrap->options.source;
}

/* Tells whether each rank of the span is in `ranks` or is down. */
static inline bool bootstrap_accounts_for(struct bootstrap *bootstrap, const struct rankset *ranks,
                                          struct span span) {
    struct rankset missing = {.pool = bootstrap->links->loop->pool};
    rankset_add_range(&missing, span.first, span.first + span.count - 1);
    rankset_remove_all(&missing, ranks);
    rankset_remove_all(&missing, &bootstrap->membership->table.down);
    membership_check_memory(bootstrap->membership, missing.failed);
    bool is_complete = rankset_is_empty(&missing) && !missing.failed;
    rankset_clear(&missing);
    return is_complete;
}

/* These are in bootstrap.c. After bootstrap_init, the caller either opens the links' routes and
 * starts the wire-up, or frees it. If `keys` is empty, the source fills it. */
void bootstrap_init(struct bootstrap *bootstrap, struct overlay *overlay,
                    const struct bootstrap_options *options, void (*on_settled)(void *arg),
                    void *arg);
int bootstrap_start(struct bootstrap *bootstrap, struct keyring *keys, convene_error *error);
void bootstrap_locate(struct bootstrap *bootstrap, struct link *link);
int bootstrap_on_message(struct bootstrap *bootstrap, struct link *link,
                         const struct arrival *arrival);
void bootstrap_on_open(struct bootstrap *bootstrap, struct link *link,
                       const struct standing *standing);
/* Adds the members for which this one's wire-up is waiting. */
void bootstrap_awaited(const struct bootstrap *bootstrap, struct rankset *ranks);
/* Closes the source and the check-in, and stops the timers. */
void bootstrap_stop(struct bootstrap *bootstrap);
void bootstrap_free(struct bootstrap *bootstrap);

/* These are in directory.c. The first gives the address from the settings or the resolver, if
 * any. */
bool bootstrap_given_address(const struct bootstrap_options *options, int rank, char *address);
/* Gives the rank's host name, or else the host part of its address. Fails if neither is known. */
bool bootstrap_host(const struct bootstrap *bootstrap, int rank, char host[WIRE_HOST_MAX]);
/* Gives the link its peer's address and incarnation, if they are known without asking. */
bool directory_fill(struct bootstrap *bootstrap, struct link *link);
/* Asks for the address of a link that lacks it. */
void directory_fetch(struct bootstrap *bootstrap, struct link *link);
void directory_on_admitted(struct bootstrap *bootstrap, int rank, const struct claim *claim);
enum directory_state directory_state(struct bootstrap *bootstrap);
/* Returns for how long check-ins and their answers are collected, so that they travel together. */
int64_t directory_window(const struct bootstrap *bootstrap);
bool directory_find(const struct bootstrap *bootstrap, int rank, struct address_record *record);
void directory_learn(struct bootstrap *bootstrap, const struct address_record *record);
/* A delegate says that rank 0, of that incarnation, has this member's record. */
void directory_on_accepted(struct bootstrap *bootstrap, uint64_t incarnation);
/* Asks rank 0 for those ranks' addresses, and empties the set. */
void directory_ask_root(struct bootstrap *bootstrap, struct rankset *ranks);
void directory_on_root_open(struct bootstrap *bootstrap);
/* Sends the collected questions for addresses to those that can be reached. */
void directory_ask_soon(struct bootstrap *bootstrap);
void directory_on_broken(struct bootstrap *bootstrap, const struct link *link);
/* Lists the address records that `rank` is to keep. The caller drops the slice. Returns false if
 * memory runs out. */
bool directory_list_for(const struct bootstrap *bootstrap, int rank, convene_slice *list);
int directory_on_check_in(struct bootstrap *bootstrap, struct link *link,
                          const struct arrival *arrival);
int directory_on_list(struct bootstrap *bootstrap, convene_slice list);
int directory_on_fetch(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival);
void directory_free(struct directory *directory);

/* These are in check_in.c. check_in_start is called at the open, and check_in_meet once rank 0's
 * address and the key are known. */
int check_in_start(struct bootstrap *bootstrap, convene_error *error);
void check_in_meet(struct bootstrap *bootstrap);
/* A restarted rank 0 lacks the addresses that are not in the membership table, so their owners
 * check in again. */
void check_in_again(struct bootstrap *bootstrap);
/* Tells whether this member relies on its delegate, and dials rank 0 only if it has to. */
bool check_in_is_relayed(const struct bootstrap *bootstrap);
/* Has the delegate fetch that rank's address. Returns false if the caller must ask rank 0
 * itself. */
bool check_in_want(struct bootstrap *bootstrap, int rank);
void check_in_on_root_open(struct bootstrap *bootstrap);
void check_in_on_addresses(struct bootstrap *bootstrap);
int check_in_on_answer(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival);
void check_in_stop(struct bootstrap *bootstrap);

/* census.c. The census identifies a collective only by its number and the size of its group. */
enum census_answer { CENSUS_UNKNOWN, CENSUS_SOME_EARLY, CENSUS_NONE_EARLY };
void census_note_early(struct bootstrap *bootstrap, int members, uint64_t number);
enum census_answer census_find(const struct bootstrap *bootstrap, const struct rankset *members,
                               int count, uint64_t number);
void census_add_uncounted(const struct bootstrap *bootstrap, const struct rankset *members,
                          struct rankset *ranks);
/* Asks one of those members for its entries. Each answer leads to a question to the next. */
void census_ask(struct bootstrap *bootstrap, const struct rankset *members);
/* Takes in the entries that those members have in the membership table. Due before census_find. */
void census_read_records(struct bootstrap *bootstrap, const struct rankset *members);
void census_start(struct bootstrap *bootstrap);
void census_merge(struct bootstrap *bootstrap, const struct tally *entries);
void census_review_soon(struct bootstrap *bootstrap);
int census_on_message(struct bootstrap *bootstrap, struct link *link,
                      const struct arrival *arrival);

/* joining.c */
void joining_start(struct bootstrap *bootstrap);
void joining_note_host(struct bootstrap *bootstrap, int rank, uint64_t host);
/* Adds an entry to this member's JOINED message, and sends that at once if its subtree has
 * joined. */
void joining_report(struct bootstrap *bootstrap, const void *key, size_t size);
/* `is_unsent` says that the uplink lacks what this member has reported so far. */
void joining_review_soon(struct bootstrap *bootstrap, bool is_unsent);
void joining_tell_settled(struct bootstrap *bootstrap, struct link *link);
int joining_on_joined(struct bootstrap *bootstrap, struct link *link,
                      const struct arrival *arrival);
int joining_on_settled(struct bootstrap *bootstrap, struct link *link,
                       const struct arrival *arrival);

#endif
