/* qtether-alloc
 *
 * The script of a job of qtether alloc: see node/leader/job_hold.h. It exits as the command did. */
#include <signal.h>
#include <unistd.h>

#include "lib/client/client.h"

static void ignore(int sig)
{
    (void)sig;
}

static int hold(struct client *c)
{
    struct buf environment = {0};
    struct report r;
    qt_msg answer;
    int status = EXIT_QTETHER;

    strv_pack(environ, &environment);
    if (client_ask_leader(c, (qt_body){QT_HOLD_JOB, {.words = wire_words(&environment)}},
                          QT_RELEASE_JOB, NULL, &answer, &r) == 0)
        status = (int)BODY(&answer).status;
    else
        report_print(&r);
    buf_free(&environment);
    return status;
}

int main(void)
{
    struct error err;
    struct job job;

    if (!job_from_environment(&job)) {
        fputs("qtether-alloc is started by qtether alloc, and not by hand\n", stderr);
        return EXIT_USAGE;
    }
    /* A scheduler's warnings. Unlike SIG_IGN, a handler is not inherited. */
    signal(SIGUSR1, ignore);
    signal(SIGUSR2, ignore);

    struct client *c = client_open(&job, CLIENT_START, &err);
    int status = c ? hold(c) : EXIT_QTETHER;

    if (!c || client_end_job(c, &err) < 0)
        error_print(&err);
    return status;
}
