/* The user's own display. Its cookie never leaves this host. */
#pragma once

#include "lib/net/net.h"
#include "lib/util/error.h"
#include "ssh/x11_setup.h"

struct x11_display {
    struct sockaddr_storage address;
    socklen_t address_len;
    unsigned screen;
    bool has_cookie;
    struct x11_cookie cookie;
    int fd; /* held open, since a server may reset itself when its last client leaves */
};

/* Finds $DISPLAY and its cookie, and makes sure that it lets us in. It blocks. */
int x11_display_open(struct x11_display *d, struct error *err);
void x11_display_close(struct x11_display *d);

/* Begins a connection for a client of that byte ORDER, and appends what must be sent first. Returns
 * the socket, or -1. */
int x11_display_connect(const struct x11_display *d, char order, struct buf *first,
                        struct error *err);
