#include "farm/gateway/block_dial.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/client/key_drop.h"
#include "lib/wire/farm.h"
#include "plugin/common/submit.h"

enum {
    CALL_MS = 12000, /* longer than a listener holds a key that it does not know yet */
    PAUSE_MS = 500,

    /* A farm that was killed refuses calls, but so for a moment does a firewall that reloads. */
    REFUSED_MS = 10000,
};

struct block_dial {
    struct loop *loop;
    struct block_dial_plan plan;
    const struct block_dial_ops *ops;
    void *arg;
    struct key *key;
    struct dial *dial;
    struct timer *pause;
    uint64_t give_up_at, refused_since;
    unsigned answered; /* the address that last led to the farm, as in dial.h */
};

static bool leave_in_directory(const struct block_dial_plan *plan, const struct fingerprint *key)
{
    char *marker = xasprintf("%s/%s" BLOCK_FILE_SUFFIX, plan->directory, plan->farm_key.hex);
    char *path = xasprintf("%s/%s" BLOCK_FILE_SUFFIX, plan->directory, key->hex);
    struct stat st;
    bool left = lstat(marker, &st) == 0 && st.st_uid == getuid() && key_drop_leave(path, key);

    free(marker);
    free(path);
    return left;
}

static int hand_in_key(const struct block_dial *c, struct error *err)
{
    const struct scheduler_submit *system = scheduler_submit(c->plan.job->scheduler);
    const struct fingerprint *key = key_fingerprint(c->key);

    if (leave_in_directory(&c->plan, key))
        return 0;
    if (!system)
        return error_sys(err, errno, "write in %s", c->plan.directory);
    if (system->tag(c->plan.job->id, key->hex, err) < 0)
        return error_prefix(err, "hand in the block's key: this host cannot write in %s",
                            c->plan.directory);
    return 0;
}

static void give_up(struct block_dial *c, enum cause cause, const char *what, const char *details)
{
    char host[256] = "";
    struct report r;

    gethostname(host, sizeof host - 1);
    report_init(&r, cause, host, "%s: %.800s", what, details);
    r.task = c->answered ? TASK_UNKNOWN : TASK_NOT_STARTED;
    if (cause == CAUSE_VERSION_MISMATCH)
        REPORT_SET(r.likely, "another release of qtether is installed here than on its host");
    else
        REPORT_SET(r.likely, "the farm has ended, or a firewall before its host needs link.ports");
    c->ops->failed(c->arg, &r);
}

static void on_answer(void *arg, const struct dial_result *result)
{
    struct block_dial *c = arg;
    uint64_t now = loop_now(c->loop);
    qt_bye bye = result->conn && result->answer->type == QT_BYE ? FRAME(result->answer).bye : 0;

    c->dial = NULL;
    if (result->conn && result->answer->type == QT_WELCOME) {
        c->answered = result->answered;
        c->ops->connected(c->arg, result->conn);
        return;
    }
    conn_free(result->conn);

    /* Another of its addresses may always have been refused. */
    bool refused = result->refused & (c->answered ? c->answered : ~0U);
    c->refused_since = refused ? MIN(c->refused_since, now) : NEVER;
    if (bye == QT_BYE_JOB_OVER)
        c->ops->failed(c->arg, NULL);
    else if (bye == QT_BYE_MISMATCH)
        give_up(c, CAUSE_VERSION_MISMATCH, "the farm turned this block away",
                "it speaks another protocol");
    else if (c->refused_since != NEVER && now - c->refused_since >= REFUSED_MS)
        give_up(c, CAUSE_CONNECT_REFUSED, "the farm does not listen", result->failure);
    else if (now < c->give_up_at)
        timer_in(c->pause, PAUSE_MS);
    else if (result->conn)
        give_up(c, CAUSE_AUTH_FAILED, "the farm turned this block away", "it never got the key");
    else
        give_up(c, c->answered ? CAUSE_LINK_LOST : CAUSE_LINK_BLOCKED,
                "the block cannot reach its farm", result->failure);
}

static void dial(void *arg)
{
    struct block_dial *c = arg;
    const struct dial_request request = {
        .key = c->key,
        .expected = c->plan.farm_key,
        .to = c->plan.farm,
        .hello = {.protocol = QT_PROTOCOL, .node = c->plan.block},
        .timeout_ms = CALL_MS,
    };

    c->dial = dial_start(c->loop, &request, on_answer, c);
}

void block_dial_call(struct block_dial *c)
{
    const struct settings *s = c->plan.settings;

    c->give_up_at = loop_now(c->loop) + (c->answered ? s->link_timeout : s->launch_timeout);
    c->refused_since = NEVER;
    timer_in(c->pause, c->answered ? PAUSE_MS / 5 : 0);
}

struct block_dial *block_dial_new(struct loop *loop, const struct block_dial_plan *plan,
                                  const struct block_dial_ops *ops, void *arg, struct error *err)
{
    struct block_dial *c = xcalloc(1, sizeof *c);
    struct endpoints own;

    *c = (struct block_dial){.loop = loop, .plan = *plan, .ops = ops, .arg = arg};
    net_own_endpoints(&own, 0, "");
    net_endpoints_drop_shared(&c->plan.farm, &own);
    c->pause = timer_new(loop, dial, c);
    c->key = key_generate(err);
    if (c->key && hand_in_key(c, err) == 0)
        return c;
    block_dial_free(c);
    return NULL;
}

void block_dial_free(struct block_dial *c)
{
    if (!c)
        return;
    dial_cancel(c->dial);
    timer_free(c->pause);
    key_free(c->key);
    free(c);
}
