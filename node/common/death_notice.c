#include "node/common/death_notice.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "node/keeper/keeper.h"

void death_notice_write(unsigned node, const struct buf *welcome)
{
    char target[64] = "";

    if (readlink("/proc/self/fd/4", target, sizeof target - 1) < 0 ||
        !strstr(target, DEATH_NOTICE_NAME))
        return;
    io_write_all(KEPT_DEATH_NOTICE_FD, &node, sizeof node);
    io_write_all(KEPT_DEATH_NOTICE_FD, welcome->data, welcome->len);
}

static int take_ancestors(const qt_briefing *briefing, struct node *n, struct error *err)
{
    struct endpoints own;

    net_own_endpoints(&own, 0, "");
    n->ancestor_count = briefing->ancestors.ancestors_len;
    n->ancestors = xcalloc(n->ancestor_count, sizeof *n->ancestors);
    for (unsigned i = 0; i < n->ancestor_count; i++) {
        const qt_ancestor *a = &briefing->ancestors.ancestors_val[i];

        n->ancestors[i].node = a->node;
        snprintf(n->ancestors[i].host, sizeof n->ancestors[i].host, "%s", a->host);
        if (!net_endpoints_parse(&n->ancestors[i].at, a->addresses))
            return error_set(err, "the briefing has bad addresses for %s", a->host);
        net_endpoints_drop_shared(&n->ancestors[i].at, &own);
    }
    return 0;
}

int briefing_apply(const qt_briefing *briefing, struct node *n, struct error *err)
{
    if (!briefing || briefing->job.scheduler >= SCHEDULER_COUNT ||
        briefing->job.hosts >= QT_NODES_MAX || briefing->job.hosts < n->id ||
        !briefing->ancestors.ancestors_len)
        return error_set(err, "the briefing makes no sense");
    n->hosts = briefing->job.hosts;
    n->leader_in_job = briefing->job.leader_in_job;
    n->ends_abruptly = briefing->job.ends_abruptly;
    snprintf(n->host, sizeof n->host, "%s", briefing->host);
    n->job = (struct job){.scheduler = briefing->job.scheduler};
    snprintf(n->job.id, sizeof n->job.id, "%s", briefing->job.id);
    if (job_is_local(&n->job) && n->id > QT_MASTER)
        snprintf(n->job.local_host, sizeof n->job.local_host, "%s", n->host);
    wire_to_settings(&briefing->job, &n->settings);
    n->key = key_import(briefing->job_key.job_key_val, briefing->job_key.job_key_len, err);
    return n->key ? take_ancestors(briefing, n, err) : -1;
}

int death_notice_read(struct node *n, struct error *err)
{
    struct buf death_notice = {0};
    qt_frame frame;
    int rc = error_set(err, "no death notice was written");

    if (lseek(KEPT_DEATH_NOTICE_FD, 0, SEEK_SET) == 0 &&
        read(KEPT_DEATH_NOTICE_FD, &n->id, sizeof n->id) == sizeof n->id &&
        io_read_some(KEPT_DEATH_NOTICE_FD, &death_notice, QT_FRAME_MAX) > 0 &&
        wire_take_frame(&death_notice, &frame) == WIRE_OK) {
        if (frame.type == QT_WELCOME)
            rc = briefing_apply(FRAME(&frame).briefing, n, err);
        wire_free_frame(&frame);
    }
    buf_free(&death_notice);
    return rc;
}

void death_notice_describe_death(const struct node *n, const char *status, struct report *r)
{
    const char *who = n->id == QT_LEADER ? "the job's leader" : "its agent";
    int code = (int)strtol(status, NULL, 10);

    if (WIFSIGNALED(code))
        report_init(r, CAUSE_AGENT_DIED, n->host, "%s was killed by signal %d (%s)", who,
                    WTERMSIG(code), strsignal(WTERMSIG(code)));
    else
        report_init(r, CAUSE_AGENT_DIED, n->host, "%s exited with status %d", who,
                    WEXITSTATUS(code));
    REPORT_SET(r->step, "seen by its keeper, which has ended its tasks");
    if (WIFSIGNALED(code) && WTERMSIG(code) == SIGKILL)
        REPORT_SET(r->likely, "someone killed it, or the kernel did for memory");
    else if (WIFEXITED(code) && WEXITSTATUS(code) == EXIT_QTETHER)
        REPORT_SET(r->likely, "it ran out of memory");
}
