#include "farm/gateway/task_step.h"

#include <stdlib.h>

#include "farm/worker/task_command.h"
#include "lib/job/report_json.h"
#include "lib/util/descendants.h"
#include "lib/util/json.h"
#include "lib/util/paths.h"
#include "step/controller/reserved_step.h"

struct host_sweep {
    struct task_step *step;
    unsigned node;
    struct remote_request *request;
};

struct task_step {
    struct remote *remote;
    void (*over)(void *arg, const qt_result *result);
    void *arg;
    struct reserved_step reserved;
    struct host_sweep *sweeps;
    unsigned host_count, unanswered;
    bool is_swept, is_abandoned;

    qt_farm_msg result; /* the worker's */
    struct remote_request *end_request;
    json_t *end;         /* the step-end event of its qtether run, if that got so far */
    struct report *loss; /* of the first host that did not answer */
};

static void tell_over(struct task_step *s)
{
    qt_farm_msg owner = s->result; /* OVER may free S */
    qt_result result = FARM_MSG(&owner).result;
    const json_t *killed = json_object_get(s->end, "killed");
    qt_post_mortem post_mortem;
    struct report cause;
    qt_report wire;

    result.cpu_us = json_get_count(s->end, "cpu_ms") * 1000;
    result.max_rss_bytes = json_get_count(s->end, "max_rss_bytes");
    if (s->loss && result.ending == QT_BY_ITSELF)
        result.ending = QT_BY_LOSS;
    if (result.post_mortem && (killed || result.ending == QT_BY_LOSS)) {
        if (result.ending == QT_BY_LOSS && s->loss)
            cause = *s->loss;
        else
            json_get_report(killed, &cause);
        wire = wire_from_report(&cause);
        post_mortem = (qt_post_mortem){result.post_mortem->last_words, &wire};
        result.post_mortem = &post_mortem;
    }
    s->result = (qt_farm_msg){.content.type = QT_RECALL};
    s->over(s->arg, s->is_abandoned ? NULL : &result);
    wire_free_farm_msg(&owner);
}

static void count_answer(struct task_step *s)
{
    if (!--s->unanswered)
        tell_over(s);
}

static void on_swept(void *arg, const qt_msg *answer)
{
    struct host_sweep *sweep = arg;
    struct task_step *s = sweep->step;

    sweep->request = NULL;
    if (answer->body.type == QT_FAILED && !s->loss) {
        s->loss = xcalloc(1, sizeof *s->loss);
        wire_to_report(&BODY(answer).report, s->loss);
    }
    count_answer(s);
}

static void sweep_hosts(struct task_step *s)
{
    if (s->is_swept)
        return;
    s->is_swept = true;
    s->unanswered += s->host_count;
    for (struct host_sweep *h = s->sweeps; h < s->sweeps + s->host_count; h++)
        h->request = remote_ask(s->remote, h->node,
                                (qt_body){QT_END_MARKED, {.mark = s->reserved.mark}}, on_swept, h);
}

static void on_end_told(void *arg, const qt_msg *answer)
{
    struct task_step *s = arg;

    s->end_request = NULL;
    if (answer->body.type == QT_EVENT)
        s->end = json_loads(BODY(answer).json, 0, NULL);
    count_answer(s);
}

void task_step_conclude(struct task_step *s, const qt_farm_msg *result)
{
    wire_copy_farm_msg(result, &s->result);
    s->unanswered++;
    s->end_request =
        remote_ask(s->remote, QT_LEADER, (qt_body){QT_ASK_STEP_END, {.step = s->reserved.number}},
                   on_end_told, s);
    if (FARM_MSG(result).result.status || FARM_MSG(result).result.ending != QT_BY_ITSELF)
        sweep_hosts(s);
}

void task_step_abandon(struct task_step *s)
{
    s->is_abandoned = true;
    sweep_hosts(s);
}

void task_step_pack_command(const qt_run *run, const char *shell, struct buf *out)
{
    const qt_placement *p = run->placement;
    struct task_command command;
    unsigned ranks = 0;

    for (unsigned i = 0; i < p->hosts.hosts_len; i++)
        ranks += p->hosts.hosts_val[i].count;
    buf_add_word(out, PATH_QTETHER);
    strv_pack((char *[]){"run", "--stdin=none", "--kill-on-fail", NULL}, out);
    buf_printf(out, "--ranks=%u%c--cpus-per-task=%u%c", ranks, 0, run->cpus, 0);
    if (p->devices_each)
        buf_printf(out, "--gpus-per-task=%u%c", p->devices_each, 0);
    buf_add_word(out, "--");
    task_command_make(&command, run, &(struct strv){0}, &(struct task_shell){.path = shell});
    strv_pack(command.shelled.count ? command.shelled.v : command.plain.v, out);
    task_command_free(&command);
}

struct task_step *task_step_new(struct remote *r, const qt_run *run, unsigned number,
                                struct buf *variables,
                                void (*over)(void *arg, const qt_result *result), void *arg)
{
    const qt_placement *p = run->placement;
    struct task_step *s = xcalloc(1, sizeof *s);

    *s = (struct task_step){.remote = r,
                            .over = over,
                            .arg = arg,
                            .reserved = {number, lineage_new_mark(), run->memory, p->shares_slots},
                            .host_count = p->hosts.hosts_len,
                            .result.content.type = QT_RESULT};
    s->sweeps = xcalloc(s->host_count, sizeof *s->sweeps);
    for (unsigned i = 0; i < s->host_count; i++)
        s->sweeps[i] = (struct host_sweep){.step = s, .node = p->hosts.hosts_val[i].node};
    reserved_step_pack(&s->reserved, variables);
    return s;
}

void task_step_free(struct task_step *s)
{
    if (!s)
        return;
    for (unsigned i = 0; i < s->host_count; i++)
        remote_cancel(s->sweeps[i].request);
    remote_cancel(s->end_request);
    wire_free_farm_msg(&s->result);
    json_decref(s->end);
    free(s->sweeps);
    free(s->loss);
    free(s);
}
