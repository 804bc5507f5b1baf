/* The way from this host to each execd. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/common/doctor_probes.h"
#include "plugin/gridengine/admin/ge_doctor.h"
#include "plugin/gridengine/start/execd.h"
#include "plugin/gridengine/start/execd_probe.h"

enum {
    SKEW_WARNING_S = 10,
    SKEW_FAILURE_S = 300 /* the life of a MUNGE credential */
};

/* Grid Engine's gethostname knows host_aliases. It is in utilbin/ARCH, as qconf is in bin/ARCH. */
static void ask_own_name(struct buf *name)
{
    struct strv qconf = {0};
    struct strv env = {0};
    struct error ignored;

    gecell_command("qconf", &qconf, &env);
    char *last = strrchr(qconf.v[0], '/');

    if (last) {
        *last = '\0';
        char *program = xasprintf("%s/utilbin/%s/gethostname", strv_get(env.v, "SGE_ROOT"),
                                  basename(qconf.v[0]));

        if (ask((char *[]){program, "-aname", NULL}, env.v, ask_deadline(), name, &ignored) < 0)
            buf_free(name);
        free(program);
    }
    strv_free(&qconf);
    strv_free(&env);
}

static char *own_name(void)
{
    struct buf said = {0};
    char plain[HOST_NAME_MAX + 1] = "";

    ask_own_name(&said);
    gethostname(plain, sizeof plain - 1);
    char *name = said.len ? xstrndup(said.data, strcspn(buf_str(&said), " \r\n")) : xstrdup(plain);

    buf_free(&said);
    return name;
}

/* qping gives when execd started and for how long it has run, both by execd's own clock. The
 * first is in seconds, which have 32 bits, or else in microseconds. */
static bool clock_in(const char *answer, long long *seconds)
{
    const char *start = strstr(answer, "start time:");
    const char *run = strstr(answer, "run time [s]:");

    start = start ? strchr(start, '(') : NULL;
    if (!start || !run)
        return false;
    unsigned long long started = strtoull(start + 1, NULL, 10);

    *seconds = (long long)(started > UINT32_MAX ? started / 1000000 : started) +
               (uint32_t)strtoul(strchr(run, ':') + 1, NULL, 10);
    return true;
}

static void judge_clock(struct exam *exam, const char *host, const char *answer, time_t before,
                        time_t after)
{
    long long theirs;

    if (!clock_in(answer, &theirs)) {
        findings_add(exam->findings, LEVEL_NOTE, "clock", host,
                     "was not checked: qping gave no time");
        return;
    }
    long long skew = theirs - MIN(MAX(theirs, before), after);

    if (llabs(skew) <= SKEW_WARNING_S) {
        findings_add(exam->findings, LEVEL_OK, "clock", host, "is within %d s of this host's",
                     SKEW_WARNING_S);
        return;
    }
    json_t *finding =
        findings_add(exam->findings, llabs(skew) < SKEW_FAILURE_S ? LEVEL_WARNING : LEVEL_FAILURE,
                     "clock", host, "is %lld s %s this host's; MUNGE refuses credentials at %d s",
                     llabs(skew), skew > 0 ? "ahead of" : "behind", SKEW_FAILURE_S);

    json_put_text(finding, "fix", "see that both hosts keep time by NTP");
}

static void check_clocks(struct exam *exam, char *const *hosts, size_t count, unsigned port)
{
    struct question questions[ASKS_AT_ONCE] = {0};
    struct strv argv[ASKS_AT_ONCE] = {0};
    struct strv env = {0};
    struct error ignored;
    time_t before = time(NULL);

    for (size_t i = 0; i < count; i++) {
        gecell_command("qping", &argv[i], i ? NULL : &env);
        strv_add_all(&argv[i], (char *[]){"-info", hosts[i], NULL});
        strv_addf(&argv[i], "%u", port);
        strv_add_all(&argv[i], (char *[]){"execd", "1", NULL});
        questions[i] = (struct question){.argv = argv[i].v, .env = env.v};
    }
    ask_all(questions, count, ask_deadline(), &ignored);
    for (size_t i = 0; i < count; i++) {
        judge_clock(exam, hosts[i], buf_str(&questions[i].out), before, time(NULL));
        question_free(&questions[i]);
        strv_free(&argv[i]);
    }
    strv_free(&env);
}

void gridengine_check_hosts(struct exam *exam, struct strv *reached)
{
    char *from = own_name();
    unsigned security = gecell_security();
    bool greets = !(security & GE_SECURITY_OPAQUE);
    struct probe_plan plan = {.from = from,
                              .daemon = "execd",
                              .port = execd_port(),
                              .start = execd_probe_start,
                              .depth = greets ? PROBE_FULL_SIZE : PROBE_TCP,
                              .tls = security & GE_SECURITY_TLS};
    struct strv hosts = {0};

    strv_add_all(&hosts, exam->hosts.v);
    doctor_probe(exam, &plan, &hosts, "daemon",
                 greets ? "execd answers, agrees on both names and gets full-sized packets"
                        : "execd's port is open, which is all that this security_mode lets us see");
    for (size_t i = 0; i < hosts.count; i += ASKS_AT_ONCE)
        check_clocks(exam, hosts.v + i, MIN(hosts.count - i, ASKS_AT_ONCE), plan.port);
    plan.depth = MIN(plan.depth, PROBE_HANDSHAKE);
    if (exam->burst)
        doctor_burst(exam, &plan, &hosts);
    strv_add_all(reached, hosts.v);
    strv_free(&hosts);
    free(from);
}
