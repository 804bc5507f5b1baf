#include "plugin/gridengine/rsh/credential.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"

PRINTF_LIKE(3, 4) static bool object(struct objection *no, bool may_pass, const char *fmt, ...)
{
    va_list ap;

    *no = (struct objection){.cause = CAUSE_AUTH_FAILED, .may_pass = may_pass};
    va_start(ap, fmt);
    vsnprintf(no->text, sizeof no->text, fmt, ap);
    va_end(ap);
    return false;
}

#ifdef HAVE_MUNGE
#include <munge.h>

#include "plugin/gridengine/rsh/rsh.h"

bool credential_available(void)
{
    return true;
}

static bool munge_objects(struct objection *no, munge_ctx_t context, munge_err_t problem)
{
    const char *detail = munge_ctx_strerror(context);
    bool skewed = problem == EMUNGE_CRED_EXPIRED || problem == EMUNGE_CRED_REWOUND;

    return object(no, problem == EMUNGE_SOCKET || problem == EMUNGE_TIMEOUT, "MUNGE: %s%s",
                  detail ? detail : munge_strerror(problem),
                  skewed ? " (by this host's clock)" : "");
}

/* A payload is these four lines. The first says what the rest means. */
static char *payload_of(const struct credential_claim *claim)
{
    return xasprintf("qtether-rsh %d\n%s\n%s\n%s", RSH_PROTOCOL,
                     claim->daemon ? "daemon" : "command", claim->session, claim->task);
}

bool credential_seal(const char *payload, size_t len, char text[CREDENTIAL_MAX],
                     struct objection *no)
{
    munge_ctx_t context = xcheck(munge_ctx_create());
    char *made = NULL;
    munge_err_t problem = munge_encode(&made, context, payload, (int)len);
    bool ok = problem == EMUNGE_SUCCESS || munge_objects(no, context, problem);

    if (ok)
        snprintf(text, CREDENTIAL_MAX, "%s", made);
    free(made);
    munge_ctx_destroy(context);
    return ok;
}

bool credential_make(const struct credential_claim *claim, char text[CREDENTIAL_MAX],
                     struct objection *no)
{
    char *payload = payload_of(claim);
    bool ok = credential_seal(payload, strlen(payload), text, no);

    free(payload);
    return ok;
}

static bool check_payload(const char *payload, const struct credential_claim *expected,
                          struct objection *no)
{
    static const char *const made_for[] = {"another protocol", "the other side",
                                           "another connection", "another task"};
    char *wanted = payload_of(expected);
    size_t line = 0;
    size_t at = 0;

    for (; wanted[at] && wanted[at] == payload[at]; at++)
        line += wanted[at] == '\n';

    bool same = wanted[at] == payload[at];
    free(wanted);
    if (same)
        return true;
    object(no, false, "the credential was made for %s",
           made_for[MIN(line, COUNT_OF(made_for) - 1)]);
    if (line == 0)
        no->cause = CAUSE_VERSION_MISMATCH;
    return false;
}

bool credential_check(const char *text, const struct credential_claim *expected,
                      struct objection *no)
{
    munge_ctx_t context = xcheck(munge_ctx_create());
    void *payload = NULL; /* libmunge ends it with a NUL */
    int len = 0;
    uid_t uid = (uid_t)-1;
    munge_err_t problem = munge_decode(text, context, &payload, &len, &uid, NULL);
    bool ok;

    if (problem != EMUNGE_SUCCESS)
        ok = munge_objects(no, context, problem);
    else if (uid != getuid())
        ok = object(no, false, "the credential is of uid %u, not of uid %u", uid, getuid());
    else
        ok = check_payload(payload ? payload : "", expected, no);
    free(payload);
    munge_ctx_destroy(context);
    return ok;
}

#else

bool credential_available(void)
{
    return false;
}

bool credential_make(const struct credential_claim *claim, char text[CREDENTIAL_MAX],
                     struct objection *no)
{
    (void)claim;
    return credential_seal("", 0, text, no);
}

bool credential_seal(const char *payload, size_t len, char text[CREDENTIAL_MAX],
                     struct objection *no)
{
    (void)payload, (void)len;
    text[0] = '\0';
    return credential_check(text, NULL, no);
}

bool credential_check(const char *text, const struct credential_claim *expected,
                      struct objection *no)
{
    (void)text, (void)expected;
    return object(no, false, "qtether was built without MUNGE");
}

#endif
