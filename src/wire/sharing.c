#include "wire/sharing.h"

#include "wire/diagnosis.h"

void wire_invitation(struct codec *codec, void *message) {
    struct invitation_message *invitation = message;
    wire_group_id(codec, &invitation->group);
    wire_u64(codec, &invitation->name);
    wire_u64(codec, &invitation->token);
    wire_bool(codec, &invitation->declines);
}
