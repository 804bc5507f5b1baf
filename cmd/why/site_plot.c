#include "cmd/why/site_plot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/why/html.h"
#include "lib/util/calendar.h"

enum {
    LEFT = 60,
    TOP = 10,
    WIDTH = 900,
    HEIGHT = 160,
    BOTTOM = 30
};

/* Failed jobs stand in the left half of an interval's bar, and troubled ones in the right. */
static void add_interval(const json_t *bin, double x, double width, uint64_t most, struct buf *out)
{
    static const struct {
        const char *key, *class;
        double from, share;
    } bars[] = {
        {"jobs", "available", 0, 1}, {"failed", "failed", 0, .5}, {"troubled", "troubled", .5, .5}};

    buf_printf(out,
               "<g><title>%.19sZ: %" PRIu64 " jobs, %" PRIu64 " failed, %" PRIu64
               " with trouble</title>",
               json_get_text(bin, "time"), json_get_count(bin, "jobs"),
               json_get_count(bin, "failed"), json_get_count(bin, "troubled"));
    for (size_t i = 0; i < COUNT_OF(bars); i++) {
        uint64_t count = json_get_count(bin, bars[i].key);
        double height = MAX(HEIGHT * (double)count / (double)most, 1);

        if (count)
            buf_printf(out,
                       "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"/>",
                       bars[i].class, x + width * bars[i].from, TOP + HEIGHT - height,
                       width * bars[i].share, height);
    }
    buf_printf(out, "</g>\n");
}

void site_plot_times(const json_t *rates, struct buf *out)
{
    const json_t *bins = json_object_get(rates, "times");
    uint64_t step = json_get_count(rates, "interval_seconds");
    uint64_t first = json_get_count(json_array_get(bins, 0), "seconds");
    uint64_t end =
        json_get_count(json_array_get(bins, json_array_size(bins) - 1), "seconds") + step;
    double scale = WIDTH / (double)(end - first);
    uint64_t most = 1;

    if (!json_array_size(bins))
        return;
    for (size_t i = 0; i < json_array_size(bins); i++)
        most = MAX(most, json_get_count(json_array_get(bins, i), "jobs"));
    buf_printf(out,
               "<h3>Failures over time</h3>\n"
               "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Failures over time\">\n",
               2 * LEFT + WIDTH, TOP + HEIGHT + BOTTOM);
    for (size_t i = 0; i < json_array_size(bins); i++)
        add_interval(
            json_array_get(bins, i),
            LEFT + scale * (double)(json_get_count(json_array_get(bins, i), "seconds") - first),
            MAX(.9 * scale * (double)step, 2), most, out);
    buf_printf(out,
               "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%" PRIu64 "</text>"
               "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">0</text>"
               "<text x=\"%d\" y=\"%d\">%.19sZ</text>"
               "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%.19sZ</text></svg>\n",
               LEFT - 8, TOP + 8, most, LEFT - 8, TOP + HEIGHT, LEFT, TOP + HEIGHT + 20,
               stamp_of((int64_t)first * 1000).s, LEFT + WIDTH, TOP + HEIGHT + 20,
               stamp_of((int64_t)end * 1000).s);
    buf_printf(out,
               "<p class=\"key\"><i class=\"starting\"></i>jobs that ended in each %s"
               "<i class=\"failed\"></i>failed<i class=\"troubled\"></i>had trouble with a host or "
               "the network</p>\n",
               amount_of_us(step * 1000000).s);
}

static void add_cell(const json_t *pair, struct buf *out)
{
    uint64_t troubled = json_get_count(pair, "troubled");
    uint64_t contacts = MAX(json_get_count(pair, "contacts"), troubled);
    double rate = (double)troubled / (double)MAX(contacts, 1);

    buf_printf(out,
               "<td style=\"background:rgba(192,49,26,%.2f)\" title=\"%" PRIu64 " of %" PRIu64
               " contacts had trouble, and %" PRIu64 " more lost packets\">%.0f%%</td>",
               troubled ? .15 + .6 * rate : 0, troubled, contacts, json_get_count(pair, "lossy"),
               100 * rate);
}

/* The pairs come in the order of the cells. */
void site_plot_map(const json_t *rates, struct buf *out)
{
    const json_t *hosts = json_object_get(json_object_get(rates, "map"), "hosts");
    const json_t *pairs = json_object_get(json_object_get(rates, "map"), "pairs");
    size_t count = json_array_size(hosts);
    size_t next = 0;

    if (!json_array_size(pairs))
        return;
    buf_printf(out, "<h3>Heat map</h3>\n<p>The share of contacts that had trouble, among the hosts "
                    "with the most. A row is a sender, and a column a target.</p>\n"
                    "<table class=\"map\"><thead><tr><td></td>");
    for (size_t i = 0; i < count; i++)
        html_element(out, "th", json_string_value(json_array_get(hosts, i)));
    buf_printf(out, "</thead>\n");
    for (size_t i = 0; i < count * count; i++) {
        const char *from = json_string_value(json_array_get(hosts, i / count));
        const char *to = json_string_value(json_array_get(hosts, i % count));
        const json_t *pair = json_array_get(pairs, next);

        if (i % count == 0) {
            buf_printf(out, "<tr>");
            html_element(out, "th", from);
        }
        if (!strcmp(json_get_text(pair, "from"), from) && !strcmp(json_get_text(pair, "host"), to))
            add_cell(json_array_get(pairs, next++), out);
        else
            buf_printf(out, "<td></td>");
    }
    buf_printf(out, "</table>\n");
}
