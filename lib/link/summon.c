#include "lib/link/summon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/paths.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"
#include "lib/link/meet.h"
#include "lib/link/wire.h"

enum {
    LEADER_START_S = 120
};

/* The leader writes one line: "ready", or why not. */
static int await_leader(int fd, struct error *err)
{
    struct buf said = {0};
    const char *line = NULL;
    int waited = 0;
    int rc = 0;

    /* In steps, so that time for which the job was suspended counts as one of them. */
    while (!line && waited < LEADER_START_S) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1000) <= 0)
            waited++;
        else if (io_read_some(fd, &said, 1024) <= 0 || said.len > sizeof err->text)
            line = buf_str(&said);
        else
            line = text_take_line(&said);
    }
    if (!line)
        rc = error_set(err, "the job's leader did not come up in %d s", LEADER_START_S);
    else if (strcmp(line, "ready") != 0)
        rc = error_set(err, "%s", *line ? line : "the job's leader died as it started");
    buf_free(&said);
    return rc;
}

int summon_leader(const struct job *job, const char *local_hosts, struct error *err)
{
    int listener = meet_listen(job, err);
    int ends[2];

    if (listener < 0)
        return err->errnum == EADDRINUSE ? 0 : -1;
    if (pipe2(ends, O_CLOEXEC) < 0) {
        close(listener);
        return error_sys(err, errno, "make a pipe");
    }

    char *pid = xasprintf("%d", (int)getpid());
    char keeper[] = PATH_KEEPER;
    char *argv[] = {keeper, "leader", pid, (char *)local_hosts, NULL};
    struct spawn s = {.argv = argv, .fds = {-1, ends[1], ends[1], listener}, .fd_count = 4};
    int rc = spawn_detached(&s, err);

    free(pid);
    close(listener);
    close(ends[1]);
    if (rc == 0)
        rc = await_leader(ends[0], err);
    close(ends[0]);
    err->errnum = 0;
    return rc;
}

void summon_agent(const struct job *job, const qt_words *command)
{
    qt_msg attach = {.body = {QT_ATTACH, {.attach = {QT_PROTOCOL, QT_ROLE_KEEPER}}}};
    struct strv argv = {0};
    struct buf out = {0};
    struct error err;
    int fd = meet_connect(job, &err);

    if (fd < 0)
        return;
    fcntl(fd, F_SETFL, 0);
    strv_unpack(&argv, command->qt_words_val, command->qt_words_len);
    wire_put_msg(&out, &attach);

    struct spawn s = {.argv = argv.v, .fds = {-1, fd, fd}, .fd_count = 3};
    if (argv.count && io_write_all(fd, out.data, out.len) == 0 && spawn_detached(&s, &err) < 0)
        dprintf(fd, "%s\n", err.text);
    strv_free(&argv);
    buf_free(&out);
    close(fd);
}
