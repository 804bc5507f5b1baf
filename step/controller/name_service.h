/* The names that a step's ranks publish, spawned ones included. A name lasts until it is
 * unpublished or the step ends. Each call is replied to once, now or later. */
#pragma once

#include "lib/util/loop.h"
#include "step/controller/call_origin.h"

enum {
    NAME_SERVICE_NAMES_MAX = 16384, /* and as many lookups that wait */
    NAME_SERVICE_BYTES_MAX = 64 << 20
};

struct name_service;

/* OPS is borrowed. */
struct name_service *name_service_create(struct loop *loop, const struct call_ops *ops);
void name_service_destroy(struct name_service *n);

/* A rank may replace its own name, as its next program will, but not another's. Those that are to
 * be read ONCE queue. */
void name_service_publish(struct name_service *n, const struct call_origin *from,
                          const qt_call *call);

/* One that WAITS does so for all of its keys. */
void name_service_look_up(struct name_service *n, const struct call_origin *from,
                          const qt_call *call);

void name_service_unpublish(struct name_service *n, const struct call_origin *from,
                            const qt_call *call);

/* The ranks of SPAWN will connect to their parent's port. */
void name_service_expect_spawn(struct name_service *n, const qt_call *spawn);
