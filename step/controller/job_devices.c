#include "step/controller/job_devices.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/device_list.h"
#include "lib/job/hostname.h"
#include "lib/util/paths.h"

enum {
    ANSWER_MAX = 1 << 21
};

struct host_answer {
    struct device_census *census;
    char *host;
    struct remote_task *task;
    json_t *said;
};

struct device_census {
    struct remote *remote;
    void (*over)(void *arg);
    void *arg;
    struct settings settings;
    struct host_answer *answers;
    unsigned count, waiting;
    bool is_over;
    struct strv lists;
    struct error failure; /* no text if there is none */
};

static const char *recorded_for(const char *host, const json_t *record)
{
    const char *name;
    json_t *ids;

    json_object_foreach((json_t *)record, name,
                        ids) if (hostname_same(name, host) &&
                                 json_is_string(ids)) return json_string_value(ids);
    return "";
}

static bool came_with_the_job(const json_t *own, const json_t *masters)
{
    char *pair = xasprintf("%s=%s", json_get_text(own, "name"), json_get_text(own, "value"));
    bool came = strstr(json_get_text(masters, "submitted"), pair);

    free(pair);
    return came;
}

int job_devices_judge(const char *host, const json_t *own, const json_t *masters,
                      unsigned host_count, struct buf *list, struct error *err)
{
    const json_t *record = json_object_get(masters, "record");
    const char *unasked = json_get_text(masters, "unasked");
    const char *name = json_get_text(own, "name");
    bool is_certain = json_is_true(json_object_get(own, "is_certain"));

    device_list_read(
        json_object_size(record) ? recorded_for(host, record) : json_get_text(own, "value"), list);
    if (json_object_size(record) || !list->len)
        return 0;
    if (host_count > 1 && json_is_true(json_object_get(own, "may_be_anothers")))
        return error_set(err,
                         "%s: %s may be another host's, and the scheduler gave no record of each "
                         "host's%s%s",
                         host, name, *unasked ? ": " : "", unasked);
    if (!is_certain && *unasked)
        return error_set(err,
                         "%s: %s may have come with the job, and the scheduler did not say: %s",
                         host, name, unasked);
    if (!is_certain && came_with_the_job(own, masters))
        return error_set(err, "%s: %s came with the job, by qsub -v or -V, and is no grant", host,
                         name);
    return 0;
}

static int judge_all(const struct host_answer *answers, unsigned count, const char *resource,
                     struct strv *lists, struct error *err)
{
    const char *unasked = json_get_text(answers->said, "unasked");
    bool any = false;
    int result = 0;

    for (unsigned i = 0; result == 0 && i < count; i++) {
        struct buf list = {0};

        result =
            job_devices_judge(answers[i].host, answers[i].said, answers->said, count, &list, err);
        strv_add(lists, buf_str(&list));
        any |= list.len;
        buf_free(&list);
    }
    if (result == 0 && !any)
        return error_set(
            err,
            "the job has none: no host lists any in " DEVICE_LIST_VARIABLE
            " or its like, and none of the resource '%s' (gpu.resource) is on record%s%s",
            resource, *unasked ? ": " : "", unasked);
    return result;
}

static void conclude(struct device_census *c)
{
    struct buf packed = {0};

    c->is_over = true;
    if (*c->failure.text ||
        judge_all(c->answers, c->count, c->settings.gpu_resource, &c->lists, &c->failure) < 0) {
        error_prefix(&c->failure, "find the job's GPUs");
        return;
    }
    strv_pack(c->lists.v, &packed);
    if (!remote_tell(c->remote, QT_LEADER, 0,
                     (qt_body){QT_SET_DEVICES, {.words = wire_words(&packed)}}))
        error_set(&c->failure, "the list of the job's GPUs is over a limit of the protocol");
    buf_free(&packed);
}

static void on_ended(void *arg, const struct remote_end *end)
{
    struct host_answer *a = arg;
    struct device_census *c = a->census;
    struct report r;

    if (c->is_over)
        return;
    a->said = end->exited && !end->exited->status ? json_loads(end->leftover, 0, NULL) : NULL;
    if (!a->said) {
        remote_end_explain(end, CAUSE_UNKNOWN, a->host, "qtether-devices", &r);
        error_set(&c->failure, "%s: %s: %s", r.host, cause_name(r.cause), r.observed);
    }
    if (--c->waiting && a->said)
        return;
    conclude(c);
    if (c->over)
        c->over(c->arg);
}

/* An owner that has a loop tells of its hosts' trouble itself. */
static void on_notice(void *arg, const struct report *r)
{
    if (!((struct host_answer *)arg)->census->over)
        report_print_line(r);
}

static void ask_host(struct device_census *c, unsigned node)
{
    static const struct remote_task_ops ops = {.ended = on_ended, .notice = on_notice};
    struct host_answer *a = &c->answers[node - QT_MASTER];
    struct buf argv = {0};

    strv_pack(
        (char *[]){PATH_DEVICES, c->settings.gpu_resource, node == QT_MASTER ? "ask" : NULL, NULL},
        &argv);

    qt_launch launch = {.argv = wire_words(&argv),
                        .cwd = "/",
                        .umask = 077,
                        .window = ANSWER_MAX,
                        .tasks = {1, &(qt_task){.wants_input = false}}};
    a->task = remote_task_create(c->remote, node, &ops, a);
    c->waiting += remote_launch(&a->task, &launch, &c->failure) == 0;
    buf_free(&argv);
}

struct device_census *device_census_start(struct remote *r, const qt_hosts *hosts,
                                          void (*over)(void *arg), void *arg)
{
    struct device_census *c = xcalloc(1, sizeof *c);

    *c = (struct device_census){.remote = r, .over = over, .arg = arg};
    if (hosts->devices.qt_words_len) {
        strv_unpack(&c->lists, hosts->devices.qt_words_val, hosts->devices.qt_words_len);
        c->is_over = true;
        return c;
    }
    wire_to_settings(&hosts->job, &c->settings);
    c->count = hosts->list.list_len;
    c->answers = xcalloc(c->count, sizeof *c->answers);
    for (unsigned i = 0; i < c->count; i++) {
        c->answers[i] =
            (struct host_answer){.census = c, .host = xstrdup(hosts->list.list_val[i].name)};
        if (hosts->list.list_val[i].state != QT_HOST_GONE)
            ask_host(c, i + QT_MASTER);
    }
    if (!c->waiting || *c->failure.text)
        conclude(c);
    return c;
}

bool device_census_is_over(const struct device_census *c)
{
    return c->is_over;
}

int device_census_result(const struct device_census *c, struct strv *lists, struct error *err)
{
    *err = c->failure;
    for (size_t i = 0; !*err->text && i < c->lists.count; i++)
        strv_add(lists, c->lists.v[i]);
    return *err->text ? -1 : 0;
}

void device_census_free(struct device_census *c)
{
    if (!c)
        return;
    for (unsigned i = 0; i < c->count; i++) {
        remote_task_destroy(c->answers[i].task);
        json_decref(c->answers[i].said);
        free(c->answers[i].host);
    }
    strv_free(&c->lists);
    free(c->answers);
    free(c);
}

int job_devices_learn(struct client *c, const qt_hosts *hosts, struct strv *lists,
                      struct error *err)
{
    struct device_census *census = device_census_start(client_remote(c), hosts, NULL, NULL);
    struct report lost;
    qt_msg msg;

    while (!census->is_over) {
        int got = client_wait(c, &msg, -1);

        if (got > 0)
            wire_free_msg(&msg);
        if (got < 0) {
            client_loss(c, &lost);
            error_set(&census->failure, "%s: %s: %s", lost.host, cause_name(lost.cause),
                      lost.observed);
            conclude(census);
        }
    }

    int result = device_census_result(census, lists, err);
    device_census_free(census);
    return result;
}
