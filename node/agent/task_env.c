#include "node/agent/task_env.h"

#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/device_list.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/common/given.h"
#include "plugin/common/starter.h"

enum {
    SYSTEM_FILE_MAX = 1 << 20
};

/* What becomes of one of the caller's variables. */
enum passage {
    STAYS_BEHIND,
    FILLS_A_GAP,
    ARRIVES
};

/* Shells and logins set these, so a change is no sign of the user's wish. */
static const char *const session_variables[] = {
    "HOSTNAME",       "PWD",          "OLDPWD",           "_",
    "SSH_CONNECTION", "SSH_CLIENT",   "XDG_RUNTIME_DIR",  "SSH_TTY",
    "XDG_SESSION_ID", "QTETHER_HOST", JOB_LOCAL_VARIABLE, NULL,
};

/* Beside the schedulers' own. */
static const char *const login_variables[] = {
    "QTETHER_*",
    "TMPDIR",
    "OMPI_MCA_plm*",
    "PRTE_MCA_plm*",
    "HYDRA_LAUNCHER*",
    "I_MPI_HYDRA_BOOTSTRAP*",
    NULL,
};

struct route {
    const struct scheduler_start *scheduler;
    const char *const *host_variables;
    bool as_task, same_host, from_guest;
};

static enum passage passage_of(const struct route *r, const char *entry, bool unchanged)
{
    bool scratch = given_is_scratch(entry);

    if (job_variable_is_listed(entry, session_variables) ||
        (r->from_guest && given_belongs_to_place(entry)))
        return STAYS_BEHIND;
    if (text_starts_with(entry, "SHLVL=")) /* else bash, below an sshd, would read ~/.bashrc anew */
        return ARRIVES;
    if (job_variable_is_listed(entry, r->host_variables))
        return r->as_task ? FILLS_A_GAP : STAYS_BEHIND;
    if (job_variable_is_listed(entry, r->scheduler->task_variables))
        return r->as_task ? FILLS_A_GAP : ARRIVES;
    if (scratch && r->as_task)
        return FILLS_A_GAP;
    if (!unchanged || (r->same_host && device_list_is_variable(entry)))
        return ARRIVES;
    if (!r->as_task &&
        (scratch || device_list_is_variable(entry) || text_starts_with(entry, "HOST=")))
        return STAYS_BEHIND;
    return FILLS_A_GAP;
}

/* Orders NAME=VALUE entries by name. */
static int compare_names(const void *a, const void *b)
{
    const unsigned char *x = *(const unsigned char *const *)a;
    const unsigned char *y = *(const unsigned char *const *)b;

    while (*x == *y && *x && *x != '=')
        x++, y++;
    return (*x == '=' ? 0 : *x) - (*y == '=' ? 0 : *y);
}

/* Adds those of MORE whose names ENV lacks. */
static void fill_gaps(struct strv *env, const struct strv *more)
{
    size_t known = env->count;

    if (known && more->count)
        qsort(env->v, known, sizeof *env->v, compare_names);
    for (size_t i = 0; i < more->count; i++)
        if (!known || !bsearch(&more->v[i], env->v, known, sizeof *env->v, compare_names))
            strv_add(env, more->v[i]);
}

static void take_sent(const struct route *r, const qt_words *words, bool unchanged,
                      struct strv *arriving, struct strv *spare)
{
    struct strv sent = {0};

    strv_unpack(&sent, words->qt_words_val, words->qt_words_len);
    for (size_t i = 0; i < sent.count; i++) {
        enum passage passage = passage_of(r, sent.v[i], unchanged);

        if (passage != STAYS_BEHIND)
            strv_add(passage == ARRIVES ? arriving : spare, sent.v[i]);
    }
    strv_free(&sent);
}

static void put_first_in_path(struct strv *env, const char *directory)
{
    const char *path = strv_get(env->v, "PATH");
    char *longer = xasprintf("%s:%s", directory, path ? path : "/usr/local/bin:/usr/bin:/bin");

    strv_set(env, "PATH", longer);
    free(longer);
}

/* So that a task's own launches come back to us, also where a login shell has reset the PATH. */
static void add_shims(const struct node *n, struct strv *env)
{
    const char *path = strv_get(env->v, "PATH");
    const char *shims = scheduler_start(n->job.scheduler)->tasks_need_only_launch_shims
                            ? PATH_LAUNCH_SHIMS
                            : PATH_SHIMS;

    if (!path || (!strstr(path, PATH_SHIMS) && !strstr(path, shims)))
        put_first_in_path(env, shims);
}

/* SSH_CLIENT is also what makes bash read ~/.bashrc. It is "ADDRESS PORT 22". */
static void describe_connection(const struct task_context *a, struct strv *env)
{
    const char *client = strv_get(env->v, "SSH_CLIENT");
    const char *port = client ? strrchr(client, ' ') : NULL;

    if (port)
        strv_addf(env, "SSH_CONNECTION=%.*s %s%s", (int)(port - client), client, a->address, port);
}

static void set_all(struct strv *env, const struct strv *more)
{
    for (size_t i = 0; i < more->count; i++) {
        char *copy = xstrdup(more->v[i]);
        char *value = copy;
        const char *name = strsep(&value, "=");

        strv_set(env, name, value);
        free(copy);
    }
}

static void make_for_login(const struct task_context *a, const qt_launch *launch, struct strv *env)
{
    strv_unpack(env, launch->environment.qt_words_val, launch->environment.qt_words_len);
    describe_connection(a, env);
    for (size_t i = 0; i < a->system_env.count; i++) {
        char *name = xstrndup(a->system_env.v[i], strcspn(a->system_env.v[i], "="));

        strv_unset(env, name);
        free(name);
    }
    fill_gaps(env, &a->login_env);
}

static void make_from_caller(const struct task_context *a, const struct node *n,
                             const struct asker *origin, const qt_launch *launch, struct strv *env)
{
    struct route r = {
        .scheduler = scheduler_start(n->job.scheduler),
        .host_variables = scheduler_detect(n->job.scheduler)->host_variables,
        .as_task = launch->flags & QT_LAUNCH_AS_TASK,
        .same_host = job_is_local(&n->job) || MAX(origin->node, QT_MASTER) == n->id,
        .from_guest = origin->client & QT_GUEST,
    };
    const char *tmpdir = strv_get(a->env.v, "TMPDIR");
    struct strv spare = {0};

    take_sent(&r, &launch->environment, false, env, &spare);
    take_sent(&r, &launch->unchanged, true, env, &spare);
    if (r.as_task && r.scheduler->tmpdir_leads_path && tmpdir && strv_get(env->v, "PATH"))
        put_first_in_path(env, tmpdir);
    if (launch->flags & QT_LAUNCH_WRAPPED)
        fill_gaps(env, &a->task.before_starter);
    fill_gaps(env, r.as_task ? &a->task.env : &a->env);
    fill_gaps(env, &spare);
    strv_free(&spare);
}

void task_env_make(const struct task_context *a, const struct node *n, const struct asker *origin,
                   const qt_launch *launch, struct strv *env)
{
    if (launch->flags & QT_LAUNCH_AS_LOGIN)
        make_for_login(a, launch, env);
    else
        make_from_caller(a, n, origin, launch, env);
    strv_set(env, "PWD", *launch->cwd == '/' ? launch->cwd : a->home);
    add_shims(n, env);
}

/* Lines of NAME=VALUE, as pam_env reads them. */
static void add_system_file(const char *path, struct strv *env)
{
    struct buf text = {0};
    struct error err;

    if (io_read_file(path, SYSTEM_FILE_MAX, &text, &err) == 0)
        buf_add(&text, "\n", 1);
    for (char *line; (line = text_take_line(&text));) {
        line += strspn(line, " \t");
        line += text_starts_with(line, "export ") ? strlen("export ") : 0;
        line[strcspn(line, "#")] = '\0';

        const char *name = strsep(&line, "=");
        if (!line || !*name || strpbrk(name, " \t"))
            continue;

        size_t len = strlen(line);
        if (len && strchr("\"'", *line)) {
            if (len > 1 && strchr("\"'", line[len - 1]))
                line[len - 1] = '\0';
            line++;
        }
        strv_set(env, name, line);
    }
    buf_free(&text);
}

static bool places_in_job(const char *entry)
{
    for (unsigned kind = 0; kind < SCHEDULER_COUNT; kind++)
        if (job_variable_is_listed(entry, scheduler_start(kind)->login_variables))
            return true;
    return job_variable_is_listed(entry, login_variables) || device_list_is_variable(entry);
}

void task_env_of_login(const struct task_context *a, struct strv *env, struct strv *system)
{
    struct job job;
    bool local = job_from_environment(&job) && job_is_local(&job);
    bool debian = access("/etc/debian_version", F_OK) == 0;

    for (size_t i = 0; i < a->env.count; i++) {
        const char *entry = a->env.v[i];

        if (local ? !job_variable_is_listed(entry, session_variables) &&
                        !text_starts_with(entry, "SHLVL=")
                  : places_in_job(entry))
            strv_add(env, entry);
    }
    if (local) /* its hosts have no sshd to be like */
        return;
    strv_set(env, "PATH",
             debian ? "/usr/local/bin:/usr/bin:/bin:/usr/games"
                    : "/usr/local/bin:/usr/bin:/usr/local/sbin:/usr/sbin");
    add_system_file("/etc/environment", system);
    add_system_file("/etc/default/locale", system);
    set_all(env, system);
    strv_set(env, "HOME", a->home);
    strv_set(env, "SHELL", a->shell);
    if (a->user) {
        strv_set(env, "USER", a->user);
        strv_set(env, "LOGNAME", a->user);
        strv_addf(env, "MAIL=" _PATH_MAILDIR "/%s", a->user);
    }
}
