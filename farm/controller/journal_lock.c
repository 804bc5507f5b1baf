#include "farm/controller/journal_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/json.h"
#include "lib/util/proc.h"
#include "lib/util/strv.h"
#include "lib/util/thread.h"

enum {
    LOCK_FILE_MAX = 4096,
    TOUCH_MS = 1000,
    SILENCE_MS = 10000
};

struct journal_lock {
    char *file;
    json_t *self;
    int stop; /* an eventfd for the thread */
    pthread_t thread;
};

enum owner_state {
    OWNER_RUNS,
    OWNER_HAS_ENDED,
    OWNER_IS_OUT_OF_SIGHT
};

bool journal_locks_are_local(const char *mountinfo, dev_t device)
{
    static const char *const signs[] = {"localflock", "nolock", "local_lock=all",
                                        "local_lock=posix"};
    char *number = xasprintf("%u:%u", major(device), minor(device));
    struct strv lines = {0};
    bool local = false;

    strv_split(&lines, mountinfo, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        struct strv words = {0};

        strv_split(&words, lines.v[i], " ,");
        for (size_t s = 0; s < COUNT_OF(signs); s++)
            local |= words.count > 2 && !strcmp(words.v[2], number) && strv_has(&words, signs[s]);
        strv_free(&words);
    }
    strv_free(&lines);
    free(number);
    return local;
}

static bool other_hosts_see_locks(int fd)
{
    struct buf mountinfo = {0};
    struct stat st;
    bool local = fstat(fd, &st) == 0 && proc_read(0, "self/mountinfo", &mountinfo) &&
                 journal_locks_are_local(buf_str(&mountinfo), st.st_dev);

    buf_free(&mountinfo);
    return !local;
}

static json_t *describe_self(void)
{
    json_t *self = xcheck(json_object());
    char host[HOST_NAME_MAX + 1] = "";
    struct buf boot = {0};
    struct stat pids;

    gethostname(host, sizeof host - 1);
    json_put_text(self, "host", host);
    json_put_count(self, "pid", (uint64_t)getpid());
    if (proc_read(0, "sys/kernel/random/boot_id", &boot))
        json_put_text(self, "boot", strtok_r(buf_str(&boot), "\n", &(char *){NULL}));
    if (stat("/proc/self/ns/pid", &pids) == 0)
        json_put_count(self, "pid_namespace", pids.st_ino);
    buf_free(&boot);
    return self;
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static enum owner_state look_for(const json_t *owner, const json_t *self)
{
    uint64_t pid = json_get_count(owner, "pid");

    if (!pid || pid > INT_MAX || !agree(owner, self, "host") || !agree(owner, self, "boot") ||
        !agree(owner, self, "pid_namespace"))
        return OWNER_IS_OUT_OF_SIGHT;
    return agree(owner, self, "pid") || (kill((pid_t)pid, 0) < 0 && errno == ESRCH)
               ? OWNER_HAS_ENDED
               : OWNER_RUNS;
}

/* 0 if it is gone. NFS may answer a stat() from its cache, but not an open(). */
static int64_t last_touched(const char *file)
{
    int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    int64_t ms = fstat(fd, &st) < 0 ? 0 : st.st_mtim.tv_sec * 1000 + st.st_mtim.tv_nsec / 1000000;

    io_close(&fd);
    return ms;
}

/* Looks for a change, since hosts' clocks may differ. */
static enum owner_state watch(const char *file)
{
    int64_t first = last_touched(file);

    fprintf(stderr, "qtether: waiting up to %d s to see whether the farm that made %s still runs\n",
            SILENCE_MS / 1000, file);
    for (int waited = 0; waited < SILENCE_MS; waited += TOUCH_MS / 4) {
        poll(NULL, 0, TOUCH_MS / 4);
        if (last_touched(file) != first)
            return OWNER_RUNS;
    }
    return OWNER_HAS_ENDED;
}

/* NULL if it is missing, or not yet written. */
static json_t *read_owner(const char *file)
{
    struct buf text = {0};
    json_t *owner = io_read_file(file, LOCK_FILE_MAX, &text, &(struct error){0}) == 0
                        ? json_loads(buf_str(&text), 0, NULL)
                        : NULL;

    buf_free(&text);
    return owner;
}

/* On the disk at once, or a crash would leave a file whose owner nobody can tell. */
static int create(const char *file, const json_t *self, struct error *err)
{
    int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int result = 0;

    if (fd < 0 || json_dumpfd(self, fd, JSON_COMPACT) < 0 || io_settle(fd, true) < 0)
        result =
            error_sys(err, errno, "its file system has no locks for all hosts; create %s", file);
    if (result < 0 && fd >= 0)
        unlink(file);
    io_close(&fd);
    return result;
}

static int refuse(const char *file, const json_t *owner, struct error *err)
{
    if (!owner)
        return error_set(err, "another farm may be starting on this journal; if none is, remove %s",
                         file);
    return error_set(err, "another farm is running on this journal (pid %" PRIu64 " on %.255s)",
                     json_get_count(owner, "pid"), json_get_text(owner, "host"));
}

/* Several may find that OWNER has ended. Only the one that holds NEXT may look again, and act. */
static int take_over(const char *file, const json_t *owner, const json_t *self, struct error *err)
{
    char *next = xasprintf("%s.next", file);
    int result = create(next, self, err);
    json_t *now = result == 0 ? read_owner(file) : NULL;

    if (result < 0 && err->errnum == EEXIST) {
        refuse(next, NULL, err);
    } else if (result == 0) {
        if (now && !json_equal(now, owner))
            result = refuse(file, now, err);
        else if (rename(next, file) < 0)
            result = error_sys(err, errno, "replace %s", file);
        if (result < 0)
            unlink(next);
    }
    json_decref(now);
    free(next);
    return result;
}

static int take_file(const char *file, const json_t *self, struct error *err)
{
    int result = create(file, self, err);

    if (result < 0 && err->errnum == EEXIST) {
        json_t *owner = read_owner(file);
        enum owner_state state = look_for(owner, self);

        if (state == OWNER_IS_OUT_OF_SIGHT)
            state = watch(file);
        result =
            state == OWNER_HAS_ENDED ? take_over(file, owner, self, err) : refuse(file, owner, err);
        json_decref(owner);
    }
    return result;
}

static bool was_taken_over(const struct journal_lock *lock)
{
    json_t *owner = read_owner(lock->file);
    bool taken = owner && !json_equal(owner, lock->self);

    json_decref(owner);
    return taken;
}

static void *keep_touching(void *arg)
{
    struct journal_lock *lock = arg;

    while (poll(&(struct pollfd){.fd = lock->stop, .events = POLLIN}, 1, TOUCH_MS) <= 0) {
        if (was_taken_over(lock)) {
            dprintf(STDERR_FILENO, "qtether: another farm has taken over %s; stopping\n",
                    lock->file);
            kill(getpid(), SIGTERM);
            break;
        }
        utimensat(AT_FDCWD, lock->file, NULL, 0);
    }
    return NULL;
}

static void lock_free(struct journal_lock *lock)
{
    io_close(&lock->stop);
    json_decref(lock->self);
    free(lock->file);
    free(lock);
}

static struct journal_lock *hold_file(const char *file, struct error *err)
{
    struct journal_lock *lock = xcalloc(1, sizeof *lock);

    *lock = (struct journal_lock){.file = xstrdup(file), .self = describe_self(), .stop = -1};
    if (take_file(file, lock->self, err) == 0) {
        lock->stop = eventfd(0, EFD_CLOEXEC);

        int errnum = lock->stop < 0 ? errno : thread_start(&lock->thread, keep_touching, lock);
        if (!errnum)
            return lock;
        error_sys(err, errnum, "start a thread to keep %s", file);
        unlink(file);
    }
    lock_free(lock);
    return NULL;
}

static char *lock_file_of(const char *path)
{
    char *real = realpath(path, NULL);
    char *name = xasprintf("%s.qtlock", real ? real : path);

    free(real);
    return name;
}

enum journal_use journal_lock_probe(int fd, const char *path)
{
    struct flock lock = {.l_type = F_RDLCK};
    bool has_locks = fcntl(fd, F_OFD_GETLK, &lock) == 0;

    if (has_locks && lock.l_type != F_UNLCK)
        return JOURNAL_IN_USE;

    char *name = lock_file_of(path);
    json_t *owner = read_owner(name);
    json_t *self = owner ? describe_self() : NULL;
    enum journal_use use =
        has_locks && other_hosts_see_locks(fd) ? JOURNAL_UNUSED : JOURNAL_USE_UNKNOWN;

    if (owner)
        use = look_for(owner, self) == OWNER_HAS_ENDED ? JOURNAL_UNUSED : JOURNAL_USE_UNKNOWN;
    json_decref(self);
    json_decref(owner);
    free(name);
    return use;
}

enum journal_lock_result journal_lock_take(int fd, const char *path, struct journal_lock **lock,
                                           struct error *err)
{
    bool locked = fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;

    *lock = NULL;
    if (!locked && (errno == EAGAIN || errno == EACCES))
        return JOURNAL_LOCK_BUSY;

    char *name = lock_file_of(path);

    /* Another host may have mounted it without locks. */
    bool needed = !locked || !other_hosts_see_locks(fd) || access(name, F_OK) == 0;

    if (needed)
        *lock = hold_file(name, err);
    free(name);
    return needed && !*lock ? JOURNAL_LOCK_FAILED : JOURNAL_LOCK_HELD;
}

void journal_lock_release(struct journal_lock *lock)
{
    if (!lock)
        return;
    eventfd_write(lock->stop, 1);
    pthread_join(lock->thread, NULL);
    if (!was_taken_over(lock))
        unlink(lock->file);
    lock_free(lock);
}
