/* Trying the rsh pair on each host. Only a job can tell whether a host has our programs and a
 * munged with the site's key, so each gets an immediate one: qrsh ... qtether doctor --here. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/paths.h"
#include "plugin/gridengine/admin/ge_doctor.h"

enum {
    JOBS_AT_ONCE = 64,
    JOB_TIME_MS = 45000 /* three of the scheduler's usual intervals */
};

struct pair_jobs {
    struct question questions[JOBS_AT_ONCE];
    struct strv argv[JOBS_AT_ONCE];
    struct strv env;
    size_t count;
};

static void add_job(struct pair_jobs *jobs, const char *name, const char *host)
{
    struct strv *argv = &jobs->argv[jobs->count];

    gecell_command("qrsh", argv, jobs->count ? NULL : &jobs->env);
    strv_split(argv, "-now y -nostdin -noshell -wd / -N", " ");
    strv_add(argv, name);
    strv_add(argv, "-l");
    strv_addf(argv, "h_rt=0:02:00%s%s", host ? ",hostname=" : "", host ? host : "");
    strv_add(argv, PATH_QTETHER);
    strv_split(argv, "doctor --json --here", " ");
    jobs->questions[jobs->count++] = (struct question){.argv = argv->v, .env = jobs->env.v};
}

/* A HOST of NULL is any that has room. An interrupt waits, so that no job is left behind. */
static void run_jobs(struct pair_jobs *jobs, char *const *hosts, size_t count)
{
    char *name = xasprintf("qtether-doctor-%d", (int)getpid());
    struct error ignored;
    sigset_t held;
    sigset_t saved;
    bool late = false;

    *jobs = (struct pair_jobs){0};
    for (size_t i = 0; i < count; i++)
        add_job(jobs, name, hosts[i]);
    sigfillset(&held);
    sigprocmask(SIG_BLOCK, &held, &saved);
    ask_all(jobs->questions, count, clock_ms() + JOB_TIME_MS, &ignored);
    for (size_t i = 0; i < count; i++)
        late |= jobs->questions[i].late;
    if (late)
        gecell_ask((const char *[]){"qdel", name, NULL}, ask_deadline(), NULL, &ignored);
    sigprocmask(SIG_SETMASK, &saved, NULL);
    free(name);
}

static void free_jobs(struct pair_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++) {
        question_free(&jobs->questions[i]);
        strv_free(&jobs->argv[i]);
    }
    strv_free(&jobs->env);
}

/* qrsh exits 1 for a job that it could not have run, and so does doctor when it has findings. */
static bool was_started(const struct question *q)
{
    return q->out.len || (q->status != 1 && q->status != ASK_NO_STATUS);
}

static const char *first_words(struct question *q)
{
    char *words = buf_str(&q->err);

    words += strspn(words, "\r\n");
    words[strcspn(words, "\r\n")] = '\0';
    return q->late ? "no answer in time" : words;
}

static void not_tried(struct exam *exam, const char *host, struct question *q)
{
    json_put_text(findings_add(exam->findings, LEVEL_WARNING, "rsh-pair", host,
                               "was not tried, since no job could start at once: %s",
                               first_words(q)),
                  "fix", "run this as a user when the host has a free slot, or use --job HOST");
}

static void judge(struct exam *exam, const char *host, struct question *q)
{
    if (!was_started(q))
        not_tried(exam, host, q);
    else if (findings_merge(exam->findings, buf_str(&q->out), host))
        findings_add(exam->findings, LEVEL_OK, "rsh-pair", host, "ran a command");
    else
        json_put_text(findings_add(exam->findings, LEVEL_FAILURE, "rsh-pair", host,
                                   "ran no command (status %d): %s", q->status, first_words(q)),
                      "fix", "see that qtether is there and munged runs, with the site's key");
}

void gridengine_try_pair(struct exam *exam, const struct strv *hosts)
{
    struct pair_jobs jobs;

    fputs("qtether: waiting for a short job on each host, to try the rsh pair\n", stderr);

    /* A job that Grid Engine cannot start, as for a user whom the hosts do not know, puts its queue
     * in error. One job shows that before every host gets one. */
    run_jobs(&jobs, (char *[]){hosts->count == 1 ? hosts->v[0] : NULL}, 1);

    bool go_on = hosts->count > 1 && was_started(jobs.questions);
    for (size_t i = 0; !go_on && i < hosts->count; i++)
        judge(exam, hosts->v[i], jobs.questions);
    free_jobs(&jobs);
    for (size_t first = 0; go_on && first < hosts->count; first += JOBS_AT_ONCE) {
        run_jobs(&jobs, hosts->v + first, MIN(hosts->count - first, JOBS_AT_ONCE));
        for (size_t i = 0; i < jobs.count; i++)
            judge(exam, hosts->v[first + i], &jobs.questions[i]);
        free_jobs(&jobs);
    }
}

void gridengine_check_pair(struct exam *exam, const struct geobject *global)
{
    struct error err;

    if (transport_of(geobject_get(global, "rsh_daemon")) == TRANSPORT_PAIR &&
        gecell_shields_rsh_daemon(ask_deadline(), &err) < 0)
        json_put_text(
            findings_add(exam->findings, LEVEL_FAILURE, "first-hop", NULL, "%s", err.text), "fix",
            "qtether uninstall gridengine --rsh, and use builtin");
}
