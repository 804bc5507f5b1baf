/* The qsub shim on Grid Engine. */
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "plugin/gridengine/ge_mpienv.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/submit/ge_check.h"
#include "plugin/gridengine/submit/ge_submit.h"

struct ge_submission {
    struct ge_request request;
    size_t ours_at; /* the index in argv for our options */
    bool loose;
};

static bool same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool read_default_file(struct ge_request *r, const char *path)
{
    struct buf text = {0};
    bool understood = submission_read_file(path, &text)
                          ? ge_request_read_lines(r, buf_str(&text), "")
                          : errno == ENOENT || errno == EACCES;

    buf_free(&text);
    return understood;
}

/* qsub takes the home directory from the password file, whatever HOME says. */
bool ge_qsub_read_defaults(struct ge_request *r)
{
    struct passwd entry;
    struct passwd *user = NULL;
    char room[4096];

    getpwuid_r(getuid(), &entry, room, sizeof room, &user);

    char *common = gecell_common();
    char *site = xasprintf("%s/sge_request", common);
    char *home = xasprintf("%s/.sge_request", user ? user->pw_dir : "");
    bool understood = user && read_default_file(r, site) && read_default_file(r, home) &&
                      (same_file(home, ".sge_request") || read_default_file(r, ".sge_request"));

    free(common);
    free(site);
    free(home);
    return understood;
}

static bool read_script(struct ge_request *r, struct submission *s, const char *operand,
                        const char *prefix)
{
    bool on_stdin = !operand || !strcmp(operand, "-") || !strcmp(operand, "--");

    return submission_read_script(s, on_stdin ? NULL : operand) &&
           ge_request_read_lines(r, buf_str(&s->script), prefix ? prefix : "#$");
}

/* The real qsub refuses a mistyped option at once, and does not wait for a script. */
static bool may_await_input(const struct ge_request *command)
{
    return !command->unknown || io_is_file(STDIN_FILENO) || (command->pe && !isatty(STDIN_FILENO));
}

/* The command line counts last, but must be looked at first, since it says where the script is. */
static bool read_sources(struct ge_submission *job, struct submission *s)
{
    struct ge_request *r = &job->request;
    struct ge_request command = {0};
    size_t at = 0;
    size_t sure = 0;
    bool understood =
        ge_request_read_command(&command, s->argv + 1, &at, &sure) && ge_qsub_read_defaults(r);

    job->ours_at = sure + 1;
    if (understood && (command.binary ? command.binary : r->binary) != GE_BINARY_YES)
        understood = (s->argv[at + 1] || may_await_input(&command)) &&
                     read_script(r, s, s->argv[at + 1], command.prefix);
    ge_request_free(&command);
    return understood && ge_request_read_command(r, s->argv + 1, &at, &sure);
}

void ge_qsub_free(void *request)
{
    struct ge_submission *job = request;

    ge_request_free(&job->request);
    free(job);
}

void *ge_qsub_read(struct submission *s)
{
    struct ge_submission *job = xcalloc(1, sizeof *job);

    if (!read_sources(job, s)) {
        ge_qsub_free(job);
        return NULL;
    }
    s->pe = job->request.pe;
    s->parallel = s->pe != NULL;
    return job;
}

/* A JSV of the site's may turn the request into one that can run. Our own relay never does. */
static bool site_may_rewrite(const struct settings *settings, uint64_t deadline)
{
    struct geobject global = {0};
    struct error ignored;

    if (!settings->qsub_site_rewrites)
        return false;

    bool known = gecell_object("-sconf", "global", deadline, &global, &ignored) == 0;
    const char *url = geobject_get(&global, "jsv_url");
    bool may = !known || (!gevalue_is_none(url) && strcmp(basename(url), GESITE_RELAY) != 0);
    geobject_free(&global);
    return may;
}

/* A job that the first answer's queues can run needs no second: more queues can only add room.
 * Whether CRLF is fatal depends on all of them. */
static int judge(const struct ge_request *r, bool crlf, uint64_t deadline,
                 struct ge_verdict *verdict, struct error *err)
{
    struct ge_cluster cluster = {0};
    int result = ge_cluster_fetch(&cluster, r, deadline, err);

    if (result == 0)
        ge_check(&cluster, r, verdict);
    if (result == 0 &&
        (verdict->obstacles.count || crlf || !ge_cluster_knows_request(&cluster, r))) {
        ge_verdict_free(verdict);
        result = ge_cluster_fetch_rest(&cluster, r, deadline, err);
        if (result == 0)
            ge_check(&cluster, r, verdict);
    }
    ge_cluster_free(&cluster);
    return result;
}

int ge_qsub_check(void *request, struct submission *s, const struct settings *settings,
                  uint64_t deadline, struct error *err)
{
    struct ge_submission *job = request;

    if (job->request.unknown) {
        error_set(err, "qtether does not know the option %s", job->request.unknown);
        return s->by_name ? -1 : 0;
    }

    const struct ge_flavour *flavour =
        job->request.replaced_queues.count ? gecell_flavour(deadline, NULL, err) : NULL;
    if (flavour && flavour->merges_queues)
        strv_add_all(&job->request.queues, job->request.replaced_queues.v);

    struct ge_verdict verdict = {0};
    bool crlf = strstr(buf_str(&s->script), "\r\n");
    int result = judge(&job->request, crlf, deadline, &verdict, err);
    bool grave = verdict.obstacles.count || (verdict.kernel_execs && crlf);
    bool certain = grave && !verdict.doubtful && !job->request.open_to_change &&
                   !site_may_rewrite(settings, deadline);
    strv_add_all(&s->warnings, verdict.warnings.v);
    strv_add_all(certain ? &s->refusals : &s->warnings, verdict.obstacles.v);
    s->crlf_is_fatal = certain && verdict.kernel_execs;
    job->loose = verdict.loose;
    ge_verdict_free(&verdict);
    return result;
}

/* Ours go after the user's options, where no -clear can drop them, but before any that we do not
 * know, whose values we might otherwise split. */
void ge_qsub_amend(const void *request, const struct submission *s, struct strv *argv)
{
    const struct ge_submission *job = request;
    struct strv chosen = {0};
    struct strv added = {0};

    strv_add_all(&chosen, job->request.variables.v);
    if (job->request.all_variables)
        strv_add_all(&chosen, environ);
    if (!job->loose && !strpbrk(PATH_RSH, ",'\"")) /* -v cannot carry those */
        ge_mpienv_add(chosen.v, &added);
    for (size_t i = 0; i < job->ours_at; i++)
        strv_add(argv, s->argv[i]);
    for (size_t i = 0; i < added.count; i++)
        strv_add_all(argv, (char *[]){"-v", added.v[i], NULL});
    strv_add_all(argv, s->argv + job->ours_at);
    strv_free(&chosen);
    strv_free(&added);
}
