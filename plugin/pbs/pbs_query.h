/* Asking PBS. The calls block; see ask.h. */
#pragma once

#include <jansson.h>

#include "lib/util/strv.h"
#include "plugin/common/ask.h"
#include "plugin/pbs/pbsconf.h"

#define PBS_HOOK_NAME "qtether"

/* Only root may list hooks. This resource, which no job uses, tells others that ours is there. */
#define PBS_HOOK_MARK "qtether_hook"

/* Appends WORDS, such as {"qstat", "-Bf", NULL}, to ARGV, the first as pbs_program() gives it. */
void pbs_command(const char *const *words, struct strv *argv);

/* Runs WORDS as ask() does. */
int pbs_ask(const char *const *words, uint64_t deadline, struct buf *out, struct error *err);

/* Runs qmgr -c REQUEST in the same way. */
int pbs_qmgr(const char *request, uint64_t deadline, struct buf *out, struct error *err);

/* The member KEY, such as "nodes" or "Queue", of what a command printed for -F json. The caller
 * owns it. NULL if TEXT is not JSON or has no such object. */
json_t *pbs_json_member(const struct buf *text, const char *key);

/* The same from a listing, in which each object's name is followed by lines of "  NAME = VALUE". */
json_t *pbs_listed_objects(struct buf *text);

/* Runs COMMAND, such as "qstat -Qf", for the object NAME or with NULL for all, and returns them in
 * whichever of those ways this PBS has. */
json_t *pbs_ask_objects(const char *command, const char *name, const char *key, uint64_t deadline,
                        struct error *err);

/* What the administrator has written about one of pbsnodes' objects, or "". */
const char *pbs_node_comment(const json_t *node);

/* Whether PBS_HOOK_MARK exists. Any user may ask. */
int pbs_hook_marked(uint64_t deadline, bool *marked, struct error *err);
