/* Reads text files as people and their editors write them: any line ending, a byte order mark,
 * UTF-16, blank lines, blanks around a line, and comments. A comment runs from a '#' that begins
 * a line or follows a blank. */
#ifndef BASE_TEXTFILE_H
#define BASE_TEXTFILE_H

#include <sys/types.h>

#include "base/error.h"
#include "base/pool.h"

struct textfile {
    char name[256]; /* printable */
    mode_t mode;
    char *data; /* is UTF-8 and ends with a NUL; textfile_next cuts it up */
    size_t size, at;
    int line; /* numbers the latest line of textfile_next, from 1 */
};

/* Refuses a file of more than `most` bytes. Close it whatever the result. */
int textfile_open(struct textfile *file, struct pool *pool, const char *path, size_t most,
                  convene_error *error);
/* Wipes the contents, which may be a secret. */
void textfile_close(struct textfile *file);
/* Tells whether it is anything but UTF-8 text. Call it before the first textfile_next. */
bool textfile_is_binary(const struct textfile *file);
/* Returns the next line that is not blank or a comment, or NULL at the end. The line is trimmed,
 * and has '?' for each control character but the tab. The caller may change it until the close. */
char *textfile_next(struct textfile *file);
/* Puts "NAME:LINE: " before the text in `error`, which may be NULL. Returns `status`. */
int textfile_blame(const struct textfile *file, int status, convene_error *error);

#endif
