#include "launch/session.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/forwards.h"
#include "launch/request.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/spawn.h"
#include "lib/util/terminal.h"

/* After -f: a byte here lets the process that was called exit. */
static int caller_waits = -1;

static bool lacks_command(const struct call *call)
{
    return !*call->words || (!**call->words && !call->words[1]);
}

static bool asks_for_terminal(const struct call *call)
{
    enum terminal_wish wish = call->ssh.terminal;

    return !call->ssh.no_session &&
           (wish == TERMINAL_AUTO ? lacks_command(call) : wish != TERMINAL_NO);
}

static bool gets_terminal(const struct call *call)
{
    return asks_for_terminal(call) &&
           (call->ssh.terminal == TERMINAL_FORCE || (!call->no_input && isatty(STDIN_FILENO)));
}

bool session_is_more_than_a_command(const struct call *call)
{
    const struct ssh_wishes *w = &call->ssh;

    return w->detaches || w->no_session || w->subsystem || w->forwards.count ||
           (w->terminal != TERMINAL_AUTO && gets_terminal(call));
}

/* Returns -1 in the child, which does the work, and a status in the process that was called. The
 * fork comes first because the work has threads and children. */
static int split_off(void)
{
    struct error err;
    int ready[2];
    int status = 0;
    char byte;

    signal(SIGCHLD, SIG_DFL);

    pid_t pid = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0) {
        error_sys(&err, errno, "go to the background");
        error_print(&err);
        return EXIT_SHIM;
    }
    close(ready[pid != 0]);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        caller_waits = ready[1];
        return -1;
    }
    if (read(ready[0], &byte, 1) != 1)
        waitpid(pid, &status, 0);
    close(ready[0]);
    return spawn_shell_status(status);
}

static void release_caller(void)
{
    if (caller_waits < 0)
        return;
    prctl(PR_SET_PDEATHSIG, 0);
    setsid();
    io_write_all(caller_waits, "", 1);
    io_close(&caller_waits);
}

static void make_command(const struct call *call, bool terminal, struct strv *argv)
{
    struct buf modes = {0};

    if (terminal) {
        terminal_format_modes(&modes);
        strv_add_all(argv, (char *[]){PATH_STEP, "session", buf_str(&modes), NULL});
    }
    strv_add(argv, PATH_LOGIN);
    strv_add(argv, call->ssh.subsystem ? "sftp" : "shell");
    if (!call->ssh.subsystem)
        strv_add_all(argv, call->words);
    buf_free(&modes);
}

static int run_command(struct call *call, struct client *c, const struct resolved_host *place,
                       struct launch_session *session)
{
    char *const *words = call->words;
    struct strv argv = {0};

    if (session->terminal || call->ssh.subsystem || lacks_command(call)) {
        make_command(call, session->terminal, &argv);
        call->words = argv.v;
        call->no_shell = true;
    }
    if (session->terminal && getenv("TERM"))
        strv_add(&call->variables, "TERM");

    int status = request_run(MANNER_SSH, call, c, place, session);
    call->words = words;
    strv_free(&argv);
    return status;
}

/* ssh -N takes SIGTERM for the proper way to end it. */
static int hold(struct forwards *f, struct client *c)
{
    client_close(c);
    if (caller_waits >= 0)
        io_let_go_of_output();
    release_caller();
    forwards_serve(f, true);
    return f->ended_by == SIGTERM ? EXIT_SUCCESS : EXIT_SHIM;
}

static int finish_forwards(struct forwards *f, const struct launch_session *session, int status)
{
    if (!session->seen_through) {
        forwards_stop(f);
        return status;
    }
    io_let_go_of(STDOUT_FILENO);
    return forwards_serve(f, false) ? status : EXIT_SHIM;
}

int session_run(struct call *call, struct client *c, const struct resolved_host *place,
                struct error *why)
{
    const struct ssh_wishes *w = &call->ssh;
    bool forwarding = w->forwards.count || w->no_session;
    struct launch_session session = {
        .terminal = gets_terminal(call), .escape = w->escape, .started = release_caller};
    struct forwards f;
    int status = w->detaches ? split_off() : -1;

    if (status >= 0) {
        client_close(c);
        return status;
    }
    if (w->detaches)
        io_let_go_of(STDIN_FILENO);

    enum forwards_start start =
        forwarding ? forwards_start(&f, call, c, place, why) : FORWARDS_READY;
    if (start != FORWARDS_READY) {
        client_close(c);
        return start == FORWARDS_DECLINED ? -1 : EXIT_SHIM;
    }
    if (w->no_session)
        return hold(&f, c);
    if (asks_for_terminal(call) && !session.terminal && !call->quiet)
        fputs("Pseudo-terminal will not be allocated because stdin is not a terminal.\r\n", stderr);
    status = run_command(call, c, place, &session);
    if (forwarding)
        status = finish_forwards(&f, &session, status);
    if (session.terminal && !session.signalled && !call->quiet)
        fprintf(stderr, "Connection to %s closed.\r\n", call->host);
    return status;
}
