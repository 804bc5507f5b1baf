#include "lib/net/munge_proof.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "config.h"

#ifdef HAVE_MUNGE
#include <munge.h>

bool munge_proof_is_built(void)
{
    return true;
}

bool munge_proof_is_served(void)
{
    munge_ctx_t context = xcheck(munge_ctx_create());
    char *socket = NULL;
    bool served = munge_ctx_get(context, MUNGE_OPT_SOCKET, &socket) == EMUNGE_SUCCESS &&
                  access(socket, F_OK) == 0;

    munge_ctx_destroy(context);
    return served;
}

/* Destroys CONTEXT. */
static int finish(munge_ctx_t context, munge_err_t problem, struct error *err)
{
    const char *detail = munge_ctx_strerror(context);
    bool skewed = problem == EMUNGE_CRED_EXPIRED || problem == EMUNGE_CRED_REWOUND;

    if (problem != EMUNGE_SUCCESS) {
        error_set(err, "MUNGE: %s%s", detail ? detail : munge_strerror(problem),
                  skewed ? " (by this host's clock)" : "");
        err->errnum = problem == EMUNGE_SOCKET || problem == EMUNGE_TIMEOUT ? EAGAIN : 0;
    }
    munge_ctx_destroy(context);
    return problem == EMUNGE_SUCCESS ? 0 : -1;
}

int munge_proof_seal(const char *payload, size_t len, uid_t reader, char text[MUNGE_PROOF_MAX],
                     struct error *err)
{
    munge_ctx_t context = xcheck(munge_ctx_create());
    char *made = NULL;
    munge_err_t problem = munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, reader);

    if (problem == EMUNGE_SUCCESS)
        problem = munge_encode(&made, context, payload, (int)len);
    snprintf(text, MUNGE_PROOF_MAX, "%s", made ? made : "");
    free(made);
    return finish(context, problem, err);
}

int munge_proof_open(const char *text, struct buf *payload, uid_t *uid, struct error *err)
{
    munge_ctx_t context = xcheck(munge_ctx_create());
    void *data = NULL;
    int len = 0;
    munge_err_t problem = munge_decode(text, context, &data, &len, uid, NULL);

    if (problem == EMUNGE_SUCCESS && data)
        buf_add(payload, data, (size_t)len);
    free(data);
    return finish(context, problem, err);
}

#else

bool munge_proof_is_built(void)
{
    return false;
}

bool munge_proof_is_served(void)
{
    return false;
}

int munge_proof_seal(const char *payload, size_t len, uid_t reader, char text[MUNGE_PROOF_MAX],
                     struct error *err)
{
    (void)payload, (void)len;
    text[0] = '\0';
    return munge_proof_open(text, NULL, &reader, err);
}

int munge_proof_open(const char *text, struct buf *payload, uid_t *uid, struct error *err)
{
    (void)text, (void)payload;
    *uid = MUNGE_PROOF_ANYONE;
    return error_set(err, "qtether was built without MUNGE");
}

#endif
