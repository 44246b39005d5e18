#include "base/hex.h"

#include <openssl/crypto.h>

void hex_write(char *text, const void *bytes, size_t size) {
    static const char digits[] = "0123456789abcdef";
    for (const unsigned char *byte = bytes; size--; byte++) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 15];
    }
    *text = '\0';
}

bool hex_read(void *bytes, const char *text, size_t size) {
    for (unsigned char *byte = bytes; size--; byte++) {
        int high = OPENSSL_hexchar2int((unsigned char)*text++);
        int low = high < 0 ? -1 : OPENSSL_hexchar2int((unsigned char)*text++);
        if (low < 0) return false;
        *byte = (unsigned char)(high << 4 | low);
    }
    return true;
}
