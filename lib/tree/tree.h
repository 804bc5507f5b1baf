/* A node's links on real sockets: mesh.c joined to TLS connections and the event loop. Its owner
 * sends and receives whole messages. No callback may free the tree. */
#pragma once

#include "lib/job/report.h"
#include "lib/job/settings.h"
#include "lib/net/conn.h"
#include "lib/net/net.h"
#include "lib/wire/proto.h"

struct tree;

struct tree_ancestor {
    unsigned node;
    char host[256];
    struct endpoints at;
};

/* Everything here must outlive the tree. */
struct tree_config {
    unsigned self, nodes;
    struct key *key; /* the job's */
    const struct settings *settings;
    const struct tree_ancestor *ancestors; /* the parent first */
    unsigned ancestor_count;

    /* The scheduler stops and kills the leader along with the job script, so it can tell us of
     * neither. Its silence on a sound connection then means that the job is suspended, and an end
     * of file from it that the job is over: only a process's end, and no firewall, sends one. */
    bool leader_in_job;
};

enum tree_end {
    TREE_JOB_OVER,
    TREE_CUT_OFF
};

struct tree_ops {
    /* MSG->node is its sender. The owner may change MSG, which is freed afterwards. */
    void (*message)(void *arg, qt_msg *msg);

    /* Once: what FROM sent does not decode. All that it sends from now on is dropped. */
    void (*garbled)(void *arg, unsigned from);

    /* A node below us can now, or can no longer, be reached. */
    void (*reach)(void *arg, unsigned node, bool reachable);

    /* The link to a child broke, as R says; R names no hosts. NULL: the child said that it exits.
     */
    void (*child_down)(void *arg, unsigned node, const struct report *r);

    void (*over)(void *arg, enum tree_end why);

    /* A leader that is in the job has stopped, or runs again. */
    void (*paused)(void *arg, bool paused);
};

struct tree *tree_new(struct loop *loop, const struct tree_config *config,
                      const struct tree_ops *ops, void *arg);

/* Accepts NULL. */
void tree_free(struct tree *t);

/* Each takes a connection whose HELLO was just welcomed. A child needs tree_has_way_up(). */
void tree_set_parent(struct tree *t, struct conn *c);
void tree_add_child(struct tree *t, unsigned node, struct conn *c);
bool tree_has_way_up(const struct tree *t);

/* Queues MSG for MSG->node, which may be ourselves. It arrives once and in order, unless either
 * node is given up. Returns false if it is too large. */
bool tree_send(struct tree *t, const qt_msg *msg);

/* Where tree_send() puts whole messages for NODE, or NULL if it would drop them. */
struct buf *tree_stream(struct tree *t, unsigned node);

size_t tree_backlog(const struct tree *t, unsigned node);
void tree_forget(struct tree *t, unsigned node);

/* Says BYE on every link and closes it. From then on the tree drops all messages, and its only
 * callback is DONE, once the links are closed. */
void tree_close(struct tree *t, qt_bye to_children, void (*done)(void *arg));

struct tree_link_facts {
    bool linked;
    unsigned parent;     /* the node that we are, or last were, attached to */
    unsigned reconnects; /* of our link up */
    unsigned children;
    size_t queued; /* on our link up, and in our channel to the leader */
    struct tcp_facts tcp;
};

void tree_describe(const struct tree *t, struct tree_link_facts *facts);
