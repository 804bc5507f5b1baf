#include "node/leader/root_visits.h"

#include <stdlib.h>
#include <string.h>

#include "lib/client/root_access.h"
#include "node/common/admission.h"

enum {
    CHECKS_MAX = 4
};

/* Its thread has the texts, and the loop the rest. */
struct root_check {
    struct root_visits *visits;
    struct conn *conn; /* NULL once it has hung up */
    struct work *work;
    char job_id[JOB_ID_BYTES], credential[MUNGE_PROOF_MAX];
    struct fingerprint own, peer;
    bool is_root;
};

struct root_visits {
    struct node *node;
    void (*visit)(void *arg, struct conn *c);
    void *arg;
    struct root_check *checks[CHECKS_MAX];
};

/* Ours is for anyone to read, since root will have dropped its rights. */
static void check(void *arg)
{
    struct root_check *k = arg;
    struct error ignored;

    k->is_root =
        root_access_check(k->credential, k->job_id, &k->peer, 0, &ignored) == 0 &&
        root_access_prove(k->job_id, &k->own, MUNGE_PROOF_ANYONE, k->credential, &ignored) == 0;
}

static void checked(void *arg, bool wanted)
{
    struct root_check *k = arg;

    for (size_t i = 0; wanted && i < CHECKS_MAX; i++)
        k->visits->checks[i] = k->visits->checks[i] == k ? NULL : k->visits->checks[i];
    if (k->conn && k->is_root) {
        buf_printf(conn_out(k->conn), "%s\n", k->credential);
        k->visits->visit(k->visits->arg, k->conn);
    } else {
        conn_free(k->conn);
    }
    free(k);
}

static void hang_up(void *arg, struct conn *c)
{
    conn_free(c);
    ((struct root_check *)arg)->conn = NULL;
}

static void on_closed(void *arg, struct conn *c, int errnum)
{
    (void)errnum;
    hang_up(arg, c);
}

static void on_credential(void *arg, struct conn *c, const char *credential)
{
    static const struct conn_ops ops = {NULL, hang_up, NULL, on_closed};
    struct root_visits *v = arg;

    for (size_t i = 0; i < CHECKS_MAX; i++) {
        if (v->checks[i])
            continue;

        struct root_check *k = v->checks[i] = xcalloc(1, sizeof *k);
        *k =
            (struct root_check){v, c, .own = *key_fingerprint(v->node->key), .peer = *conn_peer(c)};
        REPORT_SET(k->job_id, "%s", v->node->job.id);
        REPORT_SET(k->credential, "%s", credential);
        conn_hand_over(c, &ops, k);
        k->work = loop_offload(v->node->loop, check, checked, k);
        return;
    }
    conn_free(c);
}

struct root_visits *root_visits_open(struct node *n, void (*visit)(void *arg, struct conn *c),
                                     void *arg)
{
    if (job_is_local(&n->job) || !munge_proof_is_served())
        return NULL;

    struct root_visits *v = xcalloc(1, sizeof *v);
    *v = (struct root_visits){.node = n, .visit = visit, .arg = arg};
    for (unsigned i = 0; i < ROOT_ACCESS_PORTS; i++)
        if (admission_expect_credentials(n->admission, root_access_port(n->job.id, &n->settings, i),
                                         on_credential, v))
            break;
    return v;
}

void root_visits_close(struct root_visits *v)
{
    for (size_t i = 0; v && i < CHECKS_MAX; i++) {
        if (v->checks[i]) {
            hang_up(v->checks[i], v->checks[i]->conn);
            work_abandon(v->checks[i]->work);
        }
    }
    free(v);
}
