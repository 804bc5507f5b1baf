#include "node/agent/task_context.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/net/net.h"
#include "lib/util/paths.h"
#include "lib/util/shell.h"
#include "node/agent/task_env.h"
#include "plugin/common/given.h"

static void read_script_environment(struct strv *env)
{
    struct job job;

    if (job_from_environment(&job) && job.may_lead)
        given_read_process(scheduler_start(job.scheduler)->find_script(), "environ", env);
}

static const char *first_set(const char *a, const char *b, const char *fallback)
{
    return a && *a ? a : b && *b ? b : fallback;
}

static void set_if_missing(struct strv *env, const char *name, const char *value)
{
    if (!strv_get(env->v, name))
        strv_set(env, name, value);
}

static void load_recipe(struct task_context *a)
{
    struct job job;

    strv_add_all(&a->task.env, a->env.v);
    if (job_from_environment(&job) && scheduler_start(job.scheduler)->amend_recipe)
        scheduler_start(job.scheduler)->amend_recipe(&a->task);
}

void task_context_load(struct task_context *a, bool master)
{
    const struct passwd *user = getpwuid(getuid());

    *a = (struct task_context){0};
    if (master)
        read_script_environment(&a->env);
    if (!a->env.count)
        strv_add_all(&a->env, environ);
    a->home = xstrdup(first_set(strv_get(a->env.v, "HOME"), user ? user->pw_dir : NULL, "/"));
    a->shell = xstrdup(first_set(user ? user->pw_shell : NULL, getenv("SHELL"), "/bin/sh"));
    set_if_missing(&a->env, "HOME", a->home);
    set_if_missing(&a->env, "SHELL", a->shell);
    if (user) {
        set_if_missing(&a->env, "USER", user->pw_name);
        set_if_missing(&a->env, "LOGNAME", user->pw_name);
        a->user = xstrdup(user->pw_name);
    }
    task_env_of_login(a, &a->login_env, &a->system_env);
    load_recipe(a);
}

static void add_place(const struct node *n, struct strv *env)
{
    strv_set(env, "QTETHER_HOST", n->host);
    if (job_is_local(&n->job)) {
        char *value = job_local_value(&n->job);

        strv_set(env, JOB_LOCAL_VARIABLE, value);
        free(value);
    }
}

void task_context_join(struct task_context *a, const struct node *n)
{
    struct endpoints own;

    net_own_endpoints(&own, 0, "");
    a->address = xstrdup(own.count ? net_address_text(own.at).s : "127.0.0.1");
    add_place(n, &a->env);
    add_place(n, &a->task.env);
    add_place(n, &a->login_env);
}

void task_context_free(struct task_context *a)
{
    free(a->home);
    free(a->shell);
    free(a->user);
    free(a->address);
    free(a->task.starter);
    strv_free(&a->env);
    strv_free(&a->login_env);
    strv_free(&a->system_env);
    strv_free(&a->task.env);
    strv_free(&a->task.before_starter);
}

/* Our agent came through the same starter, so the keeper can be reached behind it. */
static void add_own_shell(const struct task_context *a, const qt_launch *launch, struct strv *argv)
{
    struct strv words = {0};

    strv_unpack(&words, launch->argv.qt_words_val, launch->argv.qt_words_len);
    strv_add_all(argv, (char *[]){PATH_KEEPER, "shell", NULL});
    shell_encode(argv, a->shell);
    for (size_t i = 0; i < words.count; i++)
        shell_encode(argv, words.v[i]);
    strv_free(&words);
}

const char *task_context_command(const struct task_context *a, const qt_launch *launch,
                                 struct strv *env, struct strv *argv)
{
    const char *variable = gridengine_launcher.wrapper_variable;
    const char *wrapper = first_set(strv_get(env->v, variable), a->task.starter, NULL);
    bool by_starter = wrapper == a->task.starter;
    bool wrapped = wrapper && launch->flags & QT_LAUNCH_WRAPPED;
    struct strv words = {0};
    struct buf joined = {0};

    if (wrapped) {
        strv_add(argv, wrapper);
        strv_unset(env, variable);
    }
    if (wrapped && by_starter && launch->flags & QT_LAUNCH_OWN_SHELL) {
        add_own_shell(a, launch, argv);
        return NULL;
    }
    if (wrapped || !(launch->flags & QT_LAUNCH_SHELL)) {
        strv_unpack(argv, launch->argv.qt_words_val, launch->argv.qt_words_len);
        return NULL;
    }
    strv_unpack(&words, launch->argv.qt_words_val, launch->argv.qt_words_len);
    for (size_t i = 0; i < words.count; i++)
        buf_printf(&joined, "%s%s", i ? " " : "", words.v[i]);
    if (words.count)
        shell_command(argv, basename(a->shell), buf_str(&joined));
    else /* it reads its input, as with ssh */
        strv_add(argv, basename(a->shell));
    strv_free(&words);
    buf_free(&joined);
    return a->shell;
}
