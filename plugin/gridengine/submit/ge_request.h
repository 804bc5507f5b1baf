/* What a Grid Engine submission asks for, read as qsub reads it: default files, then the script's
 * #$ lines, then the command line. A zeroed request is empty. */
#pragma once

#include <stdbool.h>

#include "lib/util/strv.h"

struct ge_request {
    char *pe;    /* a name or a pattern; NULL for a serial job */
    char *slots; /* such as "8" or "8-32" */

    char *rule; /* what stands in for the PE's allocation rule, or NULL */

    /* Hard requests only. Resources are NAME=VALUE in order, so a later one overrides. */
    struct strv resources;
    struct strv queues;
    struct strv replaced_queues; /* those of earlier sources */
    struct strv master_queues;   /* and any others that are for a part of the job */

    struct strv variables; /* NAME= for each that -v names */
    bool all_variables;    /* -V */

    /* Something that we do not follow may change what the job gets: a JSV of the client, a
     * reservation, or a spelling that releases read differently. */
    bool open_to_change;

    char *unknown; /* the first option that we do not know, after which we may have misread */

    /* What decides whether and how the script is read. */
    enum {
        GE_BINARY_UNSAID,
        GE_BINARY_NO,
        GE_BINARY_YES
    } binary;
    char *prefix; /* -C, or NULL */

    bool queues_inherited; /* private: the next -q replaces those of earlier sources */
    bool scoped;           /* private: requests are for the master task, or for the others */
    bool soft;             /* private */
    bool soft_left_on;     /* private: by an earlier line */
};

/* Each returns false for what it cannot read, and for a mere trial such as -verify. */

/* The lines of TEXT that start with PREFIX, or for "" all lines, as in a default file. */
bool ge_request_read_lines(struct ge_request *r, const char *text, const char *prefix);

/* The options in WORDS. Sets *OPERAND to the index of the script's name, or of the final NULL, and
 * *LAST_SURE to the last index up to there at which an option can certainly be put in. */
bool ge_request_read_command(struct ge_request *r, char *const *words, size_t *operand,
                             size_t *last_sure);

/* The least number of slots in RANGES, such as "8-32,64", that is a multiple of STEP. Gives 0 if
 * there is none, or if RANGES is malformed. */
unsigned long ge_request_least_slots(const char *ranges, unsigned long step);

void ge_request_free(struct ge_request *r);
