#include "step/controller/held_reports.h"

#include <stdlib.h>

#include "lib/job/reportset.h"

enum {
    HOLD_MS = 3000,
    HOLD_FOR_ANSWERS_MS = 30000,
    NOTICES_MAX = 8,
};

struct reports {
    struct output *output;
    struct reportset *held;
    struct timer *timer;
    unsigned notices;
};

void reports_print(struct reports *r)
{
    struct buf text = {0};

    reportset_reached(r->held, NULL);
    reportset_format(r->held, &text);
    output_say(r->output, &text);
    buf_free(&text);
    reportset_destroy(r->held);
    r->held = reportset_create();
}

static void on_timer(void *arg)
{
    reports_print(arg);
}

struct reports *reports_create(struct loop *loop, struct output *output)
{
    struct reports *r = xcalloc(1, sizeof *r);

    *r = (struct reports){.output = output, .held = reportset_create()};
    r->timer = timer_new(loop, on_timer, r);
    return r;
}

void reports_destroy(struct reports *r)
{
    timer_free(r->timer);
    reportset_destroy(r->held);
    free(r);
}

void reports_hold(struct reports *r, const struct report *report, bool more_due)
{
    if (reportset_empty(r->held))
        timer_in(r->timer, more_due ? HOLD_FOR_ANSWERS_MS : HOLD_MS);
    reportset_add(r->held, report);
}

void reports_all_answered(struct reports *r)
{
    if (!reportset_empty(r->held))
        timer_in(r->timer, HOLD_MS);
}

void reports_notice(struct reports *r, const struct report *report)
{
    struct buf line = {0};

    if (++r->notices <= NOTICES_MAX)
        report_format_line(report, &line);
    else if (r->notices == NOTICES_MAX + 1)
        buf_printf(&line, "qtether: more hosts are being retried; 'qtether status' lists them\n");
    output_say(r->output, &line);
    buf_free(&line);
}
