#include "farm/farm_setup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "farm/blocks/need_check.h"
#include "farm/control/detach.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"
#include "plugin/scheduler.h"

static int open_journal(struct farm_setup *s, struct error *err)
{
    const char *path = s->options->journal;

    if (!path)
        return 0;
    farm_place_of_this_process(&s->resume.place, s->cwd);
    if ((s->options->dry_run ? resume_peek : resume_open)(&s->resume, path, s->options->resume,
                                                          err) < 0)
        return -1;
    if (!s->options->accept_move &&
        farm_place_check(&s->resume.last_place, &s->resume.place, err) < 0) {
        struct error cause = *err;

        return error_set(err,
                         "%s is another farm's journal: %s, or add --accept-move if this is "
                         "the same work",
                         path, cause.text);
    }
    journal_tell_damage(path, &s->resume.damage);
    return 0;
}

/* A row that a crash cut short keeps a line to itself. */
static void end_last_row(int fd, off_t size)
{
    char last;

    if (size && pread(fd, &last, 1, size - 1) == 1 && last != '\n')
        io_write_all(fd, "\n", 1);
}

/* Last, since it empties a file. */
static int open_joblog(struct farm_setup *s, struct error *err)
{
    const char *path = s->options->joblog;
    struct stat st;

    if (!path)
        return 0;

    bool regular = stat(path, &st) < 0 || S_ISREG(st.st_mode);
    int fd = s->joblog =
        open(path, (regular ? O_RDWR : O_WRONLY) | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, errno, "open the job log %s", path);
    if (task_source_is(task_table_source(s->tasks), fd) ||
        (s->resume.file && io_same_file(fileno(s->resume.file), fd)))
        return error_set(err, "--joblog %s is the task file or the journal", path);
    if (regular && s->options->resume)
        end_last_row(fd, st.st_size);
    else if (regular && ftruncate(fd, 0) < 0)
        return error_sys(err, errno, "empty the job log %s", path);
    return 0;
}

static int leave_terminal(const struct farm_setup *s, struct error *err)
{
    return s->options->detach ? detach_let_go(s->options, err) : 0;
}

/* In a group of its own, so that a Ctrl-C reaches the tasks through us. */
static int start_gateway(struct farm_setup *s, struct error *err)
{
    struct job job;
    bool own_job = s->options->local_hosts || !job_from_environment(&job);
    char program[] = PATH_GATEWAY;
    char *argv[] = {program, own_job ? "local" : "job", (char *)s->options->local_hosts, NULL};
    int ends[2];

    if (own_job && !s->options->local_hosts)
        fputs("qtether: not inside a job: running on this machine\n", stderr);
    if (access(program, X_OK) < 0)
        return error_sys(err, errno, "run %s", program);
    if (leave_terminal(s, err) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, errno, "make a socket");

    struct spawn plan = {
        .argv = argv, .fds = {ends[1], -1, STDERR_FILENO}, .fd_count = 3, .group = SPAWN_OWN_GROUP};
    s->gateway_pid = spawn(&plan, NULL, err);
    s->gateway = ends[0];
    close(ends[1]);
    return s->gateway_pid < 0 ? -1 : 0;
}

static int prepare_blocks(struct farm_setup *s, struct error *err)
{
    const struct farm_options *o = s->options;

    s->submits = true;
    s->wish = (struct block_wish){.pe = o->pe,
                                  .args = o->qsub_args,
                                  .slots = o->block_slots,
                                  .slots_each = o->slots_each,
                                  .time_ms = o->block_time,
                                  .task_ms = o->task_time,
                                  .slots_is_limit = o->limits_block_slots,
                                  .time_is_limit = o->limits_block_time,
                                  .quiet = o->quiet};
    memcpy(s->wish.gpu_resource, s->settings.gpu_resource, sizeof s->wish.gpu_resource);
    if (block_wish_prepare(&s->wish, o->scheduler, err) < 0)
        return -1;
    if (o->is_graph || task_shape_exceeds_slots(&o->defaults))
        return need_check_tasks(s->tasks, &s->wish, err);
    return block_request_make(&s->request, &s->wish, err);
}

int farm_setup_open(struct farm_setup *s, const struct farm_options *o, struct error *err)
{
    *s = (struct farm_setup){.options = o, .joblog = -1, .gateway = -1};
    signal(SIGXFSZ, SIG_IGN);        /* so that a write says it */
    s->cwd = get_current_dir_name(); /* by $PWD, which other hosts are likelier to have */
    if (!s->cwd)
        return error_sys(err, errno, "find the current directory");
    if (settings_load(&s->settings, o->submit ? o->pe : scheduler_pe(), err) < 0 ||
        open_journal(s, err) < 0 || !(s->tasks = task_table_open(o, &s->resume, err)))
        return -1;

    bool has_work = task_table_has_more(s->tasks) || o->keep_open;
    if (has_work && o->submit && prepare_blocks(s, err) < 0)
        return -1;
    if (o->dry_run)
        return 0;
    if (open_joblog(s, err) < 0)
        return -1;
    return has_work && !o->submit ? start_gateway(s, err) : leave_terminal(s, err);
}

void farm_setup_close(struct farm_setup *s)
{
    task_table_free(s->tasks);
    io_close(&s->gateway);
    while (s->gateway_pid > 0 && waitpid(s->gateway_pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    io_close(&s->joblog);
    free(s->cwd);
    block_request_free(&s->request);
    resume_close(&s->resume);
}
