/* What `qtether doctor` has found so far. */
#pragma once

#include <stdbool.h>

#include "lib/job/report.h"
#include "lib/util/json.h"

enum level {
    LEVEL_OK,
    LEVEL_NOTE, /* worth knowing, or could not be checked */
    LEVEL_WARNING,
    LEVEL_FAILURE
};

struct findings;

struct findings *findings_create(void);
void findings_destroy(struct findings *f);

/* CHECK is a name from qtether-doctor(1). SUBJECT is a host or a PE, or NULL. Subjects with the
 * same check and text are printed together. Returns the finding, which F owns, for a "fix". */
json_t *findings_add(struct findings *f, enum level level, const char *check, const char *subject,
                     const char *fmt, ...) PRINTF_LIKE(5, 6);

/* A failure with a cause code. */
void findings_report(struct findings *f, const char *check, const struct report *r);

/* Adds what another `qtether doctor --json` printed, with SUBJECT for the findings that have none.
 * What F has already is left out. Returns false if TEXT is not that. */
bool findings_merge(struct findings *f, const char *text, const char *subject);

bool findings_failed(const struct findings *f);
void findings_print(const struct findings *f);
void findings_print_json(const struct findings *f);
