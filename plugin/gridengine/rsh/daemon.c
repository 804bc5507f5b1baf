/* qtether-rsh-daemon: all of qtether that runs as root.
 *
 * The shepherd starts it in the task's spool directory, with a connection from anyone on
 * descriptors 0 to 2. It reads the file "config" there, becomes the job's owner with the job's
 * additional group, and runs qtether-rsh-session. It never reads the connection or a user's file,
 * and it links only the C library. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

enum {
    OWNER,
    GROUP,
    TMPDIR,
    PE_TASK,
    KEYS
};

static const char *const keys[KEYS] = {"job_owner=", "add_grp_id=", "qrsh_tmpdir=", "pe_task_id="};

static _Noreturn void fail(const char *what)
{
    syslog(LOG_DAEMON | LOG_ERR, "%s%s%s", what, errno ? ": " : "", errno ? strerror(errno) : "");
    _exit(EXIT_FAILURE);
}

/* PATH must be root's or the spool's owner's, as Grid Engine makes it, and never a user's. */
static void check_owner(const char *path)
{
    struct stat spool;
    struct stat st;
    if (stat("../..", &spool) < 0 || lstat(path, &st) < 0)
        fail("examine the task's spool directory");
    errno = 0;
    if ((st.st_uid != 0 && st.st_uid != spool.st_uid) || (st.st_mode & S_IWOTH))
        fail("a user can change the task's config");
}

/* The file also holds text that the user chose, such as paths. A key with two values can only come
 * from a newline in such text, so neither is believed. */
static void read_config(char *values[KEYS])
{
    FILE *file = fopen("config", "re");
    char *line = NULL;
    size_t size = 0;
    if (!file)
        fail("open the task's config");
    while (getline(&line, &size, file) >= 0) {
        line[strcspn(line, "\n")] = '\0';
        for (int key = 0; key < KEYS; key++) {
            if (strncmp(line, keys[key], strlen(keys[key])) != 0)
                continue;
            const char *value = line + strlen(keys[key]);
            errno = 0;
            if (values[key] && strcmp(values[key], value) != 0)
                fail("the task's config gives a key two values");
            if (!values[key] && !(values[key] = strdup(value)))
                fail("read the task's config");
        }
    }
    if (ferror(file) || fclose(file) != 0)
        fail("read the task's config");
    free(line);
    errno = 0;
    if (!values[OWNER] || !values[GROUP] || !values[TMPDIR])
        fail("the task's config lacks job_owner, add_grp_id or qrsh_tmpdir");
}

/* ADDED is the group by which Grid Engine accounts for the task, or "0" where it uses none. */
static void set_groups(const struct passwd *owner, const char *added)
{
    static gid_t groups[NGROUPS_MAX];
    int count = NGROUPS_MAX - 1;
    char *end = NULL;
    unsigned long gid = strtoul(added, &end, 10);
    errno = 0;
    if (end == added || *end || gid >= (gid_t)-1)
        fail("add_grp_id is not a group id");
    if (getgrouplist(owner->pw_name, owner->pw_gid, groups, &count) < 0)
        fail("the job's owner is in too many groups");
    if (gid != 0)
        groups[count++] = (gid_t)gid;
    if (setgroups((size_t)count, groups) < 0)
        fail("set the job's groups");
}

static void become(const char *name, const char *added_group)
{
    errno = 0;
    const struct passwd *owner = getpwnam(name);
    if (!owner)
        fail("look up the job's owner");
    uid_t uid = owner->pw_uid;
    gid_t gid = owner->pw_gid;
    set_groups(owner, added_group);
    if (setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        fail("become the job's owner");
    if (uid != 0 && setuid(0) == 0)
        fail("root could be regained");
}

/* Grid Engine kills the whole job when a task ends without a wait status in this file. "Exited with
 * 255" stands there until the session starts the task, so no refusal or crash can leave it out. */
static char *write_refusal(const char *tmpdir, const char *pe_task)
{
    char *path = NULL;
    if (asprintf(&path, "%s/qrsh_exit_code%s%s", tmpdir, pe_task ? "." : "",
                 pe_task ? pe_task : "") < 0)
        fail("name the task's status file");
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0 || dprintf(fd, "%d", 255 << 8) < 0 || close(fd) < 0)
        fail("write the task's status file");
    return path;
}

int main(int argc, char **argv)
{
    static char *values[KEYS];
    (void)argv;
    if (argc != 1 || geteuid() != 0) {
        fputs("qtether-rsh-daemon: Grid Engine runs this, as root and with no arguments\n", stderr);
        return 2;
    }
    check_owner(".");
    check_owner("config");
    read_config(values);
    become(values[OWNER], values[GROUP]);
    char *status_file = write_refusal(values[TMPDIR], values[PE_TASK]);
    execl(PKGLIBEXECDIR "/qtether-rsh-session", "qtether-rsh-session", status_file,
          values[PE_TASK] ? "task" : "job", (char *)NULL);
    fail("run qtether-rsh-session");
}
