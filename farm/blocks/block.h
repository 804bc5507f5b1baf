/* One block, and what the pool should do with it next. It does no I/O and reads no clock. */
#pragma once

#include "farm/controller/farm_job.h"
#include "plugin/common/block_request.h"

/* A block goes down this list, and may skip a phase. */
enum block_phase {
    BLOCK_COMING,   /* submitted, or being submitted */
    BLOCK_LINKED,   /* it has a job */
    BLOCK_LEAVING,  /* told to end by itself */
    BLOCK_DELETING, /* qdel is due */
};

struct block {
    TAILQ_ENTRY(block) entry;
    unsigned number;
    enum block_phase phase;
    uint64_t since; /* of the phase; for one that is coming, since it was seen to run, or NEVER */
    struct batch_job job; /* its id is empty until qsub has answered */
    struct block_request request;
    struct block_need need; /* it was to hold TASKS tasks of that */
    unsigned tasks;
    bool is_unproven; /* it was shaped, and has yet to show that it holds one */
    uint64_t serves;  /* a bit for each row of the backlog that it can run */
    uint64_t submitted_at;
    struct farm_job *farm_job;
    struct fingerprint key;
    uint64_t needed_at; /* when it last had a task, or one waited */
    bool retired;       /* it gets no more tasks, and makes way for another */
    bool has_worked, told_silent;
    uint64_t silent_since; /* the job's BROKEN_AT, once we have acted on it */
    uint64_t gone_at;      /* when the scheduler first said so, or 0 */
    unsigned deletions;
};

TAILQ_HEAD(block_list, block);

struct block_facts {
    unsigned task_slots, task_slots_down;
    unsigned task_slots_open; /* on hosts that can take a task, now or once they are ready */
    unsigned task_slots_free; /* of those: not busy, and not under memory pressure */
    unsigned task_slots_new;  /* of those: with all of the block's time before them */
    unsigned tasks;
    bool has_time, has_worked;
};

struct block_facts block_facts(const struct block *k, uint64_t now);

enum block_verdict {
    BLOCK_KEEP,
    BLOCK_IDLE,
    BLOCK_SPENT,   /* its time is too short for another task, or it was retired and has drained */
    BLOCK_USELESS, /* none of its hosts can take a task */
    BLOCK_LOST
};

/* Whether JOB, a linked block's, was ended at a limit other than that on time. *HOST is where it
 * was passed, or NULL if that is not known. */
bool block_find_limit(const struct block *k, const struct batch_job *job, struct block_limit *limit,
                      const struct farm_host **host);

/* Whether a block that has told its hosts cannot hold a task of its need. If so, *LACKING is as
 * little of that need as it cannot hold, and WHY says what it got. */
bool block_is_misfit(const struct block *k, uint64_t now, struct block_need *lacking,
                     struct error *why);

/* Whether it has told all that decides that. */
bool block_has_told_all(const struct block *k);

/* For a linked block. */
enum block_verdict block_judge(const struct block *k, const struct block_facts *f, uint64_t now);
