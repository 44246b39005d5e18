/* convene-pmixd runs libpmix's server for one job and all that it spawns. Here the host is the
 * process that started it; see pmi/pmix/message.h.
 *
 * libpmix makes its upcalls on a thread of its own, where they only write a question to the host.
 * The main thread reads the answers, and makes the calls of libpmix that block. When memory runs
 * out or the host goes, the process ends. */
#ifndef PMI_PMIXD_H
#define PMI_PMIXD_H

#include <convene/pmi.h>
#include <pmix.h>
#include <pmix_server.h>
#include <stdatomic.h>

#include "base/util.h"
#include "pmi/pmix/message.h"

#define SERVER_NAME "convene-pmixd"

/* The host sends this at the start. */
struct setup {
    int own, members, universe;
    uid_t uid;
    gid_t gid;
    const char *folder;
    const char **hosts; /* by member */
};
extern struct setup setup;

enum client_state { CLIENT_NEVER, CLIENT_CONNECTED, CLIENT_FINALIZED, CLIENT_LOST };

/* This is a task of this member. */
struct local {
    int number;
    const char *cpus, *locality; /* are "" if it is unbound */
    _Atomic enum client_state client;
    atomic_bool has_exited;

    /* Only exits.c uses the rest. */
    bool is_wanted;  /* another member has asked for its data */
    bool is_retired; /* libpmix no longer knows it, and `data` is what it committed */
    int64_t exited_at;
    char *data;
    size_t size;
    struct local *next_exited;
};

/* A job never changes once it can be found, and is never freed. */
struct job {
    const char *name;
    int first, size;
    int parent; /* is the task that spawned it, or -1 */
    int *members;
    const convene_pmi_spawn *programs;
    struct local *locals; /* by rank */
    int local_count;
    const struct job *older;
};

/* These are in jobs.c. Those that search return NULL or -1 if they find nothing. */
const struct job *jobs_add(const struct message *message, struct reader data);
const struct job *jobs_newest(void);
const struct job *jobs_named(const char *name);
const struct job *jobs_of(int number);
struct local *jobs_local(int number);
int jobs_number(const pmix_proc_t *proc);
pmix_proc_t job_proc(const struct job *job, pmix_rank_t rank);
pmix_proc_t jobs_proc(int number);

/* A question is something that libpmix waits for. Its `finish` runs once, on the main thread. */
struct question;
struct answer {
    enum outcome outcome;
    int number;
    char *data; /* is from malloc; `finish` may take it and leave NULL */
    size_t size;
};
struct question {
    void (*finish)(struct question *question, struct answer *answer);
    union {
        pmix_op_cbfunc_t plain;
        pmix_modex_cbfunc_t data;
        pmix_info_cbfunc_t info;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
    } done;
    void *arg;
    int task;
    void *kept;
    /* If set, it runs once on the main thread when there is no answer by `due`. */
    void (*remind)(struct question *question);
    int64_t due;

    uint64_t ticket;
    enum outcome settled;
    struct question *prev, *next;
};

/* host.c */
void *must(void *memory);
int64_t now(void);
/* Returns an empty writer that only the calling thread may use. */
struct writer scratch(void);
void host_open(void);
/* Blocks. Returns false if a time that was given to host_wake_by has come instead. */
bool host_receive(struct message *message, char **data);
void host_wake_by(int64_t time);
void host_send(struct message message, const void *data, size_t size);
/* Sends the writer's bytes, and drops them. */
void host_send_written(struct message message, struct writer *data);
/* Both copy the question. host_settle answers it without the host, but later, since libpmix must
 * not be called back inside its own upcall. */
void host_ask(struct question question, struct message message, struct writer *data);
void host_settle(struct question question, enum outcome outcome);
/* Keeps a copy of the question, which is never answered, so that its `remind` runs when due. */
void host_keep(struct question question);
/* Reserves a ticket, for a question whose message must contain it. */
uint64_t host_new_ticket(void);
void host_on_answer(const struct message *message, char **data);
void host_on_time(void);
/* Each can be a question's `finish`, and calls the field of `done` that it is named after. */
void host_finish_data(struct question *question, struct answer *answer);
void host_finish_plain(struct question *question, struct answer *answer);
/* This one calls `done.info` with the list in `kept`. */
void host_finish_list(struct question *question, struct answer *answer);
pmix_status_t status_of(enum outcome outcome);

/* values.c */
const pmix_value_t *info_find(const pmix_info_t *infos, size_t count, const char *key);
/* Returns 0 if the key is absent or not a number. */
int info_number(const pmix_info_t *infos, size_t count, const char *key);
const char *info_text(const pmix_info_t *infos, size_t count, const char *key);
/* A list is a growing array that owns its keys and values. */
struct list {
    pmix_info_t *items;
    size_t count, capacity;
};
struct list *list_new(void);
void list_free(void *list);
/* Appends a zeroed item, and returns it. */
pmix_info_t *list_append(struct list *list);
void list_add(struct list *list, const char *key, const void *value, pmix_data_type_t type);
void list_add_number(struct list *list, const char *key, int number, pmix_data_type_t type);
void list_add_procs(struct list *list, const char *key, const pmix_proc_t *procs, size_t count);
/* These two free the list that they are given last. */
void list_add_list(struct list *list, const char *key, struct list *inner);
void list_hand_over(pmix_status_t status, pmix_info_cbfunc_t done, void *arg, struct list *list);
/* Both return false if libpmix fails. The caller frees `bytes` even then. */
bool value_pack(const void *value, pmix_data_type_t type, pmix_byte_object_t *bytes);
bool value_unpack(const void *bytes, size_t size, void *value, pmix_data_type_t type);

/* gate.c: waits until libpmix has closed the connection that it accepted last, or half a second. */
void gate_await_close(void);

/* facts.c: tells libpmix about the job and admits its local tasks. */
pmix_status_t facts_register(const struct job *job);

/* Each of these sets its upcalls. */
void clients_offer(pmix_server_module_t *module);
void collectives_offer(pmix_server_module_t *module);
void requests_offer(pmix_server_module_t *module);
void publishing_offer(pmix_server_module_t *module);
void spawning_offer(pmix_server_module_t *module);
void control_offer(pmix_server_module_t *module);
void queries_offer(pmix_server_module_t *module);

/* clients.c */
void clients_listen_for_losses(void);

/* exits.c */
void exits_on_exit(int number);
void exits_on_time(void);
/* Reports that something has begun which may wait for an exited task. Any thread may call it. */
void exits_recheck(void);
/* Works like PMIx_server_dmodex_request, and waits for the task's first commit or its exit. */
void exits_fetch(struct local *local, pmix_dmodex_response_fn_t done, void *arg);
_Noreturn void exits_stand_in(const char *how);

/* requests.c: what members ask each other. */
void requests_on_request(uint64_t ticket, struct reader data);
void requests_retry(void);
/* The answer comes when every member's libpmix knows the job of that task. */
void requests_await_job(struct question question, int number);

#endif
