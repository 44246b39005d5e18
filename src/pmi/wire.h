/* PMI has two framings. Version 1 is a line of "key=value" between blanks. Version 2 is six
 * characters of length and then "key=value;" repeated, with each ';' in a value doubled. */
#ifndef PMI_WIRE_H
#define PMI_WIRE_H

#include "base/codec.h"

enum { PMI_MESSAGE_MAX = 64 * 1024, PMI_FIELDS_MAX = 16, PMI_FRAME_HEADER = 6 };

struct pmi_field {
    const char *key, *value;
};

/* A request points into the bytes that it was parsed from. Only a spawn has more fields than
 * fit. */
struct pmi_request {
    int count;
    struct pmi_field fields[PMI_FIELDS_MAX];
};

/* Each returns NULL, or what is wrong. */

/* Sets `length` to that of the first message, or to 0 if it is not all there. */
const char *pmi_wire_measure(int version, const char *data, size_t size, size_t *length);
/* Cuts a whole message up in place. */
const char *pmi_wire_parse(int version, char *data, size_t length, struct pmi_request *request);
/* Cuts the next field off the body of a frame of version 2, and moves `at` past it. */
const char *pmi_wire_cut_field(char **at, char *end, struct pmi_field *field);

/* Returns NULL if the field is absent. */
const char *pmi_wire_field(const struct pmi_request *request, const char *key);

/* To reply, call pmi_reply_begin, add the fields, and call pmi_reply_end. Version 2 adds
 * "-response" to the command. */
struct pmi_reply {
    struct writer *out;
    int version;
    size_t start;
};
struct pmi_reply pmi_reply_begin(struct writer *out, int version, const char *command, bool failed);
void pmi_reply_text(struct pmi_reply *reply, const char *key, const char *value);
void pmi_reply_number(struct pmi_reply *reply, const char *key, int64_t value);
void pmi_reply_end(struct pmi_reply *reply);

#endif
