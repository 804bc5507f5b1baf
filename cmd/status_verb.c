#include <errno.h>
#include <string.h>

#include "cmd/status_view.h"
#include "cmd/verbs.h"
#include "diagnose/status_fetch.h"
#include "lib/client/ticket.h"
#include "lib/job/statedir.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

struct status_options {
    bool json;
    const char *job; /* or NULL */
};

static const struct option_row rows[] = {
    OPTION("json", 0, NULL, option_flag, offsetof(struct status_options, json), "print it as JSON"),
};

static int take_job(void *target, const struct option_operands *operands, struct error *err)
{
    ((struct status_options *)target)->job = *operands->words;
    return operands->count > 1 ? error_set(err, "it takes one job") : 0;
}

static const struct option_table options = {
    .usage =
        "Usage: qtether status [--json] [JOB]\n\n"
        "Shows a running job's hosts, links and tasks, within two seconds. It works inside the\n"
        "job, and for its owner on any host that shares the home directory. The default is the\n"
        "job that this runs in, or else your only running job.\n",
    .examples = "  qtether status 4217\n"
                "  qtether run --local-hosts 2 -n 1 qtether status\n",
    OPTION_ROWS(rows),
    .finish = take_job,
};

/* Needs no home directory. */
static json_t *fetch_named_here(const char *name, struct error *err)
{
    struct job job = {0};

    snprintf(job.id, sizeof job.id, "%s", name);
    for (job.scheduler = 0; job.scheduler < SCHEDULER_COUNT; job.scheduler++) {
        json_t *status = fetch_here(&job, err);

        if (status || err->errnum != ENOENT)
            return status;
    }
    return NULL;
}

static void refuse_choice(const char *name, const struct strv *ids, struct error *err)
{
    struct buf list = {0};

    for (size_t i = 0; i < ids->count; i++)
        buf_printf(&list, " %s", ids->v[i]);
    if (ids->count)
        error_set(err, "name one of these jobs:%s", buf_str(&list));
    else if (name)
        error_set(err,
                  "job %s is not running, has launched nothing through qtether yet, or does not "
                  "share this home directory; after its end, try 'qtether why %s'",
                  name, name);
    else
        error_set(err, "this is not inside a job, and none of yours is running under qtether");
    buf_free(&list);
}

/* NAME may be NULL. */
static json_t *fetch_from_afar(const char *name, struct error *err)
{
    struct strv ids = {0};
    json_t *status = NULL;

    ticket_list(&ids);
    bool exact = name && strv_has(&ids, name);

    for (size_t i = ids.count; name && i-- > 0;)
        if (exact ? strcmp(ids.v[i], name) != 0 : !statedir_name_is_of(ids.v[i], name))
            strv_remove(&ids, i);
    if (ids.count == 1)
        status = fetch_by_ticket(ids.v[0], err);
    else
        refuse_choice(name, &ids, err);
    strv_free(&ids);
    return status;
}

static json_t *fetch(const char *name, struct error *err)
{
    struct job own;
    json_t *status = NULL;

    err->errnum = ENOENT;
    if (job_from_environment(&own) && (!name || !strcmp(name, own.id))) {
        name = own.id;
        status = fetch_here(&own, err);
    } else if (name) {
        status = fetch_named_here(name, err);
    }
    return status || err->errnum != ENOENT ? status : fetch_from_afar(name, err);
}

static int show(const char *name, bool json)
{
    struct error err;
    json_t *status = fetch(name, &err);
    bool whole = *json_get_text(status, "leader");

    if (status)
        (json ? json_print : view_print)(status);
    json_decref(status);
    int result = finish_output(whole ? 0 : EXIT_QTETHER);

    if (!whole) {
        text_make_printable(err.text, strlen(err.text));
        error_print(&err);
    }
    return result;
}

int status_main(char **argv)
{
    struct status_options o = {0};
    struct error err;
    int parsed = option_parse(&options, argv, &o, &err);

    return parsed ? option_explain(&options, *argv, parsed, &err) : show(o.job, o.json);
}
