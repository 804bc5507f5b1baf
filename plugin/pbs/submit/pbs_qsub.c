/* The qsub shim on PBS. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/json.h"
#include "lib/util/lookup.h"
#include "lib/util/paths.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_mpienv.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/submit/pbs_limits.h"
#include "plugin/pbs/submit/pbs_submit.h"

struct pbs_submission {
    struct pbs_request request;
    struct pbs_select *select;
    bool leave_variables; /* the hook sets them, or our -v would displace the server's */
};

enum {
    ASK_SERVER,
    ASK_QUEUES,
    ASK_NODES,
    ASK_MARK,
    ASKS
};

bool pbs_qsub_owns(const char *path, const char **unsupported)
{
    if (!lookup_beside(path, "pbsnodes"))
        return false;
    *unsupported = pbs_flavour_of_command(path)->lacks;
    return true;
}

void pbs_qsub_free(void *request)
{
    struct pbs_submission *job = request;

    pbs_request_free(&job->request);
    pbs_select_destroy(job->select);
    free(job);
}

static bool read_sources(struct pbs_request *r, struct submission *s)
{
    if (!pbs_request_read_command(r, s->argv + 1)) {
        s->script_name = r->surplus ? s->argv[1 + r->operand] : NULL;
        return false;
    }

    const char *path = s->argv[1 + r->operand];
    const char *prefix = r->prefix ? r->prefix : getenv("PBS_DPREFIX");
    if (r->command || (r->interactive && !path))
        return true;
    return submission_read_script(s, path && strcmp(path, "-") != 0 ? path : NULL) &&
           pbs_request_read_script(r, buf_str(&s->script), prefix ? prefix : "#PBS");
}

static bool asks_for_chunks(const struct pbs_request *r)
{
    return json_object_get(r->resources, "select") || json_object_get(r->resources, "nodes");
}

void *pbs_qsub_read(struct submission *s)
{
    struct pbs_submission *job = xcalloc(1, sizeof *job);
    struct pbs_request *r = &job->request;

    if (!read_sources(r, s) || !(job->select = pbs_select_create(r->resources))) {
        pbs_qsub_free(job);
        return NULL;
    }
    s->parallel = asks_for_chunks(r) || json_object_get(r->resources, "ncpus");
    return job;
}

/* Only root can see whether a site's hook turns the request into another. PBS itself refuses what
 * breaks a limit, so there a warning loses nothing; but it lets a job that cannot run wait. */
static void judge(struct pbs_submission *job, struct submission *s, const struct settings *settings,
                  json_t *const answers[ASKS])
{
    const struct pbs_request *r = &job->request;
    const json_t *server = json_object_iter_value(json_object_iter(answers[ASK_SERVER]));
    const char *defaults = json_get_text(server, "default_qsub_arguments");
    const char *route =
        json_get_text(json_object_get(answers[ASK_QUEUES],
                                      r->queue ? r->queue : json_get_text(server, "default_queue")),
                      "route_destinations");
    bool as_asked = !settings->qsub_site_rewrites && !*defaults;
    struct buf why = {0};

    job->leave_variables |= strstr(defaults, "-v") || strstr(defaults, "-V");
    pbs_limits_check(r, job->select, server, answers[ASK_QUEUES],
                     as_asked ? &s->refusals : &s->warnings);
    if (!strchr(route, '@') && pbs_select_impossible(job->select, answers[ASK_NODES], &why))
        strv_addf(as_asked || asks_for_chunks(r) ? &s->refusals : &s->warnings,
                  "the job could never run: %s; 'pbsnodes -aS' lists the hosts", buf_str(&why));
    buf_free(&why);
}

static bool mentions(const char *script, const char *a, const char *b)
{
    return strstr(script, a) || strstr(script, b);
}

/* What only the running job could put right. */
static void warn_of_mpi(const struct pbs_submission *job, struct submission *s, bool hooked)
{
    const char *script = buf_str(&s->script);

    if (!mentions(script, "mpirun", "mpiexec"))
        return;
    if (pbs_select_lacks_mpiprocs(job->select) && asks_for_chunks(&job->request))
        strv_add(&s->warnings, "the chunk has no mpiprocs, so the node file will have one line and "
                               "the MPI one slot; add mpiprocs=N to it");
    if (!hooked && pbs_select_may_spread(job->select) &&
        !mentions(script, "PBS_NODEFILE", "qtether wrap"))
        strv_add(&s->warnings,
                 "an Open MPI that was not built for PBS will run on the first host only, since "
                 "this cluster lacks qtether's hook; write 'qtether wrap mpirun ...'");
}

int pbs_qsub_check(void *request, struct submission *s, const struct settings *settings,
                   uint64_t deadline, struct error *err)
{
    static const char *const words[ASKS][5] = {
        [ASK_SERVER] = {"qstat", "-Bf", "-F", "json"},
        [ASK_QUEUES] = {"qstat", "-Qf", "-F", "json"},
        [ASK_NODES] = {"pbsnodes", "-av", "-F", "json"},
        [ASK_MARK] = {"qmgr", "-c", "list resource " PBS_HOOK_MARK}};
    static const char *const members[ASKS] = {"Server", "Queue", "nodes", "none"};
    struct pbs_submission *job = request;
    struct question questions[ASKS] = {0};
    struct strv argv[ASKS] = {0};
    json_t *answers[ASKS];

    if (job->request.queue && strchr(job->request.queue, '@'))
        return error_set(err, "it is for another server");
    for (int i = 0; i < ASKS; i++) {
        pbs_command(words[i], &argv[i]);
        questions[i].argv = argv[i].v;
    }
    error_set(err, "qstat's answer was not understood");
    ask_all(questions, ASKS, deadline, err);
    for (int i = 0; i < ASKS; i++)
        answers[i] = pbs_json_member(&questions[i].out, members[i]);

    bool answered = answers[ASK_SERVER] && answers[ASK_QUEUES] && !questions[ASK_NODES].late;
    job->leave_variables = questions[ASK_MARK].status == 0;
    if (!questions[ASK_MARK].late)
        warn_of_mpi(job, s, questions[ASK_MARK].status == 0);
    if (answered)
        judge(job, s, settings, answers);
    for (int i = 0; i < ASKS; i++) {
        json_decref(answers[i]);
        question_free(&questions[i]);
        strv_free(&argv[i]);
    }
    return answered ? 0 : -1;
}

/* Of the user's -v, only the names matter, and the values where they are our own. */
static void list_chosen(const struct pbs_request *r, struct strv *chosen)
{
    struct strv items = {0};

    strv_split(&items, r->variables ? r->variables : "", ", ");
    for (size_t i = 0; i < items.count; i++) {
        const char *own = getenv(items.v[i]);

        if (strchr(items.v[i], '='))
            strv_add(chosen, items.v[i]);
        else
            strv_addf(chosen, "%s=%s", items.v[i], own ? own : "");
    }
    if (r->all_variables)
        strv_add_all(chosen, environ);
    strv_free(&items);
}

/* Only the last -v counts, so ours repeats the user's. */
void pbs_qsub_amend(const void *request, const struct submission *s, struct strv *argv)
{
    const struct pbs_submission *job = request;
    const struct pbs_request *r = &job->request;
    struct strv chosen = {0};
    struct strv added = {0};
    struct buf list = {0};

    list_chosen(r, &chosen);
    if (!job->leave_variables && pbs_select_may_spread(job->select) &&
        !strpbrk(PATH_RSH, ",'\"\\ ")) /* -v cannot carry those */
        pbs_mpienv_add(chosen.v, NULL, NULL, &added);
    for (size_t i = 0; i <= r->operand; i++)
        strv_add(argv, s->argv[i]);
    for (size_t i = 0; i < added.count; i++)
        buf_printf(&list, "%s%s", i ? "," : "", added.v[i]);
    if (added.count && r->variables && *r->variables)
        buf_printf(&list, ",%s", r->variables);
    if (added.count)
        strv_add_all(argv, (char *[]){"-v", buf_str(&list), NULL});
    strv_add_all(argv, s->argv + 1 + r->operand);
    buf_free(&list);
    strv_free(&chosen);
    strv_free(&added);
}
