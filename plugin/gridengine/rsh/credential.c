#include "plugin/gridengine/rsh/credential.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/gridengine/rsh/rsh.h"

PRINTF_LIKE(3, 4) static bool object(struct objection *no, bool may_pass, const char *fmt, ...)
{
    va_list ap;

    *no = (struct objection){.cause = CAUSE_AUTH_FAILED, .may_pass = may_pass};
    va_start(ap, fmt);
    vsnprintf(no->text, sizeof no->text, fmt, ap);
    va_end(ap);
    return false;
}

static bool munge_objects(struct objection *no, const struct error *err)
{
    return object(no, err->errnum == EAGAIN, "%.500s", err->text);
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
    struct error err;

    return munge_proof_seal(payload, len, MUNGE_PROOF_ANYONE, text, &err) == 0 ||
           munge_objects(no, &err);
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
    struct buf payload = {0};
    struct error err;
    uid_t uid;
    bool ok;

    if (munge_proof_open(text, &payload, &uid, &err) < 0)
        ok = munge_objects(no, &err);
    else if (uid != getuid())
        ok = object(no, false, "the credential is of uid %u, not of uid %u", uid, getuid());
    else
        ok = check_payload(buf_str(&payload), expected, no);
    buf_free(&payload);
    return ok;
}
