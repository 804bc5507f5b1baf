/* What the cluster's configuration says about the first hop to one host. Hosts that are asked
 * about together share one call of qconf. */
#pragma once

#include "pe/allocation.h"
#include "plugin/common/connector.h"
#include "plugin/common/starter.h"
#include "plugin/gridengine/geobject.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/start/execd_auth.h"

struct host_config {
    struct execd_sender sender;
    unsigned execd_port;
    char wrapper[1024]; /* see gespool_neutral_wrapper(); or empty */

    enum transport daemon;  /* the host's rsh_daemon */
    char rsh_command[1024]; /* what qrsh must run in place of the job's own; else empty */
    unsigned settles_s;     /* for this much longer, the execd may have the former rsh_daemon */
    bool no_tasks;          /* the job's parallel environment has control_slaves FALSE */
    bool terminal;          /* the job has "-pty y", so "builtin" gives each of its tasks one */
};

/* The execd to which REQUEST goes. */
void host_config_target(const struct host_config *facts, const struct start_request *request,
                        struct connector_target *target);

struct host_config_query;

/* One node's questions that qconf has not been started for. A zeroed one is empty. */
struct host_config_queries {
    struct query_batch *gathering; /* those of this turn of the loop; new ones join the first */
    struct query_batch *early; /* what host_config_ask_early() found, for the next batch alone */
};

/* Once every query is answered or cancelled. */
void host_config_queries_free(struct host_config_queries *all);

/* Calls DONE once, within a few seconds and not from inside this call. The query is then gone. */
struct host_config_query *host_config_ask(struct host_config_queries *all, struct loop *loop,
                                          const char *host,
                                          void (*done)(void *arg, const struct host_config *facts),
                                          void *arg);

/* Accepts NULL. */
void host_config_cancel(struct host_config_query *q);

/* For a leader that is starting; it blocks. Fills PE with the job's parallel environment, and asks
 * about the first HOSTS in the same call, for a host_config_ask() that follows at once. PE stays
 * empty if qconf fails. Returns false if qmaster did not answer in time. */
bool host_config_ask_early(struct host_config_queries *all, const struct allocation *hosts,
                           struct geobject *pe);
