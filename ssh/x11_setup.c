#include "ssh/x11_setup.h"

#include <string.h>

enum {
    HEAD_BYTES = 12,
    LENGTHS_AT = 6,
    NAME_BYTES = 20 /* padded */
};

static void add_number(char order, unsigned number, struct buf *out)
{
    char bytes[2] = {0};

    bytes[order == 'B'] = (char)number;
    buf_add(out, bytes, sizeof bytes);
}

void x11_setup_make(char order, const struct x11_cookie *cookie, struct buf *out)
{
    const unsigned numbers[] = {11, 0, cookie ? strlen(X11_AUTH_NAME) : 0,
                                cookie ? X11_COOKIE_BYTES : 0, 0};

    buf_add(out, (char[]){order, 0}, 2);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        add_number(order, numbers[i], out);
    if (cookie) {
        buf_add(out, (char[NAME_BYTES]){X11_AUTH_NAME}, NAME_BYTES);
        buf_add(out, cookie->bytes, sizeof cookie->bytes);
    }
}

/* In constant time. OpenSSL's own would have every step load that library. */
static bool is_cookie(const char *data, const struct x11_cookie *cookie)
{
    volatile unsigned char difference = 0;

    for (size_t i = 0; i < X11_COOKIE_BYTES; i++)
        difference |= (unsigned char)data[i] ^ cookie->bytes[i];
    return !difference;
}

/* Padding may hold anything. */
bool x11_setup_may_prove(const char *data, size_t len, const struct x11_cookie *cookie)
{
    struct buf right = {0};

    if (len < HEAD_BYTES)
        return true;
    x11_setup_make(*data, cookie, &right);

    bool may = (*data == 'l' || *data == 'B') &&
               !memcmp(data + LENGTHS_AT, right.data + LENGTHS_AT, 4) &&
               (len < X11_SETUP_BYTES ||
                (!memcmp(data + HEAD_BYTES, X11_AUTH_NAME, strlen(X11_AUTH_NAME)) &&
                 is_cookie(data + HEAD_BYTES + NAME_BYTES, cookie)));
    buf_free(&right);
    return may;
}
