/* qtether-tm, which does all that can block on PBS for a leader or an agent, and running it from an
 * event loop. It speaks in lines of a word and the rest.
 *
 *   qtether-tm start HOST NODE_ID COMMAND...
 *       Has PBS run "qtether-tm task COMMAND..." on HOST, and follows that task. Says, in order:
 *         connected           the MoM on this host has answered
 *         started             HOST's MoM has started the task
 *         output LINE         for each line that the task posts, until our stdin is closed
 *         waiting             HOST's MoM has answered that there is no further line yet
 *         ended STATUS        as PBS gives it
 *       and instead of any of these, last:
 *         unusable TEXT       PBS could not be asked
 *         error NUMBER        PBS's answer to the step after the last that was said
 *
 *   qtether-tm node HOST
 *       Says "port", and from pbsnodes "name", "mom", "port", "state" and "comment", or
 *       "unknown TEXT".
 *
 *   qtether-tm select SLOTS
 *       Asks the server for the job's select and prints it, if the job has more CPUs than SLOTS.
 *
 *   qtether-tm library
 *       Prints the path of the task manager library, or fails with the paths that were tried.
 *
 *   qtether-tm task COMMAND...
 *   qtether-tm task-with-mailbox PATH COMMAND...
 *       See tm_task.h. */
#pragma once

#include "lib/util/loop.h"

struct tm_helper;

/* Neither is called from inside tm_helper_start(). Either may free the helper. */
struct tm_helper_events {
    void (*said)(void *arg, const char *word, const char *rest);

    /* The last event. STATUS is as in a shell. */
    void (*ended)(void *arg, int status);
};

/* WORDS follow the program's name, and end with NULL. */
struct tm_helper *tm_helper_start(struct loop *loop, char *const *words,
                                  const struct tm_helper_events *events, void *arg);

void tm_helper_close_input(struct tm_helper *h);

/* Kills the helper, which does nothing to its task. Accepts NULL. */
void tm_helper_free(struct tm_helper *h);
