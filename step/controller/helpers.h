/* A step's helpers, one on each of its hosts. None is started until some part of the step asks, and
 * all parts share them. */
#pragma once

#include "step/controller/spec.h"

struct step_helpers;

/* Which tree the helpers follow. A host has its place in it only once it is linked. */
enum helpers_tree {
    TREE_BEFORE_STEP, /* costs no question */
    TREE_NOW,
    TREE_ONCE_LINKED
};

/* MPI is the interface that PROGRAM can serve. */
struct step_helpers *helpers_create(const struct step_spec *spec, const char *program,
                                    unsigned mpi);
void helpers_destroy(struct step_helpers *h);

/* TAKE gets every step message from here on, and now the first TROUBLE that it has missed. */
void helpers_listen(struct step_helpers *h, void (*take)(void *arg, const qt_step_msg *step_msg),
                    void *arg);

/* Starts them, unless they run. READY is called once messages can be sent, which may be at once. It
 * is not called if they are closed first, as they are when a host cannot be linked. */
void helpers_start(struct step_helpers *h, enum helpers_tree tree, void (*ready)(void *arg),
                   void *arg);

/* Call it after the client has received messages. */
void helpers_advance(struct step_helpers *h);

void helpers_send(struct step_helpers *h, const qt_step_msg *step_msg);

/* Whether they run, and a steady sender may go on. */
bool helpers_have_room(const struct step_helpers *h);

/* Ends their input. They are closed when all have exited. */
void helpers_close(struct step_helpers *h);
bool helpers_closed(const struct step_helpers *h);
