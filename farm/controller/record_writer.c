#include "farm/controller/record_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "farm/controller/console.h"
#include "farm/controller/spool.h"
#include "farm/controller/turns.h"
#include "lib/util/io.h"
#include "lib/util/io_thread.h"

enum {
    SYNC_MS = 1000,
    GATHER_MS = 50, /* after a round that forced output to the disk, unless this much waits: */
    GATHER_BYTES = 1 << 20,
    TAGGED_BYTES = 65536,
    UNWRITTEN_MAX = 16 << 20 /* after a failure */
};

enum record_piece_kind {
    PIECE_STDOUT = STDOUT_FILENO,
    PIECE_STDERR = STDERR_FILENO,
    PIECE_PRINT, /* its text is the remark */
    PIECE_DROP,
    PIECE_RECEIPT, /* it concerns the records that follow, up to the next of the two above */
    PIECE_TAG,     /* for the next PIECE_PRINT */
    PIECE_JOURNAL,
    PIECE_JOBLOG,
    PIECE_SYNC
};

/* In the queue, its text follows it. */
struct record_piece {
    enum record_piece_kind kind;
    uint64_t task;
    size_t len;
};

struct record_file {
    int fd;
    char *name;
    struct buf unwritten;
    bool unsynced;
};

/* Our stdout or stderr. */
struct own_stream {
    bool is_file, unsynced;
};

/* The output of the task in hand, on its way out with a tag before each line. */
struct tagged_output {
    struct buf tag, text;
    unsigned stream;
    bool in_line;
};

/* What the writing thread works on. It may outlive the record writer. */
struct record_output {
    struct buf round;
    struct spool spool;
    struct record_file journal, joblog;
    struct own_stream streams[2];
    struct tagged_output tagged;
    bool one_screen; /* stdout and stderr go to the same place */
    bool output_lost, failed, holding;
    bool whole;          /* the output of the task in hand */
    bool forced;         /* output, in this round */
    struct buf verdicts; /* a bool for each receipt in the round: whether its output is out */
    char last;
    uint64_t sync_at; /* 0 at first: no later record may reach the disk without the first */
    struct error failure;

    _Atomic(const char *) busy_with;
    _Atomic uint64_t busy_since;
};

struct record_writer {
    struct loop *loop;
    struct record_output *out;
    struct buf queue;
    size_t in_round;
    uint64_t receipts, start_at;
    uint64_t last_ticket, round_ticket, synced_ticket;
    struct hashmap printers; /* the tasks whose attempts have given output, and no entry yet */
    struct turns turns;      /* of struct held_entry */
    size_t held;
    struct io_thread *thread;
    struct timer *starter, *syncer;
    struct error failure;
    bool failed;
    const struct record_writer_ops *ops;
    void *arg;
};

/* The pieces of an entry that waits for its turn. */
struct held_entry {
    size_t len;
    char pieces[];
};

static void note_failure(struct record_output *out, const struct error *err)
{
    if (!out->failed)
        out->failure = *err;
    out->failed = true;
}

static void lose_output(struct record_output *out, struct error *err)
{
    error_prefix(err, "pass on the tasks' output");
    note_failure(out, err);
    out->output_lost = true;
}

static void note_busy(struct record_output *out, const char *what)
{
    out->busy_since = clock_ms();
    out->busy_with = what;
}

static const char *stream_name(unsigned stream)
{
    return stream == STDOUT_FILENO ? "stdout" : "stderr";
}

static int print(void *arg, unsigned stream, const char *data, size_t len)
{
    struct record_output *out = arg;
    struct error err;

    note_busy(out, stream_name(stream));
    if (!out->holding)
        console_hold();
    out->holding = true;
    if (io_write_all((int)stream, data, len) < 0) {
        error_sys(&err, errno, "write to %s", out->busy_with);
        lose_output(out, &err);
        return -1;
    }
    out->streams[stream - 1].unsynced = out->streams[stream - 1].is_file;
    if (stream == STDERR_FILENO || out->one_screen)
        out->last = data[len - 1];
    return 0;
}

static void flush_tagged(struct record_output *out)
{
    struct tagged_output *t = &out->tagged;

    if (t->text.len && !out->output_lost)
        print(out, t->stream, t->text.data, t->text.len);
    buf_drop(&t->text, t->text.len);
}

static void end_tagged(struct record_output *out)
{
    if (out->tagged.in_line)
        buf_add(&out->tagged.text, "\n", 1);
    out->tagged.in_line = false;
    flush_tagged(out);
}

static int print_tagged(void *arg, unsigned stream, const char *data, size_t len)
{
    struct record_output *out = arg;
    struct tagged_output *t = &out->tagged;

    if (stream != t->stream)
        end_tagged(out);
    t->stream = stream;
    for (size_t n; len && !out->output_lost; data += n, len -= n) {
        const char *newline = memchr(data, '\n', MIN(len, TAGGED_BYTES));

        n = newline ? (size_t)(newline - data) + 1 : MIN(len, TAGGED_BYTES);
        if (!t->in_line)
            buf_add(&t->text, t->tag.data, t->tag.len);
        buf_add(&t->text, data, n);
        t->in_line = !newline;
        if (t->text.len >= TAGGED_BYTES)
            flush_tagged(out);
    }
    return out->output_lost ? -1 : 0;
}

/* Ends a turn at the console. */
static void remark(struct record_output *out, const char *text, size_t len)
{
    if (len && out->last && out->last != '\n')
        print(out, STDERR_FILENO, "\n", 1);
    if (len)
        print(out, STDERR_FILENO, text, len);
    if (out->holding)
        console_release(out->last);
    out->holding = false;
}

static void tell_loss(struct record_output *out, uint64_t task, const struct error *err)
{
    char *text = xasprintf("qtether: task %" PRIu64 " fails, since its output is lost: %s; use -o, "
                           "or a TMPDIR with more room\n",
                           task, err->text);

    remark(out, text, strlen(text));
    free(text);
}

static void hold(struct record_output *out, const struct record_piece *p, const char *text)
{
    struct error err;

    note_busy(out, "a file in TMPDIR");

    uint64_t dropped = spool_add(&out->spool, p->task, p->kind, text, p->len, &err);
    if (dropped)
        tell_loss(out, dropped, &err);
}

static void release(struct record_output *out, const struct record_piece *p, const char *text)
{
    bool wanted = p->kind == PIECE_PRINT && !out->output_lost;
    struct error err;
    spool_writer *writer = out->tagged.tag.len ? print_tagged : print;
    enum spool_result result = spool_take(&out->spool, p->task, wanted ? writer : NULL, out, &err);

    end_tagged(out);
    buf_drop(&out->tagged.tag, out->tagged.tag.len);
    out->whole = result == SPOOL_WHOLE && !out->output_lost;
    if (result == SPOOL_UNREADABLE)
        tell_loss(out, p->task, &err);
    remark(out, text, p->len);
}

/* Returns the text of the piece at *AT and moves that on, or NULL after the last. */
static const char *next_piece(const struct buf *round, size_t *at, struct record_piece *p)
{
    if (*at == round->len)
        return NULL;
    memcpy(p, round->data + *at, sizeof *p);
    *at += sizeof *p + p->len;
    return round->data + *at - p->len;
}

static void print_round(struct record_output *out)
{
    const char *text;
    struct record_piece p;

    for (size_t at = 0; (text = next_piece(&out->round, &at, &p));) {
        if (p.kind == PIECE_PRINT || p.kind == PIECE_DROP)
            release(out, &p, text);
        else if (p.kind == PIECE_RECEIPT)
            buf_add(&out->verdicts, &(char){(char)out->whole}, 1);
        else if (p.kind == PIECE_TAG)
            buf_add(&out->tagged.tag, text, p.len);
        else if (p.kind == PIECE_SYNC)
            out->sync_at = 0;
        else if ((p.kind == PIECE_STDOUT || p.kind == PIECE_STDERR) && !out->output_lost)
            hold(out, &p, text);
    }
}

/* Without a journal it need not reach the disk, but NFS tells of a full one only on a close. */
static void force_output(struct record_output *out, unsigned stream)
{
    struct error err;

    if (!out->streams[stream - 1].unsynced)
        return;
    out->streams[stream - 1].unsynced = false;
    out->forced = true;
    note_busy(out, stream_name(stream));
    if (io_settle((int)stream, out->journal.fd >= 0) < 0) {
        error_sys(&err, errno, "write to %s", out->busy_with);
        lose_output(out, &err);
        memset(out->verdicts.data, 0, out->verdicts.len);
    }
}

static void enter_records(struct record_output *out)
{
    const char *verdict = out->verdicts.data;
    const char *text;
    bool valid = true;
    struct record_piece p;

    for (size_t at = 0; (text = next_piece(&out->round, &at, &p));) {
        struct record_file *file = p.kind == PIECE_JOURNAL ? &out->journal : &out->joblog;

        if (p.kind == PIECE_RECEIPT)
            valid = *verdict++;
        else if (p.kind != PIECE_JOURNAL && p.kind != PIECE_JOBLOG)
            valid = true;
        else if ((valid || !p.task) && (!out->failed || file->unwritten.len < UNWRITTEN_MAX))
            buf_add(&file->unwritten, text, p.len);
    }
}

static void write_file(struct record_output *out, struct record_file *file, bool sync)
{
    struct error err;
    ssize_t n = 0;

    note_busy(out, file->name);
    while (file->unwritten.len &&
           (n = write(file->fd, file->unwritten.data, file->unwritten.len)) >= 0) {
        buf_drop(&file->unwritten, (size_t)n);
        file->unsynced = out->journal.fd >= 0;
    }
    if (n < 0) {
        error_sys(&err, errno, "write to %s", file->name);
        note_failure(out, &err);
    }
    if (sync && file->unsynced && io_settle(file->fd, true) < 0) {
        error_sys(&err, errno, "write to %s", file->name);
        note_failure(out, &err);
    }
    file->unsynced &= !sync;
}

/* The round itself is handed over in the state, which saves a copy of the tasks' output. */
static void write_round(void *arg, struct buf *token)
{
    struct record_output *out = arg;

    (void)token;
    out->forced = false;
    print_round(out);
    for (unsigned stream = STDOUT_FILENO; out->verdicts.len && stream <= STDERR_FILENO; stream++)
        force_output(out, stream);
    enter_records(out);

    bool sync = clock_ms() >= out->sync_at;
    write_file(out, &out->joblog, sync);
    write_file(out, &out->journal, sync);
    out->sync_at = sync ? clock_ms() + SYNC_MS : out->sync_at;
    out->busy_with = NULL;
}

static void free_output(void *arg)
{
    struct record_output *out = arg;

    buf_free(&out->round);
    buf_free(&out->verdicts);
    buf_free(&out->tagged.tag);
    buf_free(&out->tagged.text);
    spool_free(&out->spool);
    buf_free(&out->journal.unwritten);
    buf_free(&out->joblog.unwritten);
    free(out->journal.name);
    free(out->joblog.name);
    free(out);
}

static void settle_receipts(struct record_writer *w)
{
    const char *verdict = w->out->verdicts.data;
    const char *text;
    struct record_piece p;

    for (size_t at = 0; w->out->verdicts.len && (text = next_piece(&w->out->round, &at, &p));)
        if (p.kind == PIECE_RECEIPT && !*verdict++)
            w->ops->unwritten(w->arg, text);
    w->receipts -= w->out->verdicts.len;
    buf_free(&w->out->verdicts);
}

static void round_written(void *arg)
{
    struct record_writer *w = arg;
    struct record_output *out = w->out;

    if (!w->in_round || !io_thread_idle(w->thread))
        return;
    settle_receipts(w);
    buf_free(&out->round);
    w->start_at = out->forced ? loop_now(w->loop) + GATHER_MS : 0;
    w->in_round = 0;
    w->synced_ticket = w->round_ticket;
    w->failed = out->failed;
    w->failure = out->failure;
    timer_at(w->syncer, out->journal.unsynced ? loop_now(w->loop) + SYNC_MS : NEVER);
    timer_soon(w->starter);
    w->ops->wrote(w->arg);
}

static void start_round(void *arg)
{
    struct record_writer *w = arg;

    if (w->in_round || !w->queue.len)
        return;
    if (w->queue.len < GATHER_BYTES && loop_now(w->loop) < w->start_at) {
        timer_at(w->starter, w->start_at);
        return;
    }
    w->in_round = w->queue.len;
    w->round_ticket = w->last_ticket;
    w->out->round = w->queue;
    w->queue = (struct buf){0};
    io_thread_add(w->thread, "", 1, NULL, 0);
}

static void expect_bytes(struct record_writer *w, size_t len)
{
    if (!w->queue.len || w->queue.len + len >= GATHER_BYTES)
        timer_soon(w->starter);
}

static void enqueue(struct record_writer *w, enum record_piece_kind kind, uint64_t task,
                    const char *text, size_t len)
{
    expect_bytes(w, len);
    buf_add(&w->queue, &(struct record_piece){kind, task, len}, sizeof(struct record_piece));
    buf_add(&w->queue, text, len);
}

void record_writer_hold(struct record_writer *w, uint64_t task, unsigned stream, const char *data,
                        size_t len)
{
    hashmap_put(&w->printers, HASH_KEY(task), w);
    enqueue(w, stream == STDERR_FILENO ? PIECE_STDERR : PIECE_STDOUT, task, data, len);
}

static void enqueue_entry(struct record_writer *w, struct record_writer_entry *e, bool has_output)
{
    if (has_output && e->tag.len)
        enqueue(w, PIECE_TAG, e->task, e->tag.data, e->tag.len);
    if (e->task)
        enqueue(w, e->print ? PIECE_PRINT : PIECE_DROP, e->task, e->remark.data, e->remark.len);
    if (e->receipt.len)
        enqueue(w, PIECE_RECEIPT, e->task, e->receipt.data, e->receipt.len);
    w->receipts += e->receipt.len > 0;
    if (e->journal.len)
        enqueue(w, PIECE_JOURNAL, e->task, e->journal.data, e->journal.len);
    if (e->joblog.len)
        enqueue(w, PIECE_JOBLOG, e->task, e->joblog.data, e->joblog.len);
    buf_drop(&e->receipt, e->receipt.len);
    buf_drop(&e->remark, e->remark.len);
    buf_drop(&e->journal, e->journal.len);
    buf_drop(&e->joblog, e->joblog.len);
    buf_drop(&e->tag, e->tag.len);
}

static size_t held_size(const struct held_entry *h)
{
    return sizeof *h + h->len + SPOOL_TASK_BYTES;
}

/* Takes the pieces from FROM on out of the queue again. */
static struct held_entry *hold_back(struct record_writer *w, size_t from)
{
    struct held_entry *h = xcalloc(1, sizeof *h + w->queue.len - from);

    h->len = w->queue.len - from;
    memcpy(h->pieces, w->queue.data + from, h->len);
    w->queue.len = from;
    w->held += held_size(h);
    return h;
}

static void enqueue_due(struct record_writer *w)
{
    for (struct held_entry *h; (h = turns_take(&w->turns)); free(h)) {
        expect_bytes(w, h->len);
        buf_add(&w->queue, h->pieces, h->len);
        w->held -= held_size(h);
    }
}

void record_writer_add(struct record_writer *w, struct record_writer_entry *e)
{
    bool has_output = hashmap_remove(&w->printers, HASH_KEY(e->task)) && e->print;
    bool waits = has_output && turns_must_wait(&w->turns, e->turn);
    size_t from = w->queue.len;

    enqueue_entry(w, e, has_output);
    turns_put(&w->turns, e->turn, waits ? hold_back(w, from) : NULL);
    enqueue_due(w);
    e->turn = 0;
}

void record_writer_entry_free(struct record_writer_entry *e)
{
    buf_free(&e->receipt);
    buf_free(&e->remark);
    buf_free(&e->journal);
    buf_free(&e->joblog);
    buf_free(&e->tag);
}

void record_writer_end_order(struct record_writer *w)
{
    turns_end(&w->turns);
    enqueue_due(w);
}

size_t record_writer_held(const struct record_writer *w)
{
    return w->held + turns_size(&w->turns);
}

uint64_t record_writer_sync(struct record_writer *w)
{
    enqueue(w, PIECE_SYNC, 0, NULL, 0);
    w->start_at = 0;
    timer_soon(w->starter);
    return ++w->last_ticket;
}

bool record_writer_is_synced(const struct record_writer *w, uint64_t ticket)
{
    return !w->failed && ticket <= w->synced_ticket;
}

static void sync_now(void *arg)
{
    record_writer_sync(arg);
}

size_t record_writer_backlog(const struct record_writer *w)
{
    return w->queue.len + w->in_round;
}

uint64_t record_writer_receipts(const struct record_writer *w)
{
    return w->receipts;
}

const char *record_writer_stuck_on(const struct record_writer *w, uint64_t ms)
{
    const char *what = w->out->busy_with;
    uint64_t since = w->out->busy_since;

    return what && clock_ms() - since >= ms ? what : NULL;
}

const struct error *record_writer_failure(const struct record_writer *w)
{
    return w->failed ? &w->failure : NULL;
}

struct record_writer *record_writer_new(struct loop *loop, struct record_writer_file journal,
                                        struct record_writer_file joblog,
                                        const struct record_writer_ops *ops, void *arg)
{
    static const struct io_thread_ops thread_ops = {write_round, free_output};
    static const struct io_owner_ops owner_ops = {round_written, NULL};
    struct record_writer *w = xcalloc(1, sizeof *w);
    struct record_output *out = xcalloc(1, sizeof *out);
    struct stat st;

    out->journal =
        (struct record_file){.fd = journal.fd, .name = xasprintf("the journal %s", journal.name)};
    out->joblog =
        (struct record_file){.fd = joblog.fd, .name = xasprintf("the job log %s", joblog.name)};
    out->one_screen = io_same_file(STDOUT_FILENO, STDERR_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        out->streams[fd - 1].is_file = fstat(fd, &st) == 0 && S_ISREG(st.st_mode);
    *w = (struct record_writer){.loop = loop, .out = out, .ops = ops, .arg = arg};
    w->thread = io_thread_create(&thread_ops, out, &owner_ops, w);
    io_thread_attach(w->thread, loop);
    w->starter = timer_new(loop, start_round, w);
    w->syncer = timer_new(loop, sync_now, w);
    return w;
}

bool record_writer_reserve_thread(struct record_writer *w)
{
    return io_thread_reserve(w->thread);
}

void record_writer_free(struct record_writer *w)
{
    if (!w)
        return;
    io_thread_finish(w->thread, 0);
    turns_end(&w->turns);
    for (struct held_entry *h; (h = turns_take(&w->turns));)
        free(h);
    turns_free(&w->turns);
    hashmap_free(&w->printers);
    timer_free(w->starter);
    timer_free(w->syncer);
    buf_free(&w->queue);
    free(w);
}
