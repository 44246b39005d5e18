/* These numbers say what a message, a multicast or a statement is. A member skips those that it
 * does not know. convene-protocol(7) describes them all. */
#ifndef WIRE_TYPES_H
#define WIRE_TYPES_H

/* This is the first byte of a message's head. */
enum message_type {
    MESSAGE_DIRECT_ADDRESS = 0,

    MESSAGE_INVENTORY = 1,
    MESSAGE_RECORDS = 2,
    MESSAGE_GOODBYE = 3,

    MESSAGE_ATTACH = 4,
    MESSAGE_MULTICAST = 5,
    MESSAGE_ANSWER = 6,

    MESSAGE_JOINED = 8,
    MESSAGE_SETTLED = 9,
    MESSAGE_FETCH = 10,
    MESSAGE_ADDRESSES = 11,
    MESSAGE_CHECK_IN = 12,
    MESSAGE_CHECKED_IN = 13,
    MESSAGE_CENSUS = 14,

    MESSAGE_BLOCK = 16,
    MESSAGE_CHECK = 17,
    MESSAGE_CREDIT = 18,
    MESSAGE_OFFER = 19,
    MESSAGE_GO = 20,
    MESSAGE_SUSPICION = 21,
    MESSAGE_REPORTS = 22,
    MESSAGE_INVITATION = 28,

    MESSAGE_OUTDATED = 27,
    MESSAGE_WITHDRAW = 29,
    MESSAGE_PULL = 30,
    MESSAGE_SEGMENT = 31,

    MESSAGE_GET = 32,
    MESSAGE_FORGET = 33,
    MESSAGE_VALUE = 34,
    MESSAGE_NO_STORE = 35,
    MESSAGE_BATCH = 36,
    MESSAGE_LAST_BATCH = 37,
    MESSAGE_REPLIES = 38,
    MESSAGE_BOUNCE = 39,

    MESSAGE_TAGGED = 56,
    MESSAGE_TAGGED_NOTICE = 57,
    MESSAGE_TAGGED_OFFER = 58,
    MESSAGE_TAGGED_ASK = 59,
    MESSAGE_TAGGED_ROOM = 60,
    MESSAGE_TAGGED_REFUSAL = 61
};

/* The kind says what a multicast asks for. */
enum multicast_kind {
    MULTICAST_QUERY = 0,
    MULTICAST_REPORTS = 1,
    MULTICAST_PREPARE = 2,
    MULTICAST_ACCEPT = 3,
    MULTICAST_INSPECT = 7,
    MULTICAST_CALL = 8, /* this and all higher kinds belong to the services */
    MULTICAST_CALLS_ENDED = 12
};

/* A multicast brings back a tally. The first byte of each key says what holds for the key's
 * ranks. */
enum statement {
    /* Any multicast may bring these. */
    KEY_ANSWERED = 0,
    KEY_ABSENT = 1,    /* followed by an absence */
    KEY_HOST = 2,      /* followed by the host's name */
    KEY_RECORD = 3,    /* followed by the membership record that says that they are down */
    KEY_DIRECTORY = 4, /* followed by the absence of rank 0, which was to give addresses */

    /* These say where a member stands in the operation that a query names. */
    KEY_PENDING = 8,
    KEY_FINISHED = 9,
    KEY_IDLE = 10,      /* has not made the call */
    KEY_BLOCKED = 11,   /* has not made it, and waits in the operation that follows */
    KEY_RELEASED = 12,  /* has not made it, and a long wait has only just ended */
    KEY_CLOSING = 13,   /* has not finished it, and is shutting down */
    KEY_CALL = 14,      /* followed by the signature of its call */
    KEY_REPORT = 15,    /* followed by the failure report that it has on this operation */
    KEY_EXCUSED = 16,   /* has not called since the failure whose report follows */
    KEY_STARVED = 17,   /* lacks descriptors */
    KEY_FORGOT = 18,    /* has no trace of the group, of its decision or of the call */
    KEY_SHRINKING = 19, /* has not made the call, and has called a shrink of the group */
    KEY_OVERDUE = 20,   /* its deadline has passed */
    KEY_RECENT = 21,    /* has only just begun to wait, in this operation or else in another */
    KEY_FAILED = 22,    /* has finished, but not with success */
    KEY_WENT_ON = 23,   /* its latest shrink of the group gave it a new one */

    /* These say what a member knows of others. */
    KEY_AWAITED = 24,
    KEY_MISSED = 25,  /* is awaited, and down */
    KEY_CUT = 26,     /* is awaited, and the link to it carries nothing */
    KEY_VOUCHED = 27, /* is known to have made the call */
    KEY_FIRST = 28,   /* is the group's rank 0 */
    KEY_RESTARTED = 29,
    KEY_JOINED = 30,
    KEY_MISFIT = 31,     /* was refused for its settings */
    KEY_NOTE = 32,       /* followed by a line on what went wrong with a connection */
    KEY_UNSURE = 33,     /* is like KEY_CUT, but the transport cannot tell why */
    KEY_TURNS_AWAY = 34, /* is in KEY_CUT because it does not admit this member */
    KEY_NO_GROUP = 35,   /* has not made or got the group */

    /* The origin of a multicast adds these from its membership table. They do not travel. */
    KEY_DOWN = 40, /* followed by a fate */
    KEY_CERTAIN = 41,

    /* These belong to the consensus of a shrink. */
    KEY_VOTED = 48,
    KEY_OUTBID = 49,   /* followed by the ballot that it has promised */
    KEY_ACCEPTED = 50, /* followed by the proposal that it has accepted */
    KEY_EARLIER = 51,  /* last accepted the report that follows, in an earlier shrink */

    /* These belong to the survey of an inspection. */
    KEY_OPERATION = 56, /* followed by an operation that is pending there, as KEY_BLOCKED is */
    KEY_AGE = 57, /* followed by an operation's age; this and the next are filed under rank 0 */
    KEY_WAITS = 58,
    KEY_LINK = 59,
    KEY_DUMP = 60, /* followed by a line of convene_op_dump */

    KEY_OUTCOME = 64 /* answers a group call */
};

/* An absence says why a member did not answer a multicast, as its asker saw it. */
enum absence {
    ABSENT_DOWN,        /* the membership table says so */
    ABSENT_REFUSED,     /* connections to it are refused */
    ABSENT_MISFIT,      /* it has other settings */
    ABSENT_SILENT,      /* its host accepts data, but it does not answer */
    ABSENT_NO_ANSWER,   /* nothing comes back from its host */
    ABSENT_CANNOT_TELL, /* the transport cannot tell, or there were too many to ask */
    ABSENT_UNLISTED,    /* rank 0 answers, and has no address for it */
    ABSENT_UNASKED,     /* the asker lacked its address or a descriptor, so it is not to blame */
    ABSENCES
};

#endif
