/* The first that an X client sends: its byte order, its protocol, and its proof. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"

#define X11_AUTH_NAME "MIT-MAGIC-COOKIE-1"

enum {
    X11_COOKIE_BYTES = 16,
    X11_SETUP_BYTES = 48, /* with such a cookie */
    X11_FIRST_PORT = 6000
};

struct x11_cookie {
    unsigned char bytes[X11_COOKIE_BYTES];
};

/* Appends it for version 11.0. ORDER is 'l' or 'B', and COOKIE may be NULL. */
void x11_setup_make(char order, const struct x11_cookie *cookie, struct buf *out);

/* Whether the first LEN bytes from a client can still become a setup with COOKIE. Only all
 * X11_SETUP_BYTES tell anything about the cookie. */
bool x11_setup_may_prove(const char *data, size_t len, const struct x11_cookie *cookie);
