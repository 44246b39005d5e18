/* Answers the questions that depend only on a call's signature. */
#include "coll/coll.h"

#include <inttypes.h>

#include "base/util.h"

static const char *const kinds[] = {"barrier",   "bcast",     "gather",         "scatter",
                                    "allgather", "allreduce", "allgather_into", "bcast_into",
                                    "alltoall",  "split"};
static const char *const algorithms[] = {"auto", "tree", "ring", "doubling"};
static const char *const types[] = {"int8",   "uint8", "int16",  "uint16", "int32",
                                    "uint32", "int64", "uint64", "float",  "double"};
static const char *const reductions[] = {"sum",    "product", "min",         "max",       "bit and",
                                         "bit or", "bit xor", "logical and", "logical or"};

#define NAME_IN(names, number, otherwise) \
    ((number) < LENGTH_OF(names) ? (names)[number] : (otherwise))

bool coll_synchronizes(const struct coll_call *call) {
    return call->kind != COLL_BCAST && call->kind != COLL_BCAST_INTO && call->kind != COLL_GATHER &&
           call->kind != COLL_SCATTER;
}

bool coll_is_floating(const struct coll_call *call) {
    return call->type == CONVENE_FLOAT || call->type == CONVENE_DOUBLE;
}

const char *coll_kind_name(unsigned kind) { return NAME_IN(kinds, kind, "unknown operation"); }

static void describe_reduction(const struct coll_call *call, struct text *text) {
    if (call->reduction == COLL_OWN_FUNCTION)
        text_add(text, " (own function)");
    else
        text_add(text, " (%s of %s)", NAME_IN(reductions, call->reduction, "unknown reduction"),
                 NAME_IN(types, call->type, "unknown type"));
}

void coll_describe(const struct coll_call *call, struct text *text) {
    if (call->kind == COLL_ALLREDUCE || call->kind == COLL_ALLGATHER_INTO ||
        call->kind == COLL_BCAST_INTO)
        text_add(text, " of %" PRIu64 " bytes", call->size);
    if (call->kind == COLL_BCAST || call->kind == COLL_BCAST_INTO || call->kind == COLL_SCATTER)
        text_add(text, " from root %d", call->root);
    if (call->kind == COLL_SPLIT && call->type) text_add(text, " by host");
    if (call->kind == COLL_GATHER) text_add(text, " to root %d", call->root);
    if (call->kind == COLL_ALLREDUCE) describe_reduction(call, text);
    if (call->algorithm || call->fanout) text_add(text, " with");
    if (call->algorithm)
        text_add(text, " algorithm=%s", NAME_IN(algorithms, call->algorithm, "unknown"));
    if (call->fanout) text_add(text, " fanout=%d", call->fanout);
}
