/* Probing a scheduler's daemon on many hosts. */
#pragma once

#include "plugin/common/doctor.h"
#include "plugin/common/probe.h"

struct probe_plan {
    const char *from; /* this host, as the scheduler names it */
    const char *daemon;
    unsigned port;
    probe_start_fn *start;
    enum probe_depth depth;
    bool tls;
};

/* Probes each of HOSTS once, reports under CHECK those that fail, and takes them out of HOSTS.
 * With a PASSED text, the others get a finding too. A plan that greets an execd also finds a name
 * that leads to another host's. */
void doctor_probe(struct exam *exam, const struct probe_plan *plan, struct strv *hosts,
                  const char *check, const char *passed);

/* Opens the exam's burst of connections to each of HOSTS at once, and sums up each host. */
void doctor_burst(struct exam *exam, const struct probe_plan *plan, const struct strv *hosts);
