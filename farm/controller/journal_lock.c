#include "farm/controller/journal_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/json.h"
#include "lib/util/proc.h"
#include "plugin/scheduler.h"

enum {
    LOCK_FILE_MAX = 4096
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
    struct job job;

    gethostname(host, sizeof host - 1);
    json_put_text(self, "host", host);
    json_put_count(self, "pid", (uint64_t)getpid());
    if (proc_read(0, "sys/kernel/random/boot_id", &boot))
        json_put_text(self, "boot", strtok_r(buf_str(&boot), "\n", &(char *){NULL}));
    if (stat("/proc/self/ns/pid", &pids) == 0)
        json_put_count(self, "pid_namespace", pids.st_ino);
    if (job_of_scheduler(&job) && job.may_lead)
        json_put_text(self, "script_of_job", job.id);
    buf_free(&boot);
    return self;
}

static bool both_have(const json_t *a, const json_t *b, const char *key)
{
    return json_object_get(a, key) && json_object_get(b, key);
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* A job's script runs on one host at a time. */
static bool has_ended(const json_t *owner, const json_t *self)
{
    uint64_t pid = json_get_count(owner, "pid");

    if (!agree(owner, self, "host"))
        return agree(owner, self, "script_of_job");
    if (!agree(owner, self, "boot"))
        return both_have(owner, self, "boot");
    return agree(owner, self, "pid_namespace") && pid && pid <= INT_MAX &&
           (agree(owner, self, "pid") || (kill((pid_t)pid, 0) < 0 && errno == ESRCH));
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
    return error_set(err,
                     "another farm may be running on this journal (pid %" PRIu64
                     " on %.255s), whose file system has no locks for all hosts; if that farm has "
                     "ended, remove %s",
                     json_get_count(owner, "pid"), json_get_text(owner, "host"), file);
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
        if (!json_equal(now, owner))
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

static int take_file(const char *file, struct error *err)
{
    json_t *self = describe_self();
    int result = create(file, self, err);

    if (result < 0 && err->errnum == EEXIST) {
        json_t *owner = read_owner(file);

        result = owner && has_ended(owner, self) ? take_over(file, owner, self, err)
                                                 : refuse(file, owner, err);
        json_decref(owner);
    }
    json_decref(self);
    return result;
}

enum journal_lock_result journal_lock_take(int fd, const char *path, char **file, struct error *err)
{
    bool locked = fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;

    *file = NULL;
    if (!locked && (errno == EAGAIN || errno == EACCES))
        return JOURNAL_LOCK_BUSY;

    char *real = realpath(path, NULL);
    char *name = xasprintf("%s.qtlock", real ? real : path);

    /* Another host may have mounted it without locks. */
    bool needed = !locked || !other_hosts_see_locks(fd) || access(name, F_OK) == 0;
    int result = needed ? take_file(name, err) : 0;

    if (needed && result == 0)
        *file = xstrdup(name);
    free(name);
    free(real);
    return result < 0 ? JOURNAL_LOCK_FAILED : JOURNAL_LOCK_HELD;
}

void journal_lock_release(char *file)
{
    if (file)
        unlink(file);
    free(file);
}
