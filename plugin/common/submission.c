#include "plugin/common/submission.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/text.h"
#include "plugin/common/submit.h"

/* The shim must speak as the qsub that it will become, whichever scheduler this host has. One that
 * nobody claims, such as a site's wrapper, goes to the first. */
static const struct scheduler_submit *owner_of(const char *qsub, const char **unsupported)
{
    const struct scheduler_submit *first = NULL;

    for (enum scheduler_kind kind = 0; kind < SCHEDULER_COUNT; kind++) {
        const struct scheduler_submit *scheduler = scheduler_submit(kind);

        if (scheduler && scheduler->owns_qsub(qsub, unsupported))
            return scheduler;
        first = first ? first : scheduler;
    }
    return first;
}

/* A mistake here must not stop a job, and may hide that refusals were turned off. */
static void load_settings(struct submission *s, struct settings *settings)
{
    const char *mode = getenv(SUBMISSION_CHECK_VARIABLE);
    size_t warnings = s->warnings.count;
    struct error err;

    if (settings_load(settings, s->pe, &err) < 0)
        strv_add(&s->warnings, err.text);
    if (mode && *mode && settings_set(settings, "qsub.check", mode, &err) < 0)
        strv_addf(&s->warnings, SUBMISSION_CHECK_VARIABLE ": %s", err.text);
    if (s->warnings.count > warnings && settings->qsub_check == QSUB_CHECK_REFUSE)
        settings->qsub_check = QSUB_CHECK_WARN;
}

static void check(struct submission *s, const struct scheduler_submit *scheduler, void *request)
{
    struct settings settings;
    struct error err;

    load_settings(s, &settings);
    if (settings.qsub_check == QSUB_CHECK_OFF)
        return;
    if (s->parallel && scheduler->check_request(request, s, &settings,
                                                clock_ms() + settings.qsub_timeout, &err) < 0) {
        strv_free(&s->refusals);
        s->crlf_is_fatal = false;
        strv_addf(&s->warnings, "the request was not checked: %s", err.text);
    }
    submission_check_text(s);
    if (settings.qsub_check == QSUB_CHECK_WARN) {
        strv_add_all(&s->warnings, s->refusals.v);
        strv_free(&s->refusals);
    }
}

void submission_review(struct submission *s, const char *qsub, struct strv *argv)
{
    const char *unsupported = NULL;
    const struct scheduler_submit *scheduler = owner_of(qsub, &unsupported);
    void *request = unsupported ? NULL : scheduler->read_request(s);

    if (unsupported && s->by_name)
        strv_addf(&s->warnings, "%s; the job is submitted as it is", unsupported);
    if (!request)
        return;
    if (s->parallel || submission_text_is_foreign(s))
        check(s, scheduler, request);
    if (s->parallel && !s->refusals.count)
        scheduler->amend_request(request, s, argv);
    scheduler->free_request(request);
    s->pe = NULL; /* it was the request's */
}

void submission_check(struct submission *s, const struct scheduler_submit *scheduler)
{
    void *request = scheduler->read_request(s);

    if (!request)
        return;
    if (s->parallel)
        check(s, scheduler, request);
    scheduler->free_request(request);
    s->pe = NULL;
}

static void say(const char *kind, struct strv *sentences)
{
    for (size_t i = 0; i < sentences->count; i++) {
        text_make_printable(sentences->v[i], strlen(sentences->v[i]));
        fprintf(stderr, "qtether: %s: %s\n", kind, sentences->v[i]);
    }
}

bool submission_tell(struct submission *s)
{
    say("warning", &s->warnings);
    say("refused", &s->refusals);
    if (s->refusals.count)
        fputs("qtether: the job was not submitted; " SUBMISSION_CHECK_VARIABLE
              "=warn submits it even so\n",
              stderr);
    return !s->refusals.count;
}

void submission_free(struct submission *s)
{
    buf_free(&s->script);
    strv_free(&s->refusals);
    strv_free(&s->warnings);
}
