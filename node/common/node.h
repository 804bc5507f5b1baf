/* What the leader and an agent have in common: a place in the tree, the admission of children, the
 * starting of those children, a relay for the host's clients, and an orderly end. */
#pragma once

#include "lib/tree/tree.h"
#include "lib/util/json.h"
#include "lib/util/loop.h"
#include "lib/wire/wire.h"
#include "plugin/common/starter.h"
#include "plugin/scheduler.h"

struct node;

/* Whom to answer. */
struct asker {
    unsigned node, client, tag;
};

struct node_role {
    /* A message that is not for the common parts. */
    void (*message)(struct node *n, qt_msg *msg);

    /* The rest are optional. */
    void (*reach)(struct node *n, unsigned node, bool reachable);

    /* A client that runs inside the job has attached. */
    void (*client_in_job)(struct node *n, pid_t pid);

    /* C carries the output of a keeper that a client has started. */
    void (*keeper_output)(struct node *n, struct conn *c);

    /* Returns NULL for the scheduler's own. */
    const struct starter *(*starter_for)(struct node *n, unsigned node, unsigned attempt);

    /* The node's SUSPENDED has changed. */
    void (*suspension)(struct node *n);

    /* The node has begun to end, and sends nothing more. */
    void (*ending)(struct node *n);
};

struct node {
    /* Set by the owner before node_start(). The node frees KEY and ANCESTORS. */
    struct loop *loop;
    const struct node_role *role;
    void *owner;
    unsigned id, hosts;
    char host[256];
    struct job job;
    struct settings settings;
    bool leader_in_job; /* see struct tree_config */
    bool ends_abruptly; /* see qt_job */
    struct key *key;
    struct tree_ancestor *ancestors;
    unsigned ancestor_count;

    struct tree *tree;
    struct admission *admission;
    struct agent_start *agent_start;
    struct starter_state starter_state;
    struct relay *relay;

    bool suspended;      /* see node_suspend() */
    bool script_is_over; /* only the leader knows */

    struct node_ending *ending; /* NULL until node_end() */
    bool job_over;
};

/* Makes a process fit to be a leader or an agent, before it does anything else. */
void node_prepare_process(void);

/* LISTENER is the host's rendezvous socket, or -1 if this node serves no clients. */
void node_start(struct node *n, int listener);

/* Ends the node's tasks and links, and then stops the loop. JOB_OVER: so do all below it. */
void node_end(struct node *n, bool job_over);

/* The job is suspended, or goes on: so do this host's tasks and the deadlines of requests. */
void node_suspend(struct node *n, bool suspended);

void node_free(struct node *n);

/* A message between nodes, and an answer to a client. */
void node_tell(struct node *n, unsigned to, qt_body body);
void node_answer(struct node *n, const struct asker *to, qt_body body);

/* Has the leader add EVENT to the job's log. Takes EVENT. */
void node_log(struct node *n, json_t *event);

/* Answers with a FAILED, NOTICE or HOST_LOST. */
void node_answer_report(struct node *n, const struct asker *to, qt_msg_type type,
                        const struct report *r);

/* Sends CHILD_NEWS or PROBED. R may be NULL. */
void node_tell_news(struct node *n, unsigned to, qt_msg_type type, unsigned about,
                    qt_host_state state, const struct report *r);

static inline struct asker asker_of(const qt_msg *msg)
{
    return (struct asker){msg->node, msg->client, msg->tag};
}

/* CLIENT 0 stands for all of that node's. */
static inline bool asker_is_among(const struct asker *a, unsigned node, unsigned client)
{
    return a->node == node && (!client || a->client == client);
}

/* The job as it travels. It borrows from N and from STORE, which the caller frees. */
qt_job node_describe_job(const struct node *n, struct buf *store);
