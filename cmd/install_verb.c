#include <stdio.h>
#include <string.h>

#include "cmd/verbs.h"
#include "lib/util/option.h"
#include "plugin/common/admin.h"

static const char help[] =
    "Usage: qtether install gridengine [--pe NAME]... [--queue QUEUE]... [OPTIONS]\n"
    "       qtether uninstall gridengine [--pe NAME]... [OPTIONS]\n"
    "       qtether install|uninstall pbs [--force] [--dry-run]\n\n"
    "Sets up qtether's hooks in the scheduler, or takes them out. Run it as a manager.\n"
    "With none of --pe, --rsh and --load-sensor, uninstall removes everything.\n\n"
    "  --pe NAME        hook this parallel environment, keeping its own procedures;\n"
    "                   without it, install creates qtether-rr and qtether-fill\n"
    "  --queue QUEUE    offer those parallel environments on this queue\n"
    "  --rsh            use qtether's rsh_command and rsh_daemon in place of ssh\n"
    "  --load-sensor    publish each host's launch failures as qtether_failures\n"
    "  --force          accept programs that a user could replace or cannot reach, a\n"
    "                   scheduler that lets jobs steer the rsh pair or the PBS hook, and\n"
    "                   a change of rsh_command while parallel jobs are running\n"
    "  --state-dir DIR  keep the JSV and the record of changes here, not in the cell\n"
    "  -n, --dry-run    print each change, before and after, and make none\n\n"
    "Examples:\n"
    "  qtether install gridengine --pe mpi --dry-run\n"
    "  qtether install gridengine --queue all.q --rsh\n"
    "  qtether uninstall gridengine\n";

enum install_arguments {
    PROCEED,
    HELPED,
    MISUSED
};

static enum install_arguments misused(const char *verb, const char *problem)
{
    fprintf(stderr, "qtether: %s: %s\n", verb, problem);
    fprintf(stderr, "'qtether %s --help' describes the command.\n", verb);
    return MISUSED;
}

static void add_once(struct strv *list, const char *name)
{
    if (!strv_has(list, name))
        strv_add(list, name);
}

static enum install_arguments parse_options(int argc, char **argv, struct install_options *o)
{
    static const struct option known[] = {
        {"pe", required_argument, NULL, 'p'},
        {"queue", required_argument, NULL, 'q'},
        {"rsh", no_argument, NULL, 'r'},
        {"load-sensor", no_argument, NULL, 'l'},
        {"force", no_argument, NULL, 'f'},
        {"state-dir", required_argument, NULL, 's'},
        {"dry-run", no_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    struct error err;

    for (int c; (c = option_next(argc, argv, "nh", known, &err)) != OPTION_END;) {
        switch (c) {
        case 'p':
            add_once(&o->pes, optarg);
            break;
        case 'q':
            add_once(&o->queues, optarg);
            break;
        case 'r':
            o->rsh = true;
            break;
        case 'l':
            o->load_sensor = true;
            break;
        case 'f':
            o->force = true;
            break;
        case 's':
            o->state_dir = optarg;
            break;
        case 'n':
            o->dry_run = true;
            break;
        case 'h':
            fputs(help, stdout);
            return HELPED;
        default:
            return misused(argv[0], err.text);
        }
    }
    return PROCEED;
}

static enum install_arguments choose(int argc, char **argv, bool adding,
                                     const struct install_options *o,
                                     const struct scheduler_admin **chosen)
{
    *chosen = optind == argc - 1 ? scheduler_admin(scheduler_named(argv[optind])) : NULL;
    if (!*chosen)
        return misused(argv[0], "name one scheduler, gridengine or pbs");
    if (!(*chosen)->installs_parts &&
        (o->pes.count || o->queues.count || o->rsh || o->load_sensor || o->state_dir))
        return misused(argv[0], "only gridengine takes options other than --dry-run and --force");
    if (!adding && o->queues.count)
        return misused(argv[0], "--queue is for install; uninstall knows which queues it changed");
    return PROCEED;
}

static int run(int argc, char **argv, bool adding)
{
    struct install_options options = {0};
    struct error err;
    const struct scheduler_admin *chosen = NULL;
    enum install_arguments outcome = parse_options(argc, argv, &options);

    if (outcome == PROCEED)
        outcome = choose(argc, argv, adding, &options, &chosen);

    int status = outcome == MISUSED ? EXIT_USAGE : 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (outcome == PROCEED && (adding ? chosen->install : chosen->uninstall)(&options, &err) < 0) {
        error_print(&err);
        status = EXIT_QTETHER;
    }
    strv_free(&options.pes);
    strv_free(&options.queues);
    return status;
}

int install_main(int argc, char **argv)
{
    return run(argc, argv, true);
}

int uninstall_main(int argc, char **argv)
{
    return run(argc, argv, false);
}
