/* What has become of any user's job, from qstat, qacct and the daemons' logs. */
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/job/report.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_messages.h"
#include "plugin/gridengine/ge_queued_job.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/gexml.h"
#include "plugin/gridengine/submit/ge_accounting.h"
#include "plugin/gridengine/submit/ge_submit.h"

enum {
    MESSAGES_BYTES = 64 << 20,
    LATE_KILL_S = 120 /* after h_rt, as with -notify */
};

/* RANGES is as "1,4-10:2". */
static bool lists_task(const char *ranges, unsigned long task)
{
    for (char *at = (char *)ranges; *at; at += *at == ',') {
        const char *start = at;
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        unsigned long step = *at == ':' ? strtoul(at + 1, &at, 10) : 1;

        if (at == start)
            break;
        if (task >= first && task <= last && (task - first) % MAX(step, 1) == 0)
            return true;
    }
    return false;
}

/* Sets the master host if the job, or that task of it, runs. Returns whether it is listed. */
static bool find_in_listing(struct job_inquiry *q, const char *number, const char *task, bool *held)
{
    struct buf listing = {0};
    struct buf text = {0};
    struct error ignored;
    bool listed = false;

    gecell_ask((const char *[]){"qstat", "-xml", "-g", GEXML_NO_GROUPING, "-s", "prs", "-u",
                                q->owner, NULL},
               q->deadline, &listing, &ignored);
    for (char *rest = buf_str(&listing), *end; (end = strstr(rest, "</job_list>"));
         rest = end + 1) {
        const char *at = rest;

        *end = '\0';
        if (!gexml_next(&at, "<JB_job_number>", &text) || strcmp(buf_str(&text), number) != 0)
            continue;

        const char *tasks = at;
        if (task && (!gexml_next(&tasks, "<tasks>", &text) ||
                     !lists_task(buf_str(&text), strtoul(task, NULL, 10))))
            continue;
        listed = true;
        *held |= gexml_next(&at, "<state>", &text) && strchr(buf_str(&text), 'h');
        if (gexml_next(&at, "<queue_name>", &text) && strchr(buf_str(&text), '@'))
            REPORT_SET(q->master, "%s", strchr(buf_str(&text), '@') + 1);
    }
    buf_free(&text);
    buf_free(&listing);
    return listed;
}

static void explain_waiting(struct job_inquiry *q, const char *xml, bool held)
{
    struct batch_job job = {.wants_reason = !held};
    struct error err;

    REPORT_SET(job.id, "%.*s", (int)strcspn(q->id, "."), q->id);
    if (gridengine_submit.look(&job, 1, &err) < 0)
        strv_addf(&q->unasked, "why it waits: %s", err.text);
    q->end.kind = job.state == BATCH_RUNNING && !strchr(q->id, '.') ? END_RUNNING : END_WAITING;
    REPORT_SET(q->end.words, "%s%s",
               job.state == BATCH_STUCK ? "it is in error, until qmod -cj: "
               : held                   ? "it is held, by qhold, -h or a job that it depends on"
                                        : "",
               job.words);
    strv_add_all(&q->request, (char *[]){"qsub", "-clear", "-b", "y", NULL});
    ge_queued_job_restate(xml, &q->request);
    strv_add(&q->request, "true");
}

/* The script's record is written after those of its tasks. */
static const struct ge_record *record_of_script(const struct job_inquiry *q,
                                                const struct buf *records)
{
    const struct job_digest *d = q->record;
    const struct ge_record *last = NULL;

    GE_RECORDS_FOREACH (r, records)
        last = r;
    return last && d->contact_count && !hostname_same_short(last->host, d->contacts->host) ? NULL
                                                                                           : last;
}

/* Sets E's limit, and returns its value for one slot, or 0 if the job had none. */
static double find_limit(const struct job_inquiry *q, const struct ge_record *r, const char *name,
                         struct job_end *e)
{
    char *queue = xasprintf("%s@%s", r->queue, r->host);
    struct strv options = {0};
    double value = 0;

    strv_split(&options, r->request, " ");

    char *text = ge_limit_of(name, options.v, queue, q->deadline);
    ge_end_at_limit(e, name);
    if (text && gevalue_number(text, &value))
        REPORT_SET(e->limit_value, "%s", text);
    free(text);
    strv_free(&options);
    free(queue);
    return value;
}

/* The accounts do not say which limit it was, and of a task not even that it was one. */
static bool passed_a_limit(const struct job_inquiry *q, const struct ge_record *r,
                           struct job_end *e)
{
    const struct job_contact *contact = job_digest_contact(q->record, r->host);
    double slots = contact ? MAX(contact->slots, 1) : 1;
    double limit = find_limit(q, r, "h_rt", e);

    if (!limit || r->seconds < limit - 1)
        limit = find_limit(q, r, "s_rt", e);
    if (limit && r->seconds >= limit - 1 && r->seconds <= limit + LATE_KILL_S)
        return true;
    if (!contact && !r->at_limit)
        return false;
    *e = (struct job_end){0};
    REPORT_SET(e->host, "%s", r->host);
    if ((limit = slots * find_limit(q, r, "h_vmem", e)) && r->peak_bytes > limit) {
        e->peak_bytes = (uint64_t)r->peak_bytes;
        e->allowed_bytes = contact ? (uint64_t)limit : 0;
        return true;
    }
    *e->limit_value = '\0';
    return (limit = slots * find_limit(q, r, "h_cpu", e)) && r->cpu_seconds >= limit;
}

static void take_script(const struct job_inquiry *q, const struct ge_record *r, struct job_end *e)
{
    struct error ignored;
    const struct ge_flavour *flavour =
        r->is_parallel && !r->status ? gecell_flavour(q->deadline, NULL, &ignored) : NULL;

    e->kind = r->at_limit      ? END_AT_LIMIT
              : *r->deleted_by ? END_DELETED
              : r->killed      ? END_KILLED
              : r->failed      ? END_FAILED
                               : END_EXITED;
    e->has_status = !(flavour && flavour->accounts_no_status) && e->kind != END_FAILED;
    e->status = (int)r->status;
    if (e->kind == END_DELETED)
        REPORT_SET(e->by, "%.*s", (int)strcspn(r->deleted_by, "@"), r->deleted_by);
    else if (e->kind == END_FAILED || e->kind == END_AT_LIMIT)
        REPORT_SET(e->words, "qacct: failed %s", r->failure);
}

#define SEARCH_FOR(q) (&(struct ge_log_search){(q)->id, MESSAGES_BYTES, (q)->record->began_ms})

static void read_execd_messages(const struct job_inquiry *q, const char *spool, const char *host,
                                struct job_end *e)
{
    char *directory = xasprintf("%s/%.*s", spool, (int)hostname_short_length(host), host);
    struct error ignored;

    ge_messages_read(directory, SEARCH_FOR(q), e, &ignored);
    free(directory);
}

/* Of the records that were killed, few are looked at: a deletion kills every host's. */
static void look_for_limit(struct job_inquiry *q, const struct buf *records,
                           const struct ge_record *script)
{
    const struct ge_record *largest = NULL;
    struct geobject global = {0};
    struct job_end logged = {0};
    struct error ignored;

    GE_RECORDS_FOREACH (r, records)
        if (r->killed && (!largest || r->peak_bytes > largest->peak_bytes))
            largest = r;
    if (!largest)
        return;
    gecell_object("-sconf", "global", q->deadline, &global, &ignored);

    const struct ge_record *suspects[] = {script, largest};
    for (size_t i = 0; i < (script == largest ? 1 : 2) && !logged.kind; i++) {
        struct job_end reckoned = {0};

        read_execd_messages(q, geobject_get_or(&global, "execd_spool_dir", "/nonexistent"),
                            suspects[i]->host, &logged);
        if (*logged.limit == 's' && !ge_died_of_warning(SEARCH_FOR(q), &q->end))
            logged = (struct job_end){0};
        if (logged.kind && strcmp(logged.limit, "h_rt") != 0)
            find_limit(q, suspects[i], logged.limit, &reckoned);
        else if (!suspects[i]->killed || !passed_a_limit(q, suspects[i], &reckoned))
            continue;
        if (reckoned.limited == LIMITED_TIME) /* execd may have logged s_rt as h_rt */
            logged = reckoned;
        job_end_join(&logged, &reckoned);
    }
    job_end_join(&q->end, &logged);
    geobject_free(&global);
}

static void look_for_deletion(struct job_inquiry *q)
{
    struct job_end logged = {0};
    struct error err;

    if (ge_messages_read_qmaster(SEARCH_FOR(q), &logged, &err) < 0)
        strv_addf(&q->unasked, "qmaster's log, for who may have deleted it: %s", err.text);
    job_end_join(&q->end, &logged);
    if (q->end.kind == END_KILLED && !*q->end.words && q->record->end.kind != END_KILLED)
        REPORT_SET(q->end.words, "it reached no limit, so it was deleted or its script was killed");
}

/* Returns whether the accounts have it. */
static bool explain_ended(struct job_inquiry *q, struct error *err)
{
    struct buf records = {0};
    int asked = ge_accounting_ask(q->id, q->deadline, &records, err);
    const struct ge_record *script = record_of_script(q, &records);

    if (script) {
        take_script(q, script, &q->end);
        if (q->end.kind != END_DELETED &&
            (q->end.kind != END_EXITED || q->end.status || !q->end.has_status))
            look_for_limit(q, &records, script);
        if (q->end.kind == END_EXITED && !q->end.has_status && !q->record->end.has_status)
            strv_add(&q->unasked, "its script's status, which this release does not account");
    } else if (asked == 0) {
        error_set(err, "it has the job's tasks, but not yet its script");
    }
    buf_free(&records);
    if (!script || q->end.kind == END_KILLED)
        look_for_deletion(q);
    return script;
}

void ge_inquire(struct job_inquiry *q)
{
    char *number = xstrndup(q->id, strcspn(q->id, "."));
    const char *task = strchr(q->id, '.');
    struct buf xml = {0};
    struct buf owner = {0};
    struct error err;
    int queued = ge_queued_job_ask(q->id, q->deadline, &xml, &err);
    const char *at = buf_str(&xml);

    if (queued < 0)
        strv_addf(&q->unasked, "qstat: %s", err.text);
    if (queued > 0 && gexml_next(&at, "<JB_owner>", &owner))
        REPORT_SET(q->owner, "%s", buf_str(&owner));

    bool held = false;
    bool listed =
        queued > 0 && (find_in_listing(q, number, task ? task + 1 : NULL, &held) || !task);
    if (*q->master)
        q->end.kind = END_RUNNING;
    else if (q->wants_reasons && listed)
        explain_waiting(q, buf_str(&xml), held);
    else if (q->wants_reasons && !explain_ended(q, &err))
        strv_addf(&q->unasked, "qacct: %s", err.text);
    buf_free(&owner);
    buf_free(&xml);
    free(number);
}
