/* qtether-leader CLIENT-PID [LOCAL-HOSTS]
 * qtether-leader --died STATUS
 *
 * A job's leader. A client starts it through a keeper, and waits for one line on its stdout:
 * "ready", or why not. CLIENT-PID is 0 for a client that knows itself to be outside the job. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "node/common/admission.h"
#include "node/common/death_notice.h"
#include "node/keeper/keeper.h"
#include "node/leader/leader.h"
#include "node/leader/leader_postmortem.h"
#include "node/leader/status_collector.h"
#include "plugin/scheduler.h"

static int prepare(struct leader *l, pid_t client, const char *local_hosts, struct error *err)
{
    struct node *n = &l->node;

    if (!job_from_environment(&n->job))
        return error_set(err, "a leader was started outside any job");

    const struct scheduler_start *scheduler = scheduler_start(n->job.scheduler);
    l->grant.local_hosts = local_hosts;
    l->grant.starter_state = &n->starter_state;
    if (settings_load(&n->settings, job_is_local(&n->job) ? NULL : scheduler_pe(), err) < 0 ||
        scheduler->read_grant(&n->job, &l->grant, err) < 0)
        return -1;
    n->leader_in_job = client && scheduler->signals_whole_job && scheduler->find_script() > 0;
    n->ends_abruptly = n->leader_in_job || l->grant.lacks_stop_hook;
    if (chdir("/") < 0)
        return error_sys(err, errno, "enter /");
    n->key = key_generate(err);
    return n->key ? 0 : -1;
}

static int open_admission(struct node *n, struct error *err)
{
    struct buf death_notice = {0};

    if (!admission_addresses(n->admission, err))
        return error_prefix(err, "%s: %s", n->host, cause_name(CAUSE_LIMIT_REACHED));
    admission_write_briefing(n->admission, n->host, &death_notice);
    death_notice_write(QT_LEADER, &death_notice);
    buf_free(&death_notice);
    return 0;
}

static void tell_client(char *line)
{
    text_make_printable(line, strlen(line));
    dprintf(STDOUT_FILENO, "%s\n", line);
    io_let_go_of_output();
}

static int lead(struct loop *loop, pid_t client, const char *local_hosts)
{
    struct leader l = {.node.loop = loop};
    struct error err;
    int rc = prepare(&l, client, local_hosts, &err);

    if (rc == 0) {
        leader_start(&l, KEPT_LISTENER_FD, job_is_local(&l.node.job) ? client : 0);
        rc = open_admission(&l.node, &err);
    }
    tell_client(rc == 0 ? (char[]){"ready"} : err.text);
    if (rc == 0) {
        status_collector_post_ticket(l.status_collector,
                                     admission_addresses(l.node.admission, &err));
        loop_run(loop);
    }
    leader_free(&l);
    return rc == 0 ? KEPT_JOB_OVER : KEPT_LEFT;
}

int main(int argc, char **argv)
{
    uint64_t client;
    int status = KEPT_LEFT;

    node_prepare_process();

    struct loop *loop = loop_new();
    if (argc == 3 && !strcmp(argv[1], "--died")) {
        leader_postmortem(loop, argv[2]);
    } else if (argc >= 2 && text_uint(argv[1], INT32_MAX, &client)) {
        status = lead(loop, (pid_t)client, argv[2]);
    } else {
        fputs("qtether-leader is started by qtether, and not by hand; see qtether(1)\n", stderr);
        status = EXIT_USAGE;
    }
    loop_free(loop);
    return status;
}
