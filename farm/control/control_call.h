/* The owner's side of control_protocol.h: finds the farm of a journal, and asks it. The calls
 * block, and run a loop of their own. */
#pragma once

#include "farm/control/journal_states.h"

struct control_call;

/* JOURNAL must outlive the call. */
struct control_call *control_call_new(const char *journal);
void control_call_free(struct control_call *c);

/* Asks for a change, which is made once or not at all. Returns the reply, or NULL. ERR's errnum is
 * then ESRCH if the farm has come to its end. */
json_t *control_call_change(struct control_call *c, json_t *request, struct error *err);

/* The same for a list or a wait, which the journal answers if no farm runs. The reply's "farm" is
 * then "ended", with its "status", or "killed". */
json_t *control_call_look(struct control_call *c, json_t *request, struct error *err);

/* From now on, a signal that would end us lets only a change that is under way go on, and makes all
 * else fail. The second returns that signal or 0, and forgets it. */
void control_call_catch_signals(struct control_call *c);
int control_call_take_signal(struct control_call *c);
