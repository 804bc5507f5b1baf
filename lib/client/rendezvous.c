#include "lib/client/rendezvous.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
    SERIES = 100000,
    ID_SHOWN = 40,  /* a socket's name has no room for every id */
    PATIENCE = 100, /* pauses of 10 ms in all, for names that are bound but do not answer */
};

struct socket_name {
    struct sockaddr_un address;
    socklen_t size;
};

static void series_of(const struct job *job, char *prefix, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    char rest[18] = "";

    for (const char *p = job->id; *p; p++)
        hash = (hash ^ (unsigned char)*p) * UINT64_C(0x100000001b3);
    if (strlen(job->id) > ID_SHOWN)
        snprintf(rest, sizeof rest, "~%016" PRIx64, hash);
    snprintf(prefix, size, "qtether/%u/%u/%.*s%s/%s/", (unsigned)getuid(), job->scheduler, ID_SHOWN,
             job->id, rest, job->local_host);
}

static struct socket_name place_of(const struct job *job, unsigned long index)
{
    struct socket_name p = {.address.sun_family = AF_UNIX};
    char prefix[sizeof p.address.sun_path - 8];

    series_of(job, prefix, sizeof prefix);
    snprintf(p.address.sun_path + 1, sizeof p.address.sun_path - 1, "%s%lu", prefix, index);
    p.size =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(p.address.sun_path + 1));
    return p;
}

static bool same_user(int fd, pid_t *pid)
{
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    if (pid)
        *pid = peer.pid;
    return peer.uid == geteuid();
}

/* Returns the socket, or -errno: -EPERM if another user listens there. */
static int call(const struct job *job, unsigned long index)
{
    struct socket_name p = place_of(job, index);
    int fd = socket(AF_UNIX, SOCK_STREAM | FLAGS, 0);

    if (fd < 0)
        return -errno;

    int errnum = connect(fd, &p.address, p.size) < 0 ? errno : same_user(fd, NULL) ? 0 : EPERM;
    if (!errnum)
        return fd;
    close(fd);
    return -errnum;
}

/* Whoever made us take a later name may have left since, so ask the kernel which exist. */
static int call_listed(const struct job *job)
{
    FILE *list = fopen("/proc/net/unix", "re");
    char prefix[128] = "@";
    char line[256];
    int fd = -ENOENT;

    series_of(job, prefix + 1, sizeof prefix - 1);
    while (list && fd < 0 && fgets(line, sizeof line, list)) {
        const char *name = strstr(line, prefix);

        if (name)
            fd = call(job, strtoul(name + strlen(prefix), NULL, 10) % SERIES);
    }
    if (list)
        fclose(list);
    return fd;
}

int rendezvous_connect(const struct job *job, struct error *err)
{
    int fd = call(job, 0);

    /* A full queue of callers drains quickly if the socket is ours. */
    for (int pauses = 0; fd == -EAGAIN && pauses < PATIENCE; pauses++) {
        usleep(10000);
        fd = call(job, 0);
    }
    if (fd >= 0)
        return fd;
    if (fd != -ECONNREFUSED && fd != -EPERM && fd != -EAGAIN)
        return error_sys(err, -fd, "connect to the job's socket");
    fd = call_listed(job);
    if (fd >= 0)
        return fd;
    error_set(err, "job %s has no leader or agent on this host", job->id);
    err->errnum = ENOENT;
    return -1;
}

/* Returns 0 once FD is bound, or an errno: EADDRINUSE if one of ours holds a name. */
static int bind_first_free(int fd, const struct job *job)
{
    int pauses = 0;

    for (unsigned long index = 0; index < SERIES;) {
        struct socket_name p = place_of(job, index);

        if (bind(fd, &p.address, p.size) == 0)
            return 0;
        if (errno != EADDRINUSE)
            return errno;

        int holder = call(job, index);
        if (holder >= 0) {
            close(holder);
            return EADDRINUSE;
        }
        if (holder != -EPERM && pauses++ < PATIENCE)
            usleep(10000); /* perhaps one of ours, between its bind and its listen */
        else
            index++;
    }
    return EADDRNOTAVAIL;
}

int rendezvous_listen(const struct job *job, struct error *err)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | FLAGS, 0);
    int errnum = fd < 0 ? errno : bind_first_free(fd, job);

    if (!errnum && listen(fd, 4096) == 0)
        return fd;
    error_sys(err, errnum ? errnum : errno, "make the job's socket");
    if (fd >= 0)
        close(fd);
    return -1;
}

int rendezvous_accept(int listener, pid_t *pid)
{
    int fd = accept4(listener, NULL, NULL, FLAGS);

    if (fd < 0 || same_user(fd, pid))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}
