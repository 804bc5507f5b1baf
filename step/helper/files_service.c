/* Each file has one sink, which all the streams on this host that go to it share. A slow file
 * pauses the ranks that write to it, and no other. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/fdlimit.h"
#include "lib/util/hashmap.h"
#include "lib/util/io.h"
#include "lib/util/sink.h"
#include "lib/util/task_life.h"
#include "lib/util/task_pipes.h"
#include "lib/util/text.h"
#include "step/helper/services.h"

enum {
    STREAMS = 2,
    PIECE = 65536,
    HELD_FOR_A_RANK = 1 << 20, /* of unfinished lines, in memory */
    HELD_RANKS_MAX = 32,
    FDS_KEPT = 16,
    FDS_A_RANK = 2, /* the agent's pipe and the socket for PMI, beside a pipe for each stream */
    FDS_A_FILE = 2  /* with that of its thread */
};

struct rank_file {
    struct host_files *all;
    char *path;
    int agent_stream; /* 1 or 2 if PATH is a name for that of its one rank, as /dev/stdout is */
    int agent_pipe;   /* ... and then a copy of its descriptor */
    struct sink *sink;
    LIST_HEAD(, rank_stream) streams;
    unsigned stream_count, rank_count, ranks_left;
    bool is_fifo, used, failed, written;
};

struct rank_stream {
    LIST_ENTRY(rank_stream) in_file;
    struct filed_rank *rank;
    struct rank_file *file; /* NULL: it stays the agent's */
    unsigned writer;
    bool unfinished; /* its last line */
};

struct filed_rank {
    struct host_files *all;
    unsigned number;
    char *label;
    struct rank_stream streams[STREAMS];
    struct task_pipes pipes;
    int agent_pipes[STREAMS];
    size_t unpaid; /* read since its files last had room */
    bool started, finished;
    bool behind, for_reader; /* as last told */
};

struct host_files {
    struct step_helper *helper;
    struct hashmap ranks; /* by number */
    struct hashmap files; /* by identity */
    struct rank_file *latest[STREAMS];
    unsigned window, ranks_started, files_left;
    struct rlimit64 size_limit;
    struct timer *lingering;
    bool unwanted, given_up;
};

static void tell(const struct filed_rank *r, qt_step_msg_type type, qt_report *report)
{
    step_helper_send(r->all->helper,
                     (qt_step_content){type, {.news = {r->number, report, r->for_reader}}});
}

static void note_written(struct rank_file *f)
{
    struct host_files *all = f->all;

    if (f->written || f->ranks_left || (f->sink && sink_backlog(f->sink)))
        return;
    f->written = true;
    io_close(&f->agent_pipe);
    if (!--all->files_left)
        step_helper_send(all->helper,
                         (qt_step_content){QT_FILES_WRITTEN, {.ranks = all->ranks_started}});
    step_helper_wake(all->helper);
}

/* A last line gets a newline only where another rank's may be written after it. */
static void finish_stream(const struct rank_stream *s)
{
    if (s->unfinished)
        sink_add(s->file->sink, s->writer, "\n", s->file->rank_count > 1);
}

static void leave_file(struct rank_file *f)
{
    if (!--f->ranks_left && f->used)
        sink_close(f->sink);
    note_written(f);
}

static void finish_rank(struct filed_rank *r)
{
    if (r->finished)
        return;
    r->finished = true;
    task_pipes_close_all(&r->pipes);
    for (unsigned i = 0; i < STREAMS; i++)
        finish_stream(&r->streams[i]);
    for (unsigned i = 0; i < STREAMS; i++) {
        struct rank_file *f = r->streams[i].file;

        if (f && (!i || f != r->streams[0].file))
            leave_file(f);
        io_close(&r->agent_pipes[i]);
    }
}

static bool has_room(const struct rank_stream *s)
{
    return !s->file || sink_backlog(s->file->sink) < s->rank->all->window;
}

static bool waits_for_reader(const struct rank_stream *s)
{
    return !has_room(s) && s->file->is_fifo;
}

static void note_pace(struct filed_rank *r, bool behind, bool for_reader)
{
    if (behind == r->behind && for_reader == r->for_reader)
        return;
    r->behind = behind;
    r->for_reader = for_reader;
    tell(r, behind ? QT_FILE_BEHIND : QT_FILE_CAUGHT_UP, NULL);
}

/* The pipe to a file that has failed is closed, so that the rank learns of it by SIGPIPE. */
static void advance_rank(void *arg)
{
    struct filed_rank *r = arg;

    if (!r->started || r->finished)
        return;
    for (unsigned i = 0; i < STREAMS; i++)
        if (r->streams[i].file && sink_failure(r->streams[i].file->sink))
            task_pipes_close(&r->pipes, i + 1);
    if (has_room(&r->streams[0]) && has_room(&r->streams[1]))
        r->unpaid = 0;

    bool closed = task_pipes_output_closed(&r->pipes);
    bool behind = !closed && r->unpaid >= r->all->window;
    note_pace(r, behind,
              behind && (waits_for_reader(&r->streams[0]) || waits_for_reader(&r->streams[1])));
    if (closed)
        finish_rank(r);
    else
        task_pipes_update(&r->pipes);
}

static size_t room(void *arg)
{
    const struct filed_rank *r = arg;

    return MIN(r->all->window - r->unpaid, PIECE);
}

static ssize_t copy_some(void *arg, unsigned stream, int fd, size_t max)
{
    static char piece[PIECE];
    struct filed_rank *r = arg;
    struct rank_stream *s = &r->streams[stream - 1];
    ssize_t len = read(fd, piece, max);

    if (len <= 0)
        return len;
    r->unpaid += (size_t)len;
    if (s->file->stream_count == 1) {
        sink_add(s->file->sink, s->writer, piece, (size_t)len);
    } else {
        sink_add_lines(s->file->sink, s->writer, piece, (size_t)len);
        s->unfinished = piece[len - 1] != '\n';
    }
    return len;
}

static bool describe_failure(const struct rank_file *f, struct report *r)
{
    const char *host = step_helper_host(f->all->helper);
    int errnum = sink_failure(f->sink);
    int split = sink_split_line(f->sink);

    if (errnum)
        report_sys(r, cause_of_errno(errnum), host, errnum, "write %s", f->path);
    else if (split)
        report_sys(r, cause_of_errno(split), host, split,
                   "a long line of %s was split: hold it in %s", f->path, io_temp_directory());
    r->task = TASK_STARTED;
    return errnum || split;
}

static void on_wrote(void *arg)
{
    struct rank_file *f = arg;
    struct rank_stream *s;
    struct report r;

    if (!f->failed && (f->failed = describe_failure(f, &r))) {
        qt_report wire = wire_from_report(&r);

        LIST_FOREACH (s, &f->streams, in_file)
            tell(s->rank, QT_FILE_FAILED, &wire);
    }
    LIST_FOREACH (s, &f->streams, in_file)
        advance_rank(s->rank);
    note_written(f);
}

/* Its thread is started now, before the ranks can fill the process table. */
static void open_sink(struct rank_file *f, const char *path)
{
    struct step_helper *h = f->all->helper;
    size_t held_max = (size_t)MIN(f->rank_count, HELD_RANKS_MAX) * HELD_FOR_A_RANK;
    struct report r;

    f->sink = sink_open(step_helper_loop(h), path, f->stream_count, held_max, on_wrote, f);
    if (io_thread_reserve(sink_thread(f->sink)))
        return;
    sink_give_up(f->sink, EAGAIN);
    report_init(&r, CAUSE_LIMIT_REACHED, step_helper_host(h),
                "no thread could be started to write %s", f->path);
    REPORT_SET(r.check, "ulimit -u, and pids.max of the job's cgroup");
    step_helper_fail(h, &r);
}

static void start_stream(const struct rank_stream *s)
{
    struct rank_file *f = s->file;
    char path[32];

    if (!f->sink) {
        f->agent_pipe = fcntl(s->rank->agent_pipes[f->agent_stream - 1], F_DUPFD_CLOEXEC, 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", f->agent_pipe);
        open_sink(f, path);
    }
    f->used = true;
    sink_label(f->sink, s->writer, s->rank->label);
}

static void take_fd(void *self, const struct handed_fd *handed)
{
    static const struct task_pipes_ops ops = {room, copy_some, NULL, advance_rank};
    struct host_files *all = self;
    struct filed_rank *r = hashmap_get(&all->ranks, HASH_KEY(handed->rank));

    if (!r || r->started || r->finished) {
        close(handed->fd);
        return;
    }
    if (handed->kind < HANDED_STDOUT) {
        r->agent_pipes[handed->kind - HANDED_AGENT_STDOUT] = handed->fd;
        return;
    }
    io_set_nonblocking(handed->fd);
    r->pipes.streams[handed->kind - HANDED_STDOUT + 1].fd = handed->fd;
    if (handed->kind == HANDED_STDOUT && r->streams[1].file)
        return;
    if (!all->ranks_started++) /* not before, as it is no limit for the copies of --bcast */
        setrlimit64(RLIMIT_FSIZE, &all->size_limit);
    r->started = true;
    r->pipes.ops = &ops;
    for (unsigned i = 0; i < STREAMS; i++)
        if (r->streams[i].file)
            start_stream(&r->streams[i]);

    /* One keeps the rank from ending. On one that the rank has too, the agent would name us among
     * those that hold it open. */
    io_close(&r->agent_pipes[r->streams[0].file ? 1 : 0]);
    task_pipes_watch(&r->pipes, step_helper_loop(all->helper));
    advance_rank(r);
}

/* A rank of which only a part has come must not wait for us. */
static void give_up_unstarted(void *self)
{
    struct host_files *all = self;
    struct filed_rank *r;

    HASHMAP_FOREACH (r, &all->ranks)
        if (!r->started)
            finish_rank(r);
}

/* Creates the file, or makes it empty. A FIFO is left alone: its reader would take our close for
 * the end. */
static int create_file(const char *path, struct stat *st)
{
    if (stat(path, st) == 0 && S_ISFIFO(st->st_mode))
        return 0;

    int fd = io_create(path, O_WRONLY | O_TRUNC | O_NOCTTY, NULL);
    int result = fd < 0 ? -1 : fstat(fd, st);
    io_close(&fd);
    return result;
}

static int own_stream(const struct stat *st)
{
    struct stat own;

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &own) == 0 && own.st_dev == st->st_dev && own.st_ino == st->st_ino)
            return fd;
    return 0;
}

static struct rank_file *find_file(struct host_files *all, unsigned rank, const char *path)
{
    struct report r;
    struct stat st;

    for (unsigned i = 0; i < STREAMS; i++)
        if (all->latest[i] && !all->latest[i]->agent_stream && !strcmp(all->latest[i]->path, path))
            return all->latest[i];
    if (create_file(path, &st) < 0) {
        report_sys(&r, stage_cause(errno), step_helper_host(all->helper), errno, "create %s", path);
        step_helper_fail(all->helper, &r);
        return NULL;
    }

    int agent_stream = own_stream(&st);
    struct hash_key key = agent_stream ? (struct hash_key){rank, ~(uint64_t)agent_stream}
                                       : (struct hash_key){st.st_ino, st.st_dev};
    struct rank_file *f = hashmap_get(&all->files, key);
    if (!f) {
        f = xcalloc(1, sizeof *f);
        *f = (struct rank_file){.all = all,
                                .path = xstrdup(path),
                                .agent_stream = agent_stream,
                                .agent_pipe = -1,
                                .is_fifo = S_ISFIFO(st.st_mode)};
        hashmap_put(&all->files, key, f);
        all->files_left++;
    }
    return f;
}

static void add_rank(struct host_files *all, const qt_rank_files *wanted)
{
    const char *paths[STREAMS] = {wanted->output, wanted->error};
    struct filed_rank *r = xcalloc(1, sizeof *r);

    *r = (struct filed_rank){.all = all,
                             .number = wanted->rank,
                             .label = xstrdup(wanted->label),
                             .agent_pipes = {-1, -1}};
    task_pipes_init(&r->pipes, NULL, r);
    hashmap_put(&all->ranks, HASH_KEY(r->number), r);
    all->window = wanted->window;
    if (wanted->size_limit)
        all->size_limit.rlim_cur = MIN(*wanted->size_limit, all->size_limit.rlim_max);
    for (unsigned i = 0; i < STREAMS; i++) {
        struct rank_file *f = *paths[i] ? find_file(all, r->number, paths[i]) : NULL;

        if (!f)
            continue;
        r->streams[i] = (struct rank_stream){.rank = r, .file = f, .writer = f->stream_count++};
        LIST_INSERT_HEAD(&f->streams, &r->streams[i], in_file);
        f->rank_count += !i || f != r->streams[0].file;
        f->ranks_left = f->rank_count;
        all->latest[i] = f;
    }
}

/* A writer that is left is out of the agent's reach, so only what is in the pipes is output. */
static void stop_ranks(struct host_files *all)
{
    struct filed_rank *r;
    const struct rank_file *f;

    HASHMAP_FOREACH (r, &all->ranks) {
        task_pipes_stop_output(&r->pipes);
        advance_rank(r);
    }
    give_up_unstarted(all);
    HASHMAP_FOREACH (f, &all->files)
        if (f->is_fifo && !f->written)
            note_pace(LIST_FIRST(&f->streams)->rank, true, true);
}

/* Refuses a step whose ranks would lose their output once they ran. */
static void check_descriptors(const struct host_files *all)
{
    unsigned long needed = FDS_KEPT + FDS_A_RANK * all->ranks.count;
    const struct rank_file *f;
    struct report r;

    HASHMAP_FOREACH (f, &all->files)
        needed += FDS_A_FILE + f->stream_count;
    if (needed <= fdlimit_now())
        return;
    report_init(&r, CAUSE_LIMIT_REACHED, step_helper_host(all->helper),
                "the ranks' output files need %lu descriptors on this host, and the limit is %lu",
                needed, fdlimit_now());
    REPORT_SET(r.check, "ulimit -Hn; ranks that share a file, by %%h, need fewer");
    step_helper_fail(all->helper, &r);
}

static void take(void *self, qt_step_msg *step_msg)
{
    struct host_files *all = self;
    qt_step_msg_type type = step_msg->content.type;
    struct rank_file *f;

    if (type == QT_RANK_FILES && !step_helper_has_failed(all->helper))
        add_rank(all, &CONTENT(step_msg).files);
    if (type == QT_RANKS_OVER)
        stop_ranks(all);
    if (type != QT_STAGE)
        return;
    check_descriptors(all);
    HASHMAP_FOREACH (f, &all->files)
        if (!f->agent_stream && !step_helper_has_failed(all->helper))
            open_sink(f, f->path);
}

static bool agent_waits_for(const struct filed_rank *r)
{
    int fd = MAX(r->agent_pipes[0], r->agent_pipes[1]);

    return fd >= 0 && poll(&(struct pollfd){.fd = fd}, 1, 0) == 0;
}

/* Nobody waits for us any more, but ranks may still run. Once the agent is done with them all, they
 * have their grace, and a file that takes nothing is then given up. */
static void linger(void *self)
{
    struct host_files *all = self;
    const struct filed_rank *r;

    all->given_up = all->unwanted;
    all->unwanted = true;
    HASHMAP_FOREACH (r, &all->ranks)
        all->unwanted &= !agent_waits_for(r);
    timer_in(all->lingering, TASK_GRACE_MS);
    step_helper_wake(all->helper);
}

static bool is_busy(void *self)
{
    const struct host_files *all = self;

    return all->ranks_started && all->files_left && !all->given_up;
}

static void *create(struct step_helper *h)
{
    struct host_files *all = xcalloc(1, sizeof *all);

    all->helper = h;
    all->lingering = timer_new(step_helper_loop(h), linger, all);
    getrlimit64(RLIMIT_FSIZE, &all->size_limit);
    return all;
}

static void destroy(void *self)
{
    struct host_files *all = self;
    struct filed_rank *r;
    struct rank_file *f;

    HASHMAP_FOREACH (r, &all->ranks) {
        task_pipes_close_all(&r->pipes);
        free(r->label);
        free(r);
    }
    HASHMAP_FOREACH (f, &all->files) {
        sink_destroy(f->sink);
        free(f->path);
        free(f);
    }
    hashmap_free(&all->ranks);
    hashmap_free(&all->files);
    timer_free(all->lingering);
    free(all);
}

const struct step_service files_service = {
    .started_by = QT_RANK_FILES,
    .fd_kinds = 1U << HANDED_AGENT_STDOUT | 1U << HANDED_AGENT_STDERR | 1U << HANDED_STDOUT |
                1U << HANDED_STDERR,
    .create = create,
    .take = take,
    .take_fd = take_fd,
    .fds_ended = give_up_unstarted,
    .input_ended = linger,
    .is_busy = is_busy,
    .destroy = destroy,
};
