/* qtether-pe-hook start|stop: a parallel environment's start_proc_args and stop_proc_args.
 *
 * Any exit status but these three puts the queue in error. So a fault of our own is printed, and
 * the job goes on.
 *
 * Where the job is to run whatever becomes of its hosts, the start hook lets the script begin and
 * follows the linking from a child. The stop hook waits for that child, so a job that ends first
 * leaves no start half done. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/client/bootstrap.h"
#include "lib/client/client.h"
#include "lib/client/rendezvous.h"
#include "lib/job/reportset.h"
#include "lib/job/settings.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "lib/util/thread.h"
#include "plugin/gridengine/ge_own_end.h"
#include "plugin/gridengine/gespool.h"
#include "plugin/scheduler.h"

enum {
    GO_ON = 0,
    REQUEUE = 99,
    JOB_ERROR = 100
};

enum {
    DELETION_POLL_MS = 500, /* qdel waits for a running hook */
    SETTINGS_MS = 1000,
    QUIET_MS = 10000 /* for which the stop hook waits without a word */
};

/* A job of one host has nothing to link, and in a job of one unit a leader that we left would keep
 * the script from starting. Either gets a leader when it asks for one. */
static bool links_later(void)
{
    const char *hosts = getenv("NHOSTS");

    return (hosts && !strcmp(hosts, "1")) || gespool_job_has_one_unit();
}

/* Prints each cause of a retry once, and collects the hosts that did not come up. Returns false as
 * soon as the job is deleted. */
static bool follow_linking(struct client *c, struct reportset *failures, bool report_loss)
{
    bool noticed[CAUSE_COUNT] = {0};
    struct report r;
    struct error err;
    qt_msg msg = {.node = QT_LEADER, .body.type = QT_LINK_AHEAD};
    uint64_t next_poll = clock_ms() + DELETION_POLL_MS;
    int got;

    client_send(c, &msg, &err);
    while ((got = client_wait(c, &msg, DELETION_POLL_MS)) >= 0) {
        if (clock_ms() >= next_poll) {
            next_poll = clock_ms() + DELETION_POLL_MS;
            if (gespool_was_sent_kill()) {
                if (got)
                    wire_free_msg(&msg);
                return false;
            }
        }
        if (!got)
            continue;

        qt_msg_type type = msg.body.type;
        if (type == QT_NOTICE || type == QT_FAILED)
            wire_to_report(&BODY(&msg).report, &r);
        wire_free_msg(&msg);
        if (type == QT_DONE)
            return true;
        if (type == QT_FAILED) {
            reportset_add(failures, &r);
        } else if (type == QT_NOTICE && !noticed[r.cause]) {
            noticed[r.cause] = true;
            report_print_line(&r);
        }
    }
    client_loss(c, &r);
    if (report_loss)
        report_print(&r); /* the job's first launch starts another leader */
    return true;
}

/* Also clears the sender of suspicion if it did link a host. */
static void ask_settings(struct client *c, struct settings *settings, struct reportset *failures)
{
    struct report r;
    qt_msg answer;

    settings_defaults(settings);
    if (client_hosts(c, &answer, &r) < 0)
        return;

    const qt_hosts *hosts = &BODY(&answer).hosts;
    wire_to_settings(&hosts->job, settings);
    for (unsigned i = 1; i < hosts->list.list_len; i++)
        if (hosts->list.list_val[i].state == QT_HOST_UP)
            reportset_reached(failures, client_host(c));
    wire_free_msg(&answer);
}

/* Grid Engine counts no requeues: so only once. After 99 or 100 it may grant the same master host
 * again, but keeps the job off its former slave hosts for good. */
static int verdict(const struct settings *settings)
{
    const char *restarted = getenv("RESTARTED");
    bool requeue =
        settings->launch_on_failure == ON_FAILURE_REQUEUE && !(restarted && *restarted != '0');

    if (settings->launch_on_failure == ON_FAILURE_CONTINUE) {
        if (!gespool_script_has_ended())
            fputs("qtether: the job runs all the same, and a launch there tries again\n", stderr);
        return GO_ON;
    }
    fprintf(stderr,
            "qtether: the job script has not run; the job is %s\n"
            "qtether: Grid Engine now bars it from these slave hosts, also after qmod -cj; if it\n"
            "  needs them it waits for ever, so copy it with qresub and delete it\n",
            requeue ? "requeued" : "put in error");
    return requeue ? REQUEUE : JOB_ERROR;
}

static void end_job(struct client *c)
{
    struct error err;

    if (client_end_job(c, &err) < 0)
        error_print(&err);
}

/* Returns the hook's status. */
static int link_hosts(struct client *c, bool beside_script)
{
    struct reportset *failures = reportset_create();
    struct settings settings;
    int status = GO_ON;

    if (!follow_linking(c, failures, !beside_script)) {
        if (!beside_script) /* else a limit may have done it, and the job's verdict says which */
            fputs("qtether: the job was deleted while its hosts were being linked\n", stderr);
        status = REQUEUE; /* so that its script does not start */
    } else if (!reportset_empty(failures)) {
        ask_settings(c, &settings, failures);
        reportset_print(failures);
        if (beside_script)
            settings.launch_on_failure = ON_FAILURE_CONTINUE;
        status = verdict(&settings);
    }
    reportset_destroy(failures);
    return status;
}

static struct job place_of_start_hook(const struct job *job)
{
    struct job place = *job;

    snprintf(place.local_host, sizeof place.local_host, RENDEZVOUS_START_HOOK);
    return place;
}

struct settings_loading {
    struct settings settings;
    bool succeeded;
};

static void *load_settings(void *arg)
{
    struct settings_loading *l = arg;
    struct error ignored;

    l->succeeded = settings_load(&l->settings, scheduler_pe(), &ignored) == 0;
    return NULL;
}

/* Gives the defaults and false if a file is bad, or slow to come. Call it once. */
static bool load_settings_in_time(struct settings *settings)
{
    static struct settings_loading l; /* the thread may never return */
    bool loaded = thread_run_within(SETTINGS_MS, load_settings, &l) && l.succeeded;

    if (loaded)
        *settings = l.settings;
    else
        settings_defaults(settings);
    return loaded;
}

static bool script_need_not_wait(void)
{
    struct settings settings;

    return gespool_has_stop_hook() && load_settings_in_time(&settings) &&
           settings.launch_on_failure == ON_FAILURE_CONTINUE;
}

/* The hook's exit hangs up a job's terminal, so the child must have left the session by then. */
static pid_t fork_out_of_session(void)
{
    int left[2];

    if (pipe(left) < 0)
        return -1;

    pid_t child = fork();
    if (child == 0)
        setsid();
    close(left[1]);
    if (child > 0)
        poll(&(struct pollfd){.fd = left[0], .events = POLLIN}, 1, -1);
    close(left[0]);
    return child;
}

/* The parent exits. The child gets the leader's socket, and holds its own until it exits. Both are
 * bound first, so that the script starts no leader and the stop hook finds the child. Returns -1 if
 * there is no child. */
static int go_on_beside_script(const struct job *job)
{
    struct job place = place_of_start_hook(job);
    struct error ignored;
    int own = rendezvous_listen(&place, &ignored);
    int leaders = own < 0 ? -1 : rendezvous_listen(job, &ignored);
    pid_t child = leaders < 0 ? -1 : fork_out_of_session();

    if (child > 0)
        _exit(GO_ON);
    if (child < 0) {
        io_close(&leaders);
        io_close(&own);
    }
    return leaders;
}

/* Nobody accepts the CALL, which is reset with the socket. A deletion ends the wait too. */
static bool wait_ends_within(int call, uint64_t ms)
{
    for (uint64_t deadline = clock_ms() + ms; clock_ms() < deadline;)
        if (poll(&(struct pollfd){.fd = call, .events = POLLIN}, 1, DELETION_POLL_MS) > 0 ||
            gespool_was_sent_kill())
            return true;
    return false;
}

/* The leader gives a host up after launch.timeout, unless it or the start hook is held up. */
static void await_start_hook(const struct job *job)
{
    struct job place = place_of_start_hook(job);
    struct settings settings;
    struct error ignored;
    int call = rendezvous_connect(&place, &ignored);

    if (call >= 0 && !wait_ends_within(call, QUIET_MS)) {
        fputs("qtether: the script has ended; waiting up to launch.timeout for the job's hosts to "
              "be linked\n",
              stderr);
        load_settings_in_time(&settings);
        wait_ends_within(call, settings.launch_timeout);
    }
    io_close(&call);
}

/* A leader that is lost is reported by the script's launches. */
static void link_beside_script(const struct job *job, int listener)
{
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    if (bootstrap_leader_outside(job, listener, &err) < 0) {
        error_print(&err);
        return;
    }

    struct client *c = client_open(job, CLIENT_OUTSIDE, &err);
    if (c) {
        link_hosts(c, true);
        client_close(c);
    }
}

static int start(const struct job *job)
{
    int listener = script_need_not_wait() ? go_on_beside_script(job) : -1;
    struct error err;

    if (listener >= 0) {
        link_beside_script(job, listener);
        return GO_ON;
    }

    struct client *c = client_open(job, CLIENT_START | CLIENT_OUTSIDE, &err);
    if (!c) {
        error_print(&err);
        return GO_ON;
    }

    int status = link_hosts(c, false);
    if (status == GO_ON)
        client_close(c);
    else
        end_job(c);
    return status;
}

/* In the installer's line, a procedure of the site's would follow this word. */
static bool is_only_ours(const char *procedure)
{
    const char *last = procedure ? strrchr(procedure, ' ') : NULL;

    return last && !strcmp(last, " qtether");
}

static void remove_if_unused(int fd, const char *kind)
{
    char *link = xasprintf("/proc/self/fd/%d", fd);
    char *path = realpath(link, NULL);
    char *name = xasprintf("%s.%s%s", getenv("JOB_NAME"), kind, getenv("JOB_ID"));
    struct stat st;

    if (path && text_starts_with(basename(path), name) && fstat(fd, &st) == 0 &&
        S_ISREG(st.st_mode) && !st.st_size)
        unlink(path);
    free(name);
    free(path);
    free(link);
}

/* Grid Engine makes NAME.poJOB and NAME.peJOB for a PE that has procedures, and for no other. */
static void remove_our_output_files(void)
{
    struct strv config = {0};

    if (getenv("JOB_NAME") && gespool_read("config", &config) &&
        is_only_ours(strv_get(config.v, "pe_start")) &&
        is_only_ours(strv_get(config.v, "pe_stop"))) {
        remove_if_unused(STDOUT_FILENO, "po");
        remove_if_unused(STDERR_FILENO, "pe");
    }
    strv_free(&config);
}

static int stop(const struct job *job)
{
    struct error err;

    if (!links_later())
        await_start_hook(job);

    struct client *c = client_open(job, CLIENT_OUTSIDE, &err);
    if (c)
        end_job(c);
    else if (err.errnum != ENOENT && err.errnum != ECONNRESET)
        error_print(&err);
    conclusion_draw_for_leader(job, &ge_end_reader);
    remove_our_output_files();
    return GO_ON;
}

int main(int argc, char **argv)
{
    struct job job;

    io_reserve_stdio();
    signal(SIGXFSZ, SIG_IGN); /* a message may be lost to the job's h_fsize, but not its verdict */
    if (argc == 2 && job_from_environment(&job) && job.scheduler == SCHEDULER_GRIDENGINE) {
        if (!strcmp(argv[1], "start"))
            return links_later() ? GO_ON : start(&job);
        if (!strcmp(argv[1], "stop"))
            return stop(&job);
    }
    fputs("qtether-pe-hook start|stop is run by Grid Engine; see qtether-install(1)\n", stderr);
    return GO_ON;
}
