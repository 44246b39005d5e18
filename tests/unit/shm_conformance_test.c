#include "support/conformance.h"
#include "transport/builtin.h"

int main(void) {
    struct conformance subject = {.name = "shared memory", .transport = &shm_transport};
    return conformance_run(&subject) != 0;
}
