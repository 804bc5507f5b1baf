/* Where the scheduler did not start the master host's agent, that agent is a child of the job's
 * first client. It cannot undo that client's hard limits or niceness, and nobody waits for it, so
 * the scheduler learns its children's CPU time only by sampling.
 *
 * So it has each client on its host start a qtether-spawner, which forks that client's tasks. They
 * inherit from their own caller, and are accounted with it. All else stays the agent's. */
#pragma once

#include "lib/util/spawn.h"
#include "node/agent/binding.h"
#include "node/common/node.h"

struct spawners;
struct spawner;
struct spawned;

/* Borrows LISTENER. PROGRESS is called when a spawner may have ceased to be busy. */
struct spawners *spawners_new(struct node *n, int listener, void (*progress)(void *arg), void *arg);

/* Accepts NULL, as the next four do. */
void spawners_free(struct spawners *all);

/* Asks that client for a spawner, unless it has one or is on another host. */
void spawners_ask(struct spawners *all, const struct asker *client);

/* NULL if the client was not asked, could not start one or has lost it. */
struct spawner *spawners_find(const struct spawners *all, const struct asker *client);

/* The client is gone. */
void spawners_forget(struct spawners *all, const struct asker *client);

/* For the spawners and all that they have started. */
void spawners_signal(const struct spawners *all, int sig);

/* Whether it is yet to come, or has enough to do. Accepts NULL. */
bool spawner_busy(const struct spawner *s);

/* Once it is not busy. 0 for NULL. */
pid_t spawner_pid(const struct spawner *s);

/* None is called from inside spawner_spawn(). */
struct spawned_events {
    /* As from spawn(), but OUTCOME may be -1. */
    void (*started)(void *arg, pid_t pid, pid_t group, int outcome);

    /* One of these is the last. An orphan has outlived its spawner. */
    void (*not_started)(void *arg, int errnum);
    void (*ended)(void *arg, const struct spawn_end *end);
    void (*orphaned)(void *arg);
};

/* SPAWN's group is a new one. The result is freed before its last event. Returns NULL with
 * errno. */
struct spawned *spawner_spawn(struct spawner *s, const struct spawn *spawn,
                              const struct binding *binding, const struct spawned_events *events,
                              void *arg);

/* No event follows. Accepts NULL. */
void spawned_forget(struct spawned *child);
