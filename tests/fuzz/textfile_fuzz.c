/* One file, read as lines, as addresses and as a key. */
#include "api/key.h"
#include "base/hostlist.h"
#include "base/textfile.h"
#include "fuzz/fuzz.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct pool *pool = pool_new(NULL, 0);
    const char *path = scratch_file(data, size);
    struct textfile file;
    REQUIRE(textfile_open(&file, pool, path, size, NULL) == CONVENE_OK);
    for (const char *line; (line = textfile_next(&file));)
        REQUIRE(!strchr(" \t#", *line) && !strchr(" \t", line[strlen(line) - 1]) &&
                !strpbrk(line, "\r\n"));
    textfile_close(&file);

    char text[64];
    snprintf(text, sizeof text, "@%s", path);
    struct hostlist *list;
    convene_error error;
    if (hostlist_parse_addresses(pool, text, CONVENE_MEMBERS_MAX, &list, &error))
        REQUIRE(strstr(error.text, path));
    hostlist_free(list);

    struct keyring keys;
    if (keys_from_file(pool, path, &keys, &error))
        REQUIRE(strstr(error.text, path) && !strchr(error.text, '"'));
    fuzz_close_pool(pool);
    return 0;
}
