/* One job that works for the farm, the one around it or a block: its foreman and its hosts. */
#pragma once

#include "farm/controller/dispatch.h"
#include "farm/controller/recorder.h"
#include "lib/tree/resumable.h"

/* What the parts of a running farm share. */
struct yard {
    const struct farm_options *options;
    struct settings settings;
    struct loop *loop;
    struct ledger *ledger;
    struct conduct *conduct;
    struct dispatch *dispatch;
    qt_brief brief;
    LIST_HEAD(, depot) depots;
    uint64_t lingerers; /* tasks that have long waited for what they left behind */
    bool paused;        /* output waits, so the depots are not read */
    struct timer
        *advance;       /* to be fired after anything that may let a task start or the farm end */
    struct timer *tick; /* looks at everything, several times a second */
};

/* What a host last said of its tasks. */
struct doings {
    bool asked, answered;
    unsigned running, blocked, stopped;
    uint64_t oldest, oldest_ms;
    uint64_t stuck, stuck_ms; /* one that is blocked, or else stopped */
    char waits_for[160];
};

struct post {
    struct host host; /* first, for the dispatcher's callbacks */
    struct depot *depot;
    unsigned node, life, slots;
    uint64_t died_at;  /* NEVER, unless its tasks wait for word on whether the block lives */
    char trouble[200]; /* why it is resting, down or silent, or empty */
    struct doings doings;
};

/* For reading only. */
struct depot {
    LIST_ENTRY(depot) entry;
    struct yard *yard;
    struct tether *tether;
    uint64_t time_ms; /* its job's limit, or NEVER */

    bool introduced; /* its foreman has told what follows */
    char job[64];
    uint64_t memory_a_slot; /* the scheduler's limit in bytes, or 0 */
    struct post *posts;     /* the hosts that can hold a task */
    unsigned count;

    uint64_t broken_at; /* NEVER while it is connected */
    char why_broken[64];
    bool left, failed;
};

/* The caller attaches a connection. A block has a TIME_MS other than NEVER. */
struct depot *depot_new(struct yard *yard, uint64_t time_ms);

/* Its tasks are lost. Accepts NULL. */
void depot_free(struct depot *s);

void depot_attach(struct depot *s, struct conn *c);
void depot_attach_socket(struct depot *s, int fd);

/* Whether its time was up when we last heard of it. */
bool depot_has_expired(const struct depot *s);

/* Loses the tasks on HOST, or for NULL on all hosts, to a limit other than that on time. */
void depot_cut_off(struct depot *s, const struct post *host, const struct block_limit *limit);

/* Several times a second. */
void depot_tend(struct depot *s);

/* Gives it no more tasks. */
void depot_close(struct depot *s);

/* Sends RECALL, STOP or INQUIRE to each host that has tasks. */
void depot_tell(struct depot *s, qt_slip_type type);

/* For dispatch_ops. */
void depot_send_task(void *arg, struct host *h, const struct task *t);

/* Of a block's time, this much at the end is left to the scheduler and to clocks that differ. */
uint64_t depot_margin_ms(uint64_t time_ms);
