/* One node's part in the tree: its links, the routes over them, heartbeats, and a channel to each
 * node that it talks to. It does no I/O and reads no clock: tree.c gives it sockets, and the
 * simulation a fake network. A link is whatever pointer the owner uses for it.
 *
 * Each child says which nodes can be reached through it; everything else goes to the parent. A
 * segment with nowhere to go is dropped, and its channel sends it again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"
#include "lib/wire/proto.h"

struct mesh;

struct mesh_config {
    unsigned self, nodes;
    unsigned ancestors; /* 0 for the leader */
    unsigned life;      /* random, and not 0: tells this agent from another of the same host */
    uint64_t heartbeat_ms, silence_ms, timeout_ms;
};

enum mesh_drop {
    MESH_SILENT,
    MESH_REPLACED,
    MESH_NO_WAY_UP
};

/* These may call mesh_stream(), mesh_forget() and the queries, and nothing else here. */
struct mesh_ops {
    void (*send)(void *arg, void *link, const qt_frame *frame);
    size_t (*queued)(void *arg, void *link);

    /* The mesh has let go of LINK. */
    void (*drop)(void *arg, void *link, enum mesh_drop why);

    /* Call this ancestor, and later answer with mesh_set_parent() or mesh_dial_failed(). */
    void (*dial)(void *arg, unsigned ancestor);

    /* IN, the stream from a node, has grown. Drop from it what can be used. */
    void (*deliver)(void *arg, unsigned from, struct buf *in);

    /* NODE, which is below us, can now or can no longer be reached. */
    void (*reach)(void *arg, unsigned node, bool reachable);

    /* Once: we had no parent for the time-out, or the leader has given us up. */
    void (*cut_off)(void *arg);
};

struct mesh *mesh_new(const struct mesh_config *config, const struct mesh_ops *ops, void *arg);

/* Accepts NULL. Makes no callback. */
void mesh_free(struct mesh *m);

/* The first link up, and each that a dial() makes. Either replaces an older link to that end. */
void mesh_set_parent(struct mesh *m, void *link, uint64_t now);
void mesh_add_child(struct mesh *m, unsigned node, void *link, uint64_t now);
void mesh_dial_failed(struct mesh *m, uint64_t now);

/* LINK broke. PEER_LEFT: it said so, and calling it again is of no use. */
void mesh_link_lost(struct mesh *m, void *link, bool peer_left, uint64_t now);

/* Returns false for a frame that this peer may not send; the owner should break the link. */
bool mesh_input(struct mesh *m, void *link, const qt_frame *frame, uint64_t now);

/* Where to append bytes for a node, ourselves included. NULL if it was forgotten. Nothing goes to
 * or from an agent until it has sent the leader something. */
struct buf *mesh_stream(struct mesh *m, unsigned node);

/* Gives NODE up for good: drops its channel. The leader tells it so while it can be reached. */
void mesh_forget(struct mesh *m, unsigned node);

/* Does what is due, and returns when to call again. Call it also after any call above, and when
 * a link's queue has drained. */
uint64_t mesh_run(struct mesh *m, uint64_t now);

/* Whether children may attach: this is the leader, or it has a parent. */
bool mesh_has_way_up(const struct mesh *m);

/* The bytes for NODE that it has not acknowledged. */
size_t mesh_backlog(const struct mesh *m, unsigned node);
