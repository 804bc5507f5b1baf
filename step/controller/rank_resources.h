/* What a rank has of its host: slots, GPUs and a display; and the rank that a step is inside. */
#pragma once

#include "step/controller/spec.h"

/* The rank that we were started in, if it is of the same job. */
struct enclosing_rank {
    qt_parent place; /* its step is 0 if there is none */
    unsigned slots, devices;
};

/* What the job has given a step, beside its layout. All is borrowed. */
struct step_grant {
    const qt_slots *slots;
    struct enclosing_rank inside;
    const struct rank_room *room;
    const struct strv *displays;         /* with --x11: each host's DISPLAY and XAUTHORITY, or "" */
    const struct strv *script_variables; /* for qtether alloc */
};

struct enclosing_rank rank_resources_enclosing(const struct job *job);

/* Appends the variable from which that is read, with its NUL. */
void rank_resources_pack_parent(const struct job *job, const struct enclosing_rank *r,
                                struct buf *out);

/* Appends the variables for COUNT devices of a host's LIST: those with NUMBERS from FIRST on. If
 * NUMBERS is NULL, they are 0, 1, 2 and so on. */
void rank_resources_pack_devices(const char *list, const unsigned *numbers, size_t first,
                                 size_t count, struct buf *out);

/* Sets in STEP what binding needs, for HOST's ranks. */
void rank_resources_describe(const struct step_spec *spec, const struct layout_host *host,
                             qt_step *step);

/* If --bind slots was given and we can tell that it binds nothing, why. Else NULL. */
const char *rank_resources_why_unbound(const struct step_spec *spec);

/* Appends RANK's variables for all of that, each with its NUL. */
void rank_resources_pack_variables(const struct step_spec *spec, unsigned rank, struct buf *out);
