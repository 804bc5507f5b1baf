/* What a keeper and the leader or agent that it keeps expect of each other. */
#pragma once

enum {
    KEPT_LISTENER_FD = 3,     /* a leader's rendezvous, bound by the client that started it */
    KEPT_DEATH_NOTICE_FD = 4, /* see death_notice.h */
};

/* Any other end is a death, which the keeper has announced with --died STATUS. */
enum {
    KEPT_JOB_OVER = 0, /* nothing needs to be spared */
    KEPT_LEFT = 3,     /* the job may go on, so the first hops of other agents must too */
};

#define CLEAN_EXIT_ARGUMENT "--clean-exit"
#define DEATH_NOTICE_NAME "qtether-death-notice"

/* The process name of "qtether-keeper hold", which sweeps pass over with all that is below it. */
#define HOLDER_NAME "qtether-hold"
