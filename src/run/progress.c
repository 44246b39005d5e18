#include "run/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/util.h"

/* These are VT100 controls. Moving down scrolls at the bottom, and keeps the column. */
#define DOWN "\033D"
#define UP "\033M"
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define ERASE_BELOW "\033[J"

bool progress_is_visible(void) {
    const char *kind = getenv("TERM");
    return kind && strcmp(kind, "dumb") != 0 && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

void progress_show(struct progress *progress, const char *text) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    char line[sizeof progress->shown];
    size_t width = size.ws_col > 4 ? MIN(size.ws_col, sizeof line) : 80;
    if ((size_t)snprintf(line, width, "convene-run: %s", text) >= width)
        memcpy(line + width - sizeof "...", "...", sizeof "...");
    if (!strcmp(line, progress->shown)) return;
    memcpy(progress->shown, line, sizeof line);
    fprintf(stderr, ERASE_BELOW DOWN UP SAVE_CURSOR DOWN "\r%s" RESTORE_CURSOR, line);
}

void progress_hide(struct progress *progress) {
    if (*progress->shown) fputs(ERASE_BELOW, stderr);
    *progress->shown = '\0';
}
