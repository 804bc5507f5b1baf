/* qtether-login shell [WORD...] | sftp
 *
 * Becomes what sshd would start for a session: the user's shell with a command, a login shell if
 * there is none, or the SFTP server. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/shell.h"
#include "lib/util/sshconf.h"

#define INTERNAL_SFTP "internal-sftp"

static const char *const usual_sftp_servers[] = {
    "/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server",
    "/usr/libexec/ssh/sftp-server", "/usr/lib/ssh/sftp-server",
    "/usr/libexec/sftp-server",
};

static struct strv arguments;

static int fail(const struct error *err)
{
    const char *host = getenv("QTETHER_HOST");

    fprintf(stderr, "qtether: %s: %s\n", host ? host : "localhost", err->text);
    return EXIT_SHIM;
}

static int become(const char *program)
{
    struct error err;

    execv(program, arguments.v);
    error_sys(&err, errno, "run %s", program);
    return fail(&err);
}

static int become_shell(char *const *words)
{
    const char *shell = getenv("SHELL");
    struct buf line = {0};

    shell = shell && *shell ? shell : "/bin/sh";
    for (char *const *word = words; *word; word++)
        buf_printf(&line, "%s%s", word == words ? "" : " ", *word);
    if (line.len)
        shell_command(&arguments, basename(shell), buf_str(&line));
    else
        strv_addf(&arguments, "-%s", basename(shell));
    buf_free(&line);
    return become(shell);
}

static void take_subsystem(void *arg, char *const *words)
{
    struct strv *command = arg;

    if (!command->count && !strcasecmp(words[0], "Subsystem") && !strcmp(words[1], "sftp"))
        strv_add_all(command, words + 2);
}

/* sshd's own server takes the same options as the program, and no shell comes before it. The
 * program also serves where sshd_config is gone, or only root can read it. */
static int become_sftp_server(void)
{
    static struct strv command;
    struct sshconf conf = {
        .directory = "/etc/ssh", .home = "", .host = "", .take = take_subsystem, .arg = &command};
    struct error err;

    sshconf_read(&conf, "sshd_config");
    if (command.count && strcmp(*command.v, INTERNAL_SFTP) != 0)
        return become_shell(command.v);
    strv_add(&arguments, "sftp-server");
    strv_add_all(&arguments, command.count ? command.v + 1 : NULL);
    for (size_t i = 0; i < COUNT_OF(usual_sftp_servers); i++)
        if (access(usual_sftp_servers[i], X_OK) == 0)
            return become(usual_sftp_servers[i]);
    error_set(&err, "OpenSSH's sftp-server is not installed; scp -O needs none");
    return fail(&err);
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "shell"))
        return become_shell(argv + 2);
    if (argc == 2 && !strcmp(argv[1], "sftp"))
        return become_sftp_server();
    fprintf(stderr, "%s: only the ssh shim starts this program\n", argv[0]);
    return EXIT_USAGE;
}
