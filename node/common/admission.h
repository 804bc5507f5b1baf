/* Who may become a node's child: a new agent with the key that came back by its first hop, or any
 * agent with the job's key. The port is opened when the node first has a child to start. */
#pragma once

#include "lib/net/listener.h"
#include "node/common/node.h"

struct admission *admission_new(struct node *n);
void admission_free(struct admission *a);

/* Where children call, as net_endpoints_format() gives it, or NULL if no port can be had. */
const char *admission_addresses(struct admission *a, struct error *err);

/* A caller whose key OPS knows is no child, and goes to its admit(). There can be two such kinds.
 */
void admission_expect_visitors(struct admission *a, const struct listener_ops *ops, void *arg);

/* Listens on PORT too, or returns false. A caller there that sends a credential of MUNGE's goes to
 * PRESENTS. With link.ports, which may have few, it is the one port of the node. */
bool admission_expect_credentials(struct admission *a, unsigned port,
                                  void (*presents)(void *arg, struct conn *c,
                                                   const char *credential),
                                  void *arg);

/* As listener_starved_since(). */
bool admission_starved_since(const struct admission *a, uint64_t since);

/* A new agent's key has come. */
void admission_recheck(struct admission *a);

/* Appends the WELCOME that makes HOST a child of this node. The port must be open. */
void admission_write_briefing(struct admission *a, const char *host, struct buf *out);
