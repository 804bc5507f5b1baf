/* What each block of a farm asks of the scheduler, fitted to what the scheduler can grant. */
#pragma once

#include "lib/job/settings.h"
#include "plugin/common/submit.h"

/* What the user asked for. Its text is borrowed from the program's arguments. */
struct block_wish {
    const struct scheduler_submit *system;
    const char *pe;    /* or NULL */
    char *const *args; /* for qsub; ends with NULL */
    unsigned slots, slots_each;
    uint64_t time_ms, task_ms;          /* TASK_MS 0: not known */
    bool slots_is_limit, time_is_limit; /* the user gave it, so no task may raise it */
    bool quiet;
    char gpu_resource[SETTING_TEXT_MAX];
};

/* What a task needs of a block. */
struct block_need {
    unsigned ranks;      /* at least 1 */
    unsigned cpus, gpus; /* of each rank, on one host */
    uint64_t memory;     /* likewise, or 0 */
    uint64_t time_ms;    /* or 0 */
};

struct block_request {
    const struct scheduler_submit *system;
    struct strv args; /* for qsub, without the script */
    uint64_t time_ms;
    unsigned slots;

    struct block_need parts; /* what it should get: RANKS parts, each on one host */
    uint64_t memory_a_slot;  /* that the scheduler sets aside for its tasks, or 0 */
    bool holds_gpus;         /* we have asked for them, so others must wait for them */
};

/* Whether A is no smaller than B in any respect. Needs with GPUs and without go to other hosts, so
 * neither covers the other. */
bool block_need_covers(const struct block_need *a, const struct block_need *b);

/* Sets W's system to the one called SCHEDULER, or for NULL to this host's, and refuses arguments
 * that no block can have. It blocks. */
int block_wish_prepare(struct block_wish *w, const char *scheduler, struct error *err);

/* Fails if NEED is over a limit that the user gave. It does no I/O. */
int block_wish_allows(const struct block_wish *w, const struct block_need *need, struct error *err);

/* How many tasks of NEED to shape a block for, while so many are WAITING. At least 1. */
unsigned block_wish_tasks(const struct block_wish *w, const struct block_need *need,
                          uint64_t waiting);

/* A block of exactly the wish. It blocks, and says on stderr what it had to change or choose. Free
 * R either way. */
int block_request_make(struct block_request *r, const struct block_wish *wish, struct error *err);

/* A block for up to TASKS tasks of NEED. It blocks, and prints nothing. Free R either way. */
enum block_answer block_request_shape(struct block_request *r, const struct block_wish *wish,
                                      const struct block_need *need, unsigned tasks,
                                      struct error *err);

void block_request_copy(struct block_request *to, const struct block_request *from);
void block_request_free(struct block_request *r);

/* How many tasks of NEED a new block of R should hold at once. */
uint64_t block_request_room(const struct block_request *r, const struct block_need *need);

/* Appends the arguments for one block, which should rather not get the hosts in AVOID. */
void block_request_arguments(const struct block_request *r, const struct strv *avoid,
                             struct strv *args);

/* Of a block's time, this much at the end is left to the scheduler and to clocks that differ. */
uint64_t block_margin_ms(uint64_t time_ms);

/* The shortest block that can start, run a task of NEED, and keep its margin. */
uint64_t block_least_seconds(const struct block_wish *wish, const struct block_need *need);

/* The memory to get for each rank of NEED. Unless TIGHT, it leaves room for tasks that state more,
 * or none. */
uint64_t block_rank_memory(const struct block_need *need, bool tight);

/* What to ask for so that tasks have MEMORY beside our own processes. */
uint64_t block_memory_with_margin(uint64_t memory);

/* Whether ARGS have -l with the resource NAME. */
bool block_request_names_resource(char *const *args, const char *name);

/* Whether the user has named a queue or a resource, which may bring what we cannot ask for. */
bool block_wish_picks_hosts(const struct block_wish *w);
