/* The lines that a job sends to syslog, in the format of docs/site.md: words of KEY=VALUE. */
#pragma once

#include "lib/job/job_digest.h"
#include "lib/job/report.h"

/* In the place of a cause code, for a contact that had no trouble but lost packets. */
#define SYSLOG_LOSSY "packets-lost"

/* Its cause code, SYSLOG_LOSSY or "". */
const char *syslog_line_code(const struct job_contact *c);

/* Each appends one printable line, without its end. */
void syslog_line_of_failure(const char *job, const char *event, const struct report *r,
                            struct buf *out);
void syslog_line_of_job(const struct job_digest *d, struct buf *out);

/* Reads the value of "links". Calls VISIT for each host, with CODE empty for one that had no
 * trouble. LINKS is changed. Returns false, perhaps after some calls, if it is damaged. */
bool syslog_line_read_links(char *links,
                            void (*visit)(void *arg, const char *from, const char *host,
                                          const char *code),
                            void *arg);
