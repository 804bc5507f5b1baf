#include "node/agent/spawner_msg.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/util/io.h"

/* After it come the words of the directories, the arguments and the environment. */
struct request_head {
    struct softlimits limits;
    uint64_t mark;
    enum spawn_group group;
    mode_t umask;
    int fds[SPAWNER_FDS_MAX - 1]; /* where each is among those sent, or -1 */
    int fd_count, last_fd_at;
    struct binding binding; /* no CPUs: none */
    size_t ends[3];
};

union rights {
    struct cmsghdr head;
    char room[CMSG_SPACE(SPAWNER_FDS_MAX * sizeof(int))];
};

int spawner_msg_send(int socket, struct spawner_msg msg, const int *fds, unsigned count)
{
    union rights rights = {.room = ""};
    struct iovec data = {&msg, sizeof msg};
    struct msghdr whole = {.msg_iov = &data, .msg_iovlen = 1};

    if (count) {
        whole.msg_control = &rights;
        whole.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        rights.head.cmsg_len = CMSG_LEN(count * sizeof *fds);
        rights.head.cmsg_level = SOL_SOCKET;
        rights.head.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.head), fds, count * sizeof *fds);
    }
    if (sendmsg(socket, &whole, MSG_NOSIGNAL) >= 0)
        return 0;
    return errno == ETOOMANYREFS ? EMFILE : errno;
}

ssize_t spawner_msg_receive(int socket, struct spawner_msg *msg, int fds[SPAWNER_FDS_MAX])
{
    union rights rights = {.room = ""};
    struct iovec data = {msg, sizeof *msg};
    struct msghdr whole = {.msg_iov = &data,
                           .msg_iovlen = 1,
                           .msg_control = &rights,
                           .msg_controllen = CMSG_LEN(SPAWNER_FDS_MAX * sizeof *fds)};
    ssize_t n = recvmsg(socket, &whole, MSG_CMSG_CLOEXEC);

    for (int i = 0; i < SPAWNER_FDS_MAX; i++)
        fds[i] = -1;
    if (n > 0 && rights.head.cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(&rights.head), rights.head.cmsg_len - CMSG_LEN(0));
    return n;
}

int spawner_msg_place(int socket, const struct spawn *s, const struct binding *binding)
{
    char *const places[] = {(char *)s->cwd, (char *)s->fallback_cwd, NULL};
    char *const *lists[] = {places, s->argv, s->env};
    struct request_head head = {.limits = s->limits,
                                .mark = s->mark,
                                .group = s->group,
                                .umask = s->umask,
                                .fd_count = s->fd_count,
                                .last_fd_at = s->last_fd_at};
    int fds[SPAWNER_FDS_MAX] = {memfd_create("qtether-spawn", MFD_CLOEXEC)};
    struct buf bytes = {0};
    int count = 1;

    if (fds[0] < 0)
        return errno;
    for (int i = 0; i < s->fd_count; i++) {
        head.fds[i] = s->fds[i] < 0 ? -1 : count;
        if (s->fds[i] >= 0)
            fds[count++] = s->fds[i];
    }
    if (binding)
        head.binding = *binding;
    buf_add(&bytes, &head, sizeof head);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        strv_pack(lists[i], &bytes);
        head.ends[i] = bytes.len;
    }
    memcpy(bytes.data, &head, sizeof head);

    int errnum = io_write_all(fds[0], bytes.data, bytes.len) < 0 || lseek(fds[0], 0, SEEK_SET) < 0
                     ? errno
                     : spawner_msg_send(socket, (struct spawner_msg){.kind = SPAWNER_SPAWN}, fds,
                                        (unsigned)count);
    close(fds[0]);
    buf_free(&bytes);
    return errnum;
}

int spawner_msg_unpack(struct spawner_request *o, const int fds[SPAWNER_FDS_MAX])
{
    struct strv *lists[] = {&o->places, &o->argv, &o->env};
    struct request_head head;

    *o = (struct spawner_request){0};
    while (io_read_some(fds[0], &o->bytes, 65536) > 0)
        continue;
    if (o->bytes.len < sizeof head)
        return EMFILE; /* the kernel drops descriptors that we have no room for */
    memcpy(&head, o->bytes.data, sizeof head);
    o->binding = head.binding;
    for (size_t i = 0, at = sizeof head; i < COUNT_OF(lists); at = head.ends[i++])
        strv_unpack(lists[i], o->bytes.data + at, head.ends[i] - at);
    o->spawn = (struct spawn){
        .argv = o->argv.v,
        .env = o->env.v,
        .cwd = o->places.v[0],
        .fallback_cwd = o->places.v[1],
        .sets_umask = true,
        .umask = head.umask,
        .limits = head.limits,
        .mark = head.mark,
        .fd_count = head.fd_count,
        .last_fd_at = head.last_fd_at,
        .group = head.group,
    };
    spawner_msg_bind(&o->spawn, CPU_COUNT(&o->binding.cpus) ? &o->binding : NULL);
    for (int i = 0; i < head.fd_count; i++) {
        o->spawn.fds[i] = head.fds[i] < 0 ? -1 : fds[head.fds[i]];
        if (head.fds[i] >= 0 && o->spawn.fds[i] < 0)
            return EMFILE;
    }
    return 0;
}

void spawner_msg_free(struct spawner_request *o)
{
    strv_free(&o->places);
    strv_free(&o->argv);
    strv_free(&o->env);
    buf_free(&o->bytes);
}

static int bind_child(void *arg)
{
    const struct binding *binding = arg;

    sched_setaffinity(0, sizeof binding->cpus, &binding->cpus);
    return 0;
}

void spawner_msg_bind(struct spawn *s, const struct binding *binding)
{
    s->prepare = binding ? bind_child : NULL;
    s->arg = (void *)binding;
}
