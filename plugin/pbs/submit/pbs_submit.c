/* Submitting the user's own jobs, following them and deleting them. */
#include "plugin/pbs/submit/pbs_submit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/text.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_job_end.h"
#include "plugin/pbs/pbs_query.h"

/* Of a running job's attributes, its owner may alter little else than the name. */
#define TAG_PREFIX "qtether-tag-"

/* Q's status is the command's own: with several jobs, it fails if one has ended. */
static int run(const char *first, char *const *rest, struct question *q, struct error *err)
{
    struct strv words = {0};
    struct strv argv = {0};

    strv_split(&words, first, " ");
    strv_add_all(&words, rest);
    pbs_command((const char *const *)words.v, &argv);
    *q = (struct question){.argv = argv.v};

    int result = ask_all(q, 1, clock_ms() + BATCH_ASK_MS, err);
    strv_free(&argv);
    strv_free(&words);
    return result;
}

static bool present(void)
{
    char *server = pbs_setting("PBS_SERVER");
    bool found = server || pbs_needs_no_conf();

    free(server);
    return found;
}

static void add_arguments(const char *name, char *const *users, struct strv *args)
{
    strv_add_all(args, (char *[]){"-N", (char *)name, NULL});
    strv_split(args, "-o /dev/null -j oe -m n -r n", " ");
    strv_add_all(args, users);
    strv_split(args, "-S /bin/sh", " ");
}

static int submit(char *const *args, struct batch_job *job, struct error *err)
{
    struct question q;
    int result = run("qsub", args, &q, err);
    const char *id = text_take_line(&q.out);

    snprintf(job->id, sizeof job->id, "%s", id && result == 0 ? id : "");
    question_free(&q);
    return result == 0 && !*job->id ? error_set(err, "qsub printed no job id") : result;
}

/* The number alone counts, since the server's name is not always spelt alike. */
static bool names_job(const char *text, const char *id)
{
    size_t len = strcspn(id, ".");

    return !strncmp(text, id, len) && (!text[len] || strchr(". ", text[len]));
}

static bool says_gone(const char *line, const char *id)
{
    const char *at = strstr(line, "Unknown Job Id ");
    const char *colon = strstr(line, ": ");

    if (at) /* Torque has one more word before the id */
        return !id || names_job(at + strcspn(at, "0123456789"), id);
    return strstr(line, "Job has finished") && (!id || (colon && names_job(colon + 2, id)));
}

static void take_exit_status(const struct pbs_flavour *f, struct batch_job *job, long status)
{
    const char *limit = pbs_limit_of_status(f, status);

    job->accounted = true;
    job->over_limit = limit && strcmp(limit, "walltime") != 0;
    if (job->over_limit)
        snprintf(job->words, sizeof job->words, "PBS killed it for exceeding %s", limit);
}

static void take_attribute(const struct pbs_flavour *f, struct batch_job *job, const char *line)
{
    const char *value = strstr(line, " = ");

    if (!value)
        return;
    value += strlen(" = ");
    job->copies_output |= text_starts_with(line, "job_state ") && *value == 'E';
    if (text_starts_with(line, "job_state ") && *value == 'H') /* a comment may follow */
        snprintf(job->words, sizeof job->words, "it is held");
    if (text_starts_with(line, "job_state "))
        job->state = strchr(f->ended_states, *value) ? BATCH_GONE
                     : strchr("RSU", *value)         ? BATCH_RUNNING
                                                     : BATCH_WAITING;
    else if (!strncasecmp(line, "exit_status ", strlen("exit_status ")))
        take_exit_status(f, job, strtol(value, NULL, 10));
    else if (text_starts_with(line, "comment ") && !job->over_limit)
        snprintf(job->words, sizeof job->words, "%s", value);
    else if (text_starts_with(line, "Job_Name ") && text_starts_with(value, TAG_PREFIX))
        snprintf(job->tag, sizeof job->tag, "%s", value + strlen(TAG_PREFIX));
}

/* Not from -F json, which PBS does not keep valid for every job's variables. */
static void take_listing(struct buf *listing, struct batch_job *jobs, size_t count, bool *seen)
{
    static const char heading[] = "Job Id: ";
    const struct pbs_flavour *f = pbs_flavour_of_commands();
    struct batch_job *job = NULL;

    for (const char *line = text_take_line(listing); line; line = text_take_line(listing)) {
        if (!text_starts_with(line, heading)) {
            if (job)
                take_attribute(f, job, line + strspn(line, " "));
            continue;
        }
        job = NULL;
        for (size_t i = 0; i < count; i++) {
            if (names_job(line + strlen(heading), jobs[i].id)) {
                job = &jobs[i];
                seen[i] = true;
            }
        }
    }
}

/* Only where the server keeps a history. */
static void explain_end(struct batch_job *job)
{
    struct error ignored;
    struct question q;
    bool seen;

    if (run(pbs_flavour_of_commands()->list_ended, (char *[]){job->id, NULL}, &q, &ignored) == 0)
        take_listing(&q.out, job, 1, &seen);
    job->state = BATCH_GONE;
    question_free(&q);
}

static int look(struct batch_job *jobs, size_t count, struct error *err)
{
    bool *seen = xcalloc(count + 1, sizeof *seen);
    struct strv ids = {0};
    struct question q;
    bool all = true;

    for (size_t i = 0; i < count; i++) {
        strv_add(&ids, jobs[i].id);
        jobs[i].state = BATCH_GONE;
        jobs[i].copies_output = false;
        *jobs[i].words = *jobs[i].tag = '\0';
    }
    if (run(pbs_flavour_of_commands()->list_job, ids.v, &q, err) == 0)
        error_set(err, "qstat left out a job");
    take_listing(&q.out, jobs, count, seen);
    for (const char *line = text_take_line(&q.err); line; line = text_take_line(&q.err))
        for (size_t i = 0; i < count; i++)
            seen[i] |= says_gone(line, jobs[i].id);
    for (struct batch_job *job = jobs; job < jobs + count; job++) {
        all &= seen[job - jobs];
        if (job->state == BATCH_WAITING &&
            (strstr(job->words, "Can Never Run") || strstr(job->words, "too many failed attempts")))
            job->state = BATCH_STUCK;
        if (job->state == BATCH_GONE && job->wants_end && all)
            explain_end(job);
    }
    question_free(&q);
    strv_free(&ids);
    free(seen);
    return all ? 0 : -1;
}

static void restate(const json_t *job, struct strv *request)
{
    json_t *resources = json_object_get(job, "Resource_List");
    static const char *const asked[] = {"select", "place", "walltime"};

    strv_add_all(request, (char *[]){"qsub", "-q", (char *)json_get_text(job, "queue"), NULL});
    for (size_t i = 0; i < COUNT_OF(asked); i++)
        if (*json_get_text(resources, asked[i]))
            strv_addf(request, "-l%s=%s", asked[i], json_get_text(resources, asked[i]));
    strv_add_all(request, (char *[]){"--", "true", NULL});
}

static void inquire(struct job_inquiry *q)
{
    const struct pbs_flavour *f = pbs_flavour_of_commands();
    struct error err;
    json_t *job = pbs_job_ask(q->id, q->deadline, q->id, &err);
    const char *owner = json_get_text(job, "Job_Owner");
    const char *hosts = json_get_text(job, "exec_host");

    if (!job)
        strv_addf(&q->unasked, "%s: %s", f->list_ended, err.text);
    pbs_job_end(f, job, &q->end);
    if (*json_get_text(job, "euser"))
        owner = json_get_text(job, "euser");
    snprintf(q->owner, sizeof q->owner, "%.*s", (int)strcspn(owner, "@"), owner);
    if (q->end.kind == END_RUNNING)
        snprintf(q->master, sizeof q->master, "%.*s", (int)strcspn(hosts, "/:"), hosts);
    if (q->end.kind == END_WAITING && !f->lacks)
        restate(job, &q->request);
    json_decref(job);
}

static int remove_jobs(char *const *ids, struct error *err)
{
    struct question q;
    int result = run("qdel", ids, &q, err);
    bool harmless = q.err.len && !q.late;

    for (const char *line = text_take_line(&q.err); line; line = text_take_line(&q.err))
        harmless &= says_gone(line, NULL) || strstr(line, "invalid for state of job");
    question_free(&q);
    return harmless ? 0 : result;
}

static int tag_job(const char *id, const char *tag, struct error *err)
{
    char *name = xasprintf(TAG_PREFIX "%s", tag);
    struct question q;
    int result = run("qalter -N", (char *[]){name, (char *)id, NULL}, &q, err);

    question_free(&q);
    free(name);
    return result;
}

const struct scheduler_submit pbs_submit = {
    .present = present,
    .sought = "a PBS server (pbs.conf, or Torque's commands)",
    .add_arguments = add_arguments,
    .submit = submit,
    .look = look,
    .inquire = inquire,
    .remove = remove_jobs,
    .tag = tag_job,
    .fit_block = pbs_block_fit,
    .shape_block = pbs_block_shape,
    .owns_qsub = pbs_qsub_owns,
    .read_request = pbs_qsub_read,
    .check_request = pbs_qsub_check,
    .amend_request = pbs_qsub_amend,
    .free_request = pbs_qsub_free,
};
