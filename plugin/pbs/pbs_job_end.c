#include "plugin/pbs/pbs_job_end.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "lib/util/units.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/pbs_select.h"

enum {
    PBS_SIGNAL_BASE = 256,
    STDERR_TAIL_BYTES = 64 << 10
};

json_t *pbs_job_ask(const char *id, uint64_t deadline, char full_id[JOB_ID_BYTES],
                    struct error *err)
{
    struct strv words = {0};
    struct buf out = {0};

    strv_split(&words, pbs_flavour_of_commands()->list_ended, " ");
    strv_add(&words, id);
    if (pbs_ask((const char *const *)words.v, deadline, &out, err) < 0 && !out.len) {
        struct error with_history = *err;

        /* A server without a history refuses the question. */
        strv_free(&words);
        strv_split(&words, pbs_flavour_of_commands()->list_job, " ");
        strv_add(&words, id);
        pbs_ask((const char *const *)words.v, deadline, &out, err);
        *err = with_history;
    } else {
        error_set(err, "qstat left out the job");
    }

    json_t *all = pbs_listed_objects(&out);
    json_t *job = json_incref(json_object_iter_value(json_object_iter(all)));
    if (json_object_size(all) > 1) /* an attribute has a line of the owner's making */
        json_object_del(job, "exec_host");
    if (job && full_id)
        snprintf(full_id, JOB_ID_BYTES, "%s", json_object_iter_key(json_object_iter(all)));
    json_decref(all);
    buf_free(&out);
    strv_free(&words);
    return job;
}

static void take_limit(const json_t *job, const char *name, struct job_end *e)
{
    const char *value = json_get_text(json_object_get(job, "Resource_List"), name);
    double peak;

    e->kind = END_AT_LIMIT;
    e->limited = !strcmp(name, "walltime") ? LIMITED_TIME
                 : !strcmp(name, "cput")   ? LIMITED_CPU
                 : strstr(name, "mem")     ? LIMITED_MEMORY
                                           : LIMITED_OTHER;
    REPORT_SET(e->limit, "%s", name);
    REPORT_SET(e->limit_value, "%s", value);
    if (e->limited == LIMITED_MEMORY &&
        pbs_amount(json_object_get(json_object_get(job, "resources_used"), name), &peak) &&
        peak >= 0 && peak < (double)INT64_MAX)
        e->peak_bytes = (uint64_t)peak;
}

static void take_status(const struct pbs_flavour *f, const json_t *job, long status,
                        struct job_end *e)
{
    const char *limit = pbs_limit_of_status(f, status);

    if (limit) {
        take_limit(job, limit, e);
    } else if (status < 0) {
        e->kind = END_FAILED;
        REPORT_SET(e->words, "its Exit_status is %ld; %s", status, json_get_text(job, "comment"));
    } else {
        e->kind = status > PBS_SIGNAL_BASE ? END_KILLED : END_EXITED;
        e->has_status = true;
        e->status =
            (int)(status > PBS_SIGNAL_BASE ? status - PBS_SIGNAL_BASE + EXIT_SIGNAL_BASE : status);
    }
}

void pbs_job_end(const struct pbs_flavour *f, const json_t *job, struct job_end *e)
{
    static const char deleted[] = "terminated by ";
    const char *state = json_get_text(job, "job_state");
    const char *comment = json_get_text(job, "comment");
    const char *status = *json_get_text(job, "Exit_status") ? json_get_text(job, "Exit_status")
                                                            : json_get_text(job, "exit_status");
    const char *by = strstr(comment, deleted);
    bool ended = *state && strchr(f->ended_states, *state);

    if (ended && *status)
        take_status(f, job, strtol(status, NULL, 10), e);
    if (by && e->kind != END_AT_LIMIT) {
        by += strlen(deleted);
        e->kind = END_DELETED;
        REPORT_SET(e->by, "%.*s", (int)strcspn(by, "@ "), by);
    } else if (ended && !*status && !json_object_get(job, "exec_host")) {
        e->kind = END_DELETED; /* while it waited */
    } else if (!ended && *state && strchr("RSUB", *state)) {
        e->kind = END_RUNNING;
    } else if (!ended && *state) {
        e->kind = END_WAITING;
        REPORT_SET(e->words, "%s%s%s", *state == 'H' ? "it is held" : "",
                   *state == 'H' && *comment ? "; " : "", comment);
    }
}

/* The MoM keeps the job's output beside its node files, until it has copied that away. */
static char *find_stderr(const struct job *job)
{
    static const char *const suffixes[] = {"ER", "OU"};
    const char *nodefile = getenv("PBS_NODEFILE");

    for (size_t i = 0; nodefile && i < COUNT_OF(suffixes); i++) {
        char *path = xasprintf("%.*s../spool/%s.%s", (int)(basename(nodefile) - nodefile), nodefile,
                               job->id, suffixes[i]);

        if (access(path, W_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

/* Before it kills, the MoM writes "=>> PBS: job killed: walltime 18 exceeded limit 5" there. */
static bool stderr_names_limit(const struct job *job, char name[32])
{
    char *path = find_stderr(job);
    struct error ignored;
    int fd = path ? io_open_to_read(path, &ignored) : -1;
    struct buf tail = {0};
    bool found = false;

    if (fd >= 0)
        io_read_tail(fd, STDERR_TAIL_BYTES, &tail);
    for (const char *line; !found && (line = text_take_line(&tail));)
        found = (line = strstr(line, "=>> PBS: job killed: ")) &&
                strstr(line, " exceeded limit ") &&
                sscanf(line, "=>> PBS: job killed: %31[a-z]", name) == 1;
    buf_free(&tail);
    io_close(&fd);
    free(path);
    return found;
}

/* The server has no status yet, but knows of a deletion. */
static void read_own_end(const struct end_question *q, struct job_end *e)
{
    struct error ignored;
    char limit[32];
    bool at_limit = stderr_names_limit(&q->job, limit);
    json_t *job =
        at_limit || q->cut_short ? pbs_job_ask(q->job.id, q->deadline, NULL, &ignored) : NULL;

    pbs_job_end(pbs_flavour_of_commands(), job, e);
    if (e->kind >= END_WAITING)
        *e = (struct job_end){0};
    if (at_limit) {
        take_limit(job, limit, e);
        e->peak_bytes = 0; /* the server's figure is that of an earlier look */
    }
    json_decref(job);
}

const struct end_reader pbs_end_reader = {read_own_end, find_stderr};
