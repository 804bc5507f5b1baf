/* A failure that concerns one host, in the form that users read:
 *
 *   qtether: HOST: CODE: what was observed
 *     step:   STEP, from FROM; N attempts in S s
 *     task:   not started
 *     likely: a guess, kept apart from what was observed
 *     check:  a command to try
 *
 * A report owns no memory: copy it by assignment. Text that does not fit is cut. */
#pragma once

#include <stdio.h>

#include "lib/job/cause.h"
#include "lib/util/buf.h"

enum task_fate {
    TASK_NOT_STARTED,
    TASK_STARTED,
    TASK_UNKNOWN
};

/* The steps that code has to tell apart. The numbers travel on the wire: add new ones at the end.
 */
enum report_step {
    STEP_OTHER,
    STEP_CONNECT_EXECD, /* the TCP connect to Grid Engine's daemon */
    STEP_CONNECT,       /* ... or to any other */
    STEP_SECURE_EXECD,  /* TLS with Grid Engine's daemon, or the check of its certificate */
    STEP_COUNT
};

/* Code decides by CAUSE, TASK, STEP_CODE and ERRNUM. The texts are for people. */
struct report {
    enum cause cause;
    enum task_fate task;
    enum report_step step_code;
    int errnum; /* 0 where no system call failed */
    char host[256];
    char observed[1024];
    char step[128];
    char from[256];        /* the host that observed it */
    char from_address[64]; /* ... and its address on that connection */
    char likely[512];
    char check[256];
    unsigned attempts;
    unsigned elapsed_ms;
    unsigned rtt_us;      /* from TCP_INFO; 0 if not measured */
    unsigned retransmits; /* likewise */
};

/* Clears R and sets its first line. */
void report_init(struct report *r, enum cause cause, const char *host, const char *observed, ...)
    PRINTF_LIKE(4, 5);

/* The same for a system call that failed: keeps ERRNUM, and appends ": " and its text. */
void report_sys(struct report *r, enum cause cause, const char *host, int errnum,
                const char *observed, ...) PRINTF_LIKE(5, 6);

/* Sets one of the text fields: REPORT_SET(r->likely, "execd is blocked"). */
#define REPORT_SET(field, ...) ((void)snprintf(field, sizeof(field), __VA_ARGS__))

const char *task_fate_name(enum task_fate fate);

/* Append the first line, or the whole report. Control characters become '?'. */
void report_format_line(const struct report *r, struct buf *out);
void report_format(const struct report *r, struct buf *out);

/* The same to stderr, in one write. */
void report_print_line(const struct report *r);
void report_print(const struct report *r);

/* Finds in TEXT a whole report on HOST that another process formatted, perhaps of another release,
 * and takes back its codes: the cause, and whether the task is known not to have started. The
 * observation is quoted and not read. */
bool report_parse(const char *text, const char *host, struct report *r);
