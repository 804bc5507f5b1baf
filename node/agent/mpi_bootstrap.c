#include "node/agent/mpi_bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>

#include "config.h"
#include "lib/util/io.h"
#include "lib/wire/proto.h"

void mpi_bootstrap_name(uint64_t step, char name[MPI_BOOTSTRAP_NAME_MAX])
{
    snprintf(name, MPI_BOOTSTRAP_NAME_MAX, "qtether.%016" PRIx64, step);
}

uint64_t mpi_bootstrap_step(const char *name)
{
    const char *dot = strchr(name, '.');
    uint64_t step = dot ? strtoull(dot + 1, NULL, 16) : 0;
    char its_name[MPI_BOOTSTRAP_NAME_MAX];

    mpi_bootstrap_name(step, its_name);
    return strcmp(name, its_name) ? 0 : step;
}

static bool open_terminal(int ends[2])
{
    char name[32];
    struct termios raw;

    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] >= 0 && tcgetattr(ends[0], &raw) == 0) {
        cfmakeraw(&raw);
        if (tcsetattr(ends[0], TCSANOW, &raw) == 0 && unlockpt(ends[0]) == 0 &&
            ptsname_r(ends[0], name, sizeof name) == 0 &&
            (ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0)
            return true;
    }
    io_close(&ends[0]);
    return false;
}

int mpi_bootstrap_connect(bool reusable, int ends[2])
{
    if (reusable && open_terminal(ends))
        return 0;
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? errno : 0;
}

static void set_number(struct strv *env, const char *name, unsigned value)
{
    char text[16];

    snprintf(text, sizeof text, "%u", value);
    strv_set(env, name, text);
}

static void set_default(const struct mpi_offer *c, struct strv *env, const char *name,
                        const char *value)
{
    if (!strv_get(c->given, name))
        strv_set(env, name, value);
}

/* What PMIx_server_setup_fork() would set, had libpmix been started first. */
static void pmix_variables(const struct mpi_offer *c, unsigned rank, struct strv *env)
{
    /* A rank takes the newest of these names as the protocol that its server speaks. */
    static const struct {
        const char *name, *since;
    } uris[] = {{"PMIX_SERVER_URI41", "4.1"},
                {"PMIX_SERVER_URI4", "4"},
                {"PMIX_SERVER_URI3", "3"},
                {"PMIX_SERVER_URI21", "2.1"},
                {"PMIX_SERVER_URI2", "2"}};
    char name[MPI_BOOTSTRAP_NAME_MAX];
    char uri[64];

    mpi_bootstrap_name(c->step, name);
    snprintf(uri, sizeof uri, MPI_BOOTSTRAP_SERVER ".0;tcp4://127.0.0.1:%u", c->pmix_port);
    for (size_t i = 0; i < COUNT_OF(uris); i++)
        if (strverscmp(PMIX_BUILT_VERSION, uris[i].since) >= 0)
            strv_set(env, uris[i].name, uri);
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

void mpi_bootstrap_variables(const struct mpi_offer *c, unsigned rank, struct strv *env)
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
