#include "cmd/why/plot.h"

#include <inttypes.h>

#include "cmd/why/farm_view.h"
#include "cmd/why/html.h"
#include "cmd/why/task_plot.h"
#include "cmd/why/usage_view.h"

enum {
    LEFT = TASK_PLOT_LEFT,
    TOP = 10,
    WIDTH = TASK_PLOT_WIDTH,
    HEIGHT = 240,
    RIGHT = TASK_PLOT_RIGHT,
    BOTTOM = 30,
    STEPS = TASK_PLOT_STEPS
};

struct scale {
    uint64_t length_ms, slots;
};

static double x_of(const struct scale *s, uint64_t ms)
{
    return LEFT + WIDTH * (double)ms / (double)s->length_ms;
}

static double y_of(const struct scale *s, uint64_t slots)
{
    return TOP + HEIGHT - HEIGHT * (double)slots / (double)s->slots;
}

/* KEY is both the samples' and the class. A sample holds until the next. */
static void add_area(struct buf *out, const struct scale *s, const json_t *samples, const char *key)
{
    buf_printf(out, "<path class=\"%s\" d=\"M%d %d", key, LEFT, TOP + HEIGHT);
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *sample = json_array_get(samples, i);

        buf_printf(out, "H%.1fV%.1f", x_of(s, json_get_count(sample, "ms")),
                   y_of(s, json_get_count(sample, key)));
    }
    buf_printf(out, "H%dV%dZ\"><title>%s slots</title></path>\n", LEFT + WIDTH, TOP + HEIGHT, key);
}

static void add_axes(struct buf *out, const struct scale *s)
{
    for (uint64_t step = 0; step <= STEPS; step++) {
        uint64_t slots = s->slots / STEPS * step;
        uint64_t ms = s->length_ms * step / STEPS;
        double y = y_of(s, slots);

        buf_printf(out,
                   "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>"
                   "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%" PRIu64 "</text>"
                   "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                   LEFT, LEFT + WIDTH, y, y, LEFT - 8, y + 4, slots, x_of(s, ms), TOP + HEIGHT + 20,
                   amount_of_us(ms * 1000).s);
    }
}

static void add_plot(struct buf *out, const json_t *run)
{
    const json_t *samples = json_object_get(run, "slots");
    struct scale s = {MAX(json_get_count(run, "length_ms"), 1), 1};

    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *sample = json_array_get(samples, i);

        s.slots = MAX(s.slots, json_get_count(sample, "available"));
        s.slots = MAX(s.slots, json_get_count(sample, "busy"));
    }
    s.slots = (s.slots + STEPS - 1) / STEPS * STEPS;
    buf_printf(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Slots over time\">\n",
               LEFT + WIDTH + RIGHT, TOP + HEIGHT + BOTTOM);
    add_area(out, &s, samples, "available");
    add_area(out, &s, samples, "busy");
    add_axes(out, &s);
    buf_printf(out, "</svg>\n<p class=\"key\"><i class=\"up\"></i>busy slots"
                    "<i class=\"starting\"></i>available slots</p>\n");
}

/* Empties TEXT. */
static void add_part(struct buf *out, const char *tag, struct buf *text)
{
    if (text->len)
        html_element(out, tag, buf_str(text));
    buf_free(text);
}

static void add_run(struct buf *out, const json_t *run)
{
    struct buf text = {0};
    struct table path;

    farm_view_run_summary(run, &text);
    add_part(out, "p", &text);
    add_plot(out, run);
    task_plot(run, out);
    if (json_object_get(run, "critical_path")) {
        farm_view_path(run, &text, &path);
        add_part(out, "p", &text);
        html_table(out, &path);
    }
    farm_view_notes(run, &text);
    add_part(out, "pre", &text);
}

static void add_usage(struct buf *out, const json_t *farm)
{
    struct buf text = {0};
    struct table groups;

    html_element(out, "h3", "What the tasks used");
    usage_view_table(farm, SIZE_MAX, &groups);
    html_table(out, &groups);
    usage_view_remarks(farm, SIZE_MAX, &text);
    add_part(out, "pre", &text);
}

void plot_farm(const json_t *farm, struct buf *out)
{
    const json_t *runs = json_object_get(farm, "runs");
    struct buf text = {0};
    struct table hosts;

    html_element(out, "h2", json_get_text(farm, "journal"));
    farm_view_summary(farm, &text);
    add_part(out, "p", &text);
    farm_view_tasks(farm, &text);
    add_part(out, "pre", &text);
    for (size_t i = 0; i < json_array_size(runs); i++)
        add_run(out, json_array_get(runs, i));
    if (json_object_get(farm, "usage"))
        add_usage(out, farm);
    html_element(out, "h3", "Attempts by host");
    farm_view_hosts(farm, &hosts);
    html_table(out, &hosts);
}
