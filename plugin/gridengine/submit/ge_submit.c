/* Submitting the user's own jobs, following them and deleting them. */
#include "plugin/gridengine/submit/ge_submit.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/report.h"
#include "lib/util/clock.h"
#include "lib/util/lookup.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_queued_job.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/gexml.h"
#include "plugin/gridengine/submit/ge_accounting.h"

#define TAG_KEY "qtether_tag"

enum {
    ACCOUNTING_MS = 5000 /* qacct reads the whole file */
};

static uint64_t deadline(void)
{
    return clock_ms() + BATCH_ASK_MS;
}

static int run(const char *first, char *const *rest, struct buf *out, struct error *err)
{
    struct strv words = {0};

    strv_split(&words, first, " ");
    strv_add_all(&words, rest);

    int result = gecell_ask((const char *const *)words.v, deadline(), out, err);
    strv_free(&words);
    return result;
}

static bool present(void)
{
    char *common = gecell_common();
    char *path = xasprintf("%s/act_qmaster", common);
    bool found = access(path, F_OK) == 0;

    free(path);
    free(common);
    return found;
}

static bool owns_qsub(const char *path, const char **unsupported)
{
    *unsupported = NULL;
    return lookup_beside(path, "qconf");
}

static void add_arguments(const char *name, char *const *users, struct strv *args)
{
    strv_add_all(args, (char *[]){"-N", (char *)name, NULL});
    strv_split(args, "-o /dev/null -j y -m n -r n", " ");
    strv_add_all(args, users);
    strv_split(args, "-S /bin/sh -sync n -b n", " ");
}

static int submit(char *const *args, struct batch_job *job, struct error *err)
{
    struct buf out = {0};
    int result = run("qsub -terse", args, &out, err);
    uint64_t number;

    *job->id = '\0';
    /* A JSV may print before the number. */
    for (const char *line = text_take_line(&out); line; line = text_take_line(&out))
        if (text_uint(line, UINT32_MAX, &number))
            snprintf(job->id, sizeof job->id, "%s", line);
    buf_free(&out);
    return result == 0 && !*job->id ? error_set(err, "qsub printed no job number") : result;
}

/* DETAILS tell of queues that are disabled or full, but only where schedd_job_info is on, which is
 * not the default. A trial run tells the rest. */
static void explain_wait(struct batch_job *job, const char *details)
{
    struct buf out = {0};
    struct buf words = {0};
    struct error ignored;

    if (gexml_next(&details, "<SME_global_message_list>", NULL))
        while (gexml_next(&details, "<MES_message>", &out))
            if (!strstr(buf_str(&out), "job information is turned off"))
                buf_printf(&words, "%s%s", words.len ? "; " : "", buf_str(&out));
    buf_free(&out);
    run("qalter -w p", (char *[]){job->id, NULL}, &out, &ignored);
    for (const char *line = text_take_line(&out); line; line = text_take_line(&out))
        buf_printf(&words, "%s%s", words.len ? "; " : "", line);
    /* Its verdict is last. */
    buf_drop(&words, words.len - MIN(words.len, sizeof job->words - 1));
    snprintf(job->words, sizeof job->words, "%s", buf_str(&words));
    buf_free(&words);
    buf_free(&out);
}

static void take_record(struct batch_job *job, const struct ge_record *r)
{
    bool killed = r->killed || r->status > EXIT_SIGNAL_BASE;

    if (!job->accounted || (r->failed && !job->over_limit))
        REPORT_SET(job->words, "qacct: failed %s, exit_status %u", r->failure, r->status);
    job->accounted |= r->failed || killed;
    job->over_limit |= r->at_limit;
    if (killed && r->peak_bytes > (double)job->peak_bytes) {
        job->peak_bytes = (uint64_t)r->peak_bytes;
        REPORT_SET(job->peak_host, "%s", r->host);
    }
}

static void explain_end(struct batch_job *job)
{
    struct buf records = {0};
    struct error ignored;

    ge_accounting_ask(job->id, clock_ms() + ACCOUNTING_MS, &records, &ignored);
    GE_RECORDS_FOREACH (r, &records)
        take_record(job, r);
    buf_free(&records);
}

static void explain(struct batch_job *job)
{
    struct buf out = {0};
    struct buf text = {0};
    struct error ignored;

    run("qstat -xml -j", (char *[]){job->id, NULL}, &out, &ignored);

    const char *at = buf_str(&out);
    if (gexml_next(&at, "<JB_context>", NULL) &&
        gexml_next(&at, "<VA_variable>" TAG_KEY "<", NULL) && gexml_next(&at, "<VA_value>", &text))
        snprintf(job->tag, sizeof job->tag, "%s", buf_str(&text));
    at = buf_str(&out);
    if (gexml_next(&at, "<QIM_message>", &text))
        snprintf(job->words, sizeof job->words, "%s", buf_str(&text));
    else if (job->state == BATCH_WAITING)
        explain_wait(job, at);
    text_make_printable(job->words, strlen(job->words));
    buf_free(&text);
    buf_free(&out);
}

static enum batch_state state_of(const char *letters)
{
    if (strchr(letters, 'd'))
        return BATCH_GONE;
    if (strchr(letters, 'E'))
        return BATCH_STUCK;
    return strchr(letters, 'q') ? BATCH_WAITING : BATCH_RUNNING;
}

static struct batch_job *next_job(const char **at, struct batch_job *jobs, size_t count)
{
    struct batch_job *job = NULL;
    struct buf id = {0};

    while (!job && gexml_next(at, "<JB_job_number>", &id))
        for (size_t i = 0; i < count; i++)
            job = strcmp(jobs[i].id, buf_str(&id)) ? job : &jobs[i];
    buf_free(&id);
    return job;
}

/* An sge_qstat file can narrow the listing, as by -q or -l, but not what is said of one job. That
 * has no state, only a status once the job has started, and a message if that has failed. */
static int look_for_hidden(struct batch_job *job, struct error *err)
{
    struct buf out = {0};
    struct buf status = {0};
    int known = ge_queued_job_ask(job->id, deadline(), &out, err);
    const char *at = buf_str(&out);

    if (known > 0 && next_job(&at, job, 1))
        job->state = gexml_next(&at, "<JAT_status>", &status) && strcmp(buf_str(&status), "0") != 0
                         ? BATCH_RUNNING
                     : strstr(at, "<QIM_message>") ? BATCH_STUCK
                                                   : BATCH_WAITING;
    buf_free(&status);
    buf_free(&out);
    return MIN(known, 0);
}

static int take_states(const char *listing, struct batch_job *jobs, size_t count, struct error *err)
{
    bool *listed = xcalloc(count + 1, sizeof *listed);
    struct buf state = {0};
    int result = 0;

    for (struct batch_job *job;
         (job = next_job(&listing, jobs, count)) && gexml_next(&listing, "<state>", &state);) {
        if (!listed[job - jobs])
            job->state = state_of(buf_str(&state));
        listed[job - jobs] = true;
    }
    for (size_t i = 0; result == 0 && i < count; i++)
        result = listed[i] ? 0 : look_for_hidden(&jobs[i], err);
    buf_free(&state);
    free(listed);
    return result;
}

static int look(struct batch_job *jobs, size_t count, struct error *err)
{
    struct passwd entry;
    struct passwd *user = NULL;
    char room[4096];
    struct buf out = {0};

    getpwuid_r(getuid(), &entry, room, sizeof room, &user);

    int result = run("qstat -xml -g " GEXML_NO_GROUPING " -s prs -u",
                     (char *[]){user ? user->pw_name : "*", NULL}, &out, err);
    for (size_t i = 0; i < count; i++) {
        jobs[i].state = BATCH_GONE;
        *jobs[i].words = *jobs[i].tag = '\0';
    }
    if (result == 0)
        result = take_states(buf_str(&out), jobs, count, err);
    for (struct batch_job *job = jobs; result == 0 && job < jobs + count; job++) {
        if (job->state == BATCH_GONE && job->wants_end)
            explain_end(job);
        else if (job->state == BATCH_STUCK || (job->state == BATCH_WAITING && job->wants_reason) ||
                 (job->state == BATCH_RUNNING && job->wants_tag))
            explain(job);
    }
    buf_free(&out);
    return result;
}

static int remove_jobs(char *const *ids, struct error *err)
{
    if (run("qdel", ids, NULL, err) == 0)
        return 0;
    return strstr(err->text, "does not exist") || strstr(err->text, "in deletion") ? 0 : -1;
}

static int tag_job(const char *id, const char *tag, struct error *err)
{
    char *pair = xasprintf(TAG_KEY "=%s", tag);
    int result = run("qalter -ac", (char *[]){pair, (char *)id, NULL}, NULL, err);

    free(pair);
    return result;
}

const struct scheduler_submit gridengine_submit = {
    .present = present,
    .sought = "a Grid Engine cell (SGE_ROOT)",
    .add_arguments = add_arguments,
    .submit = submit,
    .look = look,
    .inquire = ge_inquire,
    .remove = remove_jobs,
    .tag = tag_job,
    .fit_block = ge_block_fit,
    .shape_block = ge_block_shape,
    .avoid_hosts = ge_block_avoid,
    .owns_qsub = owns_qsub,
    .read_request = ge_qsub_read,
    .check_request = ge_qsub_check,
    .amend_request = ge_qsub_amend,
    .free_request = ge_qsub_free,
};

/* 0 for a PE that cannot span hosts; more for one that is likelier to do so through us. */
static int fitness(char *name)
{
    struct geobject pe = {0};
    struct error ignored;
    struct buf queues = {0};
    int score = 0;

    gecell_object("-sp", name, deadline(), &pe, &ignored);
    const char *rule = geobject_get_or(&pe, "allocation_rule", "");

    if (gevalue_is_true(geobject_get(&pe, "control_slaves")) && strcmp(rule, "$pe_slots") != 0 &&
        run("qselect -pe", (char *[]){name, NULL}, &queues, &ignored) == 0 && queues.len)
        score = 1 + !strcmp(rule, "$round_robin") +
                (strstr(geobject_get_or(&pe, "start_proc_args", ""), GESITE_HOOK_MARK) ? 2 : 0);
    geobject_free(&pe);
    buf_free(&queues);
    return score;
}

char *ge_best_pe(struct error *err)
{
    struct strv names = {0};
    const char *best = NULL;
    int best_score = 0;

    if (gecell_names("-spl", deadline(), &names, err) == 0)
        error_set(err, "no queue has a PE that spans hosts with control_slaves TRUE");
    for (size_t i = 0; i < names.count; i++) {
        int score = fitness(names.v[i]);

        if (score > best_score) {
            best = names.v[i];
            best_score = score;
        }
    }

    char *copy = best ? xstrdup(best) : NULL;
    strv_free(&names);
    return copy;
}
