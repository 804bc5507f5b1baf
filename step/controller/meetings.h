/* What the servers for PMIx ask of each other: to meet, for a collective of any ranks of any
 * worlds, and to fetch what one rank has put. Each call is replied to once, now or later. */
#pragma once

#include "step/controller/call_origin.h"

struct meetings;

/* OPS is borrowed. */
struct meetings *meetings_create(const struct call_ops *ops);
void meetings_destroy(struct meetings *all);

void meetings_join(struct meetings *all, const struct call_origin *from, const qt_call *call);

/* The second is for the reply of the helper that was asked. */
void meetings_fetch(struct meetings *all, const struct call_origin *from, const qt_call *call);
void meetings_fetched(struct meetings *all, const qt_reply *reply);

/* Fails those that wait for ranks which have ended. */
void meetings_check(struct meetings *all);
