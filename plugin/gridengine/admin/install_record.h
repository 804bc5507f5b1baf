/* The installer's record, gridengine.json: what each setting was before qtether, and which PEs
 * carry the hooks, which qtether-jsv reads. */
#pragma once

#include "lib/util/strv.h"
#include "plugin/gridengine/admin/change.h"

/* Appends the record's changes to SAVED. */
int record_parse(const char *text, struct changes *saved, struct error *err);

/* The caller frees the text. */
NEVER_NULL char *record_format(const struct changes *saved, const struct strv *hooked,
                               const struct strv *others);
