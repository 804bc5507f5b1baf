/* What a link's silence means. A kernel acknowledges our heartbeats also for a process that does
 * not run, so the socket tells a stopped peer from a cut network. */
#pragma once

#include "lib/job/report.h"
#include "lib/job/settings.h"

/* The report for a link on FD that has been silent for too long. It names no hosts. */
void silence_describe(int fd, const struct settings *s, struct report *r);

/* Whether the peer, last heard SILENT_MS ago, is stopped on a host that is well. This is true well
 * before the link would be dropped, since a leader inside the job is stopped with it. */
bool silence_is_a_stop(int fd, const struct settings *s, uint64_t silent_ms);
