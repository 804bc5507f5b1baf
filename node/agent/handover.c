#include "node/agent/handover.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/util/mem.h"

union handover_rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(HANDOVER_BATCH * sizeof(int))];
};

ssize_t handover_send(int socket, const struct handed_fd *fds, size_t count)
{
    count = MIN(count, HANDOVER_BATCH);

    union handover_rights rights = {0};
    struct iovec data = {(void *)fds, count * sizeof *fds};
    struct msghdr msg = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_SPACE(count * sizeof(int)),
    };

    rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    for (size_t i = 0; i < count; i++)
        memcpy(rights.space + CMSG_LEN(i * sizeof(int)), &fds[i].fd, sizeof(int));
    return sendmsg(socket, &msg, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -1 : (ssize_t)count;
}

ssize_t handover_receive(int socket, struct handed_fd fds[HANDOVER_BATCH])
{
    union handover_rights rights;
    struct iovec data = {fds, HANDOVER_BATCH * sizeof *fds};
    struct msghdr msg = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = sizeof rights,
    };
    ssize_t len = recvmsg(socket, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (len <= 0)
        return len;

    size_t count = CMSG_FIRSTHDR(&msg) ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    for (size_t i = 0; i < count; i++)
        memcpy(&fds[i].fd, rights.space + CMSG_LEN(i * sizeof(int)), sizeof(int));
    if (!(msg.msg_flags & MSG_CTRUNC))
        return (ssize_t)count;
    for (size_t i = 0; i < count; i++)
        close(fds[i].fd);
    errno = EMFILE;
    return -1;
}
