#include "farm/control/control_call.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "farm/control/control_dial.h"
#include "farm/control/control_protocol.h"
#include "farm/control/journal_tail.h"
#include "farm/controller/journal.h"
#include "farm/controller/journal_lock.h"
#include "lib/client/rendezvous.h"
#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    SILENCE_MS = 6 * CONTROL_HEARTBEAT_MS,
    SEARCH_MS = 30000, /* for a farm that starts or ends */
    UNLOCKED_SEARCH_MS = 3000,
    TELL_MS = 3000,
    PAUSE_MIN_MS = 5,
    PAUSE_MAX_MS = 1000
};

struct control_call {
    const char *journal;
    struct loop *loop;
    struct timer *deadline;
    struct conn *conn;
    bool busy; /* until a reply, the end of the connection, or the deadline */
    bool is_patient, is_changing, was_silent, has_told;
    json_t *reply;
    int signal;

    struct stat identity;
    bool is_over; /* no farm runs, and so: */
    bool was_killed, has_states;
    struct journal_states states;
};

enum farm_search {
    SEARCH_FAILED = -1,
    SEARCH_DONE, /* there is a connection, or the farm is over */
    SEARCH_AGAIN,
    SEARCH_AGAIN_BRIEFLY /* nothing shows that a farm is there */
};

static void wake(void *arg)
{
    struct control_call *c = arg;

    c->busy = false;
    loop_stop(c->loop);
}

static bool is_interrupted(const struct control_call *c)
{
    return c->signal && !c->is_changing;
}

static void run_for(struct control_call *c, uint64_t ms)
{
    timer_in(c->deadline, ms);
    for (c->busy = true; c->busy && !is_interrupted(c);)
        loop_run(c->loop);
    timer_at(c->deadline, NEVER);
}

static void hang_up(struct control_call *c)
{
    conn_free(c->conn);
    c->conn = NULL;
}

static void on_closed(void *arg, struct conn *conn, int errnum)
{
    (void)conn, (void)errnum;
    hang_up(arg);
    wake(arg);
}

static void on_input(void *arg, struct conn *conn)
{
    struct control_call *c = arg;
    struct buf *in = conn_in(conn);
    const char *line = "";

    timer_in(c->deadline, SILENCE_MS);
    while (line && !*line)
        line = text_take_line(in);
    if (line && !c->reply && (c->reply = json_loads(line, 0, NULL)))
        wake(c);
    else if (line || in->len > CONTROL_LINE_MAX)
        on_closed(c, conn, EPROTO);
}

static const struct conn_ops conn_ops = {NULL, on_input, NULL, on_closed};

static enum farm_search conclude_over(struct control_call *c, const json_t *last)
{
    c->is_over = true;
    c->was_killed = strcmp(json_get_text(last, "event"), "end") != 0;
    return SEARCH_DONE;
}

static enum farm_search call_port(struct control_call *c, const json_t *address,
                                  enum journal_use use, struct error *err)
{
    enum control_dial_result result = control_dial(c->loop, address, &c->conn, err);

    if (result == DIAL_CONNECTED) {
        conn_hand_over(c->conn, &conn_ops, c);
        return SEARCH_DONE;
    }
    error_prefix(err, "%.255s", json_get_text(address, "host"));
    if (result == DIAL_NOBODY)
        return use == JOURNAL_IN_USE ? SEARCH_AGAIN : SEARCH_AGAIN_BRIEFLY;
    /* A wait that has reached the farm before outlasts a suspension or a network's fault. */
    return result == DIAL_BUSY || (result == DIAL_SILENT && c->is_patient && c->was_silent)
               ? SEARCH_AGAIN
               : SEARCH_FAILED;
}

/* The lock comes first: the records that are read after it are all that an ended farm wrote. */
static enum farm_search search_journal(struct control_call *c, int fd, struct error *err)
{
    static const char *const marks[] = {"\"event\":\"start\"", "\"event\":\"control\"",
                                        "\"event\":\"end\"", NULL};
    enum journal_use use = journal_lock_probe(fd, c->journal);
    int fresh = io_open_to_read(c->journal, err);
    json_t *last = fresh < 0 ? NULL : journal_tail_find(fresh, marks, NULL, NULL);
    const char *event = json_get_text(last, "event");
    enum farm_search result = use == JOURNAL_IN_USE ? SEARCH_AGAIN : SEARCH_AGAIN_BRIEFLY;

    if (fresh < 0)
        result = SEARCH_FAILED;
    else if (use != JOURNAL_IN_USE && !last && c->identity.st_size)
        result = error_set(err, "it is not a farm's journal");
    else if (last && (use == JOURNAL_UNUSED || (use != JOURNAL_IN_USE && !strcmp(event, "end"))))
        result = conclude_over(c, last);
    else if (last && c->identity.st_uid != getuid())
        result = error_set(err, "it is another user's, and only its owner can call a farm");
    else if (!strcmp(event, "control"))
        result = call_port(c, last, use, err);
    else
        error_set(err, "a farm has it, and gives no address. It may be busy with its task file, "
                       "stopped, or of an earlier release");
    json_decref(last);
    io_close(&fresh);
    return result;
}

static enum farm_search search_once(struct control_call *c, struct error *err)
{
    int fd = io_open_to_read(c->journal, err);
    enum farm_search result = SEARCH_DONE;

    if (fd < 0)
        return SEARCH_FAILED;
    fstat(fd, &c->identity);

    struct job name = control_rendezvous(&c->identity);
    int local = rendezvous_connect(&name, err);
    if (local >= 0)
        c->conn = conn_plain(c->loop, local, &conn_ops, c);
    else if ((result = search_journal(c, fd, err)) != SEARCH_DONE)
        error_prefix(err, "%s", c->journal);
    close(fd);
    return result;
}

static void tell_once(struct control_call *c, const char *what)
{
    if (!c->has_told)
        fprintf(stderr, "qtether: the farm of %s %s\n", c->journal, what);
    c->has_told = true;
}

static int search(struct control_call *c, struct error *err)
{
    uint64_t began = loop_now(c->loop);

    for (uint64_t pause = PAUSE_MIN_MS; !c->conn && !c->is_over && !is_interrupted(c); pause *= 2) {
        enum farm_search result = search_once(c, err);
        uint64_t spent = loop_now(c->loop) - began;

        if (result == SEARCH_DONE)
            break;
        if (result == SEARCH_AGAIN_BRIEFLY && spent >= UNLOCKED_SEARCH_MS)
            return c->identity.st_size ? conclude_over(c, NULL)
                                       : error_set(err, "%s: no farm has run on it", c->journal);
        if (result == SEARCH_FAILED || (!c->is_patient && spent >= SEARCH_MS))
            return -1;
        if (spent >= TELL_MS)
            tell_once(c, "cannot be called yet; waiting");
        run_for(c, pause = MIN(pause, PAUSE_MAX_MS / 4));
    }
    return is_interrupted(c) ? error_set(err, "interrupted") : 0;
}

static int send_request(struct control_call *c, json_t *request, struct error *err)
{
    char *real = realpath(c->journal, NULL);

    json_put_count(request, "version", CONTROL_VERSION);
    json_put_count(request, "inode", c->identity.st_ino & INT64_MAX);
    json_put_text(request, "path", real);
    free(real);

    char *line = xcheck(json_dumps(request, JSON_COMPACT));
    bool fits = strlen(line) < CONTROL_LINE_MAX;
    if (fits)
        buf_printf(conn_out(c->conn), "%s\n", line);
    free(line);
    return fits ? 0 : error_set(err, "one call can carry %d MiB", CONTROL_LINE_MAX >> 20);
}

/* Returns 1 with a reply, 0 with none, or -1. */
static int exchange(struct control_call *c, json_t *request, json_t **reply, struct error *err)
{
    if (send_request(c, request, err) < 0)
        return -1;
    run_for(c, SILENCE_MS);
    *reply = c->reply;
    c->reply = NULL;
    if (!*reply) {
        error_set(err, "the farm of %s %s", c->journal,
                  c->conn ? "has not answered for 30 s" : "has hung up");
        c->was_silent = c->conn;
        hang_up(c);
        return 0;
    }
    if (!json_object_get(*reply, "error"))
        return 1;
    error_set(err, "%s", json_get_text(*reply, "error"));
    json_decref(*reply);
    *reply = NULL;
    return -1;
}

json_t *control_call_change(struct control_call *c, json_t *request, struct error *err)
{
    json_t *reply = NULL;

    c->is_patient = false;
    if (search(c, err) < 0)
        return NULL;
    if (c->is_over) {
        error_set(err, "the farm of %s %s", c->journal,
                  c->was_killed ? "is gone: it was killed, or its host crashed; --resume goes on "
                                  "with its work"
                                : "has ended");
        err->errnum = c->was_killed ? 0 : ESRCH;
        return NULL;
    }
    c->is_changing = true;
    if (!exchange(c, request, &reply, err))
        error_prefix(err, "it is not known whether the %s was done",
                     json_get_text(request, "verb"));
    c->is_changing = false;
    return reply;
}

static int read_states(struct control_call *c, struct error *err)
{
    FILE *file = fopen(c->journal, "re");
    int result = file ? journal_states_read(&c->states, file, err) : error_sys(err, errno, "open");

    if (file)
        fclose(file);
    c->has_states = true;
    return result < 0 ? error_prefix(err, "%s", c->journal) : 0;
}

static json_t *ask_journal(struct control_call *c, const json_t *request, struct error *err)
{
    if (!c->has_states && read_states(c, err) < 0)
        return NULL;

    json_t *reply = state_list_reply(&c->states.view, request, err);
    if (reply)
        json_put_text(reply, "farm", c->states.has_ended ? "ended" : "killed");
    if (reply && c->states.has_ended)
        json_put_count(reply, "status", (uint64_t)c->states.status);
    return reply;
}

json_t *control_call_look(struct control_call *c, json_t *request, struct error *err)
{
    uint64_t began = loop_now(c->loop);
    json_t *reply = NULL;

    c->is_patient = !strcmp(json_get_text(request, "verb"), "wait");
    for (uint64_t pause = PAUSE_MIN_MS; search(c, err) == 0; pause *= 2) {
        if (c->is_over)
            return ask_journal(c, request, err);
        if (exchange(c, request, &reply, err) ||
            (!c->is_patient && loop_now(c->loop) - began >= SEARCH_MS))
            break;
        if (c->was_silent && !c->signal)
            tell_once(c, "does not answer; waiting");
        run_for(c, pause = MIN(pause, PAUSE_MAX_MS));
    }
    return reply;
}

static void on_signal(void *arg, int sig)
{
    struct control_call *c = arg;

    c->signal = sig;
    loop_stop(c->loop);
}

void control_call_catch_signals(struct control_call *c)
{
    loop_on_signal(c->loop, SIGINT, on_signal, c);
    loop_on_signal(c->loop, SIGTERM, on_signal, c);
    loop_on_hangup(c->loop, on_signal, c);
}

int control_call_take_signal(struct control_call *c)
{
    int sig = c->signal;

    c->signal = 0;
    return sig;
}

struct control_call *control_call_new(const char *journal)
{
    struct control_call *c = xcalloc(1, sizeof *c);

    c->journal = journal;
    c->loop = loop_new();
    c->deadline = timer_new(c->loop, wake, c);
    signal(SIGPIPE, SIG_DFL); /* for our stdout; a connection raises none */
    return c;
}

void control_call_free(struct control_call *c)
{
    hang_up(c);
    json_decref(c->reply);
    journal_states_free(&c->states);
    timer_free(c->deadline);
    loop_free(c->loop);
    free(c);
}
