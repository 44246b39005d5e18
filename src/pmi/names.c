/* The member that keeps the published names runs this. A lookup waits only while too few of its
 * names exist. */
#include "pmi/names.h"

#include <stdio.h>

#include "base/table.h"

/* A name's identity is its scope, the task, job or member that the scope means, and its key. */
enum { IDENTITY_MAX = CONVENE_NAME_MAX + 32 };

struct pmi_name {
    UT_hash_handle hh;
    int owner;
    enum pmi_name_persistence persistence;
    size_t size;
    char bytes[]; /* the identity, and then the value */
};

struct ask {
    convene_request *request;
    struct pmi_name_query query;
    struct reader items;
};

struct pmi_name_waiter {
    struct ask ask;
    struct pmi_name_waiter *prev, *next;
};

static unsigned identify(const struct ask *ask, enum pmi_name_scope scope, const char *key,
                         char identity[IDENTITY_MAX]) {
    const int meant[] = {ask->query.task, ask->query.job, convene_request_rank(ask->request), 0};
    return (unsigned)snprintf(identity, IDENTITY_MAX, "%u %d %s", scope, meant[scope], key);
}

static struct pmi_name *find_in(const struct pmi_names *names, const struct ask *ask,
                                enum pmi_name_scope scope, const char *key) {
    char identity[IDENTITY_MAX];
    unsigned size = identify(ask, scope, key, identity);
    struct pmi_name *name;
    HASH_FIND(hh, names->table, identity, size, name);
    return name;
}

static struct pmi_name *find(const struct pmi_names *names, const struct ask *ask,
                             const char *key) {
    struct pmi_name *name = NULL;
    for (enum pmi_name_scope scope = 0; !name && scope < PMI_NAME_SCOPES; scope++)
        name = find_in(names, ask, scope, key);
    return name;
}

static void erase(struct pmi_names *names, struct pmi_name *name) {
    HASH_DEL(names->table, name);
    pool_free(name);
}

static bool is_full(const struct pmi_names *names) {
    return pool_stats(names->pool)->used > names->limit;
}

static enum pmi_name_result insert(struct pmi_names *names, const struct ask *ask,
                                   const struct pmi_name_item *item) {
    if (find_in(names, ask, ask->query.scope, item->key)) return PMI_NAME_TAKEN;
    char identity[IDENTITY_MAX];
    unsigned size = identify(ask, ask->query.scope, item->key, identity);
    struct pool *pool = names->pool;
    struct pmi_name *name =
        is_full(names) ? NULL : pool_alloc(pool, sizeof *name + size + item->size);
    if (!name) return PMI_NAME_FULL;
    name->owner = ask->query.task;
    name->persistence = ask->query.persistence;
    name->size = item->size;
    memcpy(name->bytes, identity, size);
    if (item->size) memcpy(name->bytes + size, item->value, item->size);
    HASH_ADD_KEYPTR(hh, names->table, name->bytes, size, name);
    if (!TABLE_ADD_FAILED(name)) return PMI_NAME_OK;
    pool_free(name);
    return PMI_NAME_FULL;
}

static enum pmi_name_result publish(struct pmi_names *names, const struct ask *ask) {
    enum pmi_name_result result = PMI_NAME_OK;
    struct pmi_name_item item;
    struct reader items = ask->items;
    int inserted = 0;
    while (pmi_name_read_item(&items, &item) && (result = insert(names, ask, &item)) == PMI_NAME_OK)
        inserted++;
    items = ask->items;
    while (result != PMI_NAME_OK && inserted-- && pmi_name_read_item(&items, &item))
        erase(names, find_in(names, ask, ask->query.scope, item.key));
    return result;
}

static bool is_satisfied(const struct pmi_names *names, const struct ask *ask) {
    struct pmi_name_item item;
    int found = 0;
    for (struct reader items = ask->items; pmi_name_read_item(&items, &item);)
        found += find(names, ask, item.key) != NULL;
    return found >= ask->query.awaited;
}

static void answer_lookup(struct pmi_names *names, const struct ask *ask) {
    struct writer reply = {.pool = names->pool};
    struct pmi_name_item item;
    for (struct reader items = ask->items; pmi_name_read_item(&items, &item);) {
        struct pmi_name *name = find(names, ask, item.key);
        if (!name) continue;
        pmi_name_write_item(&reply, &(struct pmi_name_item){item.key, name->bytes + name->hh.keylen,
                                                            name->size, name->owner});
        if (name->persistence == PMI_NAME_UNTIL_READ && !reply.failed) erase(names, name);
    }
    if (reply.failed)
        convene_reply(ask->request, PMI_NAME_FULL, NULL, 0);
    else
        convene_reply(ask->request, reply.bytes.size ? PMI_NAME_OK : PMI_NAME_ABSENT,
                      reply.bytes.data, reply.bytes.size);
    slice_drop(&reply.bytes);
}

static void look_up(struct pmi_names *names, const struct ask *ask) {
    if (is_satisfied(names, ask)) {
        answer_lookup(names, ask);
        return;
    }
    struct pmi_name_waiter *waiter =
        is_full(names) ? NULL : pool_alloc(names->pool, sizeof *waiter);
    if (!waiter) {
        convene_reply(ask->request, PMI_NAME_FULL, NULL, 0);
        return;
    }
    waiter->ask = *ask;
    DL_APPEND(names->waiters, waiter);
}

static void drop_waiter(struct pmi_names *names, struct pmi_name_waiter *waiter) {
    DL_DELETE(names->waiters, waiter);
    pool_free(waiter);
}

static void wake_waiters(struct pmi_names *names) {
    struct pmi_name_waiter *waiter, *next;
    DL_FOREACH_SAFE (names->waiters, waiter, next) {
        if (!is_satisfied(names, &waiter->ask)) continue;
        answer_lookup(names, &waiter->ask);
        drop_waiter(names, waiter);
    }
}

/* Ends the waiting lookups that the query names, or all if it is NULL. */
static void withdraw(struct pmi_names *names, const struct pmi_name_query *query) {
    struct pmi_name_waiter *waiter, *next;
    DL_FOREACH_SAFE (names->waiters, waiter, next) {
        const struct pmi_name_query *own = &waiter->ask.query;
        if (query && (own->task != query->task ||
                      (query->verb == PMI_NAME_WITHDRAW && own->ticket != query->ticket)))
            continue;
        convene_reply(waiter->ask.request, PMI_NAME_WITHDRAWN, NULL, 0);
        drop_waiter(names, waiter);
    }
}

static void erase_all_of(struct pmi_names *names, const struct pmi_name_query *query) {
    struct pmi_name *name, *next;
    HASH_ITER (hh, names->table, name, next) {
        if (name->owner == query->task &&
            (query->verb != PMI_NAME_FORGET || name->persistence == PMI_NAME_UNTIL_EXIT))
            erase(names, name);
    }
}

static enum pmi_name_result unpublish(struct pmi_names *names, const struct ask *ask) {
    if (!ask->items.left) erase_all_of(names, &ask->query);
    enum pmi_name_result result = ask->items.left ? PMI_NAME_ABSENT : PMI_NAME_OK;
    struct pmi_name_item item;
    for (struct reader items = ask->items; pmi_name_read_item(&items, &item);) {
        for (enum pmi_name_scope scope = 0; scope < PMI_NAME_SCOPES; scope++) {
            struct pmi_name *name = find_in(names, ask, scope, item.key);
            if (!name || (ask->query.verb != PMI_NAME_DELETE && name->owner != ask->query.task))
                continue;
            erase(names, name);
            result = PMI_NAME_OK;
        }
    }
    return result;
}

static bool read_ask(convene_request *request, struct ask *ask) {
    size_t size;
    const void *data = convene_request_data(request, &size);
    struct reader reader = reader_of(data, size);
    pmi_name_read_query(&reader, &ask->query);
    ask->request = request;
    ask->items = reader;
    for (struct pmi_name_item item; pmi_name_read_item(&reader, &item);) continue;
    return !reader.failed;
}

static void on_request(convene_request *request, void *arg) {
    struct pmi_names *names = arg;
    struct ask ask;
    enum pmi_name_result result = PMI_NAME_OK;
    switch (read_ask(request, &ask) ? ask.query.verb : PMI_NAME_VERBS) {
    case PMI_NAME_LOOKUP: look_up(names, &ask); return;
    case PMI_NAME_PUBLISH:
        result = publish(names, &ask);
        wake_waiters(names);
        break;
    case PMI_NAME_UNPUBLISH:
    case PMI_NAME_DELETE: result = unpublish(names, &ask); break;
    case PMI_NAME_WITHDRAW: withdraw(names, &ask.query); break;
    case PMI_NAME_FORGET:
        withdraw(names, &ask.query);
        erase_all_of(names, &ask.query);
        break;
    case PMI_NAME_VERBS: result = PMI_NAME_MALFORMED; break;
    }
    convene_reply(request, (int)result, NULL, 0);
}

int pmi_names_open(struct pmi_names *names, struct pool *pool, size_t limit, convene_group *group,
                   const char *topic) {
    *names = (struct pmi_names){pool, limit, group, .topic = topic};
    if (convene_rank(group) != PMI_NAME_KEEPER) return CONVENE_OK;
    return convene_serve(group, topic, on_request, names);
}

void pmi_names_close(struct pmi_names *names) {
    convene_serve(names->group, names->topic, NULL, NULL);
    withdraw(names, NULL);
    struct pmi_name *name, *next;
    HASH_ITER (hh, names->table, name, next) erase(names, name);
}
