#include "plugin/pbs/start/tm.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/strv.h"
#include "plugin/pbs/pbs_flavour.h"
#include "plugin/pbs/pbs_query.h"

/* The task manager's interface, which OpenPBS, PBS Professional and Torque share. */
struct calls {
    int (*init)(void *unused, void *roots);
    int (*finalize)(void);
    int (*poll)(int event, int *result, int wait, int *error);
    int (*spawn)(int argc, char **argv, char **env, int node, unsigned *task, int *event);
    int (*obit)(unsigned task, int *status, int *event);
    int (*rescinfo)(int node, char *text, int size, int *event);
    int (*publish)(const char *name, const void *data, int len, int *event);
    int (*subscribe)(unsigned task, const char *name, void *data, int size, int *len, int *event);
};

struct task_manager {
    const struct pbs_flavour *flavour;
    struct calls call;
    char path[4096];
    long roots[16]; /* struct tm_roots, of which nothing is needed */
    bool connected;
    unsigned task;
    int obit_event, obit_error, status;
    _Atomic bool ended;
    pthread_t listener; /* for the end, where no other call would bring it */
    bool listening;
};

static void list_candidates(const char *name, struct strv *paths)
{
    char *prefix = pbs_prefix();

    if (prefix) {
        strv_addf(paths, "%s/lib/%s", prefix, name);
        strv_addf(paths, "%s/lib64/%s", prefix, name);
        strv_addf(paths, "%s/lib/%.*s", prefix, (int)(strrchr(name, '.') - name), name);
    }
    strv_add(paths, name);
    free(prefix);
}

static bool find_calls(void *library, struct calls *c)
{
    return (c->init = dlsym(library, "tm_init")) && (c->finalize = dlsym(library, "tm_finalize")) &&
           (c->poll = dlsym(library, "tm_poll")) && (c->spawn = dlsym(library, "tm_spawn")) &&
           (c->obit = dlsym(library, "tm_obit")) && (c->publish = dlsym(library, "tm_publish")) &&
           (c->rescinfo = dlsym(library, "tm_rescinfo")) &&
           (c->subscribe = dlsym(library, "tm_subscribe"));
}

/* Adds PATH to TRIED if it will not do, with the loader's reason if the file is there. */
static bool try_library(struct task_manager *tm, const char *path, struct buf *tried)
{
    void *library = dlopen(path, RTLD_LAZY);

    if (library && find_calls(library, &tm->call)) {
        tm->flavour = pbs_flavour_of_library(library, dlsym);
        return true;
    }

    const char *why = dlerror();
    buf_printf(tried, "%s%s", tried->len ? ", " : "", path);
    if (why && (library || (strchr(path, '/') && access(path, F_OK) == 0)))
        buf_printf(tried, " (%s)", why);
    return false;
}

struct task_manager *tm_load(struct error *err)
{
    struct strv paths = {0};
    struct buf tried = {0};
    struct task_manager *tm = xcalloc(1, sizeof *tm);

    tm->flavour = getenv("PBS_JOBID") ? pbs_flavour_of_job() : pbs_flavour_of_commands();
    list_candidates(tm->flavour->library, &paths);
    for (size_t i = 0; i < paths.count && !*tm->path; i++)
        if (try_library(tm, paths.v[i], &tried))
            snprintf(tm->path, sizeof tm->path, "%s", paths.v[i]);
    if (!*tm->path) {
        error_set(err, "PBS's task manager library was not found; tried %s", buf_str(&tried));
        free(tm);
        tm = NULL;
    }
    buf_free(&tried);
    strv_free(&paths);
    return tm;
}

bool tm_carries_posts(const struct task_manager *tm)
{
    return tm->flavour->not_published != 0;
}

const char *tm_library_path(const struct task_manager *tm)
{
    return tm->path;
}

int tm_connect(struct task_manager *tm)
{
    if (tm->connected)
        tm->call.finalize();
    tm->connected = true;
    return tm->call.init(NULL, tm->roots);
}

/* Another host's error comes in ERROR while the call itself succeeds. A call that was to wait and
 * brings no event has met the end of the connection. */
static int await_event(struct task_manager *tm, int wanted)
{
    for (;;) {
        int event = 0;
        int error = 0;
        int result = tm->call.poll(0, &event, 1, &error);

        if (result != 0 || event <= 0)
            return result ? result : TM_ERROR_NOT_CONNECTED;
        if (event == tm->obit_event) {
            tm->obit_error = error;
            tm->ended = true;
        }
        if (event == wanted)
            return error;
    }
}

int tm_resources(struct task_manager *tm, unsigned node_id, char *text, size_t size)
{
    int event;

    memset(text, 0, size);

    int result = tm->call.rescinfo((int)node_id, text, (int)size - 1, &event);
    return result ? result : await_event(tm, event);
}

int tm_start_task(struct task_manager *tm, unsigned node_id, char **argv)
{
    char *no_variables[] = {NULL};
    int argc = 0;
    int event;

    while (argv[argc])
        argc++;

    int result = tm->call.spawn(argc, argv, no_variables, (int)node_id, &tm->task, &event);
    return result ? result : await_event(tm, event);
}

static void *listen_for_end(void *arg)
{
    struct task_manager *tm = arg;

    tm->obit_error = await_event(tm, tm->obit_event);
    tm->ended = true;
    return NULL;
}

int tm_watch_task(struct task_manager *tm)
{
    int result = tm->call.obit(tm->task, &tm->status, &tm->obit_event);

    tm->listening = result == 0 && !tm_carries_posts(tm) &&
                    pthread_create(&tm->listener, NULL, listen_for_end, tm) == 0;
    return result;
}

bool tm_task_ended(const struct task_manager *tm)
{
    return tm->ended;
}

int tm_await_task(struct task_manager *tm, int *status)
{
    if (tm->listening)
        pthread_join(tm->listener, NULL);
    tm->listening = false;

    int result = tm->ended ? tm->obit_error : await_event(tm, tm->obit_event);

    *status = tm->status;
    return result;
}

int tm_post(struct task_manager *tm, const char *name, const char *text)
{
    int event;
    int result = tm->call.publish(name, text, (int)strlen(text) + 1, &event);

    return result ? result : await_event(tm, event);
}

int tm_fetch(struct task_manager *tm, const char *name, char *text, size_t size, bool *found)
{
    int len = 0;
    int event;

    memset(text, 0, size);

    int result = tm->call.subscribe(tm->task, name, text, (int)size - 1, &len, &event);
    if (result == 0)
        result = await_event(tm, event);
    *found = result == 0;
    return result == tm->flavour->not_published || result == TM_ERROR_NOT_FOUND ? 0 : result;
}
