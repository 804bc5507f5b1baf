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
#include "lib/util/io.h"
#include "lib/util/io_thread.h"

enum {
    SYNC_MS = 1000,
    GATHER_MS = 50, /* after a round that forced output to the disk, unless this much waits: */
    GATHER_BYTES = 1 << 20,
    UNWRITTEN_MAX = 16 << 20
};

enum piece_kind {
    PIECE_STDOUT = STDOUT_FILENO,
    PIECE_STDERR = STDERR_FILENO,
    PIECE_PRINT, /* its text is the remark */
    PIECE_DROP,
    PIECE_RECEIPT, /* it concerns the records that follow, up to the next of the two above */
    PIECE_JOURNAL,
    PIECE_JOBLOG,
    PIECE_SYNC
};

/* In the queue, its text follows it. */
struct piece {
    enum piece_kind kind;
    uint64_t task;
    size_t len;
};

struct book {
    int fd;
    char *name;
    struct buf unwritten;
    bool unsynced;
};

/* Our stdout or stderr. */
struct outlet {
    bool is_file, unsynced;
};

/* What the writing thread works on. It may outlive the record writer. */
struct desk {
    struct buf round;
    struct spool spool;
    struct book journal, joblog;
    struct outlet outlets[2];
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
    struct desk *desk;
    struct buf queue;
    size_t in_round;
    uint64_t receipts, start_at;
    struct io_thread *thread;
    struct timer *starter, *syncer;
    struct error failure;
    bool failed;
    const struct record_writer_ops *ops;
    void *arg;
};

static void note_failure(struct desk *d, const struct error *err)
{
    if (!d->failed)
        d->failure = *err;
    d->failed = true;
}

static void lose_output(struct desk *d, struct error *err)
{
    error_prefix(err, "pass on the tasks' output");
    note_failure(d, err);
    d->output_lost = true;
}

static void turn_to(struct desk *d, const char *what)
{
    d->busy_since = clock_ms();
    d->busy_with = what;
}

static const char *stream_name(unsigned stream)
{
    return stream == STDOUT_FILENO ? "stdout" : "stderr";
}

static int print(void *arg, unsigned stream, const char *data, size_t len)
{
    struct desk *d = arg;
    struct error err;

    turn_to(d, stream_name(stream));
    if (!d->holding)
        console_hold();
    d->holding = true;
    if (io_write_all((int)stream, data, len) < 0) {
        error_sys(&err, errno, "write to %s", d->busy_with);
        lose_output(d, &err);
        return -1;
    }
    d->outlets[stream - 1].unsynced = d->outlets[stream - 1].is_file;
    if (stream == STDERR_FILENO || d->one_screen)
        d->last = data[len - 1];
    return 0;
}

/* Ends a turn at the console. */
static void remark(struct desk *d, const char *text, size_t len)
{
    if (len && d->last && d->last != '\n')
        print(d, STDERR_FILENO, "\n", 1);
    if (len)
        print(d, STDERR_FILENO, text, len);
    if (d->holding)
        console_release(d->last);
    d->holding = false;
}

static void tell_loss(struct desk *d, uint64_t task, const struct error *err)
{
    char *text = xasprintf("qtether: task %" PRIu64 " fails, since its output is lost: %s; use -o, "
                           "or a TMPDIR with more room\n",
                           task, err->text);

    remark(d, text, strlen(text));
    free(text);
}

static void hold(struct desk *d, const struct piece *p, const char *text)
{
    struct error err;

    turn_to(d, "a file in TMPDIR");

    uint64_t dropped = spool_add(&d->spool, p->task, p->kind, text, p->len, &err);
    if (dropped)
        tell_loss(d, dropped, &err);
}

static void release(struct desk *d, const struct piece *p, const char *text)
{
    bool wanted = p->kind == PIECE_PRINT && !d->output_lost;
    struct error err;
    enum spool_result result = spool_take(&d->spool, p->task, wanted ? print : NULL, d, &err);

    d->whole = result == SPOOL_WHOLE && !d->output_lost;
    if (result == SPOOL_UNREADABLE)
        tell_loss(d, p->task, &err);
    remark(d, text, p->len);
}

/* Returns the text of the piece at *AT and moves that on, or NULL after the last. */
static const char *next_piece(const struct buf *round, size_t *at, struct piece *p)
{
    if (*at == round->len)
        return NULL;
    memcpy(p, round->data + *at, sizeof *p);
    *at += sizeof *p + p->len;
    return round->data + *at - p->len;
}

static void print_round(struct desk *d)
{
    const char *text;
    struct piece p;

    for (size_t at = 0; (text = next_piece(&d->round, &at, &p));) {
        if (p.kind == PIECE_PRINT || p.kind == PIECE_DROP)
            release(d, &p, text);
        else if (p.kind == PIECE_RECEIPT)
            buf_add(&d->verdicts, &(char){(char)d->whole}, 1);
        else if (p.kind == PIECE_SYNC)
            d->sync_at = 0;
        else if ((p.kind == PIECE_STDOUT || p.kind == PIECE_STDERR) && !d->output_lost)
            hold(d, &p, text);
    }
}

/* Without a journal it need not reach the disk, but NFS tells of a full one only on a close. */
static void force_output(struct desk *d, unsigned stream)
{
    struct error err;

    if (!d->outlets[stream - 1].unsynced)
        return;
    d->outlets[stream - 1].unsynced = false;
    d->forced = true;
    turn_to(d, stream_name(stream));
    if (io_settle((int)stream, d->journal.fd >= 0) < 0) {
        error_sys(&err, errno, "write to %s", d->busy_with);
        lose_output(d, &err);
        memset(d->verdicts.data, 0, d->verdicts.len);
    }
}

static void enter_records(struct desk *d)
{
    const char *verdict = d->verdicts.data;
    const char *text;
    bool valid = true;
    struct piece p;

    for (size_t at = 0; (text = next_piece(&d->round, &at, &p));) {
        struct book *book = p.kind == PIECE_JOURNAL ? &d->journal : &d->joblog;

        if (p.kind == PIECE_RECEIPT)
            valid = *verdict++;
        else if (p.kind != PIECE_JOURNAL && p.kind != PIECE_JOBLOG)
            valid = true;
        else if ((valid || !p.task) && book->unwritten.len < UNWRITTEN_MAX)
            buf_add(&book->unwritten, text, p.len);
    }
}

static void write_book(struct desk *d, struct book *b, bool sync)
{
    struct error err;
    ssize_t n = 0;

    turn_to(d, b->name);
    while (b->unwritten.len && (n = write(b->fd, b->unwritten.data, b->unwritten.len)) >= 0) {
        buf_drop(&b->unwritten, (size_t)n);
        b->unsynced = d->journal.fd >= 0;
    }
    if (n < 0) {
        error_sys(&err, errno, "write to %s", b->name);
        note_failure(d, &err);
    }
    if (sync && b->unsynced && io_settle(b->fd, true) < 0) {
        error_sys(&err, errno, "write to %s", b->name);
        note_failure(d, &err);
    }
    b->unsynced &= !sync;
}

/* The round itself is handed over in the state, which saves a copy of the tasks' output. */
static void write_round(void *arg, struct buf *token)
{
    struct desk *d = arg;

    (void)token;
    d->forced = false;
    print_round(d);
    for (unsigned stream = STDOUT_FILENO; d->verdicts.len && stream <= STDERR_FILENO; stream++)
        force_output(d, stream);
    enter_records(d);

    bool sync = clock_ms() >= d->sync_at;
    write_book(d, &d->joblog, sync);
    write_book(d, &d->journal, sync);
    d->sync_at = sync ? clock_ms() + SYNC_MS : d->sync_at;
    d->busy_with = NULL;
}

static void desk_free(void *arg)
{
    struct desk *d = arg;

    buf_free(&d->round);
    buf_free(&d->verdicts);
    spool_free(&d->spool);
    buf_free(&d->journal.unwritten);
    buf_free(&d->joblog.unwritten);
    free(d->journal.name);
    free(d->joblog.name);
    free(d);
}

static void settle_receipts(struct record_writer *s)
{
    const char *verdict = s->desk->verdicts.data;
    const char *text;
    struct piece p;

    for (size_t at = 0; s->desk->verdicts.len && (text = next_piece(&s->desk->round, &at, &p));)
        if (p.kind == PIECE_RECEIPT && !*verdict++)
            s->ops->unwritten(s->arg, text);
    s->receipts -= s->desk->verdicts.len;
    buf_free(&s->desk->verdicts);
}

static void round_written(void *arg)
{
    struct record_writer *s = arg;
    struct desk *d = s->desk;

    if (!s->in_round || !io_thread_idle(s->thread))
        return;
    settle_receipts(s);
    buf_free(&d->round);
    s->start_at = d->forced ? loop_now(s->loop) + GATHER_MS : 0;
    s->in_round = 0;
    s->failed = d->failed;
    s->failure = d->failure;
    timer_at(s->syncer, d->journal.unsynced ? loop_now(s->loop) + SYNC_MS : NEVER);
    timer_soon(s->starter);
    s->ops->wrote(s->arg);
}

static void start_round(void *arg)
{
    struct record_writer *s = arg;

    if (s->in_round || !s->queue.len)
        return;
    if (s->queue.len < GATHER_BYTES && loop_now(s->loop) < s->start_at) {
        timer_at(s->starter, s->start_at);
        return;
    }
    s->in_round = s->queue.len;
    s->desk->round = s->queue;
    s->queue = (struct buf){0};
    io_thread_add(s->thread, "", 1, NULL, 0);
}

static void enqueue(struct record_writer *s, enum piece_kind kind, uint64_t task, const char *text,
                    size_t len)
{
    if (!s->queue.len || s->queue.len + len >= GATHER_BYTES)
        timer_soon(s->starter);
    buf_add(&s->queue, &(struct piece){kind, task, len}, sizeof(struct piece));
    buf_add(&s->queue, text, len);
}

void record_writer_hold(struct record_writer *s, uint64_t task, unsigned stream, const char *data,
                        size_t len)
{
    enqueue(s, stream == STDERR_FILENO ? PIECE_STDERR : PIECE_STDOUT, task, data, len);
}

void record_writer_add(struct record_writer *s, struct record_writer_entry *e)
{
    if (e->task)
        enqueue(s, e->print ? PIECE_PRINT : PIECE_DROP, e->task, e->remark.data, e->remark.len);
    if (e->receipt.len)
        enqueue(s, PIECE_RECEIPT, e->task, e->receipt.data, e->receipt.len);
    s->receipts += e->receipt.len > 0;
    if (e->journal.len)
        enqueue(s, PIECE_JOURNAL, e->task, e->journal.data, e->journal.len);
    if (e->joblog.len)
        enqueue(s, PIECE_JOBLOG, e->task, e->joblog.data, e->joblog.len);
    buf_drop(&e->receipt, e->receipt.len);
    buf_drop(&e->remark, e->remark.len);
    buf_drop(&e->journal, e->journal.len);
    buf_drop(&e->joblog, e->joblog.len);
}

void record_writer_sync(struct record_writer *s)
{
    enqueue(s, PIECE_SYNC, 0, NULL, 0);
    s->start_at = 0;
    timer_soon(s->starter);
}

static void sync_now(void *arg)
{
    record_writer_sync(arg);
}

size_t record_writer_backlog(const struct record_writer *s)
{
    return s->queue.len + s->in_round;
}

uint64_t record_writer_receipts(const struct record_writer *s)
{
    return s->receipts;
}

const char *record_writer_stuck_on(const struct record_writer *s, uint64_t ms)
{
    const char *what = s->desk->busy_with;
    uint64_t since = s->desk->busy_since;

    return what && clock_ms() - since >= ms ? what : NULL;
}

const struct error *record_writer_failure(const struct record_writer *s)
{
    return s->failed ? &s->failure : NULL;
}

struct record_writer *record_writer_new(struct loop *loop, struct record_writer_file journal,
                                        struct record_writer_file joblog,
                                        const struct record_writer_ops *ops, void *arg)
{
    static const struct io_thread_ops thread_ops = {write_round, desk_free};
    static const struct io_owner_ops owner_ops = {round_written, NULL};
    struct record_writer *s = xcalloc(1, sizeof *s);
    struct desk *d = xcalloc(1, sizeof *d);
    struct stat st;

    d->journal = (struct book){.fd = journal.fd, .name = xasprintf("the journal %s", journal.name)};
    d->joblog = (struct book){.fd = joblog.fd, .name = xasprintf("the job log %s", joblog.name)};
    d->one_screen = io_same_file(STDOUT_FILENO, STDERR_FILENO);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        d->outlets[fd - 1].is_file = fstat(fd, &st) == 0 && S_ISREG(st.st_mode);
    *s = (struct record_writer){.loop = loop, .desk = d, .ops = ops, .arg = arg};
    s->thread = io_thread_create(&thread_ops, d, &owner_ops, s);
    io_thread_attach(s->thread, loop);
    s->starter = timer_new(loop, start_round, s);
    s->syncer = timer_new(loop, sync_now, s);
    return s;
}

bool record_writer_reserve_thread(struct record_writer *s)
{
    return io_thread_reserve(s->thread);
}

void record_writer_free(struct record_writer *s)
{
    if (!s)
        return;
    io_thread_finish(s->thread, 0);
    timer_free(s->starter);
    timer_free(s->syncer);
    buf_free(&s->queue);
    free(s);
}
