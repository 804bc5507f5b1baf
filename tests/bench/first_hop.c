/* first_hop HOST...: inside a Grid Engine job, runs /bin/true on each host through the starter that
 * would bring up its agent. That is what linking costs before any agent is involved. */
#include <stdlib.h>
#include <unistd.h>

#include "plugin/gridengine/start/ge_start.h"

static struct loop *loop;
static int running, failures;

static void on_output(void *arg, const char *data, size_t len)
{
    (void)arg;
    fwrite(data, 1, len, stderr);
}

static void on_trouble(void *arg, const struct report *r)
{
    (void)arg;
    report_print_line(r);
}

static void on_ended(void *arg, int status)
{
    (void)arg;
    failures += status != 0;
    if (--running == 0)
        loop_stop(loop);
}

static void on_failed(void *arg, const struct report *r, bool retry)
{
    (void)retry;
    report_print(r);
    on_ended(arg, EXIT_QTETHER);
}

int main(int argc, char **argv)
{
    static const struct start_events events = {on_output, on_trouble, on_failed, on_ended};
    static char *const command[] = {"/bin/true", NULL};
    struct starter_state state = {0};
    struct settings settings;
    struct job job;
    char self[256] = "";

    if (argc < 2 || !job_from_environment(&job)) {
        fputs("usage, in a job: first_hop HOST...\n", stderr);
        return EXIT_USAGE;
    }
    gethostname(self, sizeof self - 1);
    settings_defaults(&settings);
    settings.launch_starter = STARTER_DIRECT;
    loop = loop_new();
    for (running = 0; running < argc - 1; running++) {
        struct start_request request = {.loop = loop,
                                        .state = &state,
                                        .job = &job,
                                        .settings = &settings,
                                        .from = self,
                                        .host = argv[running + 1],
                                        .argv = command,
                                        .attempt = 1};

        gridengine_starter.start(&request, &events, NULL);
    }
    loop_run(loop);
    return failures > 0;
}
