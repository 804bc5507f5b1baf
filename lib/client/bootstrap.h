/* The two things that a client starts, both detached from it: the leader, and the master host's
 * agent, which must be forked from inside the job for the scheduler to account for its tasks. */
#pragma once

#include "lib/job/job.h"
#include "lib/util/error.h"
#include "lib/wire/proto.h"

/* Returns 0 once the job has a leader, ours or another client's. LOCAL_HOSTS is for a local job. */
int bootstrap_leader(const struct job *job, const char *local_hosts, struct error *err);

/* For a caller that is no part of the job, and has bound the job's socket. Closes LISTENER. */
int bootstrap_leader_outside(const struct job *job, int listener, struct error *err);

/* Runs the COMMAND of a START_AGENT message. The leader hears of a failure, or notices it. */
void bootstrap_agent(const struct job *job, const qt_words *command);

/* A qtether-spawner of ours. Zeroed, there is none. */
struct summoned {
    pid_t pid;
    int socket;
};

/* Answers START_SPAWNER. If none can be started, the agent does without. Returns false if it could
 * not be reached. */
bool bootstrap_spawner(const struct job *job, unsigned client, struct summoned *spawner);

/* Waits for the spawner's end, unless it stays for what our tasks have left running. */
void bootstrap_dismiss(struct summoned *spawner);
