#include "launch/request.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/common/given.h"

enum {
    DAEMON_UMASK = 022, /* of sshd and of Grid Engine's shepherd */
    FIRST_PORT = 32768,
    PORTS = 28000
};

/* NAME=VALUE, or NAME for our own value. */
static void add_named(const struct strv *named, struct strv *env)
{
    for (size_t i = 0; i < named->count; i++) {
        const char *word = named->v[i];
        size_t len = strcspn(word, "=");
        char *name = xstrndup(word, len);
        const char *value = word[len] ? word + len + 1 : getenv(name);

        strv_set(env, name, value ? value : "");
        free(name);
    }
}

/* What is named outright arrives, whatever its value. */
static void pack_for_task(const struct call *call, const struct job *job, bool export_all,
                          struct launch *l)
{
    const char *wrapper = getenv(gridengine_launcher.wrapper_variable);
    struct strv named = {0};

    add_named(&call->variables, &named);
    if (wrapper)
        strv_set(&named, gridengine_launcher.wrapper_variable, wrapper);
    for (char **entry = environ; export_all && *entry; entry++) {
        char *name = xstrndup(*entry, strcspn(*entry, "="));

        if (!strv_get(named.v, name))
            buf_add_word(&l->environment, *entry);
        free(name);
    }
    given_sort(job, &l->environment, &l->unchanged);
    if (named.count)
        strv_pack(named.v, &l->environment);
    strv_free(&named);
}

static void add_matching(const struct strv *patterns, struct strv *env)
{
    for (char **entry = environ; *entry; entry++) {
        size_t len = strcspn(*entry, "=");
        char *name = xstrndup(*entry, len);

        for (size_t i = 0; (*entry)[len] && i < patterns->count; i++)
            if (!fnmatch(patterns->v[i], name, 0))
                strv_set(env, name, *entry + len + 1);
        free(name);
    }
}

static void pack_for_login(const struct call *call, const char *address, struct launch *l)
{
    struct strv env = {0};

    add_matching(&call->patterns, &env);
    add_named(&call->variables, &env);
    for (char **entry = environ; *entry; entry++)
        if (text_starts_with(*entry, gridengine_launcher.caller_prefix))
            strv_add(&env, *entry);
    strv_addf(&env, "SSH_CLIENT=%s %d 22", *address ? address : "127.0.0.1",
              FIRST_PORT + getpid() % PORTS);
    strv_pack(env.v, &l->environment);
    strv_free(&env);
}

/* Returns NULL with errno if the caller's directory is needed and gone. */
static char *absolute_directory(const char *directory)
{
    if (*directory == '/')
        return xstrdup(directory);

    char *here = getcwd(NULL, 0);

    if (!here || !strcmp(directory, "."))
        return here;

    char *path = xasprintf("%s/%s", here, directory);

    free(here);
    return path;
}

static void describe_setting(const struct call *call, struct client *c,
                             const struct resolved_host *place, struct launch *l)
{
    const struct job *job = client_job(c);
    const struct scheduler_detect *s = scheduler_detect(job->scheduler);

    l->umask = s->tasks_inherit_no_umask || l->manner == MANNER_SSH ? DAEMON_UMASK : io_umask();
    if (l->manner == MANNER_SSH) {
        l->flags |= QT_LAUNCH_AS_LOGIN;
        pack_for_login(call, place->own_address, l);
        return;
    }
    l->flags |= QT_LAUNCH_AS_TASK;
    /* A launcher passes the starter's variables on without us too, and so does an MPI. */
    if (l->manner == MANNER_OWN && call->export_all && !call->no_x11)
        given_learn(job);
    pack_for_task(call, job, call->export_all, l);
    if (s->describe_caller)
        s->describe_caller(client_host(c), &l->variables);
    if (l->manner == MANNER_QRSH) {
        l->flags |= QT_LAUNCH_WRAPPED | (call->own_shell ? QT_LAUNCH_OWN_SHELL : 0);
        l->cwd = l->cwd ? l->cwd : getenv(gridengine_launcher.directory_variable);
    }
}

int request_run(enum manner manner, const struct call *call, struct client *c,
                const struct resolved_host *place, struct launch_session *session)
{
    char *directory = call->directory ? absolute_directory(call->directory) : NULL;
    struct launch l = {
        .manner = manner,
        .words = call->words,
        .flags = (call->no_shell ? 0 : QT_LAUNCH_SHELL) | (directory ? 0 : QT_LAUNCH_CWD_MAYBE),
        .cwd = directory,
        .no_input = call->no_input,
        .session = session,
    };
    struct error err;

    if (call->directory && !directory) {
        error_sys(&err, errno, "find the current directory");
        error_print(&err);
        client_close(c);
        return EXIT_SHIM;
    }
    describe_setting(call, c, place, &l);

    int status = launch_run(c, place->node, &l);
    buf_free(&l.environment);
    buf_free(&l.unchanged);
    buf_free(&l.variables);
    free(directory);
    return status;
}
