#include "lib/job/syslog_line.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/hostrange.h"
#include "lib/job/verdict.h"
#include "lib/util/text.h"

enum {
    LINE_MAX_BYTES = 850 /* with its header, within the 1,024 that every relay passes */
};

/* A host's name may be a user's mistake, and must not be able to pose as another field. */
static void add_word(struct buf *line, const char *key, const char *value)
{
    buf_printf(line, "%s=", key);
    for (const char *p = *value ? value : "-"; *p; p++)
        buf_add(line, *p == ' ' || *p == '=' ? "?" : p, 1);
    buf_add(line, " ", 1);
}

void syslog_line_of_failure(const char *job, const char *event, const struct report *r,
                            struct buf *out)
{
    size_t start = out->len;

    add_word(out, "host", r->host);
    add_word(out, "code", cause_name(r->cause));
    add_word(out, "event", event);
    add_word(out, "from", r->from);
    add_word(out, "job", job);
    buf_printf(out, "uid=%u %s", (unsigned)geteuid(), r->observed);
    text_make_printable(out->data + start, out->len - start);
}

const char *syslog_line_code(const struct job_contact *c)
{
    return c->troubled ? cause_name(c->cause) : c->lossy ? SYSLOG_LOSSY : "";
}

/* A contact as it is told. */
struct told_contact {
    const char *code, *from, *host;
};

/* Trouble comes first, so that it is the last to be left out. */
static int by_group(const void *left, const void *right)
{
    const struct told_contact *a = left;
    const struct told_contact *b = right;
    int order = strcmp(b->code, a->code);

    return order ? order : strverscmp(a->from, b->from);
}

static size_t list_contacts(const struct job_digest *d, bool senders, struct told_contact *all)
{
    size_t count = 0;

    for (const struct job_contact *c = d->contacts; c && c < d->contacts + d->contact_count; c++)
        if (job_contact_counts(c))
            all[count++] = (struct told_contact){syslog_line_code(c),
                                                 senders || c->troubled ? c->from : "", c->host};
    qsort(all, count, sizeof *all, by_group);
    return count;
}

/* Appends the groups that fit in ROOM, and returns the number of hosts in the others. */
static size_t format_links(const struct job_digest *d, bool senders, size_t room, struct buf *out)
{
    struct told_contact *all = xcalloc(d->contact_count + 1, sizeof *all);
    const char **hosts = xcalloc(d->contact_count + 1, sizeof *hosts);
    size_t count = list_contacts(d, senders, all);
    size_t left_out = 0;

    for (size_t first = 0, size; first < count; first += size) {
        size_t before = out->len;

        for (size = 0; first + size < count && !by_group(&all[first], &all[first + size]); size++)
            hosts[size] = all[first + size].host;
        buf_printf(out, "%s%s>", before ? ";" : "", all[first].from);
        hostrange_compress(hosts, size, out);
        buf_printf(out, "%s%s", *all[first].code ? "/" : "", all[first].code);
        if (out->len > room) {
            out->len = before;
            left_out += size;
        }
    }
    free(hosts);
    free(all);
    return left_out;
}

void syslog_line_of_job(const struct job_digest *d, struct buf *out)
{
    size_t start = out->len;
    struct buf links = {0};

    add_word(out, "event", d->concluded ? "job-end" : "job-linked");
    add_word(out, "job", d->job);
    buf_printf(out, "uid=%u ", (unsigned)geteuid());
    add_word(out, "scheduler", d->scheduler);
    add_word(out, "pe", d->pe);
    add_word(out, "verdict", verdict_name(verdict_of(d)));
    buf_printf(out, "time=%" PRId64 " seconds=%" PRId64 " hosts=%" PRIu64 " link_ms=%" PRIu64 " ",
               d->last_ms / 1000, (d->last_ms - d->began_ms) / 1000, d->hosts, d->link_ms);

    size_t room = LINE_MAX_BYTES - MIN(LINE_MAX_BYTES, out->len - start);
    size_t left_out = format_links(d, true, room, &links);
    if (left_out) {
        links.len = 0;
        left_out = format_links(d, false, room, &links);
    }
    add_word(out, "links", buf_str(&links));
    buf_printf(out, "unlisted=%zu", left_out); /* last, so that a line that was cut shows */
    text_make_printable(out->data + start, out->len - start);
    buf_free(&links);
}

bool syslog_line_read_links(char *links,
                            void (*visit)(void *arg, const char *from, const char *host,
                                          const char *code),
                            void *arg)
{
    bool sound = true;
    struct error ignored;

    for (char *rest = strcmp(links, "-") ? links : NULL; rest && sound;) {
        char *code = strsep(&rest, ";");
        const char *from = strsep(&code, ">");
        const char *range = strsep(&code, "/");
        struct strv hosts = {0};

        sound = range && hostrange_expand(range, &hosts, &ignored) == 0;
        for (size_t i = 0; sound && i < hosts.count; i++)
            visit(arg, from, hosts.v[i], code ? code : "");
        strv_free(&hosts);
    }
    return sound;
}
