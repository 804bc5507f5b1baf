#include <string.h>

#include "cmd/status_view.h"
#include "cmd/verbs.h"
#include "diagnose/status_fetch.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "plugin/scheduler.h"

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
        "Shows a running job's hosts, links, steps and tasks, within two seconds. It works inside\n"
        "the job, for its owner on any host that shares the home directory, and for root. The\n"
        "default is the job that this runs in, or else your only running job.\n",
    .examples = "  qtether status 4217\n"
                "  qtether run --local-hosts 2 -n 1 qtether status\n",
    OPTION_ROWS(rows),
    .finish = take_job,
};

static int show(const char *name, bool json)
{
    struct error err;
    json_t *status = status_fetch(name, &err);
    bool whole = *json_get_text(status, "leader");

    if (status)
        (json ? json_print : status_view_print)(status);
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
