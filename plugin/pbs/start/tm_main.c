/* qtether-tm. tm_helper.h describes its commands. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/clock.h"
#include "lib/util/json.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/pbs/nodefile.h"
#include "plugin/pbs/pbs_query.h"
#include "plugin/pbs/start/mailbox.h"
#include "plugin/pbs/start/tm.h"
#include "plugin/pbs/start/tm_task.h"

enum {
    PAUSE_MIN_MS = 5,
    PAUSE_MAX_MS = 500,
    LAST_WORDS_MS = 3000, /* a task's last lines are posted after its end */
    PBSNODES_MS = 2500,
    RESOURCES_BYTES = 1 << 20
};

static void say(const char *word, const char *rest)
{
    char *line = xasprintf("%s%s%s", word, *rest ? " " : "", rest);

    text_make_printable(line, strlen(line));
    puts(line);
    free(line);
}

static int say_number(const char *word, int number)
{
    printf("%s %d\n", word, number);
    return 0;
}

/* The leader's id for HOST, unless this host has the job's node file: that is rewritten, and the
 * ids move, when hosts are released. qsub -V may have brought another job's file. */
static int find_node(const char *host, unsigned *node_id, struct error *err)
{
    const char *path = getenv("PBS_NODEFILE");
    const char *job = getenv("PBS_JOBID");
    bool ours = path && job && !strcmp(basename(path), job);
    struct nodefile *nf = ours ? nodefile_read(path, err) : NULL;

    if (!nf)
        return 0;

    int found = allocation_find(nodefile_hosts(nf), host, err);
    if (found >= 0)
        *node_id = nodefile_node_id(nf, (unsigned)found);
    nodefile_destroy(nf);
    return found < 0 ? error_prefix(err, "%s has changed", path) : 0;
}

static bool input_closed(int wait_ms)
{
    return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, wait_ms) > 0;
}

/* Whether the task has ended in a way that can leave lines to come. */
static bool has_last_words(struct task_manager *tm)
{
    int status;

    return tm_await_task(tm, &status) == 0 && status != TM_STATUS_NO_EXEC &&
           status != TASK_STATUS_NO_LIBRARY && status != TASK_STATUS_NO_MAILBOX;
}

/* PBS cannot wait for a post, so we ask until it is there. */
static int relay_lines(struct task_manager *tm, const char *mailbox)
{
    uint64_t deadline = NEVER;
    int pause = 0;

    for (unsigned number = 0; number < TASK_POSTS_MAX && !input_closed(pause);) {
        char post[TASK_POST_BYTES];
        bool found = mailbox && mailbox_fetch(mailbox, number, post, sizeof post);
        int error = mailbox ? 0 : tm_fetch(tm, task_post_name(number).s, post, sizeof post, &found);

        if (error || (found && *post == TASK_POST_END))
            return error;
        say(found ? "output" : "waiting", found ? post + 1 : "");
        number += found;
        pause = found ? 0 : MIN(MAX(2 * pause, PAUSE_MIN_MS), PAUSE_MAX_MS);
        if (tm_task_ended(tm) && deadline == NEVER)
            deadline = has_last_words(tm) ? clock_ms() + LAST_WORDS_MS : 0;
        if (!found && clock_ms() >= deadline)
            break;
    }
    return 0;
}

static int follow_task(struct task_manager *tm, unsigned node_id, char **argv, char *mailbox)
{
    int error = tm_connect(tm);
    int status = 0;

    if (!error) {
        say("connected", "");
        error = tm_start_task(tm, node_id, argv);
    }
    if (!error) {
        say("started", "");
        error = tm_watch_task(tm);
    }
    if (!error)
        error = relay_lines(tm, mailbox);
    mailbox_remove(mailbox);
    if (!error)
        error = tm_await_task(tm, &status);
    return error ? say_number("error", error) : say_number("ended", status);
}

static int start(const char *host, unsigned node_id, char **command)
{
    struct strv argv = {0};
    char *mailbox = NULL;
    struct error err;
    struct task_manager *tm = tm_load(&err);

    if (!tm || find_node(host, &node_id, &err) < 0 ||
        (!tm_carries_posts(tm) && !(mailbox = mailbox_create(&err)))) {
        say("unusable", err.text);
        free(tm);
        return 0;
    }
    strv_add(&argv, PATH_TM);
    strv_add(&argv, mailbox ? "task-with-mailbox" : "task");
    if (mailbox)
        strv_add(&argv, mailbox);
    strv_add_all(&argv, command);
    follow_task(tm, node_id, argv.v, mailbox);
    free(tm);
    strv_free(&argv);
    return 0;
}

static void say_if_set(const char *word, const json_t *node, const char *key)
{
    if (*json_get_text(node, key))
        say(word, json_get_text(node, key));
}

/* Says what the server knows of the host NAME, if it does. */
static int ask_for_node(const char *name, uint64_t deadline, struct error *err)
{
    json_t *nodes = pbs_ask_objects("pbsnodes", name, "nodes", deadline, err);
    const json_t *node = json_object_iter_value(json_object_iter(nodes));
    bool known = *json_get_text(node, "state");

    if (known) {
        say("name", name);
        say_if_set("mom", node, "Mom");
        say_number("port", (int)json_get_count(node, "Port"));
        say_if_set("port", node, "mom_service_port");
        say_if_set("state", node, "state");
        if (*pbs_node_comment(node))
            say("comment", pbs_node_comment(node));
    } else if (nodes) {
        error_set(err, "pbsnodes gives no state for the host");
    }
    json_decref(nodes);
    return known ? 0 : -1;
}

/* The node file has a MoM's qualified name, where the server may know only the short one. */
static int describe_node(const char *host)
{
    uint64_t deadline = clock_ms() + PBSNODES_MS;
    char *short_name = xstrndup(host, hostname_short_length(host));
    struct error err;

    say_number("port", (int)pbs_mom_port());
    if (ask_for_node(host, deadline, &err) < 0 &&
        (!strcmp(short_name, host) || clock_ms() >= deadline ||
         ask_for_node(short_name, deadline, &err) < 0))
        say("unknown", err.text);
    free(short_name);
    return 0;
}

/* A MoM knows only the sum of the job's CPUs. */
static uint64_t count_cpus(void)
{
    static char resources[RESOURCES_BYTES];
    struct error err;
    struct task_manager *tm = tm_load(&err);
    bool told = tm && !tm_connect(tm) && !tm_resources(tm, 0, resources, sizeof resources);
    const char *cpus = told ? strstr(resources, "ncpus=") : NULL;

    free(tm);
    return cpus ? strtoull(cpus + strlen("ncpus="), NULL, 10) : 0;
}

static int show_select(uint64_t slots)
{
    const char *words[] = {"qstat", "-fw", getenv("PBS_JOBID"), NULL};
    struct buf out = {0};
    struct error err;

    if (words[2] && count_cpus() > slots)
        pbs_ask(words, clock_ms() + PBSNODES_MS, &out, &err);

    json_t *jobs = pbs_listed_objects(&out);
    const json_t *job = json_object_iter_value(json_object_iter(jobs));
    const char *select = json_get_text(json_object_get(job, "Resource_List"), "select");
    int status = *select && puts(select) >= 0 ? 0 : EXIT_QTETHER;

    json_decref(jobs);
    buf_free(&out);
    return status;
}

static int show_library(void)
{
    struct error err;
    struct task_manager *tm = tm_load(&err);

    if (!tm) {
        error_print(&err);
        return EXIT_QTETHER;
    }
    puts(tm_library_path(tm));
    free(tm);
    return 0;
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";
    uint64_t node_id;
    uint64_t slots;

    if (argc > 2 && !strcmp(command, "task"))
        return task_become(NULL, argv + 2);
    if (argc > 3 && !strcmp(command, "task-with-mailbox"))
        return task_become(argv[2], argv + 3);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_IGN);
    if (argc > 4 && !strcmp(command, "start") && text_uint(argv[3], INT32_MAX, &node_id))
        return start(argv[2], (unsigned)node_id, argv + 4);
    if (argc == 3 && !strcmp(command, "node"))
        return describe_node(argv[2]);
    if (argc == 3 && !strcmp(command, "select") && text_uint(argv[2], UINT32_MAX, &slots))
        return show_select(slots);
    if (argc == 2 && !strcmp(command, "library"))
        return show_library();
    fputs("qtether-tm is run by qtether, inside a PBS job. 'qtether-tm library' prints the task\n"
          "manager library that it would use.\n",
          stderr);
    return EXIT_USAGE;
}
