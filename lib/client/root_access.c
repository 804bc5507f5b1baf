#include "lib/client/root_access.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"

unsigned root_access_port(const char *job_id, const struct settings *s, unsigned index)
{
    /* Above Linux's ephemeral ports, where a call that is meant for us cannot upset an MPI. */
    struct port_range range = s->link_ports.low ? s->link_ports : (struct port_range){61000, 65535};

    return range.low + (unsigned)((text_hash(job_id) >> 1) + index) % (range.high - range.low + 1);
}

static char *claim_of(const char *job_id, const struct fingerprint *key)
{
    return xasprintf("qtether-status 1\n%s\n%s", job_id, key->hex);
}

int root_access_prove(const char *job_id, const struct fingerprint *own, uid_t reader,
                      char text[MUNGE_PROOF_MAX], struct error *err)
{
    char *claim = claim_of(job_id, own);
    int result = munge_proof_seal(claim, strlen(claim), reader, text, err);

    free(claim);
    return result;
}

int root_access_check(const char *text, const char *job_id, const struct fingerprint *peer,
                      uid_t maker, struct error *err)
{
    char *claim = claim_of(job_id, peer);
    struct buf payload = {0};
    uid_t uid;
    int result = munge_proof_open(text, &payload, &uid, err);

    if (result == 0 && uid != maker)
        result = error_set(err, "the credential is of uid %u, not of uid %u", uid, maker);
    else if (result == 0 && strcmp(buf_str(&payload), claim) != 0)
        result = error_set(err, "the credential was made for another job or connection");
    buf_free(&payload);
    free(claim);
    return result;
}
