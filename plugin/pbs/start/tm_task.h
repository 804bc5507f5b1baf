/* The process that PBS starts for an agent.
 *
 * When a job ends, a MoM kills each task's session and only then reads its CPU time, from the dead
 * session leader. So the agent, which reaps the tasks, must itself be that leader, and can have no
 * keeper above it. It has a warden beside it instead, in a session that PBS does not know. The
 * warden posts the agent's output for the starter, stops and continues with the agent the
 * processes that have left its session, and kills them when the agent is gone.
 *
 * The warden is not their ancestor. It knows them by their soft limit on file locks, which every
 * process inherits and Linux does not enforce. */
#pragma once

enum {
    TASK_STATUS_NO_MAILBOX = 252,
    TASK_STATUS_NO_LIBRARY = 253,

    /* A post is one of these letters and a line. */
    TASK_POST_LINE = 'L',
    TASK_POST_END = 'E',
    TASK_POST_BYTES = 2048,
    TASK_POSTS_MAX = 64
};

struct post_name {
    char s[24];
};

/* Posts are numbered from 0. */
struct post_name task_post_name(unsigned number);

/* COMMAND is a keeper's, "qtether-keeper agent ARGS...". Its posts go to MAILBOX, or with NULL
 * through PBS. Returns only on failure, with a status. */
int task_become(const char *mailbox, char **command);
