#include "node/agent/mpi_bootstrap.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config.h"
#include "lib/wire/proto.h"

enum {
    BATCH = 250 /* the kernel passes at most 253 descriptors in a message */
};

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(BATCH * sizeof(int))];
};

void mpi_bootstrap_name(uint64_t step, char name[MPI_BOOTSTRAP_NAME_MAX])
{
    snprintf(name, MPI_BOOTSTRAP_NAME_MAX, "qtether.%016" PRIx64, step);
}

static void set_number(struct strv *env, const char *name, unsigned value)
{
    char text[16];

    snprintf(text, sizeof text, "%u", value);
    strv_set(env, name, text);
}

static void set_default(const struct contact *c, struct strv *env, const char *name,
                        const char *value)
{
    if (!strv_get(c->given, name))
        strv_set(env, name, value);
}

/* What PMIx_server_setup_fork() would set, had libpmix been started first. */
static void pmix_variables(const struct contact *c, unsigned rank, struct strv *env)
{
    static const char *const uris[] = {"PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3",
                                       "PMIX_SERVER_URI21", "PMIX_SERVER_URI2"};
    char name[MPI_BOOTSTRAP_NAME_MAX];
    char uri[64];

    mpi_bootstrap_name(c->step, name);
    snprintf(uri, sizeof uri, MPI_BOOTSTRAP_SERVER ".0;tcp4://127.0.0.1:%u", c->pmix_port);
    for (size_t i = 0; i < COUNT_OF(uris); i++)
        strv_set(env, uris[i], uri);
    strv_set(env, "PMIX_NAMESPACE", name);
    set_number(env, "PMIX_RANK", rank);
    strv_set(env, "PMIX_HOSTNAME", c->host);
    strv_set(env, "PMIX_VERSION", PMIX_BUILT_VERSION);
    strv_set(env, "PMIX_SECURITY_MODE", "native");
    strv_set(env, "PMIX_GDS_MODULE", "hash");
    strv_set(env, "PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC");

    /* The answer comes only when the slowest host has started its ranks. */
    set_default(c, env, "PMIX_MCA_ptl_base_handshake_wait_time", "3600");

    /* Open MPI 4 otherwise takes a launcher that it does not know for none at all. */
    set_default(c, env, "OMPI_MCA_schizo", "^orte");
}

void mpi_bootstrap_variables(const struct contact *c, unsigned rank, struct strv *env)
{
    if (c->mpi & QT_MPI_PMI) {
        set_number(env, "PMI_FD", MPI_BOOTSTRAP_PMI_FD);
        set_number(env, "PMI_RANK", rank);
        set_number(env, "PMI_SIZE", c->size);
    }
    if (c->mpi & QT_MPI_PMIX)
        pmix_variables(c, rank, env);
    if (c->mpi == (QT_MPI_PMI | QT_MPI_PMIX)) /* MPICH 5 refuses to choose */
        set_default(c, env, "MPIR_CVAR_PMI_VERSION", "1");
}

static int send_batch(int to, const struct mpi_bootstrap_socket *sockets, size_t count)
{
    unsigned ranks[BATCH];
    union control control = {0};
    struct iovec data = {ranks, count * sizeof *ranks};
    struct msghdr msg = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_SPACE(count * sizeof(int)),
    };

    control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    for (size_t i = 0; i < count; i++) {
        ranks[i] = sockets[i].rank;
        memcpy(control.space + CMSG_LEN(i * sizeof(int)), &sockets[i].fd, sizeof(int));
    }
    return sendmsg(to, &msg, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -1 : 0;
}

int mpi_bootstrap_hand_over(const struct mpi_bootstrap_socket *sockets, size_t count)
{
    int ends[2];
    int errnum = 0;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    for (size_t at = 0; at < count && !errnum; at += BATCH)
        if (send_batch(ends[0], sockets + at, MIN(count - at, BATCH)) < 0)
            errnum = errno;
    close(ends[0]);
    if (!errnum)
        return ends[1];
    close(ends[1]);
    errno = errnum;
    return -1;
}

struct mpi_bootstrap_socket *mpi_bootstrap_take(int handover, size_t *count)
{
    struct mpi_bootstrap_socket *sockets = xcalloc(1, sizeof *sockets);

    for (*count = 0;;) {
        unsigned ranks[BATCH];
        union control control;
        struct iovec data = {ranks, sizeof ranks};
        struct msghdr msg = {
            .msg_iov = &data,
            .msg_iovlen = 1,
            .msg_control = &control,
            .msg_controllen = sizeof control,
        };
        ssize_t len = recvmsg(handover, &msg, MSG_CMSG_CLOEXEC);

        if (len == 0)
            return sockets;
        if (len < 0 || msg.msg_flags & MSG_CTRUNC) {
            free(sockets);
            return NULL;
        }
        sockets = xreallocarray(sockets, *count + BATCH, sizeof *sockets);
        for (size_t i = 0; i < (size_t)len / sizeof *ranks; i++) {
            sockets[*count].rank = ranks[i];
            memcpy(&sockets[(*count)++].fd, control.space + CMSG_LEN(i * sizeof(int)), sizeof(int));
        }
    }
}
