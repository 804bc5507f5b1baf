/* The process that helps a step on one host. It reads step messages (proto.x) on its stdin, takes
 * its ranks' descriptors from the agent, and gives both to a table of services. A service exists
 * from its first message on, so a step pays only for those that it uses. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/loop.h"
#include "lib/wire/wire.h"
#include "node/agent/handover.h"

struct step_helper;

/* All are called on the loop, with what create() returned. */
struct step_service {
    qt_step_msg_type started_by;
    bool forwards;     /* it also takes the messages for other hosts */
    unsigned fd_kinds; /* the bit 1 << KIND for each enum handed_kind that it takes */

    void *(*create)(struct step_helper *h);

    /* The message that started it, and every later one. It may keep one that no other service
     * reads, by zeroing it. */
    void (*take)(void *self, qt_step_msg *step_msg);

    /* With FD_KINDS. It owns the descriptor. */
    void (*take_fd)(void *self, const struct handed_fd *handed);

    /* Optional: no more descriptors will come. */
    void (*fds_ended)(void *self);

    /* These three are optional. No input is read while a service is full. The helper exits when its
     * input has ended and none is busy. Call step_helper_wake() when either may have changed. */
    bool (*is_full)(void *self);
    void (*input_ended)(void *self);
    bool (*is_busy)(void *self);

    void (*destroy)(void *self);
};

/* For the arguments NODE HOST. SERVICES ends with NULL, and they take each message in that order.
 * Returns the exit status. */
int step_helper_main(int argc, char **argv, const struct step_service *const *services);

struct loop *step_helper_loop(const struct step_helper *h);
unsigned step_helper_node(const struct step_helper *h);

/* As the job names it. */
const char *step_helper_host(const struct step_helper *h);

void step_helper_wake(struct step_helper *h);

/* Exits as a failure, which is trouble for every host that this helper stands for. */
void step_helper_quit(struct step_helper *h, const char *why);

/* These four may be called from any thread. qtether run always reads what a helper writes, so a
 * write may block. The first returns false if CONTENT is over a limit. The second is for whole
 * messages of other hosts. */
bool step_helper_send(struct step_helper *h, qt_step_content content);
void step_helper_pass_up(struct step_helper *h, const struct buf *step_msgs);

/* Sends TROUBLE, the first time. */
void step_helper_fail(struct step_helper *h, const struct report *r);
bool step_helper_has_failed(const struct step_helper *h);

/* One read from stdin into PENDING, and TAKE for each whole step message. Returns false at the end
 * of the input, or if it is not step messages. */
bool step_msgs_read(struct buf *pending, void (*take)(void *arg, qt_step_msg *step_msg), void *arg);
