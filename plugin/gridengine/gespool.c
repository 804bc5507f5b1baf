#include "plugin/gridengine/gespool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/proc.h"
#include "lib/util/text.h"

#define JOBS "/active_jobs/"

enum {
    SPOOL_FILE_MAX = 16 << 20
};

char *gespool_path(const char *file)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");

    return spool ? xasprintf("%s/%s", spool, file) : NULL;
}

static bool read_text(const char *file, struct buf *text)
{
    char *path = gespool_path(file);
    struct error err;
    bool found = path && io_read_file(path, SPOOL_FILE_MAX, text, &err) == 0;

    free(path);
    return found;
}

bool gespool_has(const char *file)
{
    char *path = gespool_path(file);
    bool found = path && access(path, F_OK) == 0;

    free(path);
    return found;
}

unsigned gespool_number(const char *file)
{
    struct buf text = {0};
    uint64_t number = 0;
    const char *line = read_text(file, &text) ? text_take_line(&text) : NULL;
    bool found = line && text_uint(line, UINT32_MAX, &number);

    buf_free(&text);
    return found ? (unsigned)number : 0;
}

/* execd writes a variable's newline as \n, and its backslash twice. */
static void unescape(char *line)
{
    char *to = line;

    for (const char *from = line; *from; from++) {
        if (*from == '\\' && (from[1] == 'n' || from[1] == '\\'))
            *to++ = *++from == 'n' ? '\n' : '\\';
        else
            *to++ = *from;
    }
    *to = '\0';
}

bool gespool_read(const char *file, struct strv *lines)
{
    struct buf text = {0};
    bool found = read_text(file, &text);
    bool escaped = !strcmp(file, "environment");

    for (char *line; found && (line = text_take_line(&text));) {
        if (escaped)
            unescape(line);
        strv_add(lines, line);
    }
    buf_free(&text);
    return found;
}

char *gespool_starter_method(void)
{
    char *method = gespool_setting("starter_method");

    if (method && *method && strcasecmp(method, "none") != 0)
        return method;
    free(method);
    return NULL;
}

bool gespool_starter_environment(struct strv *env)
{
    if (!gespool_read("environment", env))
        return false;
    strv_unset(env, "QRSH_COMMAND");
    strv_unset(env, "QRSH_WRAPPER");
    strv_set(env, "SGE_STARTER_SHELL_PATH", "");
    strv_set(env, "SGE_STARTER_SHELL_START_MODE", "unix_behavior");
    strv_set(env, "SGE_STARTER_USE_LOGIN_SHELL", "false");
    return true;
}

char *gespool_neutral_wrapper(void)
{
    struct strv env = {0};
    bool needed = getenv("QRSH_WRAPPER") ||
                  (gespool_read("environment", &env) && strv_get(env.v, "QRSH_WRAPPER"));
    char *starter = needed ? gespool_starter_method() : NULL;

    strv_free(&env);
    return needed && !starter ? xstrdup("/usr/bin/env") : starter;
}

char *gespool_setting(const char *key)
{
    struct strv config = {0};
    const char *value = gespool_read("config", &config) ? strv_get(config.v, key) : NULL;
    char *copy = value ? xstrdup(value) : NULL;

    strv_free(&config);
    return copy;
}

static bool is_in_own_scope(void)
{
    char *scope = gespool_setting("systemd_scope");
    char *ending = scope ? xasprintf("/%s\n", scope) : NULL;
    struct buf groups = {0};
    bool inside =
        ending && proc_read(getpid(), "cgroup", &groups) && strstr(buf_str(&groups), ending);

    buf_free(&groups);
    free(ending);
    free(scope);
    return inside;
}

bool gespool_has_marked_us(void)
{
    gid_t group = gespool_number("addgrpid");

    return group ? group == getegid() || group_member(group) : is_in_own_scope();
}

bool gespool_job_has_one_unit(void)
{
    char *value = gespool_setting("use_systemd");
    bool one = value && !strcmp(value, "yes");

    free(value);
    return one;
}

bool gespool_job(uint64_t *job, uint64_t *task)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *jobs = spool ? strstr(spool, JOBS) : NULL;

    if (!jobs)
        return false;
    jobs += strlen(JOBS);

    char *name = xstrndup(jobs, strcspn(jobs, "/"));
    char *rest = name;
    bool found =
        text_uint(strsep(&rest, "."), UINT32_MAX, job) && rest && text_uint(rest, UINT32_MAX, task);

    free(name);
    return found;
}

/* A task's directory is inside the job's: active_jobs/42.1/1.n2 */
bool gespool_is_of_task(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *jobs = spool ? strstr(spool, JOBS) : NULL;
    const char *below = jobs ? strchr(jobs + strlen(JOBS), '/') : NULL;

    return below && below[1];
}

bool gespool_script_has_ended(void)
{
    pid_t script = (pid_t)gespool_number("job_pid");
    struct proc_state state;

    return gespool_has("usage") || gespool_is_gone() ||
           (script && !(proc_state(script, &state) && proc_alive(&state)));
}

bool gespool_was_sent_kill(void)
{
    struct buf trace = {0};
    bool sent = read_text("trace", &trace) && strstr(buf_str(&trace), ": queued signal KILL\n");

    buf_free(&trace);
    return sent;
}

bool gespool_has_stop_hook(void)
{
    char *stop = gespool_setting("pe_stop");
    bool found = stop && strstr(stop, basename(PATH_PE_HOOK));

    free(stop);
    return found;
}

bool gespool_is_gone(void)
{
    const char *spool = getenv("SGE_JOB_SPOOL_DIR");
    const char *jobs = spool ? strstr(spool, JOBS) : NULL;

    if (!jobs || access(spool, F_OK) == 0 || errno != ENOENT)
        return false;

    char *above = xstrndup(spool, (size_t)(jobs - spool) + strlen(JOBS));
    bool in_sight = access(above, F_OK) == 0;

    free(above);
    return in_sight;
}
