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

#include "lib/util/text.h"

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

static void series_of(const struct job *job, uid_t owner, char *prefix, size_t size)
{
    char rest[18] = "";

    if (strlen(job->id) > ID_SHOWN)
        snprintf(rest, sizeof rest, "~%016" PRIx64, text_hash(job->id));
    snprintf(prefix, size, "qtether/%u/%u/%.*s%s/%s/", (unsigned)owner, job->scheduler, ID_SHOWN,
             job->id, rest, job->local_host);
}

static struct socket_name place_of(const struct job *job, uid_t owner, unsigned long index)
{
    struct socket_name p = {.address.sun_family = AF_UNIX};
    char prefix[sizeof p.address.sun_path - 8];

    series_of(job, owner, prefix, sizeof prefix);
    snprintf(p.address.sun_path + 1, sizeof p.address.sun_path - 1, "%s%lu", prefix, index);
    p.size =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(p.address.sun_path + 1));
    return p;
}

/* Its uid is -1 if the kernel does not say. */
static struct ucred peer_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

/* Returns the socket, or -errno: -EPERM if another user listens there. */
static int call(const struct job *job, uid_t owner, unsigned long index)
{
    struct socket_name p = place_of(job, owner, index);
    int fd = socket(AF_UNIX, SOCK_STREAM | FLAGS, 0);

    if (fd < 0)
        return -errno;

    int errnum = connect(fd, &p.address, p.size) < 0 ? errno : peer_of(fd).uid == owner ? 0 : EPERM;
    if (!errnum)
        return fd;
    close(fd);
    return -errnum;
}

/* Whoever made us take a later name may have left since, so ask the kernel which exist. */
static int call_listed(const struct job *job, uid_t owner)
{
    FILE *list = fopen("/proc/net/unix", "re");
    char prefix[128] = "@";
    char line[256];
    int fd = -ENOENT;

    series_of(job, owner, prefix + 1, sizeof prefix - 1);
    while (list && fd < 0 && fgets(line, sizeof line, list)) {
        const char *name = strstr(line, prefix);

        if (name)
            fd = call(job, owner, strtoul(name + strlen(prefix), NULL, 10) % SERIES);
    }
    if (list)
        fclose(list);
    return fd;
}

void rendezvous_list_owners(const struct job *job, struct buf *uids)
{
    FILE *list = fopen("/proc/net/unix", "re");
    char prefix[128] = "@";
    char line[256];

    while (list && fgets(line, sizeof line, list)) {
        const char *name = strstr(line, "@qtether/");
        uid_t owner = name ? (uid_t)strtoul(name + strlen("@qtether/"), NULL, 10) : 0;
        bool is_new = true;

        for (size_t at = 0; at < uids->len; at += sizeof owner)
            is_new &= memcmp(uids->data + at, &owner, sizeof owner) != 0;
        series_of(job, owner, prefix + 1, sizeof prefix - 1);
        if (name && is_new && text_starts_with(name, prefix))
            buf_add(uids, &owner, sizeof owner);
    }
    if (list)
        fclose(list);
}

int rendezvous_connect(const struct job *job, struct error *err)
{
    return rendezvous_connect_to(job, geteuid(), err);
}

int rendezvous_connect_to(const struct job *job, uid_t owner, struct error *err)
{
    int fd = call(job, owner, 0);

    /* A full queue of callers drains quickly if the socket is ours. */
    for (int pauses = 0; fd == -EAGAIN && pauses < PATIENCE; pauses++) {
        usleep(10000);
        fd = call(job, owner, 0);
    }
    if (fd >= 0)
        return fd;
    if (fd != -ECONNREFUSED && fd != -EPERM && fd != -EAGAIN)
        return error_sys(err, -fd, "connect to the job's socket");
    fd = call_listed(job, owner);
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
        struct socket_name p = place_of(job, getuid(), index);

        if (bind(fd, &p.address, p.size) == 0)
            return 0;
        if (errno != EADDRINUSE)
            return errno;

        int holder = call(job, geteuid(), index);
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

int rendezvous_accept(int listener, pid_t *pid, bool *only_looks)
{
    int fd = accept4(listener, NULL, NULL, FLAGS);

    if (fd < 0)
        return fd;

    struct ucred peer = peer_of(fd);
    *pid = peer.pid;
    if (only_looks)
        *only_looks = peer.uid != geteuid();
    if (peer.uid == geteuid() || (only_looks && peer.uid == 0))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}
