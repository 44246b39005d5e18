/* libconvene-pmix and its convene-pmixd exchange these messages over a stream socket.
 *
 * libpmix allows one server in a process, lets every client of a server read every job in it, and
 * can hang or leak. So each job gets a process of its own, convene-pmixd, which runs libpmix as the
 * job's user. The library reaches the other members for it, and trusts nothing that it says.
 *
 * Both number the tasks of all the server's jobs in one sequence. A ticket pairs a question with
 * its answer, and the ticket 0 asks for no answer. */
#ifndef PMI_PMIX_MESSAGE_H
#define PMI_PMIX_MESSAGE_H

#include "base/codec.h"

/* The gate is a second socket, with a byte for each job that was sent and is not yet registered
 * with libpmix. While there are any, convene-pmixd accepts no client. */
enum { PMIXD_SOCKET = 3, PMIXD_GATE = 4 };
enum { MESSAGE_MAX = CONVENE_VALUE_MAX };
enum { EVERY_MEMBER = -1 };

enum message_type {
    /* These go to convene-pmixd. Each lists the fields that it uses. A text is a blob with its
     * NUL. */
    DOWN_SETUP,   /* data: version, own member, universe, uid, gid, folder, members, their hosts */
    DOWN_JOB,     /* task: its first; code: its parent or -1; data: name, size, each task's member,
                   * each local task's binding, and its programs as in a request to spawn */
    DOWN_ANSWER,  /* ticket; code: an outcome; task: a reply's code, or a spawned job's first */
    DOWN_REQUEST, /* ticket; data: of another member's UP_CALL */
    DOWN_EXITED,  /* task */

    /* These come from convene-pmixd. */
    UP_READY,     /* code: a status; data: the tasks' variables, or what failed */
    UP_CONNECTED, /* task */
    UP_FINALIZED, /* task */
    UP_LOST,      /* task */
    UP_UNTOLD,    /* a fence has failed, and its clients cannot be told */
    UP_ABORT,     /* task; code; data: the message */
    UP_PRINT,     /* ticket; task; code: the stream; data */
    UP_SPAWN,     /* ticket; data: the request */
    UP_COLLECT,   /* ticket; code: an outcome so far; data: a struct collective, its tasks as a rank
                   * set, and this member's bytes. The answer has all members' bytes in order. */
    UP_SLOW,      /* ticket: of a collective that has waited long */
    UP_CALL,      /* ticket; task: whose member is called, or EVERY_MEMBER; code: seconds or 0 */
    UP_NAME,      /* ticket; data: a request to the name service */
    UP_REPLY      /* ticket: of a DOWN_REQUEST; code; data */
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_TASK_GONE,
    OUTCOME_TIMED_OUT,
    OUTCOME_UNREACHABLE,
    OUTCOME_NO_MEMORY,
    OUTCOME_NOT_OFFERED,
    OUTCOME_NOT_FOUND,
    OUTCOME_FAILED,
    OUTCOMES
};

/* A message's data follow this head. */
struct message {
    uint32_t size; /* counts the bytes of the data */
    uint32_t type;
    int32_t task, code;
    uint64_t ticket;
};

struct collective {
    uint64_t purpose; /* a hash; collectives of different purposes may start in any order */
    int32_t seconds;  /* the client's timeout, or 0 */
    int32_t recurs;   /* whether more of this purpose are likely to follow */
};

static inline void message_write_text(struct writer *writer, const char *text) {
    write_blob(writer, text, strlen(text) + 1);
}

/* Returns a pointer into the reader's bytes, or "" if the reader fails. */
static inline const char *message_read_text(struct reader *reader) {
    size_t size;
    const char *text = read_blob(reader, &size);
    if (!reader->failed && (!size || text[size - 1])) reader->failed = true;
    return reader->failed ? "" : text;
}

#endif
