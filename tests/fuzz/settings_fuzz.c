/* Lines of KEY=VALUE, set one by one and then loaded. */
#include "engine/settings.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_text(data, size), *rest = text;
    convene_config *config = convene_config_new();
    convene_error error;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, "=");
        if (value && strchr(value, '@')) continue; /* the input must not choose files to open */
        if (convene_config_set(config, key, value, &error)) fuzz_require_printable(error.text);
    }
    convene_config_set(config, "key_file", NULL, NULL);
    struct settings settings;
    struct pool *pool;
    if (settings_load(&settings, config, &pool, &error) == CONVENE_OK) {
        REQUIRE(settings.rank >= 0 && settings.rank < settings.size);
        REQUIRE(settings.group.timeout > 0 && settings.connections > 0 && *settings.host);
        REQUIRE(!settings.text_of(&settings, "key"));
        settings_free(&settings);
        fuzz_close_pool(pool);
    } else {
        fuzz_require_printable(error.text);
    }
    convene_config_free(config);
    free(text);
    return 0;
}
