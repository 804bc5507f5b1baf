/* A node's TCP port. A caller is a stranger until it has proved a key that the owner knows:
 * strangers get a few kilobytes, a few seconds and no decoder, and only so many are held. */
#pragma once

#include "lib/job/settings.h"
#include "lib/net/conn.h"
#include "lib/wire/proto.h"

struct listener;

struct listener_ops {
    bool (*knows)(void *arg, const struct fingerprint *key);

    /* C, which is now the owner's, proved a known key and sent HELLO. */
    void (*admit)(void *arg, struct conn *c, const qt_hello *hello);

    /* Optional. C, which is now the owner's, has an unknown key and sent this line from MUNGE. */
    void (*presents)(void *arg, struct conn *c, const char *credential);
};

/* KEY must outlive the listener. S and LOOPBACK are as for net_listen(). */
struct listener *listener_open(struct loop *loop, struct key *key, const struct settings *s,
                               bool loopback, const struct listener_ops *ops, void *arg,
                               struct error *err);

/* Accepts NULL. Not from inside a callback. */
void listener_close(struct listener *l);

unsigned listener_port(const struct listener *l);

/* Appends where it can be called, as net_endpoints_format() does. */
void listener_format_addresses(const struct listener *l, struct buf *out);

/* Whether a caller has had to wait for lack of a descriptor, at or after SINCE on loop_now(). */
bool listener_starved_since(const struct listener *l, uint64_t since);

/* The owner has learnt a key. A new agent often calls before its key has come by the first hop. */
void listener_recheck(struct listener *l);

/* The owner will not learn KEY, so those who hold it need not wait. Not from inside a callback. */
void listener_refuse(struct listener *l, const struct fingerprint *key, qt_bye why);

/* Answers an admitted caller with BYE, and frees C. */
void listener_turn_away(struct conn *c, qt_bye why);
