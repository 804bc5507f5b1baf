/* qtether-rsh-daemon: the part of the rsh pair that runs as root.
 *
 * The shepherd starts it in the task's spool directory, with a connection from anyone on
 * descriptors 0 to 2. It reads the file "config" there, lets the job's owner in as the site's sshd
 * did, becomes that user with the job's groups, and runs qtether-rsh-session. It never reads the
 * connection or a user's file, and it links only the C library and libpam. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/rsh/grant.h"
#include "plugin/gridengine/rsh/pam_login.h"

enum {
    OWNER,
    GROUP,
    TMPDIR,
    PE_TASK,
    QSUB_GID,
    DAEMON,
    PTY,
    KEYS
};

static const char *const keys[KEYS] = {
    "job_owner=", "add_grp_id=", "qrsh_tmpdir=", "pe_task_id=", "qsub_gid=", "rsh_daemon=", "pty="};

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

/* Leaves behind what a job can set or reach: its variables, its limits, the terminal that the
 * shepherd makes for "-pty y", and the warnings of "-notify". Returns the connection, which no
 * program that a PAM module runs inherits. */
static int leave_the_job(void)
{
    static const int ignored[] = {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
    static char *plain[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL};

    environ = plain;
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    grant_set_aside();

    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0 && (ioctl(terminal, TIOCNOTTY) < 0 || close(terminal) < 0))
        fail("give up the job's terminal");

    int connection = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (connection < 0 || null < 0 || dup2(null, 0) < 0 || dup2(null, 1) < 0 || dup2(null, 2) < 0)
        fail("set the connection aside");
    return connection;
}

static gid_t parse_group(const char *text)
{
    char *end = NULL;
    unsigned long gid = strtoul(text, &end, 10);

    errno = 0;
    if (end == text || *end || gid >= (gid_t)-1)
        fail("add_grp_id or qsub_gid is not a group id");
    return (gid_t)gid;
}

/* In memory of its own, since PAM's modules look users up too. */
static const struct passwd *find_owner(const char *name)
{
    static struct passwd owner;
    static char space[65536];
    struct passwd *found = NULL;

    errno = getpwnam_r(name, &owner, space, sizeof space, &found);
    if (!found)
        fail("look up the job's owner");
    return found;
}

/* The installer ends rsh_daemon with the site's own command. */
static const char *former_daemon(const char *line)
{
    const char *mark = line ? strstr(line, GESITE_PAIR_MARK) : NULL;
    const char *name = mark ? strstr(mark, " qtether ") : NULL;

    return name ? name + strlen(" qtether ") : "";
}

/* Returns in a child. The parent stays root, to close the session when that has ended. */
static void stay_for_the_session(struct login *login, int connection)
{
    int status = 0;

    signal(SIGCHLD, SIG_DFL);

    pid_t child = fork();
    if (child == 0)
        return;
    close(connection);
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    login_close(login);
    if (child < 0)
        fail("fork");
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

/* ADDED is the group by which Grid Engine accounts for the task, or 0 where it uses none. */
static void become(uid_t uid, gid_t gid, gid_t added)
{
    static gid_t groups[NGROUPS_MAX];
    int count = getgroups(NGROUPS_MAX - 1, groups);

    if (count >= 0 && added != 0)
        groups[count++] = added;
    if (count < 0 || setgroups((size_t)count, groups) < 0)
        fail("set the job's groups");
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
    static struct login login;
    char **task_environment = environ;

    (void)argv;
    if (argc != 1 || geteuid() != 0) {
        fputs("qtether-rsh-daemon: Grid Engine runs this, as root and with no arguments\n", stderr);
        return 2;
    }

    int connection = leave_the_job();
    check_owner(".");
    check_owner("config");
    read_config(values);

    const struct passwd *owner = find_owner(values[OWNER]);
    bool has_qsub_gid = values[QSUB_GID] && strcmp(values[QSUB_GID], "no") != 0;
    gid_t gid = has_qsub_gid ? parse_group(values[QSUB_GID]) : owner->pw_gid;
    gid_t added = parse_group(values[GROUP]);
    int spool = open(".", O_PATH | O_CLOEXEC);
    if (spool < 0 || chdir("/") < 0 || initgroups(owner->pw_name, owner->pw_gid) < 0)
        fail("prepare for the account checks");
    login_open(&login, owner, former_daemon(values[DAEMON]), connection);
    if (*login.denial)
        syslog(LOG_AUTH | LOG_WARNING, "denied %s: %s", owner->pw_name, login.denial);
    if (login.pam)
        stay_for_the_session(&login, connection);
    if (fchdir(spool) < 0 || dup2(connection, STDIN_FILENO) < 0 || !grant_restore())
        fail("return to the job's directory and limits");
    become(owner->pw_uid, gid, added);

    environ = task_environment;
    for (char **word = login.pam ? pam_getenvlist(login.pam) : NULL; word && *word; word++)
        putenv(*word);

    bool wants_terminal = values[PTY] && strcmp(values[PTY], "1") == 0;
    execl(PKGLIBEXECDIR "/qtether-rsh-session", "qtether-rsh-session",
          write_refusal(values[TMPDIR], values[PE_TASK]),
          values[PE_TASK]  ? "task"
          : wants_terminal ? "terminal"
                           : "job",
          owner->pw_name, login.denial, (char *)NULL);
    fail("run qtether-rsh-session");
}
