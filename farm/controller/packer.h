/* The tasks that state resources, while they wait for room. It does no I/O and reads no clock.
 *
 * Like tasks form a queue, and the queues take turns by their first task: by priority, and then the
 * largest first. A task that does not fit is overtaken by those that do, for as long as older tasks
 * keep it out anyway. Once only those that have overtaken it are in its way, its room is earmarked
 * and no other task gets it. So gaps are filled, and a large task is held up by one generation of
 * small ones at most. */
#pragma once

#include "farm/controller/task_fit.h"

struct packer;

struct packer_ops {
    /* Whether T may start on H, room apart. A LENIENT answer overlooks the host's record. */
    bool (*admits)(void *arg, const struct dispatch_host *h, const struct farm_task *t,
                   bool lenient, uint64_t now);

    /* Takes T, which has its placement. */
    void (*start)(void *arg, struct farm_task *t, uint64_t now);
};

/* Like tasks that wait. */
struct task_demand {
    struct task_shape shape; /* the first's */
    enum task_need need;
    uint64_t count;
};

/* A task that is not placed takes SLOTS_EACH. */
struct packer *packer_new(const struct dispatch_host_list *hosts, unsigned slots_each,
                          const struct packer_ops *ops, void *arg);

/* With its tasks. */
void packer_free(struct packer *p);

void packer_add(struct packer *p, struct farm_task *t);
uint64_t packer_count(const struct packer *p);

/* A round gives each queue its turn. Only a THOROUGH one, which should come several times a second,
 * earmarks more room. */
void packer_begin_round(struct packer *p, bool thorough);

/* The task whose turn it is, or NULL at the round's end. */
const struct farm_task *packer_next(const struct packer *p);

/* Leaves its queue out of the rest of the round. */
void packer_pass(struct packer *p);

/* Starts that task, or leaves its queue out of the rest of the round. SENT is the serial number of
 * the last task that was sent to a host. */
void packer_take_turn(struct packer *p, uint64_t sent, uint64_t now);

/* Before a host goes. */
void packer_forget_host(struct packer *p, const struct dispatch_host *h);

/* The most urgent first. The caller frees *LIST. */
size_t packer_demand(const struct packer *p, struct task_demand **list);

/* Gives up each task for which TAKE returns true. With CHECK, it is only asked about the queues
 * whose largest shape fails that. */
void packer_sift(struct packer *p, task_shape_check *check, void *check_arg,
                 bool (*take)(void *arg, struct farm_task *t), void *arg);
