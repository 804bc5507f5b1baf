/* Submitting the user's own jobs, following them and deleting them. */
#include "plugin/gridengine/submit/ge_submit.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/lookup.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"

#define TAG_KEY "qtether_tag="

enum {
    ACCOUNTING_MS = 5000, /* qacct reads the whole file */
    FAILED_AT_LIMIT = 37, /* h_rt, h_cpu or h_vmem */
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

/* Adds the value of the field LABEL, with its indented lines, to the job's words. */
static bool add_field(struct batch_job *job, const char *details, const char *label)
{
    const char *at = strstr(details, label);
    struct buf text = {0};

    if (!at)
        return false;
    buf_printf(&text, "%s", job->words);
    at += strlen(label);
    at += strspn(at, " 0123456789") * (label[strlen(label) - 1] != ' ');
    at += *at == ':';
    do {
        at += strspn(at, " \t\n");

        size_t len = strcspn(at, "\n");
        while (len && at[len - 1] == ' ')
            len--;
        buf_printf(&text, "%s%.*s", text.len ? "; " : "", (int)len, at);
        at = strchrnul(at, '\n');
    } while (*at && (at[1] == ' ' || at[1] == '\t'));
    snprintf(job->words, sizeof job->words, "%s", buf_str(&text));
    buf_free(&text);
    return true;
}

/* qstat gives reasons only where schedd_job_info is on, which is not the default. */
static void ask_for_a_trial_run(struct batch_job *job)
{
    struct buf out = {0};
    struct buf words = {0};
    struct error ignored;

    run("qalter -w p", (char *[]){job->id, NULL}, &out, &ignored);
    for (const char *line = text_take_line(&out); line; line = text_take_line(&out))
        buf_printf(&words, "%s%s", words.len ? "; " : "", line);
    /* Its verdict is last. */
    buf_drop(&words, words.len - MIN(words.len, sizeof job->words - 1));
    snprintf(job->words, sizeof job->words, "%s", buf_str(&words));
    buf_free(&words);
    buf_free(&out);
}

/* The job's script and each of its parallel tasks have a record. */
static void take_record(struct batch_job *job, const char *record)
{
    struct batch_job failed = {0};
    struct batch_job status = {0};
    struct batch_job host = {0};
    struct batch_job peak = {0};
    double bytes = 0;

    if (!add_field(&failed, record, "\nfailed ") || !add_field(&status, record, "\nexit_status "))
        return;

    long code = strtol(failed.words, NULL, 10);
    bool killed = strtol(status.words, NULL, 10) > EXIT_SIGNAL_BASE;
    if (!job->accounted || (code && !job->over_limit))
        snprintf(job->words, sizeof job->words, "qacct: failed %.400s, exit_status %.100s",
                 failed.words, status.words);
    job->accounted |= code || killed;
    job->over_limit |= code == FAILED_AT_LIMIT;
    add_field(&host, record, "\nhostname ");
    add_field(&peak, record, "\nmaxvmem ");
    peak.words[strcspn(peak.words, "B")] = '\0';
    if (killed && gevalue_number(peak.words, &bytes) && bytes > (double)job->peak_bytes) {
        job->peak_bytes = (uint64_t)bytes;
        snprintf(job->peak_host, sizeof job->peak_host, "%.255s", host.words);
    }
}

static void explain_end(struct batch_job *job)
{
    struct buf out = {0};
    struct error ignored;

    gecell_ask((const char *[]){"qacct", "-j", job->id, NULL}, clock_ms() + ACCOUNTING_MS, &out,
               &ignored);
    for (char *record = buf_str(&out), *end; record; record = end ? end + 1 : NULL) {
        end = strstr(record, "\n=====");
        if (end)
            *end = '\0';
        take_record(job, record);
    }
    buf_free(&out);
}

static void explain(struct batch_job *job)
{
    struct buf out = {0};
    struct error ignored;

    run("qstat -j", (char *[]){job->id, NULL}, &out, &ignored);

    const char *details = buf_str(&out);
    const char *context = strstr(details, "\ncontext:");
    const char *tag = context ? strstr(context, TAG_KEY) : NULL;
    if (tag) {
        tag += strlen(TAG_KEY);
        snprintf(job->tag, sizeof job->tag, "%.*s", (int)strcspn(tag, ",\n "), tag);
    }
    if (!add_field(job, details, "\nerror reason") && job->state == BATCH_WAITING) {
        if (strstr(details, "job information is turned off") ||
            !add_field(job, details, "\nscheduling info"))
            ask_for_a_trial_run(job);
    }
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

/* A job's line begins: id, priority, name, user, state. An sge_qstat file can add columns. */
static void take_states(struct buf *listing, struct batch_job *jobs, size_t count)
{
    size_t state = 4;

    for (const char *line = text_take_line(listing); line; line = text_take_line(listing)) {
        struct strv columns = {0};

        strv_split(&columns, line, " \t");
        for (size_t i = 0; i < columns.count && !strcmp(columns.v[0], "job-ID"); i++)
            state = strcmp(columns.v[i], "state") ? state : i;
        for (size_t i = 0; columns.count > state && i < count; i++)
            if (!strcmp(columns.v[0], jobs[i].id))
                jobs[i].state = state_of(columns.v[state]);
        strv_free(&columns);
    }
}

static int look(struct batch_job *jobs, size_t count, struct error *err)
{
    struct passwd entry;
    struct passwd *user = NULL;
    char room[4096];
    struct buf out = {0};

    getpwuid_r(getuid(), &entry, room, sizeof room, &user);

    int result = run("qstat -s prs -u", (char *[]){user ? user->pw_name : "*", NULL}, &out, err);
    for (size_t i = 0; i < count; i++) {
        jobs[i].state = BATCH_GONE;
        *jobs[i].words = *jobs[i].tag = '\0';
    }
    take_states(&out, jobs, count);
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
    char *pair = xasprintf(TAG_KEY "%s", tag);
    int result = run("qalter -ac", (char *[]){pair, (char *)id, NULL}, NULL, err);

    free(pair);
    return result;
}

const struct scheduler_submit gridengine_submit = {
    .present = present,
    .sought = "a Grid Engine cell (SGE_ROOT)",
    .submit = submit,
    .look = look,
    .remove = remove_jobs,
    .tag = tag_job,
    .fit_block = ge_block_fit,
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
