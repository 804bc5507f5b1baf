#include "cmd/farm/scribe.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/farm/console.h"
#include "cmd/farm/spool.h"
#include "lib/base/io.h"

enum {
    SYNC_MS = 1000,
    UNWRITTEN_MAX = 16 << 20
};

enum piece_kind {
    PIECE_STDOUT = STDOUT_FILENO,
    PIECE_STDERR = STDERR_FILENO,
    PIECE_PRINT, /* its text is the remark */
    PIECE_DROP,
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
};

/* What the writing thread works on. It may outlive the scribe. */
struct desk {
    struct scribe *scribe;
    struct buf round;
    struct spool spool;
    struct book journal, joblog;
    bool one_screen; /* stdout and stderr go to the same place */
    bool output_lost, unsynced, failed, holding;
    char last;
    uint64_t sync_at; /* 0 at first: no later record may reach the disk without the first */
    struct error failure;

    _Atomic(const char *) busy_with;
    _Atomic uint64_t busy_since;
};

struct scribe {
    struct loop *loop;
    struct desk *desk;
    struct buf queue;
    size_t in_round;
    struct work *work;
    struct timer *starter, *syncer;
    struct error failure;
    bool failed;
    void (*wrote)(void *arg);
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

static int print(void *arg, unsigned stream, const char *data, size_t len)
{
    struct desk *d = arg;
    struct error err;

    turn_to(d, stream == STDOUT_FILENO ? "stdout" : "stderr");
    if (!d->holding)
        console_hold();
    d->holding = true;
    if (io_write_all((int)stream, data, len) < 0) {
        error_sys(&err, errno, "write to %s", d->busy_with);
        lose_output(d, &err);
        return -1;
    }
    if (stream == STDERR_FILENO || d->one_screen)
        d->last = data[len - 1];
    return 0;
}

static void release(struct desk *d, const struct piece *p, const char *remark)
{
    bool wanted = p->kind == PIECE_PRINT && !d->output_lost;
    struct error err;

    if (spool_take(&d->spool, p->task, wanted ? print : NULL, d, &err) < 0)
        lose_output(d, &err);
    if (p->len && d->last && d->last != '\n')
        print(d, STDERR_FILENO, "\n", 1);
    if (p->len)
        print(d, STDERR_FILENO, remark, p->len);
    if (d->holding)
        console_release(d->last);
    d->holding = false;
}

static void write_book(struct desk *d, struct book *b)
{
    struct error err;

    turn_to(d, b->name);
    while (b->unwritten.len) {
        ssize_t n = write(b->fd, b->unwritten.data, b->unwritten.len);

        if (n < 0) {
            error_sys(&err, errno, "write to %s", b->name);
            note_failure(d, &err);
            return;
        }
        buf_drop(&b->unwritten, (size_t)n);
        d->unsynced |= b == &d->journal;
    }
}

static void take_piece(struct desk *d, const struct piece *p, const char *text)
{
    struct book *book = p->kind == PIECE_JOURNAL ? &d->journal : &d->joblog;
    struct error err;

    if (p->kind == PIECE_PRINT || p->kind == PIECE_DROP) {
        release(d, p, text);
    } else if (p->kind == PIECE_SYNC) {
        d->sync_at = 0;
    } else if (d->output_lost && p->task) {
        return;
    } else if (p->kind == PIECE_JOURNAL || p->kind == PIECE_JOBLOG) {
        if (book->unwritten.len < UNWRITTEN_MAX)
            buf_add(&book->unwritten, text, p->len);
    } else {
        turn_to(d, "a file in TMPDIR");
        if (spool_add(&d->spool, p->task, p->kind, text, p->len, &err) < 0)
            lose_output(d, &err);
    }
}

static void sync_journal(struct desk *d)
{
    struct error err;

    if (fdatasync(d->journal.fd) < 0 && errno != EINVAL) {
        error_sys(&err, errno, "write to %s", d->journal.name);
        note_failure(d, &err);
    }
    d->sync_at = clock_ms() + SYNC_MS;
    d->unsynced = false;
}

static void write_round(void *arg)
{
    struct desk *d = arg;
    struct piece p;

    for (size_t at = 0; at < d->round.len; at += sizeof p + p.len) {
        memcpy(&p, d->round.data + at, sizeof p);
        take_piece(d, &p, d->round.data + at + sizeof p);
    }
    write_book(d, &d->journal);
    if (d->unsynced && clock_ms() >= d->sync_at)
        sync_journal(d);
    write_book(d, &d->joblog);
    d->busy_with = NULL;
}

static void desk_free(struct desk *d)
{
    buf_free(&d->round);
    spool_free(&d->spool);
    buf_free(&d->journal.unwritten);
    buf_free(&d->joblog.unwritten);
    free(d->journal.name);
    free(d->joblog.name);
    free(d);
}

static void round_written(void *arg, bool wanted)
{
    struct desk *d = arg;
    struct scribe *s = d->scribe;

    if (!wanted) {
        desk_free(d);
        return;
    }
    buf_free(&d->round);
    s->work = NULL;
    s->in_round = 0;
    s->failed = d->failed;
    s->failure = d->failure;
    timer_at(s->syncer, d->unsynced ? loop_now(s->loop) + SYNC_MS : NEVER);
    timer_soon(s->starter);
    s->wrote(s->arg);
}

static void start_round(void *arg)
{
    struct scribe *s = arg;

    if (s->work || !s->queue.len)
        return;
    s->in_round = s->queue.len;
    s->desk->round = s->queue;
    s->queue = (struct buf){0};
    s->work = loop_offload(s->loop, write_round, round_written, s->desk);
}

static void enqueue(struct scribe *s, enum piece_kind kind, uint64_t task, const char *text,
                    size_t len)
{
    if (!s->queue.len)
        timer_soon(s->starter);
    buf_add(&s->queue, &(struct piece){kind, task, len}, sizeof(struct piece));
    buf_add(&s->queue, text, len);
}

void scribe_hold(struct scribe *s, uint64_t task, unsigned stream, const char *data, size_t len)
{
    enqueue(s, stream == STDERR_FILENO ? PIECE_STDERR : PIECE_STDOUT, task, data, len);
}

void scribe_add(struct scribe *s, struct scribe_entry *e)
{
    if (e->task)
        enqueue(s, e->print ? PIECE_PRINT : PIECE_DROP, e->task, e->remark.data, e->remark.len);
    if (e->journal.len)
        enqueue(s, PIECE_JOURNAL, e->task, e->journal.data, e->journal.len);
    if (e->joblog.len)
        enqueue(s, PIECE_JOBLOG, e->task, e->joblog.data, e->joblog.len);
    buf_drop(&e->remark, e->remark.len);
    buf_drop(&e->journal, e->journal.len);
    buf_drop(&e->joblog, e->joblog.len);
}

void scribe_sync(struct scribe *s)
{
    enqueue(s, PIECE_SYNC, 0, NULL, 0);
}

static void sync_now(void *arg)
{
    scribe_sync(arg);
}

size_t scribe_backlog(const struct scribe *s)
{
    return s->queue.len + s->in_round;
}

const char *scribe_stuck_on(const struct scribe *s, uint64_t ms)
{
    const char *what = s->desk->busy_with;
    uint64_t since = s->desk->busy_since;

    return what && clock_ms() - since >= ms ? what : NULL;
}

const struct error *scribe_failure(const struct scribe *s)
{
    return s->failed ? &s->failure : NULL;
}

struct scribe *scribe_new(struct loop *loop, struct scribe_file journal, struct scribe_file joblog,
                          void (*wrote)(void *arg), void *arg)
{
    struct scribe *s = xcalloc(1, sizeof *s);
    struct desk *d = xcalloc(1, sizeof *d);

    d->scribe = s;
    d->journal = (struct book){.fd = journal.fd, .name = xasprintf("the journal %s", journal.name)};
    d->joblog = (struct book){.fd = joblog.fd, .name = xasprintf("the job log %s", joblog.name)};
    d->one_screen = io_same_file(STDOUT_FILENO, STDERR_FILENO);
    *s = (struct scribe){.loop = loop, .desk = d, .wrote = wrote, .arg = arg};
    s->starter = timer_new(loop, start_round, s);
    s->syncer = timer_new(loop, sync_now, s);
    return s;
}

void scribe_free(struct scribe *s)
{
    if (!s)
        return;
    if (s->work)
        work_abandon(s->work);
    else
        desk_free(s->desk);
    timer_free(s->starter);
    timer_free(s->syncer);
    buf_free(&s->queue);
    free(s);
}
