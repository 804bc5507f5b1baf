/* The parts of doctor_gridengine. */
#pragma once

#include "cmd/doctor/doctor.h"
#include "lib/base/clock.h"
#include "lib/sched/gecell.h"
#include "lib/sched/gesite.h"

enum {
    ASK_TIME_MS = 15000,
    ASKS_AT_ONCE = 32
};

static inline uint64_t ask_deadline(void)
{
    return clock_ms() + ASK_TIME_MS;
}

/* The PEs, and each of the exam's hosts' rsh pair and spool. GLOBAL is qconf -sconf. */
void gridengine_check_site(struct exam *exam, const struct geobject *global);

/* What a task can see: its group, its spool, and MUNGE. */
void gridengine_check_here(struct exam *exam);

/* The way to each execd, and its clock. */
void gridengine_check_hosts(struct exam *exam);

int gridengine_trial_arguments(const struct exam *exam, const struct trial *trial,
                               struct strv *args, struct error *err);
