#include "farm/control/control_dial.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "farm/control/control_protocol.h"
#include "lib/client/key_drop.h"
#include "lib/job/statedir.h"
#include "lib/net/dial.h"
#include "lib/util/io.h"

enum {
    CALL_MS = 12000 /* longer than a listener holds a key that it does not know yet */
};

struct farm_dial {
    struct loop *loop;
    unsigned addresses;
    struct dial *dial;
    struct conn *conn;
    enum control_dial_result result;
    struct error *err;
};

static void take_refusal(struct farm_dial *d, qt_bye bye)
{
    d->result = bye == QT_BYE_TURNED_AWAY ? DIAL_BUSY : DIAL_FAILED;
    if (bye == QT_BYE_MISMATCH)
        error_set(d->err, "version-mismatch: another release of qtether runs the farm");
    else if (bye == QT_BYE_NOT_VOUCHED)
        error_set(d->err, "auth-failed: the farm has not found our key in ~/.local/state/qtether. "
                          "It is another user's, or its host does not share that directory");
    else
        error_set(d->err, "limit-reached: too many are calling the farm, or its home directory "
                          "does not answer");
}

static void ignore(void *arg, struct conn *c)
{
    (void)arg, (void)c;
}

static void ignore_end(void *arg, struct conn *c, int errnum)
{
    (void)arg, (void)c, (void)errnum;
}

static void on_answer(void *arg, const struct dial_result *result)
{
    static const struct conn_ops idle = {NULL, ignore, NULL, ignore_end};
    struct farm_dial *d = arg;

    d->dial = NULL;
    loop_stop(d->loop);
    if (result->conn && result->answer->type == QT_WELCOME) {
        d->result = DIAL_CONNECTED;
        conn_hand_over(d->conn = result->conn, &idle, NULL);
    } else if (result->conn) {
        take_refusal(d, FRAME(result->answer).bye);
        conn_free(result->conn);
    } else {
        d->result = result->refused == (1U << d->addresses) - 1 ? DIAL_NOBODY : DIAL_SILENT;
        error_set(d->err,
                  "link-blocked: the farm was not reached (%s). It may have been stopped, or a "
                  "firewall may need link.ports",
                  result->failure);
    }
}

static int open_directory(const char *path, struct error *err)
{
    struct stat st;

    if (statedir_make(path, err) < 0)
        return -1;

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_sys(err, errno, "open %s", path);
    if (fstat(fd, &st) < 0 || st.st_uid != getuid() || (st.st_mode & (S_IWGRP | S_IWOTH))) {
        close(fd);
        return error_set(err, "others can write in %s, so no key can be handed in there", path);
    }
    statedir_prune(path, CALLER_SUFFIX, &(struct statedir_bound){1, UINT_MAX, UINT64_MAX});
    return fd;
}

static void call(struct farm_dial *d, const struct dial_request *request, const char *directory)
{
    const struct fingerprint *own = key_fingerprint(request->key);
    char *name = xasprintf("%s" CALLER_SUFFIX, own->hex);
    char *path = xasprintf("%s/%s", directory, name);
    int held = open_directory(directory, d->err);

    if (held >= 0 && !key_drop_leave(path, own)) {
        error_sys(d->err, errno, "write %s", path);
    } else if (held >= 0) {
        d->dial = dial_start(d->loop, request, on_answer, d);
        while (d->dial)
            loop_run(d->loop);
    }

    bool was_taken =
        held >= 0 && unlinkat(held, name, 0) < 0 && (errno == ENOENT || errno == ESTALE);
    if (d->conn && !was_taken) {
        error_set(d->err, "auth-failed: what listens at the journal's address is no farm of yours");
        d->result = DIAL_FAILED;
        conn_free(d->conn);
        d->conn = NULL;
    }
    io_close(&held);
    free(path);
    free(name);
}

enum control_dial_result control_dial(struct loop *loop, const json_t *address, struct conn **conn,
                                      struct error *err)
{
    struct dial_request request = {.timeout_ms = CALL_MS};
    struct farm_dial d = {.loop = loop, .result = DIAL_FAILED, .err = err};
    char *directory = control_key_directory();
    struct endpoints own;

    if (!net_endpoints_parse(&request.to, json_get_text(address, "addresses")) ||
        !fingerprint_parse(&request.expected, json_get_text(address, "fingerprint"))) {
        error_set(err, "the farm takes no calls from other hosts: %s",
                  *json_get_text(address, "failure") ? json_get_text(address, "failure")
                                                     : "its address is damaged");
    } else if ((request.key = key_generate(err))) {
        net_own_endpoints(&own, 0, "");
        net_endpoints_drop_shared(&request.to, &own);
        d.addresses = request.to.count;
        call(&d, &request, directory);
    }
    key_free(request.key);
    free(directory);
    *conn = d.conn;
    return d.result;
}
