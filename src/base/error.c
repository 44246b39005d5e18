#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *convene_strerror(int status) {
    static const char *const texts[] = {
        [-CONVENE_OK] = "success",
        [-CONVENE_EPENDING] = "the operation has not ended",
        [-CONVENE_EINVAL] = "invalid argument or setting",
        [-CONVENE_ENOMEM] = "out of memory",
        [-CONVENE_ESYSTEM] = "a system call or a transport failed",
        [-CONVENE_ETIMEDOUT] = "the deadline passed",
        [-CONVENE_EPEER] = "a member died or left",
        [-CONVENE_EMISMATCH] = "members made different calls or have different settings",
        [-CONVENE_ECANCELED] = "the operation was cancelled",
        [-CONVENE_EABORTED] = "the group was aborted",
        [-CONVENE_ECLOSED] = "the context is closed",
        [-CONVENE_EREFUSED] = "the job refused this member",
        [-CONVENE_EPROTOCOL] = "a peer sent a malformed message",
        [-CONVENE_ECALLBACK] = "convene_wait and convene_progress are not allowed in a callback",
        [-CONVENE_ELIMIT] = "a limit was exceeded",
        [-CONVENE_ENOTFOUND] = "not found",
        [-CONVENE_EUNSUPPORTED] = "not supported",
        [-CONVENE_EQUORUM] = "no quorum",
    };
    if (status > 0 || status <= -(int)(sizeof texts / sizeof *texts)) return "unknown status";
    return texts[-status];
}

const char *convene_fate_name(convene_fate fate) {
    static const char *const names[] = {"present", "unseen", "late",       "unreachable",
                                        "dead",    "left",   "mismatched", "unknown"};
    return (size_t)fate < sizeof names / sizeof *names ? names[fate] : "unknown";
}

int error_set(convene_error *error, int status, const char *format, ...) {
    if (!error) return status;
    va_list args;
    va_start(args, format);
    vsnprintf(error->text, sizeof error->text, format, args);
    va_end(args);
    error->status = status;
    return status;
}

int error_set_errno(convene_error *error, int status, int number, const char *format, ...) {
    char what[sizeof error->text];
    char cause[128];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    return error_set(error, status, "%s: %s", what, strerror_r(number, cause, sizeof cause));
}

int error_no_memory(convene_error *error) {
    return error_set(error, CONVENE_ENOMEM, "%s", convene_strerror(CONVENE_ENOMEM));
}

void error_printable(char *into, size_t capacity, const void *text, size_t size) {
    const unsigned char *from = text;
    if (size >= capacity) size = capacity - 1;
    for (size_t i = 0; i < size; i++)
        into[i] = (char)(from[i] < ' ' || from[i] == 0x7f ? '?' : from[i]);
    into[size] = '\0';
}
