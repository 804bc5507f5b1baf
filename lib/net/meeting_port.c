#include "lib/net/meeting_port.h"

#include <errno.h>

#include "lib/net/net.h"
#include "lib/util/io.h"

enum {
    FIRST_PORT = 20000,
    PORTS = 12000,
    STRIDE = 1009, /* past those of the next steps */
    TRIES = 100
};

unsigned meeting_port_find(uint64_t place)
{
    unsigned port = 0;

    for (unsigned tries = 0; tries < TRIES; tries++, place += STRIDE) {
        port = FIRST_PORT + (unsigned)(place % PORTS);

        int fd = net_listen_on_loopback(AF_INET, port);
        bool is_taken = fd < 0 && errno == EADDRINUSE;

        io_close(&fd);
        if (!is_taken)
            break;
    }
    return port;
}
