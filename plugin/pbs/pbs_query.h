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

/* Runs WORDS, and returns that member of its output. */
json_t *pbs_ask_json(const char *const *words, const char *key, uint64_t deadline,
                     struct error *err);

/* Whether PBS_HOOK_MARK exists. Any user may ask. */
int pbs_hook_marked(uint64_t deadline, bool *marked, struct error *err);
