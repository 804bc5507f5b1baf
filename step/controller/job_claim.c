#include "step/controller/job_claim.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/common/given.h"
#include "plugin/scheduler.h"

enum {
    END_MS = 10000
};

/* A display is the caller's, forwarded or not at all. */
static bool goes_first(const struct job *job, const struct job_claim *claim, const char *entry)
{
    char *name = xstrndup(entry, strcspn(entry, "="));
    bool is_displays = !strcmp(name, "DISPLAY") || !strcmp(name, "XAUTHORITY");
    bool first = !getenv(name) || given_belongs_to_place(entry) ||
                 job_variable_is_listed(entry, scheduler_detect(job->scheduler)->host_variables) ||
                 strv_has(claim->named, name) || strv_get(claim->named->v, name);

    free(name);
    return first && !is_displays;
}

int job_claim_make(struct client *c, const struct job_claim *claim, struct strv *variables,
                   struct report *r)
{
    struct strv all = {0};
    qt_msg answer;

    if (client_ask_leader(c, (qt_body){.type = QT_CLAIM_JOB}, QT_HOLD_JOB,
                          "the job has started; waiting for its prolog", &answer, r) < 0)
        return -1;
    strv_unpack(&all, BODY(&answer).words.qt_words_val, BODY(&answer).words.qt_words_len);
    for (size_t i = 0; i < all.count; i++)
        if (goes_first(client_job(c), claim, all.v[i]))
            strv_add(variables, all.v[i]);
    strv_free(&all);
    wire_free_msg(&answer);
    return 0;
}

void job_claim_release(struct client *c, const struct job_claim *claim, int status)
{
    qt_msg msg = {.node = QT_LEADER, .body = {QT_RELEASE_JOB, {.status = (unsigned)status}}};
    struct error ignored;
    struct report end;
    int got;

    client_send(c, &msg, &ignored);
    while ((got = client_wait(c, &msg, END_MS)) > 0)
        wire_free_msg(&msg);
    if (got < 0)
        client_loss(c, &end);
    *claim->released = got < 0 && end.cause == CAUSE_AGENT_DIED;
}
