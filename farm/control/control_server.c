#include "farm/control/control_server.h"

#include <stdlib.h>
#include <string.h>

#include "farm/control/control_listener.h"
#include "farm/control/control_protocol.h"
#include "farm/control/live_states.h"
#include "farm/controller/task_orders.h"
#include "lib/util/text.h"
#include "plugin/scheduler.h"

enum {
    CALLERS_MAX = 512,
    WAITERS_MAX = 448,    /* the others call again, and leave room for a cancel or a stop */
    PORT_DELAY_MS = 1000, /* a short farm saves itself the key */
    REPEAT_MS = 1000,
    REPEAT_TASKS = 4096, /* so that the address is never far from the journal's end */
    SYNC_MS = 60000,
    IDLE_MS = 600000
};

struct farm_caller {
    LIST_ENTRY(farm_caller) entry;
    struct control_server *server;
    struct conn *conn;
    struct timer *beat;
    size_t searched; /* of its input, for a line's end */
    uint64_t since;

    json_t *wait;   /* a request whose tasks have yet to end */
    struct buf ids; /* of those, unless it is for all */

    json_t *reply; /* held until the record writer has passed this: */
    uint64_t ticket;
};

struct control_server {
    struct farm_core *core;
    struct record_writer *writer;
    const struct control_server_ops *ops;
    void *arg;
    struct stat journal;
    json_t *path;
    struct control_listener *listener;
    LIST_HEAD(, farm_caller) callers;
    unsigned count, waiters;

    bool is_announcing;
    struct timer *announcer;
    struct farm_address address;
    struct error no_port;
    uint64_t announcement, announced_at_task;
};

static void drop(struct farm_caller *c)
{
    struct control_server *s = c->server;

    LIST_REMOVE(c, entry);
    s->waiters -= c->wait != NULL;
    if (s->count-- == CALLERS_MAX)
        control_listener_pause(s->listener, false);
    conn_free(c->conn);
    timer_free(c->beat);
    json_decref(c->wait);
    json_decref(c->reply);
    buf_free(&c->ids);
    free(c);
}

/* Takes REPLY. For NULL it sends ERR. */
static void answer(struct farm_caller *c, json_t *reply, const struct error *err)
{
    if (!reply)
        json_put_text(reply = xcheck(json_object()), "error", err->text);

    char *line = xcheck(json_dumps(reply, JSON_COMPACT));
    buf_printf(conn_out(c->conn), "%s\n", line);
    c->since = loop_now(c->server->core->loop);
    free(line);
    json_decref(reply);
}

static void answer_on_record(struct farm_caller *c, json_t *reply)
{
    c->reply = reply;
    c->ticket = record_writer_sync(c->server->writer);
    c->since = loop_now(c->server->core->loop);
}

static void check_record(struct farm_caller *c)
{
    struct control_server *s = c->server;
    const struct error *failure = record_writer_failure(s->writer);
    struct error err;

    if (record_writer_is_synced(s->writer, c->ticket)) {
        answer(c, c->reply, NULL);
    } else if (failure || loop_now(s->core->loop) - c->since >= SYNC_MS) {
        error_set(&err, "the tasks may not be on record: %s%s",
                  failure ? "" : "for a minute the farm has been held up by ",
                  failure ? failure->text : record_writer_stuck_on(s->writer, 0) ?: "its output");
        answer(c, NULL, &err);
        json_decref(c->reply);
    } else {
        return;
    }
    c->reply = NULL;
}

static json_t *list(const struct control_server *s, const json_t *request, struct error *err)
{
    struct live_states states;

    live_states_take(&states, s->core);

    json_t *reply = state_list_reply(&states.view, request, err);
    if (reply)
        json_put_text(reply, "farm", s->ops->is_ending(s->arg) ? "ending" : "running");
    live_states_free(&states);
    return reply;
}

static void forget_ended(const struct task_view *v, struct buf *list)
{
    uint64_t *ids = (uint64_t *)(void *)list->data;
    size_t kept = 0;

    for (size_t i = 0; i < list->len / sizeof *ids; i++)
        if (v->row(v->arg, ids[i]).state >= OUTCOMES)
            ids[kept++] = ids[i];
    list->len = kept * sizeof *ids;
}

/* Sets C's ids to those of the request's tasks that have not ended. */
static int resolve(struct farm_caller *c, const json_t *request, struct error *err)
{
    struct live_states states;

    buf_free(&c->ids);
    live_states_take(&states, c->server->core);

    int result = state_list_resolve(&states.view, json_object_get(request, "tasks"), &c->ids, err);
    forget_ended(&states.view, &c->ids);
    live_states_free(&states);
    return result;
}

static void cancel(struct control_server *s, const uint64_t *ids, size_t count)
{
    struct live_states states;
    struct farm_caller *c;

    task_orders_cancel(s->core, ids, count);
    live_states_take(&states, s->core);
    LIST_FOREACH (c, &s->callers, entry)
        if (c->wait)
            forget_ended(&states.view, &c->ids);
    live_states_free(&states);
}

static bool has_ended(const struct control_server *s, uint64_t id)
{
    return task_table_state(s->core->tasks, id) < OUTCOMES;
}

/* A farm that is about to end leaves the answer for all to its journal, which then has its status.
 */
static bool is_wait_over(struct farm_caller *c)
{
    const struct control_server *s = c->server;
    uint64_t id;

    if (!json_array_size(json_object_get(c->wait, "tasks")))
        return s->core->options->keep_open && !s->ops->is_ending(s->arg) &&
               !task_table_has_more(s->core->tasks) && dispatch_is_empty(s->core->dispatch);
    while (c->ids.len && has_ended(s, *(uint64_t *)memcpy(&id, c->ids.data, sizeof id)))
        buf_drop(&c->ids, sizeof id);
    return !c->ids.len;
}

static void check_wait(struct farm_caller *c)
{
    struct error err;

    if (!is_wait_over(c))
        return;

    json_t *reply = list(c->server, c->wait, &err);
    if (reply)
        answer_on_record(c, reply);
    else
        answer(c, NULL, &err);
    json_decref(c->wait);
    c->wait = NULL;
    c->server->waiters--;
}

static int serve_wait(struct farm_caller *c, json_t *request, struct error *err)
{
    if (resolve(c, request, err) < 0)
        return -1;
    c->wait = json_incref(request);
    c->server->waiters++;
    check_wait(c);
    if (c->wait && c->server->waiters > WAITERS_MAX)
        drop(c);
    return 0;
}

static int serve_list(struct farm_caller *c, json_t *request, struct error *err)
{
    answer(c, list(c->server, request, err), err);
    return 0;
}

static int serve_add(struct farm_caller *c, json_t *request, struct error *err)
{
    const struct control_server *s = c->server;
    const json_t *tasks = json_object_get(request, "tasks");
    uint64_t first_id;

    if (s->ops->is_ending(s->arg))
        return error_set(err, "the farm is draining or ending, and takes no more tasks");
    if (json_array_size(tasks) > CONTROL_ADDED_MAX)
        return error_set(err, "one call can add %d tasks", CONTROL_ADDED_MAX);
    if (task_table_add(s->core->tasks, tasks, &first_id, err) < 0)
        return -1;
    answer_on_record(c, xcheck(json_pack("{s:I}", "first_id", (json_int_t)first_id)));
    return 0;
}

static int serve_cancel(struct farm_caller *c, json_t *request, struct error *err)
{
    if (resolve(c, request, err) < 0)
        return -1;

    const uint64_t *ids = (const uint64_t *)(void *)c->ids.data;
    size_t count = c->ids.len / sizeof *ids;
    json_t *cancelled = xcheck(json_array());

    for (size_t i = 0; i < count; i++)
        json_array_append_new(cancelled, json_integer((json_int_t)ids[i]));
    if (count)
        cancel(c->server, ids, count);
    answer_on_record(c, xcheck(json_pack("{s:o}", "cancelled", cancelled)));
    return 0;
}

static int serve_end(struct farm_caller *c, json_t *request, struct error *err)
{
    const struct control_server *s = c->server;

    (strcmp(json_get_text(request, "verb"), "stop") ? s->ops->drain : s->ops->stop)(s->arg);
    answer(c, xcheck(json_pack("{s:s}", "farm", "ending")), err);
    return 0;
}

/* A copy of a journal has the address too. Some file systems number their files anew on each host.
 */
static bool means_our_journal(const struct control_server *s, const json_t *request)
{
    return json_get_count(request, "inode") == (s->journal.st_ino & INT64_MAX) ||
           json_equal(json_object_get(request, "path"), s->path);
}

/* Unless it fails, C may be gone. */
static int serve(struct farm_caller *c, json_t *request, struct error *err)
{
    static const struct {
        const char *verb;
        int (*serve)(struct farm_caller *c, json_t *request, struct error *err);
    } verbs[] = {{"list", serve_list}, {"add", serve_add},   {"cancel", serve_cancel},
                 {"wait", serve_wait}, {"drain", serve_end}, {"stop", serve_end}};

    if (json_get_count(request, "version") == CONTROL_VERSION) {
        if (!means_our_journal(c->server, request))
            return error_set(err, "the farm at this journal's address has another journal, %s",
                             json_string_value(c->server->path));
        for (size_t i = 0; i < COUNT_OF(verbs); i++)
            if (!strcmp(verbs[i].verb, json_get_text(request, "verb")))
                return verbs[i].serve(c, request, err);
    }
    return error_set(err, "version-mismatch: another release of qtether runs the farm");
}

static void on_input(void *arg, struct conn *conn)
{
    struct farm_caller *c = arg;
    struct buf *in = conn_in(conn);
    bool is_whole = in->len && memchr(in->data + c->searched, '\n', in->len - c->searched);
    struct error err;

    if (c->wait || c->reply || conn_queued(conn) > CONTROL_LINE_MAX || in->len > CONTROL_LINE_MAX) {
        drop(c);
        return;
    }
    c->searched = is_whole ? 0 : in->len;
    if (!is_whole)
        return;

    json_t *request = json_loads(text_take_line(in), 0, NULL);
    if (serve(c, request, &err) < 0)
        answer(c, NULL, &err);
    json_decref(request);
}

static void on_closed(void *arg, struct conn *conn, int errnum)
{
    (void)conn, (void)errnum;
    drop(arg);
}

static void beat(void *arg)
{
    struct farm_caller *c = arg;

    timer_in(c->beat, CONTROL_HEARTBEAT_MS);
    if ((c->wait || c->reply) && !conn_queued(c->conn))
        buf_add(conn_out(c->conn), "\n", 1);
    else if (loop_now(c->server->core->loop) - c->since >= IDLE_MS)
        drop(c);
}

static void on_called(void *arg, struct conn *conn, int fd)
{
    static const struct conn_ops ops = {NULL, on_input, NULL, on_closed};
    struct control_server *s = arg;
    struct loop *loop = s->core->loop;
    struct farm_caller *c = xcalloc(1, sizeof *c);

    *c = (struct farm_caller){.server = s, .since = loop_now(loop)};
    c->conn = conn ? conn : conn_plain(loop, fd, &ops, c);
    if (conn)
        conn_hand_over(conn, &ops, c);
    c->beat = timer_new(loop, beat, c);
    timer_in(c->beat, CONTROL_HEARTBEAT_MS);
    LIST_INSERT_HEAD(&s->callers, c, entry);
    if (++s->count == CALLERS_MAX)
        control_listener_pause(s->listener, true);
}

static void open_port(struct control_server *s)
{
    const struct farm_core *core = s->core;
    struct job job;

    if (!core->settings.launch_enter && job_of_scheduler(&job))
        error_set(&s->no_port, "it runs inside a job, and launch.enter is off");
    else if (control_listener_open_port(s->listener, &core->settings, &s->address, &s->no_port) ==
             0)
        return;
    s->address.failure = s->no_port.text;
    if (core->options->detach)
        recorder_note(core->recorder, "only this host can call the farm: %s", s->no_port.text);
}

static void announce(void *arg)
{
    struct control_server *s = arg;
    const struct task_counts *counts = retry_policy_counts(s->core->retry_policy);
    struct record_writer_entry entry = {0};
    uint64_t ended = 0;

    timer_in(s->announcer, REPEAT_MS);
    for (unsigned outcome = 0; outcome < OUTCOMES; outcome++)
        ended += counts->ended[outcome];
    if (!s->announcement)
        open_port(s);
    else if (ended - s->announced_at_task < REPEAT_TASKS)
        return;
    s->announced_at_task = ended;
    journal_put_control(&entry.journal, &s->address);
    record_writer_add(s->writer, &entry);
    record_writer_entry_free(&entry);
    if (!s->announcement)
        s->announcement = record_writer_sync(s->writer);
}

struct control_server *control_server_open(struct farm_core *core, int fd,
                                           const struct control_server_ops *ops, void *arg)
{
    struct control_server *s = xcalloc(1, sizeof *s);
    char *real = realpath(core->options->journal, NULL);

    *s = (struct control_server){.core = core, .ops = ops, .arg = arg};
    s->writer = recorder_record_writer(core->recorder);
    s->path = json_text(real ? real : core->options->journal);
    fstat(fd, &s->journal);
    s->listener = control_listener_open(core->loop, &s->journal, on_called, s);
    s->announcer = timer_new(core->loop, announce, s);
    free(real);
    return s;
}

void control_server_announce(struct control_server *s)
{
    if (!s || s->is_announcing)
        return;

    const struct farm_options *o = s->core->options;
    s->is_announcing = true;
    timer_in(s->announcer, o->detach || o->keep_open ? 0 : PORT_DELAY_MS);
}

void control_server_tend(struct control_server *s)
{
    for (struct farm_caller *c = s ? LIST_FIRST(&s->callers) : NULL; c; c = LIST_NEXT(c, entry)) {
        if (c->wait)
            check_wait(c);
        else if (c->reply)
            check_record(c);
    }
}

bool control_server_is_announced(const struct control_server *s)
{
    return s && s->announcement && record_writer_is_synced(s->writer, s->announcement);
}

void control_server_fall_silent(struct control_server *s)
{
    if (s)
        timer_at(s->announcer, NEVER);
}

void control_server_close(struct control_server *s)
{
    if (!s)
        return;
    for (struct farm_caller *c = LIST_FIRST(&s->callers), *next; c; c = next) {
        next = LIST_NEXT(c, entry);
        if (c->reply)
            check_record(c);
        conn_flush(c->conn);
        drop(c);
    }
    control_listener_close(s->listener);
    timer_free(s->announcer);
    json_decref(s->path);
    free(s);
}
