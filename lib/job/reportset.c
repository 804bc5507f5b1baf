#include "lib/job/reportset.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostrange.h"
#include "lib/util/io.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

struct group {
    struct report first;
    char *wording;
    struct strv hosts; /* with repeats */
};

struct reportset {
    struct group *groups;
    size_t count;
    struct strv cleared;
    bool all_cleared;
};

struct reportset *reportset_create(void)
{
    return xcalloc(1, sizeof(struct reportset));
}

void reportset_destroy(struct reportset *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->count; i++) {
        free(set->groups[i].wording);
        strv_free(&set->groups[i].hosts);
    }
    free(set->groups);
    strv_free(&set->cleared);
    free(set);
}

static bool word_at(const char *text, const char *p, const char *word)
{
    return *word && text_starts_with(p, word) && (p == text || !isalnum((unsigned char)p[-1])) &&
           !isalnum((unsigned char)p[strlen(word)]);
}

/* What was observed, without the host's name and without numbers such as its address. */
static char *wording_of(const struct report *r)
{
    char *wording = xstrdup(r->observed);
    char *out = wording;

    for (const char *p = r->observed; *p;) {
        if (word_at(r->observed, p, r->host))
            p += strlen(r->host);
        else if (isdigit((unsigned char)*p))
            p++;
        else
            *out++ = *p++;
    }
    *out = '\0';
    return wording;
}

static struct group *group_for(struct reportset *set, const struct report *r)
{
    char *wording = wording_of(r);

    for (size_t i = 0; i < set->count; i++) {
        struct group *g = &set->groups[i];

        if (g->first.cause == r->cause && g->first.task == r->task &&
            !strcmp(g->first.from, r->from) && !strcmp(g->first.step, r->step) &&
            !strcmp(g->wording, wording)) {
            free(wording);
            return g;
        }
    }
    set->groups = xreallocarray(set->groups, set->count + 1, sizeof *set->groups);
    set->groups[set->count] = (struct group){.first = *r, .wording = wording};
    return &set->groups[set->count++];
}

void reportset_add(struct reportset *set, const struct report *r)
{
    struct group *g = group_for(set, r);

    if (!g->hosts.count || strcmp(g->hosts.v[g->hosts.count - 1], r->host) != 0)
        strv_add(&g->hosts, r->host);
}

static bool is_cleared(const struct reportset *set, const char *from)
{
    return set->all_cleared || strv_has(&set->cleared, from);
}

void reportset_reached(struct reportset *set, const char *from)
{
    if (!from)
        set->all_cleared = true;
    else if (!is_cleared(set, from))
        strv_add(&set->cleared, from);
}

bool reportset_empty(const struct reportset *set)
{
    return !set->count;
}

/* The range can be longer than a report's host field, so it is put into the formatted text. */
static void format_shared(const struct group *g, bool suspect_sender, struct buf *out)
{
    struct report r = g->first;
    struct buf text = {0};
    size_t start = out->len;

    if (suspect_sender)
        REPORT_SET(r.likely,
                   "the fault is at the sender, %s: these hosts all failed alike from it, and it "
                   "reached none",
                   r.from);
    report_format(&r, &text);
    const char *line = text_take_line(&text);

    buf_printf(out, "qtether: ");
    hostrange_compress((const char *const *)g->hosts.v, g->hosts.count, out);
    buf_printf(out, "%s", line + strlen("qtether: ") + strlen(r.host));
    if (strcmp(g->wording, r.observed) != 0)
        buf_printf(out, " (as seen for %s)", r.host);
    text_make_printable(out->data + start, out->len - start);
    buf_printf(out, "\n%s", buf_str(&text));
    buf_free(&text);
}

void reportset_format(const struct reportset *set, struct buf *out)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct group *g = &set->groups[i];
        const struct report *r = &g->first;

        if (g->hosts.count > 1)
            format_shared(g,
                          *r->from && cause_may_lie_with(r->cause, FAULT_SENDER) &&
                              !is_cleared(set, r->from),
                          out);
        else
            report_format(r, out);
    }
}

void reportset_print(const struct reportset *set)
{
    struct buf out = {0};

    reportset_format(set, &out);
    io_write_all(STDERR_FILENO, out.data, out.len);
    buf_free(&out);
}
