#include "diagnose/syslog_reader.h"

#include <stdlib.h>
#include <string.h>

#include "diagnose/syslog_envelope.h"
#include "lib/job/syslog_line.h"
#include "lib/util/clock.h"
#include "lib/util/text.h"

enum {
    LINE_MAX_READ = 1 << 20,
    UNENDED_MAX = 20000, /* jobs, and contacts with a failure */
    LINKS_MAX = 1024
};

enum line_key {
    KEY_EVENT,
    KEY_JOB,
    KEY_UID,
    KEY_HOST,
    KEY_CODE,
    KEY_FROM,
    KEY_PE,
    KEY_VERDICT,
    KEY_TIME,
    KEY_LINKS,
    KEY_UNLISTED,
    KEYS
};

struct syslog_reader {
    struct rates *rates;
    int64_t since_ms, now_ms, last_ms;
    struct syslog_counts counts;
    struct buf scratch;
    bool in_long_line;

    /* A job's last line repeats its other lines, which therefore wait here under "UID JOB", the
     * oldest first, and count only if that never comes. */
    json_t *unended;
    size_t unended_contacts;
};

struct syslog_reader *syslog_reader_create(struct rates *rates, int64_t since_ms)
{
    struct syslog_reader *s = xcalloc(1, sizeof *s);

    *s = (struct syslog_reader){.rates = rates,
                                .since_ms = since_ms,
                                .now_ms = (int64_t)clock_calendar_ms(),
                                .unended = xcheck(json_object())};
    return s;
}

/* The first of each counts, since a failure's own words follow them. */
static void split(char *message, char *values[KEYS])
{
    static const char *const names[KEYS] = {"event", "job",     "uid",  "host",  "code",    "from",
                                            "pe",    "verdict", "time", "links", "unlisted"};

    for (char *value; (value = strsep(&message, " "));) {
        const char *name = strsep(&value, "=");

        if (!value && *name)
            return;
        for (int key = 0; value && key < KEYS; key++)
            if (*name == *names[key] && !values[key] && !strcmp(name, names[key]))
                values[key] = value;
    }
}

static const char *text_of(const char *value)
{
    return value && strcmp(value, "-") != 0 ? value : "";
}

static void forget_unended(struct syslog_reader *s, const char *key)
{
    s->unended_contacts -=
        json_object_size(json_object_get(json_object_get(s->unended, key), "hosts"));
    json_object_del(s->unended, key);
}

static void add_unless_failed(void *arg, const char *from, const char *host, const char *code)
{
    struct syslog_reader *s = arg;
    const json_t *oldest = json_object_iter_value(json_object_iter(s->unended));

    if (!json_object_get(json_object_get(oldest, "hosts"), host))
        rates_add_contact(s->rates, from, host, code);
}

static void count_oldest_unended(struct syslog_reader *s)
{
    void *oldest = json_object_iter(s->unended);
    const json_t *job = json_object_iter_value(oldest);
    json_t *hosts = json_object_get(job, "hosts");
    char *links = xstrdup(json_get_text(job, "links"));

    if (*links)
        syslog_line_read_links(links, add_unless_failed, s);
    free(links);
    for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
        rates_add_contact(s->rates, json_get_text(json_object_iter_value(at), "from"),
                          json_object_iter_key(at),
                          json_get_text(json_object_iter_value(at), "code"));
    rates_add_job(s->rates, &(struct rated_job){.uid = (uint32_t)json_get_count(job, "uid"),
                                                .pe = json_get_text(job, "pe"),
                                                .ms = (int64_t)json_get_count(job, "ms")});
    forget_unended(s, json_object_iter_key(oldest));
}

/* Its entry, which is made if there is none. */
static json_t *find_unended(struct syslog_reader *s, const char *key, const struct envelope *e)
{
    while (json_object_size(s->unended) + s->unended_contacts > UNENDED_MAX)
        count_oldest_unended(s);
    if (!json_object_get(s->unended, key))
        json_object_set_new_nocheck(s->unended, key,
                                    json_pack("{s:I, s:I, s:{}}", "uid", (json_int_t)e->uid, "ms",
                                              (json_int_t)e->ms, "hosts"));
    return json_object_get(s->unended, key);
}

static bool take_linked(struct syslog_reader *s, char *const values[KEYS], const char *key,
                        const struct envelope *e)
{
    if (!values[KEY_LINKS] || !values[KEY_UNLISTED] || strlen(values[KEY_LINKS]) > LINKS_MAX)
        return false;

    json_t *job = find_unended(s, key, e);
    json_put_text(job, "links", values[KEY_LINKS]);
    json_put_text(job, "pe", text_of(values[KEY_PE]));
    return true;
}

static bool take_failure(struct syslog_reader *s, char *const values[KEYS], const char *key,
                         const struct envelope *e)
{
    if (!*text_of(values[KEY_HOST]) || !values[KEY_CODE] || !values[KEY_FROM])
        return false;

    json_t *hosts = json_object_get(find_unended(s, key, e), "hosts");
    if (!json_object_get(hosts, values[KEY_HOST])) {
        json_t *contact = xcheck(json_object());

        json_put_text(contact, "from", text_of(values[KEY_FROM]));
        json_put_text(contact, "code", cause_name(cause_from_name(values[KEY_CODE])));
        json_object_set_new_nocheck(hosts, values[KEY_HOST], contact);
        s->unended_contacts++;
    }
    return true;
}

static bool take_end(struct syslog_reader *s, char *const values[KEYS], const char *key,
                     const struct envelope *e)
{
    if (!values[KEY_VERDICT] || !values[KEY_LINKS] || !values[KEY_UNLISTED] ||
        !syslog_line_read_links(values[KEY_LINKS], rates_add_contact, s->rates)) {
        rates_add_job(s->rates, NULL);
        return false;
    }
    forget_unended(s, key);
    rates_add_job(s->rates, &(struct rated_job){.uid = e->uid,
                                                .pe = text_of(values[KEY_PE]),
                                                .verdict = verdict_from_name(values[KEY_VERDICT]),
                                                .ms = e->ms});
    return true;
}

static bool has_sound_words(char *const values[KEYS])
{
    for (int key = 0; key < KEYS; key++)
        if (values[key] && key != KEY_LINKS && strlen(values[key]) >= JOB_ID_BYTES)
            return false;
    return values[KEY_JOB] && values[KEY_UID];
}

/* Returns the count that it belongs to. */
static uint64_t *take_message(struct syslog_reader *s, struct envelope *e)
{
    char *values[KEYS] = {0};
    char key[JOB_ID_BYTES + 16];
    uint64_t number;

    split(e->message, values);

    const char *event = text_of(values[KEY_EVENT]);
    bool is_end = !strcmp(event, "job-end");
    bool is_linked = !strcmp(event, "job-linked");
    if (!is_end && !is_linked && strcmp(event, "host-failed") != 0 &&
        strcmp(event, "host-lost") != 0 && strcmp(event, "task-failed") != 0)
        return values[KEY_HOST] && !values[KEY_JOB] ? &s->counts.damaged : &s->counts.foreign;
    if (!has_sound_words(values) || !text_uint(values[KEY_UID], UINT32_MAX, &number))
        return &s->counts.damaged;
    if (text_starts_with(values[KEY_JOB], "local-")) /* of no cluster's hosts */
        return &s->counts.foreign;
    e->uid = e->has_uid ? e->uid : (uint32_t)number;
    if (!e->ms && text_uint(text_of(values[KEY_TIME]), (uint64_t)s->now_ms / 1000 * 2, &number))
        e->ms = (int64_t)number * 1000;
    e->ms = s->last_ms = e->ms > 0 ? e->ms : s->last_ms;
    if (e->ms < s->since_ms)
        return &s->counts.early;
    snprintf(key, sizeof key, "%u %s", e->uid, values[KEY_JOB]);
    if (!(is_end ? take_end : is_linked ? take_linked : take_failure)(s, values, key, e))
        return &s->counts.damaged;
    s->counts.claimed += !e->is_vouched_for;
    return &s->counts.used;
}

/* A crash can leave NULs before a line, and json-seq begins each with a separator. */
static void take_line(struct syslog_reader *s, char *line, char *end)
{
    struct envelope e;

    while (line < end && (unsigned char)*line <= ' ')
        line++;
    while (end > line && (unsigned char)end[-1] <= ' ')
        end--;
    *end = '\0';
    line = (char *)text_skip_bom(line);
    if (!*line)
        return;

    enum envelope_kind kind = envelope_open(line, s->now_ms, &s->scratch, &e);
    ++*(kind == ENVELOPE_OURS      ? take_message(s, &e)
        : kind == ENVELOPE_FOREIGN ? &s->counts.foreign
                                   : &s->counts.damaged);
}

void syslog_reader_take(struct syslog_reader *s, struct buf *in, bool at_end)
{
    if (at_end)
        buf_add(in, "\n", 1);
    for (char *end; in->len && (end = memchr(in->data, '\n', in->len));) {
        if (!s->in_long_line)
            take_line(s, in->data, end);
        s->in_long_line = false;
        buf_drop(in, (size_t)(end - in->data) + 1);
    }
    if (in->len > LINE_MAX_READ) {
        s->counts.damaged += !s->in_long_line;
        s->in_long_line = true;
        buf_drop(in, in->len);
    }
}

const struct syslog_counts *syslog_reader_counts(const struct syslog_reader *s)
{
    return &s->counts;
}

void syslog_reader_finish(struct syslog_reader *s)
{
    while (json_object_size(s->unended))
        count_oldest_unended(s);
    json_decref(s->unended);
    buf_free(&s->scratch);
    free(s);
}
