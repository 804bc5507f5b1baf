#include "step/controller/job_devices.h"

#include <stdlib.h>
#include <string.h>

#include "lib/job/device_list.h"
#include "lib/job/hostname.h"
#include "lib/util/paths.h"

enum {
    ANSWER_MAX = 1 << 21
};

struct device_census {
    unsigned waiting;
    struct error failure; /* the first; no text if there is none */
};

struct host_answer {
    struct device_census *census;
    const char *host;
    struct remote_task *task;
    json_t *said;
};

static void on_ended(void *arg, const struct remote_end *end)
{
    struct host_answer *a = arg;
    struct report r;

    a->census->waiting--;
    a->said = end->exited && !end->exited->status ? json_loads(end->leftover, 0, NULL) : NULL;
    if (a->said || *a->census->failure.text)
        return;
    remote_end_explain(end, CAUSE_UNKNOWN, a->host, "qtether-devices", &r);
    error_set(&a->census->failure, "%s: %s: %s", r.host, cause_name(r.cause), r.observed);
}

static void on_notice(void *arg, const struct report *r)
{
    (void)arg;
    report_print_line(r);
}

static void ask_host(struct client *c, struct host_answer *a, unsigned node, char *resource)
{
    static const struct remote_task_ops ops = {.ended = on_ended, .notice = on_notice};
    struct buf argv = {0};

    strv_pack((char *[]){PATH_DEVICES, resource, node == QT_MASTER ? "ask" : NULL, NULL}, &argv);

    qt_launch launch = {.argv = wire_words(&argv),
                        .cwd = "/",
                        .umask = 077,
                        .window = ANSWER_MAX,
                        .tasks = {1, &(qt_task){.wants_input = false}}};
    a->task = remote_task_create(client_remote(c), node, &ops, a);
    a->census->waiting += remote_launch(&a->task, &launch, &a->census->failure) == 0;
    buf_free(&argv);
}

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

static int find_out(struct client *c, const qt_hosts *hosts, struct strv *lists, struct error *err)
{
    unsigned count = hosts->list.list_len;
    struct host_answer *answers = xcalloc(count, sizeof *answers);
    struct device_census census = {0};
    struct settings settings;
    struct report lost;
    qt_msg msg;

    wire_to_settings(&hosts->job, &settings);
    for (unsigned i = 0; i < count; i++) {
        answers[i] = (struct host_answer){.census = &census, .host = hosts->list.list_val[i].name};
        if (hosts->list.list_val[i].state != QT_HOST_GONE)
            ask_host(c, &answers[i], i + 1, settings.gpu_resource);
    }
    while (census.waiting && !*census.failure.text) {
        int got = client_wait(c, &msg, -1);

        if (got > 0)
            wire_free_msg(&msg);
        if (got < 0) {
            client_loss(c, &lost);
            error_set(&census.failure, "%s: %s: %s", lost.host, cause_name(lost.cause),
                      lost.observed);
        }
    }
    *err = census.failure;

    int result = *err->text ? -1 : judge_all(answers, count, settings.gpu_resource, lists, err);
    for (unsigned i = 0; i < count; i++) {
        remote_task_destroy(answers[i].task);
        json_decref(answers[i].said);
    }
    free(answers);
    return result;
}

int job_devices_learn(struct client *c, const qt_hosts *hosts, struct strv *lists,
                      struct error *err)
{
    struct buf packed = {0};

    if (hosts->devices.qt_words_len) {
        strv_unpack(lists, hosts->devices.qt_words_val, hosts->devices.qt_words_len);
        return 0;
    }
    if (find_out(c, hosts, lists, err) < 0)
        return error_prefix(err, "find the job's GPUs");
    strv_pack(lists->v, &packed);

    qt_msg msg = {.node = QT_LEADER, .body = {QT_SET_DEVICES, {.words = wire_words(&packed)}}};
    int result = client_send(c, &msg, err);

    buf_free(&packed);
    return result;
}
