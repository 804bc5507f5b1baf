/* A whole job in one process, on a fake clock and network. The code under test is mesh, channel,
 * redial, roster and the wire encoding. What joins them to sockets and to the scheduler is played
 * by agent.c and start.c. A seed and a size decide everything that happens. */
#pragma once

#include <sys/queue.h>

#include "lib/tree/mesh.h"
#include "lib/util/clock.h"
#include "lib/wire/wire.h"
#include "node/leader/roster.h"

enum {
    SMALL_JOB = 200 /* from here up, a job has the default fan-out, one storm and light traffic */
};

struct alarm {
    LIST_ENTRY(alarm) entry;
    uint64_t at; /* NEVER while it is not set */
    void (*ring)(void *arg);
    void *arg;
};

enum end_state {
    END_OPEN,
    END_FLUSHING,  /* closed; the peer gets what is queued, and then learns of it */
    END_RESETTING, /* closed; one packet tells the peer, unless it is lost */
    END_VANISHING, /* closed; the peer learns of it when it next sends */
    END_CLOSED
};

enum end_role {
    ROLE_STRANGER,
    ROLE_CALL,
    ROLE_UP,
    ROLE_DOWN
};

/* One end of a TCP connection. */
struct end {
    struct alarm arrival;
    struct end *peer;
    struct agent *agent;
    enum end_state state;
    enum end_role role;
    struct buf in, out;
    size_t flying; /* of OUT */
    unsigned delay_ms, chunk, losses;
    bool caller;
    LIST_ENTRY(end) entry;
};

enum agent_state {
    AGENT_NEW, /* calls its parent for the first time */
    AGENT_JOINED,
    AGENT_DEATH_NOTICE, /* dead, and its keeper tries to say so */
    AGENT_ENDED
};

/* A process: the leader, or one of the agents that were ever started. */
struct agent {
    struct alarm run;
    struct mesh *mesh;
    unsigned node;
    enum agent_state state;
    uint64_t stalled_until, stalled_ms;
    bool joined, leaving;
    bool late; /* when it came up, the leader no longer expected it from its starter */
    struct end *up, *call;
    LIST_HEAD(, end) ends;
    struct agent *starter; /* ancestor 0 */
    unsigned serial, ancestors, calls;
    struct alarm call_alarm;
    uint64_t call_ms, give_up_at;
    struct start *start; /* that made it */
    LIST_HEAD(, start) starts;
    LIST_HEAD(, flow) flows;
    unsigned sent_up; /* messages to the leader */
    SLIST_ENTRY(agent) entry;
};

struct host {
    struct agent *agent;    /* that holds the meeting place */
    struct agent *launcher; /* that has run tasks */
    unsigned cuts_in, cuts_out, flaky;
    unsigned deaf, deaf_to; /* while DEAF, nothing from that one node arrives */
    uint64_t may_lose_at;   /* from when the faults justify giving it up; else NEVER */
    unsigned known;         /* the serial of the agent that the leader has heard from */
    unsigned got_up, sent_down, got_down;
    bool wanted, failed;
};

struct totals {
    uint64_t events, messages, bytes, tasks, faults, relinks, lost, doubled;
};

struct world {
    uint64_t seed, random, now;
    unsigned agents, fanout;
    uint64_t heartbeat_ms, silence_ms, timeout_ms, launch_timeout_ms;
    uint64_t storm_ms, recovery_ms; /* see faults.c */
    bool storm, trace;
    struct host *hosts; /* by node */
    struct agent *leader;
    struct roster *roster;
    SLIST_HEAD(, agent) all;
    unsigned serials, newest;
    struct totals totals;
};

extern struct world world;

/* world.c */
unsigned below(uint64_t limit);
unsigned between(uint64_t low, uint64_t high);
bool one_in(unsigned n);
void alarm_init(struct alarm *a, void (*ring)(void *arg), void *arg);
void alarm_at(struct alarm *a, uint64_t at); /* NEVER cancels */
void alarm_in(struct alarm *a, uint64_t delay_ms);
void run_for(uint64_t ms);
void trace(const char *fmt, ...) PRINTF_LIKE(1, 2);
_Noreturn void violated(const char *fmt, ...) PRINTF_LIKE(1, 2);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : violated(__VA_ARGS__))

/* network.c */
struct end *network_connect(struct agent *from, struct agent *to);
void network_send(struct end *e, const qt_frame *frame);
void network_close(struct end *e, enum end_state how);
void network_free(void);

/* agent.c */
struct agent *agent_new(unsigned node, struct agent *starter);
uint64_t agent_now(const struct agent *a);
bool agent_puts_off(const struct agent *a, struct alarm *alarm); /* until its stall is over */
void agent_wake(struct agent *a);
void agent_input(struct end *e);
void agent_broken(struct end *e, enum end_state how);
void agent_send(struct agent *a, qt_msg msg);
void agent_tell_news(struct agent *a, unsigned about, qt_host_state state, bool with_report);
void agent_crash(struct agent *a, bool keeper_lives);
void agent_free(struct agent *a);

/* start.c */
void start_order(struct agent *parent, const qt_start_host *order);
void start_reached(struct agent *parent, unsigned node);
bool start_is_linked(const struct start *s);
void start_task_ended(const struct agent *a);
void starts_free(struct agent *parent);

/* leader.c */
void leader_begin(void);
void leader_want(unsigned node);
void leader_reach(unsigned node, bool reachable);
void leader_take(const qt_msg *msg);
uint64_t leader_run(void);

/* traffic.c */
void traffic_begin(unsigned count, uint64_t within_ms, bool heavy);
void traffic_news(struct agent *a, const qt_host_news *news);
void traffic_take(struct agent *a, const qt_msg *msg);
bool traffic_is_done(struct buf *why_not);
void traffic_free(void);

/* faults.c */
void faults_choose_timeout(void);
void faults_storm(void);

/* settle.c */
void settle(void);
