/* The parts of `qtether doctor` on Grid Engine. */
#pragma once

#include "lib/util/clock.h"
#include "plugin/common/doctor.h"
#include "plugin/gridengine/admin/site.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"

enum {
    ASK_TIME_MS = 15000,
    ASKS_AT_ONCE = 32
};

static inline uint64_t ask_deadline(void)
{
    return clock_ms() + ASK_TIME_MS;
}

/* The PEs, what was installed, and each of the exam's hosts' rsh pair and spool. Appends to PAIRED
 * the hosts that the pair should reach from here. */
void gridengine_check_site(struct exam *exam, struct site *site, struct strv *paired);

/* Each thing that the installer set up. SERVED are the PEs that qtether serves now. */
void gridengine_check_install(struct exam *exam, struct site *site, const struct strv *served);

/* Runs a short job over the rsh pair on each of HOSTS, of which there is at least one. */
void gridengine_try_pair(struct exam *exam, const struct strv *hosts);

/* Whether the rsh pair is safe on this release. */
void gridengine_check_pair(struct exam *exam, const struct geobject *global);

/* Whether the load sensor can believe its log. With no GLOBAL, as in a task, it goes by whether
 * sensor.file is set. */
void gridengine_check_sensor(struct exam *exam, const struct geobject *global);

/* What a task can see: its group, its spool, and MUNGE. */
void gridengine_check_here(struct exam *exam);

/* The way to each execd, and its clock. Appends to REACHED the hosts whose execd answers. */
void gridengine_check_hosts(struct exam *exam, struct strv *reached);

int gridengine_trial_arguments(const struct exam *exam, const struct trial *trial,
                               struct strv *args, struct error *err);
