#include "cmd/why/page.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/why/html.h"
#include "cmd/why/plot.h"
#include "cmd/why/rates_view.h"
#include "cmd/why/site_plot.h"
#include "diagnose/job_report.h"
#include "diagnose/job_verdict.h"
#include "diagnose/tally.h"

enum {
    AXIS_STEPS = 4
};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<title>qtether why</title>\n<style>\n"
    ":root{color-scheme:light dark}\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:70em;margin:2em auto;padding:0 1em}\n"
    "h2{margin-top:2em;border-top:1px solid #8886;padding-top:.8em}\n"
    "h2,p,td{overflow-wrap:anywhere}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{text-align:left;padding:.2em 1.2em .2em 0;border-bottom:1px solid #8884}\n"
    "th{font-size:.8em}\n"
    "pre{white-space:pre-wrap;overflow-wrap:anywhere;background:#8882;padding:.8em}\n"
    ".pattern{border-left:4px solid #0072b2;padding:.5em .8em;background:#8882}\n"
    ".timeline{display:grid;grid-template-columns:fit-content(30%) 1fr;gap:3px 1em}\n"
    ".timeline b{overflow-wrap:anywhere}\n"
    ".lane{position:relative;height:1.45em;background:#8882;margin-right:4px}\n"
    ".lane i{position:absolute;top:0;bottom:0;min-width:4px}\n"
    ".axis{display:flex;justify-content:space-between;font-size:.8em}\n"
    ".key i{display:inline-block;width:1.4em;height:.9em;margin:0 .4em 0 1em}\n"
    ".starting{background:#9ab}.up{background:#009e73}.failed{background:#c0311a}\n"
    ".trouble{background:repeating-linear-gradient(45deg,#e69f00 0 5px,#fc5 5px 10px)}\n"
    ".lane .mark{width:4px;background:CanvasText;top:25%;bottom:25%;z-index:1}\n"
    ".key .mark{width:4px;background:CanvasText}\n"
    "svg{width:100%;height:auto;font-size:13px}svg text{fill:CanvasText}\n"
    "svg line{stroke:#8884}.busy{fill:#009e73}.available{fill:#9ab}\n"
    "svg .failed{fill:#c0311a}svg .troubled{fill:#e69f00}.key .troubled{background:#e69f00}\n"
    ".tasks .band{fill:#8881}.tasks .succeeded{fill:#009e73}.tasks .timed-out{fill:#e69f00}\n"
    ".tasks .lost{fill:#cc79a7}.tasks .stopped,.tasks .cancelled{fill:#9ab}\n"
    ".tasks .running{fill:#56b4e9}.tasks rect[class]{stroke:Canvas;stroke-width:.5}\n"
    ".tasks .sign{stroke:Canvas;stroke-width:2;paint-order:stroke;pointer-events:none}\n"
    ".tasks .critical{fill:none;stroke:CanvasText;stroke-width:1.5}\n"
    ".tasks .waiting{fill:none;stroke:CanvasText;stroke-dasharray:2 3}\n"
    ".tasks text.name{fill:#fff;font-size:10px;pointer-events:none}\n"
    ".key span{display:inline-block;margin-left:1em}\n"
    ".key svg{width:28px;height:14px;vertical-align:-2px;margin-right:.4em}\n"
    ".map{display:block;overflow-x:auto}.map th,.map td{padding:.2em .4em;border:1px solid #8884}\n"
    ".map td{text-align:right;font-size:.8em;min-width:2em;overflow-wrap:normal}\n"
    ".map thead th{writing-mode:vertical-rl}\n"
    "</style>\n</head>\n<body>\n<h1>qtether why</h1>\n";

static const char key[] =
    "<p class=\"key\"><i class=\"starting\"></i>starting<i class=\"up\"></i>linked"
    "<i class=\"trouble\"></i>being retried<i class=\"failed\"></i>failed or lost"
    "<i class=\"mark\"></i>a report: point at it</p>\n";

/* One host's row of the timeline. */
struct host_timeline {
    const char *host;
    const char *state; /* its class since the event SINCE, or NULL */
    const struct event *since;
    struct buf html;
};

static void add_bar(struct host_timeline *lane, const struct job_report *s, const char *class,
                    const struct event *e, int64_t until_ms)
{
    double scale = 100.0 / (double)MAX(job_report_length_ms(s), 1);
    int64_t at = e->ms - s->events[0].ms;
    char *title = e->line ? xasprintf("%s: %s: %s", e->name, json_get_text(e->line, "code"),
                                      json_get_text(e->line, "observed"))
                          : xstrdup(e->name);

    buf_printf(&lane->html, "<i class=\"%s\" style=\"left:%.2f%%;width:%.2f%%\" title=\"+%.3f s ",
               class, (double)at * scale, (double)(until_ms - e->ms) * scale, (double)at / 1000);
    html_text(&lane->html, title);
    buf_printf(&lane->html, "\"></i>");
    free(title);
}

static void change_state(struct host_timeline *lane, const struct job_report *s, const char *state,
                         const struct event *e)
{
    if (lane->state == state)
        return;
    if (lane->state)
        add_bar(lane, s, lane->state, lane->since, e->ms);
    lane->state = state;
    lane->since = e;
}

static void add_to_lane(struct host_timeline *lane, const struct job_report *s,
                        const struct event *e)
{
    static const char up[] = "up";
    static const char trouble[] = "trouble";
    static const char failed[] = "failed";
    static const char *const states[EVENT_DETAIL + 1] = {
        [EVENT_HOST_STARTING] = "starting", [EVENT_HOST_UP] = up,
        [EVENT_LINK_RESUMED] = up,          [EVENT_RETRY] = trouble,
        [EVENT_LINK_DOWN] = trouble,        [EVENT_HOST_FAILED] = failed,
        [EVENT_HOST_LOST] = failed};

    if (states[e->kind] || e->kind == EVENT_HOST_LEFT)
        change_state(lane, s, states[e->kind], e);
    if (e->line)
        add_bar(lane, s, "mark", e, e->ms);
}

/* Returns the number of LANES that it filled, at most one for each event. */
static size_t draw_lanes(const struct job_report *s, struct host_timeline *lanes)
{
    const struct event *last = &s->events[s->count - 1];
    json_t *index = xcheck(json_object());
    size_t count = 0;

    for (const struct event *e = s->events; e <= last; e++) {
        if (*e->host && !json_object_get(index, e->host)) {
            json_put_count(index, e->host, count);
            lanes[count++].host = e->host;
        }
        if (*e->host)
            add_to_lane(&lanes[json_get_count(index, e->host)], s, e);
        if (e == last || e->kind == EVENT_JOB_END || e[1].kind == EVENT_JOB_START)
            for (size_t i = 0; i < count; i++)
                change_state(&lanes[i], s, NULL, e);
    }
    json_decref(index);
    return count;
}

static int by_host(const void *a, const void *b)
{
    return strverscmp(((const struct host_timeline *)a)->host,
                      ((const struct host_timeline *)b)->host);
}

static void add_timeline(struct buf *out, const struct job_report *s)
{
    struct host_timeline *lanes = xcalloc(s->count, sizeof *lanes);
    size_t count = draw_lanes(s, lanes);

    qsort(lanes, count, sizeof *lanes, by_host);
    buf_printf(out, "<div class=\"timeline\">\n");
    for (size_t i = 0; i < count; i++) {
        html_element(out, "b", lanes[i].host);
        buf_printf(out, "<div class=\"lane\">%s</div>\n", buf_str(&lanes[i].html));
        buf_free(&lanes[i].html);
    }
    buf_printf(out, "<span></span><div class=\"axis\">");
    for (uint64_t step = 0; step <= AXIS_STEPS; step++)
        html_element(out, "span",
                     amount_of_us((uint64_t)job_report_length_ms(s) * 1000 * step / AXIS_STEPS).s);
    buf_printf(out, "</div></div>\n%s", key);
    free(lanes);
}

static void add_verdict(struct buf *out, const json_t *job)
{
    struct buf text = {0};

    buf_printf(&text, "Job %s", json_get_text(job, "job"));
    html_element(out, "h2", buf_str(&text));
    buf_free(&text);
    why_answer_verdict(job, &text);
    html_element(out, "pre", buf_str(&text));
    buf_free(&text);
}

static void add_job_report(struct buf *out, const struct job_report *s)
{
    struct buf text = {0};
    struct table events;

    job_verdict_failed_work(s, &text);
    if (text.len)
        html_element(out, "pre", buf_str(&text));
    buf_free(&text);
    job_report_summary(s, &text);
    html_element(out, "p", buf_str(&text));
    buf_free(&text);
    add_timeline(out, s);
    job_report_reports(s, &text);
    if (text.len)
        html_element(out, "pre", buf_str(&text));
    buf_free(&text);
    buf_printf(out, "<details><summary>Events</summary>\n");
    job_report_table(s, &events);
    html_table(out, &events);
    buf_printf(out, "</details>\n");
}

static void add_rates(struct buf *out, const struct why_answer *a)
{
    struct buf text = {0};
    struct table t;

    rates_view_summary(a, &text);
    html_element(out, "pre", buf_str(&text));
    buf_free(&text);
    for (enum rates_by by = 0; by < RATES_WAYS; by++) {
        html_element(out, "h3", rates_view_title(by));
        rates_view_table(a->rates, by, SIZE_MAX, &t);
        html_table(out, &t);
    }
}

void page_write(const struct why_answer *a, struct buf *out)
{
    const struct eventlog_history *h = &a->found.history;

    buf_printf(out, "%s", head);
    if (*json_get_text(a->pattern, "text"))
        html_element(out, "p class=\"pattern\"", json_get_text(a->pattern, "text"));
    if (a->found.has_syslog || h->count > 1) {
        site_plot_times(a->rates, out);
        site_plot_map(a->rates, out);
    }
    if (a->found.has_syslog)
        add_rates(out, a);
    for (enum tally_by by = 0; by < TALLY_WAYS && h->count > 1; by++) {
        struct table t;

        html_element(out, "h3", tally_title(by));
        tally_table(a->tally, by, SIZE_MAX, &t);
        html_table(out, &t);
    }
    for (size_t i = 0; i < json_array_size(a->jobs); i++) {
        add_verdict(out, json_array_get(a->jobs, i));
        if (i < h->count)
            add_job_report(out, &h->jobs[i]);
    }
    for (size_t i = 0; i < json_array_size(a->found.farms); i++)
        plot_farm(json_array_get(a->found.farms, i), out);
    buf_printf(out, "</body>\n</html>\n");
}
