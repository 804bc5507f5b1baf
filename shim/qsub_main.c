/* The qsub shim. It writes only to stderr, and ends by becoming the real qsub, so whoever reads
 * that program's output or exit status notices nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/common/qsub.h"
#include "plugin/pbs/torque.h"
#include "plugin/scheduler.h"
#include "shim/real.h"

#define CHECK_VARIABLE "QTETHER_QSUB_CHECK"

enum {
    EXIT_REFUSED = 1
}; /* as from a qsub whose scheduler says no */

static void say(const char *kind, char *text)
{
    text_make_printable(text, strlen(text));
    fprintf(stderr, "qtether: %s: %s\n", kind, text);
}

/* NULL leaves the call as it is. Only a user who asked for us BY_NAME is told why. */
static const struct qsub_dialect *choose_dialect(bool by_name)
{
    /* Grid Engine's is last: it takes whatever the others do not know. */
    static const struct qsub_dialect *const dialects[] = {&pbs_dialect, &gridengine_dialect};
    const struct qsub_dialect *chosen = NULL;
    char *real = real_find("qsub");
    bool torque = real && pbs_dialect.owns(real) && torque_owns_command(real);

    if (torque && by_name)
        say("warning", (char[]){TORQUE_UNSUPPORTED "; the job is submitted as it is"});
    for (size_t i = 0; real && !torque && !chosen && i < COUNT_OF(dialects); i++)
        if (dialects[i]->owns(real))
            chosen = dialects[i];
    free(real);
    return chosen;
}

/* A mistake here must not stop a job, and may hide that refusals were turned off. */
static void load_settings(struct settings *settings, const char *pe)
{
    const char *mode = getenv(CHECK_VARIABLE);
    struct error err;
    bool sound = true;

    if (settings_load(settings, pe, &err) < 0) {
        say("warning", err.text);
        sound = false;
    }
    if (mode && *mode && settings_set(settings, "qsub.check", mode, &err) < 0) {
        error_prefix(&err, CHECK_VARIABLE);
        say("warning", err.text);
        sound = false;
    }
    if (!sound && settings->qsub_check == QSUB_CHECK_REFUSE)
        settings->qsub_check = QSUB_CHECK_WARN;
}

/* Returns whether the job may go. */
static bool examine(const struct qsub_dialect *dialect, void *request, struct submission *s)
{
    struct settings settings;
    struct error err;

    if (!s->parallel && !submission_text_is_foreign(s))
        return true;
    load_settings(&settings, s->pe);
    if (settings.qsub_check == QSUB_CHECK_OFF)
        return true;
    if (s->parallel &&
        dialect->check(request, s, &settings, clock_ms() + settings.qsub_timeout, &err) < 0) {
        strv_free(&s->refusals);
        s->crlf_is_fatal = false;
        strv_addf(&s->warnings, "the request was not checked: %s", err.text);
    }
    submission_check_text(s);

    bool refused = s->refusals.count && settings.qsub_check == QSUB_CHECK_REFUSE;
    for (size_t i = 0; i < s->warnings.count; i++)
        say("warning", s->warnings.v[i]);
    for (size_t i = 0; i < s->refusals.count; i++)
        say(refused ? "refused" : "warning", s->refusals.v[i]);
    if (refused)
        fputs("qtether: the job was not submitted; " CHECK_VARIABLE "=warn submits it even so\n",
              stderr);
    return !refused;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_USAGE;
    if (scheduler_caller_role() != CALLER_ORDINARY)
        return real_exec("qsub", argv);
    io_reserve_stdio();

    const struct qsub_dialect *dialect = choose_dialect(!strcmp(argv[0], "qtether qsub"));
    struct submission s = {.argv = argv};
    struct strv amended = {0};
    void *request = dialect ? dialect->read(&s) : NULL;
    bool accepted = true;

    if (request) {
        accepted = examine(dialect, request, &s);
        if (accepted && s.parallel)
            dialect->amend(request, &s, &amended);
        dialect->destroy(request);
    }
    buf_free(&s.script);
    strv_free(&s.refusals);
    strv_free(&s.warnings);

    int status = accepted ? real_exec("qsub", amended.count ? amended.v : argv) : EXIT_REFUSED;
    strv_free(&amended);
    return status;
}
