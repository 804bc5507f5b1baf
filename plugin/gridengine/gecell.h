/* This host's Grid Engine cell, and asking it. The calls block; see ask.h. */
#pragma once

#include "lib/util/strv.h"
#include "plugin/common/ask.h"
#include "plugin/gridengine/ge_flavour.h"
#include "plugin/gridengine/geobject.h"

/* $SGE_ROOT/$SGE_CELL/common, with Debian's defaults where those are unset. The caller frees it. */
NEVER_NULL char *gecell_common(void);

/* The value of KEY in the cell's bootstrap file, or "". The caller frees it. */
NEVER_NULL char *gecell_bootstrap(const char *key);

/* The cell's security_mode, as enum ge_security. 0 is none. */
unsigned gecell_security(void);

/* What ask_all() needs for Grid Engine's command NAME, such as "qconf". ARGV gets its first word:
 * the binary itself where that can be found, since Debian's wrapper takes ten times as long. ENV,
 * which may be NULL, gets our own environment, the cell, and long lines left whole. */
void gecell_command(const char *name, struct strv *argv, struct strv *env);

/* Runs WORDS, such as {"qconf", "-spl", NULL}, as ask() does. qconf takes many options at once and
 * stops at the first that fails, which a list with no members does. */
int gecell_ask(const char *const *words, uint64_t deadline, struct buf *out, struct error *err);

/* qconf OPTION NAME, such as "-sp", "mpi" or "-sconf", "global". The caller frees OBJECT. */
int gecell_object(const char *option, const char *name, uint64_t deadline, struct geobject *object,
                  struct error *err);

/* Appends the names from qconf OPTION, such as "-spl" or "-sconfl". None is not a failure. */
int gecell_names(const char *option, uint64_t deadline, struct strv *names, struct error *err);

/* The cell's row, or NULL. RELEASE, which may be NULL, gets the name that qconf gives. */
const struct ge_flavour *gecell_flavour(uint64_t deadline, struct buf *release, struct error *err);

/* Fails unless this release is known to keep a job's variables from rsh_daemon, which it starts as
 * root. Elsewhere LD_AUDIT, for one, steers any such program before its first line runs. */
int gecell_shields_rsh_daemon(uint64_t deadline, struct error *err);
