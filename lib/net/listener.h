/* A node's TCP port. A caller is a stranger until it has proved a key that the owner knows:
 * strangers get a few kilobytes, a few seconds and no decoder, and only so many are held. */
#pragma once

#include "lib/job/settings.h"
#include "lib/net/conn.h"
#include "lib/wire/proto.h"

struct gate;

struct gate_ops {
    bool (*knows)(void *arg, const struct fingerprint *key);

    /* C, which is now the owner's, proved a known key and sent HELLO. */
    void (*admit)(void *arg, struct conn *c, const qt_hello *hello);
};

/* KEY must outlive the gate. S and LOOPBACK are as for net_listen(). */
struct gate *gate_open(struct loop *loop, struct key *key, const struct settings *s, bool loopback,
                       const struct gate_ops *ops, void *arg, struct error *err);

/* Accepts NULL. Not from inside a callback. */
void gate_close(struct gate *g);

unsigned gate_port(const struct gate *g);

/* Appends where it can be called, as net_endpoints_format() does. */
void gate_format_addresses(const struct gate *g, struct buf *out);

/* The owner has learnt a key. A new agent often calls before its key has come by the first hop. */
void gate_recheck(struct gate *g);

/* Answers an admitted caller with BYE, and frees C. */
void gate_turn_away(struct conn *c, qt_bye why);
