/* A config holds the settings, each checked by itself, and the host's own functions. */
#ifndef API_CONFIG_H
#define API_CONFIG_H

#include "api/setting_table.h"
#include "engine/settings.h"

enum key_state { KEY_UNSET, KEY_NONE, KEY_GIVEN };

struct convene_config {
    char *texts[SETTING_COUNT];     /* is NULL if unset, and always for the key */
    int64_t numbers[SETTING_COUNT]; /* is valid where there is a text */
    bool is_from_environment[SETTING_COUNT];
    enum key_state key_state;
    unsigned char key[KEY_SIZE]; /* only its hash is kept */

    struct platform platform;
    convene_transport transport;
    char transport_name[64];
    void *transport_arg;
    convene_resolve_fn resolve;
    void *resolve_arg;
};

#endif
