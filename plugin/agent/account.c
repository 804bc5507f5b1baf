#include "plugin/agent/account.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/paths.h"
#include "lib/base/proc.h"
#include "lib/base/shell.h"
#include "plugin/agent/scheduler.h"

static const char *const host_variables[] = {
    "HOST",
    "HOSTNAME",
    "TMPDIR",
    "TMP",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_ID",
    "QTETHER_HOST",
    JOB_LOCAL_VARIABLE,
    NULL,
};

static const char *const device_lists[] = {
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    NULL,
};

static void read_script_environment(struct strv *env)
{
    struct job job;
    struct buf packed = {0};

    if (!job_from_environment(&job) || !job.may_lead)
        return;

    pid_t script = scheduler_of(job.scheduler)->find_script();
    if (script > 0 && proc_read(script, "environ", &packed) && packed.len)
        strv_unpack(env, packed.data, packed.len);
    buf_free(&packed);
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

void account_load(struct account *a, bool master)
{
    const struct passwd *user = getpwuid(getuid());

    *a = (struct account){0};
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
    }
}

void account_join(struct account *a, const struct node *n)
{
    strv_set(&a->env, "QTETHER_HOST", n->host);
    if (n->job.scheduler == SCHEDULER_LOCAL) {
        char *value = job_local_value(&n->job);

        strv_set(&a->env, JOB_LOCAL_VARIABLE, value);
        free(value);
    }
}

void account_free(struct account *a)
{
    free(a->home);
    free(a->shell);
    strv_free(&a->env);
}

void account_command(const struct account *a, const qt_launch *launch, struct strv *argv)
{
    struct strv words = {0};
    struct buf joined = {0};

    if (!(launch->flags & QT_LAUNCH_SHELL)) {
        strv_unpack(argv, launch->argv.qt_words_val, launch->argv.qt_words_len);
        return;
    }
    strv_unpack(&words, launch->argv.qt_words_val, launch->argv.qt_words_len);
    for (size_t i = 0; i < words.count; i++)
        buf_printf(&joined, "%s%s", i ? " " : "", words.v[i]);
    if (words.count)
        shell_command(argv, a->shell, buf_str(&joined));
    else /* it reads its input, as with ssh */
        strv_add(argv, a->shell);
    strv_free(&words);
    buf_free(&joined);
}

static bool is_listed(const char *entry, size_t name_len, const char *const *names)
{
    for (; names && *names; names++) {
        size_t len = strcspn(*names, "*");

        if (((*names)[len] ? name_len >= len : name_len == len) && !strncmp(entry, *names, len))
            return true;
    }
    return false;
}

bool account_is_device_list(const char *entry)
{
    return is_listed(entry, strcspn(entry, "="), device_lists);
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

/* So that a task's own launches come back to us, also where a login shell has reset the PATH. */
static void add_shims(struct strv *env)
{
    const char *path = first_set(strv_get(env->v, "PATH"), NULL, "/usr/local/bin:/usr/bin:/bin");

    if (!strstr(path, PATH_SHIMS)) {
        char *longer = xasprintf("%s:%s", PATH_SHIMS, path);

        strv_set(env, "PATH", longer);
        free(longer);
    }
}

void account_environment(const struct account *a, const struct node *n, unsigned origin,
                         const qt_launch *launch, struct strv *env)
{
    const char *const *scheduler_variables = scheduler_of(n->job.scheduler)->host_variables;
    bool same_host = n->job.scheduler == SCHEDULER_LOCAL || MAX(origin, QT_MASTER) == n->id;
    struct strv sent = {0};

    strv_unpack(&sent, launch->environment.qt_words_val, launch->environment.qt_words_len);
    for (size_t i = 0; i < sent.count; i++) {
        size_t len = strcspn(sent.v[i], "=");

        if (!is_listed(sent.v[i], len, host_variables) &&
            !is_listed(sent.v[i], len, scheduler_variables) &&
            (same_host || !account_is_device_list(sent.v[i])))
            strv_add(env, sent.v[i]);
    }
    strv_free(&sent);

    size_t forwarded = env->count;
    if (forwarded)
        qsort(env->v, forwarded, sizeof *env->v, compare_names);
    for (size_t i = 0; i < a->env.count; i++)
        if (!forwarded || !bsearch(&a->env.v[i], env->v, forwarded, sizeof *env->v, compare_names))
            strv_add(env, a->env.v[i]);
    strv_set(env, "PWD", *launch->cwd == '/' ? launch->cwd : a->home);
    add_shims(env);
}
