#include "cmd/why/task_plot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/why/farm_view.h"
#include "cmd/why/html.h"
#include "farm/controller/journal.h"

enum {
    LEFT = TASK_PLOT_LEFT,
    WIDTH = TASK_PLOT_WIDTH,
    BOTTOM = 24,
    GAP = 8,
    LANES_HEIGHT = 700, /* lanes get thinner to stay within it */
    LANE_LEAST = 3,
    LANE_MOST = 16,
    ROW_LEAST = 16,
    ROW_MERGED = 28,
    HOST_LETTERS = 14,
    LETTER = 6,
    SIGN = 10
};

/* So that no outcome is told by its colour alone. Each goes on from its centre. */
static const char *const signs[OUTCOMES + 1] = {
    [OUTCOME_FAILED] = "m0-2l3-3 2 2-3 3 3 3-2 2-3-3-3 3-2-2 3-3-3-3 2-2z",
    [OUTCOME_TIMED_OUT] = "m0-5l5 9h-10z",
    [OUTCOME_LOST] = "m0-5l5 5-5 5-5-5z",
    [OUTCOME_STOPPED] = "m-4-4h8v8h-8z",
    [OUTCOME_CANCELLED] = "m-5-4h10l-5 9z",
    [OUTCOMES] = "m-4-5l9 5-9 5 3-5z"};

/* Where a task of the critical path is drawn first. */
struct link_place {
    double from, to, y;
};

struct task_canvas {
    uint64_t length_ms, column_ms;
    double lane;      /* its height */
    double most_busy; /* in any host's column */
    double y, height; /* of the row in hand */
    bool in_path;
    unsigned outcomes; /* a bit for each that was drawn */
    struct link_place *links;
    size_t link_count;
    struct buf below, above;
    struct buf signs[OUTCOMES + 1];
};

static const char *class_of(enum task_outcome outcome)
{
    return outcome == OUTCOMES ? "running" : outcome_name(outcome);
}

static double x_of(const struct task_canvas *c, uint64_t ms)
{
    return LEFT + WIDTH * (double)MIN(ms, c->length_ms) / (double)c->length_ms;
}

static void add_sign(struct task_canvas *c, enum task_outcome outcome, double x, double y)
{
    c->outcomes |= 1u << outcome;
    if (signs[outcome])
        buf_printf(&c->signs[outcome], "M%.0f %.0f%s", x, y, signs[outcome]);
}

static void add_title(const json_t *mark, enum task_outcome outcome, struct buf *out)
{
    uint64_t from = json_get_count(mark, "from_ms");
    struct buf text = {0};

    buf_printf(&text, "task ");
    farm_view_task(mark, &text);
    buf_printf(&text, ": %s, %s from +%s", class_of(outcome),
               amount_of_us((json_get_count(mark, "to_ms") - from) * 1000).s,
               amount_of_us(from * 1000).s);
    if (json_get_count(mark, "slots") > 1)
        buf_printf(&text, ", %" PRIu64 " slots here", json_get_count(mark, "slots"));
    html_element(out, "title", buf_str(&text));
    buf_free(&text);
}

static void add_name(struct task_canvas *c, const char *name, const struct link_place *p)
{
    char tag[80];

    snprintf(tag, sizeof tag, "text class=\"name\" x=\"%.1f\" y=\"%.1f\"", p->from + 3, p->y + 3.5);
    if (*name && (double)(LETTER * strlen(name) + SIGN) <= p->to - p->from)
        html_element(&c->above, tag, name);
}

/* Among merged attempts it is only an outline. */
static void add_mark(struct task_canvas *c, const json_t *mark)
{
    enum task_outcome outcome = (enum task_outcome)json_get_count(mark, "outcome");
    uint64_t link = c->in_path ? 0 : json_get_count(mark, "link");
    double height = c->column_ms || c->in_path ? c->height : c->lane;
    double top = c->y + height * (double)json_get_count(mark, "lane");
    struct link_place p = {x_of(c, json_get_count(mark, "from_ms")),
                           x_of(c, json_get_count(mark, "to_ms")), top + height / 2};
    char box[100];

    p.to = MAX(p.to, p.from + 1.5);
    snprintf(box, sizeof box, "x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"", p.from, top,
             p.to - p.from, height);
    if (link)
        buf_printf(&c->above, "<path class=\"critical\" d=\"M%.1f %.1fH%.1fv%.1fH%.1fz\"/>\n",
                   p.from, top, p.to, height, p.from);
    if (link && link <= c->link_count && !c->links[link - 1].to)
        c->links[link - 1] = p;
    if (c->column_ms && !c->in_path)
        return;
    buf_printf(&c->below, "<rect class=\"%s\" %s>", class_of(outcome), box);
    add_title(mark, outcome, &c->below);
    buf_printf(&c->below, "</rect>");
    add_sign(c, outcome, p.to, p.y);
    if (height >= SIGN + 2)
        add_name(c, json_get_text(mark, "name"), &p);
}

/* A column with any work in it is at least 1 high. */
static void add_columns(struct task_canvas *c, const json_t *busy, double most)
{
    double base = c->y + c->height;
    int last = 0;

    buf_printf(&c->below, "<path class=\"succeeded\" d=\"M%d %.0f", LEFT, base);
    for (size_t i = 0; i <= json_array_size(busy); i++) {
        double share = MIN(json_real_value(json_array_get(busy, i)) / most, 1);
        int height = share > 0 ? MAX((int)(share * c->height + 0.5), 1) : 0;

        if (height != last)
            buf_printf(&c->below, "H%.0fv%d", x_of(c, i * c->column_ms), last - height);
        last = height;
    }
    buf_printf(&c->below, "z\"/>\n");
}

/* A sign stands for all such ends within its width. */
static void add_ends(struct task_canvas *c, const json_t *ends)
{
    for (enum task_outcome o = OUTCOME_FAILED; o <= OUTCOMES; o++) {
        double free_from = 0;

        for (size_t i = 0; i < json_array_size(ends); i++) {
            double x = x_of(c, i * c->column_ms + c->column_ms / 2);

            if (x < free_from || !(json_integer_value(json_array_get(ends, i)) & 1 << o))
                continue;
            add_sign(c, o, x, c->y + c->height * (o % 2 ? 0.3 : 0.7));
            free_from = x + 1.5 * SIGN;
        }
    }
}

static void add_label(struct task_canvas *c, const char *label)
{
    char *shown = xasprintf("%.*s%s", HOST_LETTERS, label, strlen(label) > HOST_LETTERS ? "…" : "");

    buf_printf(&c->below,
               "<path class=\"band\" d=\"M%d %.0fh%dv%.0fh-%dz\"/>"
               "<text x=\"%d\" y=\"%.0f\" text-anchor=\"end\">",
               LEFT, c->y, WIDTH, c->height, WIDTH, LEFT - 8, c->y + c->height / 2 + 4);
    html_element(&c->below, "title", label);
    html_text(&c->below, shown);
    buf_printf(&c->below, "</text>\n");
    free(shown);
}

static void add_marks(struct task_canvas *c, const json_t *row)
{
    const json_t *marks = json_object_get(row, "marks");

    for (size_t i = 0; i < json_array_size(marks); i++)
        add_mark(c, json_array_get(marks, i));
}

/* Its tasks hide the line, which so shows where it waits. If they are too many to be drawn, the
 * columns show the share of the time in which one ran. */
static void add_path_row(struct task_canvas *c, const json_t *row, const json_t *path)
{
    uint64_t from = json_get_count(path, "ms");
    uint64_t to = from + json_get_count(path, "wait_ms") + json_get_count(path, "retried_ms") +
                  json_get_count(path, "run_ms");

    c->height = c->link_count ? LANE_MOST : ROW_MERGED;
    c->in_path = true;
    add_label(c, "critical path");
    if (c->link_count)
        buf_printf(&c->below, "<path class=\"waiting\" d=\"M%.1f %.1fH%.1f\"/>\n", x_of(c, from),
                   c->y + c->height / 2, x_of(c, to));
    else
        add_columns(c, json_object_get(row, "busy"), 1);
    add_marks(c, row);
    c->in_path = false;
    c->y += c->height + 2 * GAP;
}

static void add_host_row(struct task_canvas *c, const json_t *row)
{
    c->height =
        c->column_ms ? ROW_MERGED : MAX(c->lane * (double)json_get_count(row, "lanes"), ROW_LEAST);
    add_label(c, json_object_get(row, "host") ? json_get_text(row, "host") : "other hosts");
    if (c->column_ms) {
        add_columns(c, json_object_get(row, "busy"), c->most_busy);
        add_ends(c, json_object_get(row, "ends"));
    }
    add_marks(c, row);
    c->y += c->height + GAP;
}

static void add_waits(struct task_canvas *c)
{
    for (size_t i = 1; i < c->link_count; i++) {
        const struct link_place *before = &c->links[i - 1];

        if (before->to && c->links[i].to)
            buf_printf(&c->above, "<path class=\"waiting\" d=\"M%.1f %.1fL%.1f %.1f\"/>\n",
                       before->to, before->y, c->links[i].from, c->links[i].y);
    }
}

static void add_axis(const struct task_canvas *c, struct buf *out)
{
    for (uint64_t step = 0; step <= TASK_PLOT_STEPS; step++) {
        uint64_t ms = c->length_ms * step / TASK_PLOT_STEPS;

        buf_printf(out,
                   "<line x1=\"%.1f\" x2=\"%.1f\" y2=\"%.0f\"/>"
                   "<text x=\"%.1f\" y=\"%.0f\" text-anchor=\"middle\">%s</text>\n",
                   x_of(c, ms), x_of(c, ms), c->y, x_of(c, ms), c->y + 14,
                   amount_of_us(ms * 1000).s);
    }
}

static void add_to_key(const char *class, const char *shape, const char *words, struct buf *out)
{
    buf_printf(out,
               "<span><svg class=\"tasks\" viewBox=\"0 0 28 14\"><path class=\"%s\" d=\"M14 7%s\"/>"
               "</svg>%s</span>",
               class, shape, words);
}

static void add_key(const struct task_canvas *c, bool has_path, struct buf *out)
{
    static const char bar[] = "m-13-6h26v12h-26z";
    char busy[80];

    snprintf(busy, sizeof busy, "busy slots, up to %.0f in a row (tasks are merged)", c->most_busy);
    buf_printf(out, "<p class=\"key\">");
    add_to_key("succeeded", bar, c->column_ms ? busy : "succeeded", out);
    for (enum task_outcome o = 0; o <= OUTCOMES; o++)
        if (signs[o] && c->outcomes & 1u << o)
            add_to_key(class_of(o), signs[o], o == OUTCOMES ? "no end on record" : class_of(o),
                       out);
    if (c->link_count) {
        add_to_key("critical", bar, "on the critical path", out);
        add_to_key("waiting", "m-13 0h26", "the path waits or retries", out);
    } else if (has_path) {
        add_to_key("band", bar, "in the top row, the share of time that the path waits", out);
    }
    buf_printf(out, "</p>\n");
}

/* The row of the remaining hosts would dwarf the others. */
static void measure(struct task_canvas *c, const json_t *hosts)
{
    double lanes = 0;

    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *row = json_array_get(hosts, i);
        const json_t *busy = json_object_get(row, "busy");

        lanes += (double)json_get_count(row, "lanes");
        for (size_t k = 0; json_object_get(row, "host") && k < json_array_size(busy); k++)
            c->most_busy = MAX(c->most_busy, json_real_value(json_array_get(busy, k)));
    }
    c->lane = MIN(MAX(LANES_HEIGHT / MAX(lanes, 1), LANE_LEAST), LANE_MOST);
}

/* Frees the layers. */
static void add_svg(struct task_canvas *c, struct buf *out)
{
    buf_printf(out,
               "<svg class=\"tasks\" viewBox=\"0 0 %d %.0f\" role=\"img\" "
               "aria-label=\"Each host's tasks over time\">\n",
               LEFT + WIDTH + TASK_PLOT_RIGHT, c->y + BOTTOM);
    add_axis(c, out);
    buf_add(out, c->below.data, c->below.len);
    buf_add(out, c->above.data, c->above.len);
    for (enum task_outcome o = 0; o <= OUTCOMES; o++) {
        if (c->signs[o].len)
            buf_printf(out, "<path class=\"sign %s\" d=\"%s\"/>\n", class_of(o),
                       buf_str(&c->signs[o]));
        buf_free(&c->signs[o]);
    }
    buf_printf(out, "</svg>\n");
    buf_free(&c->below);
    buf_free(&c->above);
}

void task_plot(const json_t *run, struct buf *out)
{
    const json_t *timeline = json_object_get(run, "timeline");
    const json_t *hosts = json_object_get(timeline, "hosts");
    const json_t *path = json_object_get(timeline, "path");
    struct task_canvas c = {.length_ms = MAX(json_get_count(run, "length_ms"), 1),
                            .column_ms = json_get_count(timeline, "column_ms"),
                            .most_busy = 1,
                            .y = GAP,
                            .link_count = json_array_size(json_object_get(path, "marks"))};

    if (!timeline)
        return;
    c.links = xcalloc(c.link_count + 1, sizeof *c.links);
    measure(&c, hosts);
    if (path)
        add_path_row(&c, path, json_object_get(run, "critical_path"));
    for (size_t i = 0; i < json_array_size(hosts); i++)
        add_host_row(&c, json_array_get(hosts, i));
    add_waits(&c);
    add_svg(&c, out);
    add_key(&c, path, out);
    free(c.links);
}
