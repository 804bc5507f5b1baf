#include <stdio.h>

#include "cmd/verbs.h"
#include "lib/util/option.h"
#include "plugin/common/admin.h"

struct install_arguments {
    struct install_options options;
    const struct scheduler_admin *admin;
    bool adding;
};

#define FIELD(name) offsetof(struct install_arguments, options.name)

static const struct option_row rows[] = {
    OPTION("pe", 0, "NAME", option_list, FIELD(pes),
           "hook this parallel environment, keeping its own procedures;\n"
           "without it, install creates qtether-rr and qtether-fill"),
    OPTION("queue", 0, "QUEUE", option_list, FIELD(queues),
           "offer those parallel environments on this queue"),
    OPTION("host-limits", 0, NULL, option_flag, FIELD(host_limits),
           "set daemon_forks_slaves in them, so that ranks get the limits\n"
           "of all a host's slots; a host then takes only one task"),
    OPTION("rsh", 0, NULL, option_flag, FIELD(rsh),
           "use qtether's rsh_command and rsh_daemon in place of ssh"),
    OPTION("load-sensor", 0, NULL, option_flag, FIELD(load_sensor),
           "publish each host's launch failures as qtether_failures"),
    OPTION("force", 0, NULL, option_flag, FIELD(force),
           "accept programs that a user could replace or cannot reach, a\n"
           "scheduler that lets jobs steer the rsh pair or the PBS hook, and\n"
           "a change of rsh_command while parallel jobs are running"),
    OPTION("state-dir", 0, "DIR", option_text, FIELD(state_dir),
           "keep the JSV and the record of changes here, not in the cell"),
    OPTION("dry-run", 'n', NULL, option_flag, FIELD(dry_run),
           "print each change, before and after, and make none"),
};

static int take_scheduler(void *target, const struct option_operands *operands, struct error *err)
{
    struct install_arguments *a = target;
    const struct install_options *o = &a->options;

    a->admin = operands->count == 1 ? scheduler_admin(scheduler_named(*operands->words)) : NULL;
    if (!a->admin)
        return error_set(err, "name one scheduler, gridengine or pbs");
    if (!a->admin->installs_parts && (o->pes.count || o->queues.count || o->host_limits || o->rsh ||
                                      o->load_sensor || o->state_dir))
        return error_set(err, "only gridengine takes options other than --dry-run and --force");
    if (!a->adding && o->queues.count)
        return error_set(err, "--queue is for install; uninstall knows which queues it changed");
    if (!a->adding && o->host_limits)
        return error_set(err, "--host-limits is for install; uninstall undoes it with the hooks");
    return 0;
}

static const struct option_table table = {
    .usage = "Usage: qtether install gridengine [--pe NAME]... [--queue QUEUE]... [OPTIONS]\n"
             "       qtether uninstall gridengine [--pe NAME]... [OPTIONS]\n"
             "       qtether install|uninstall pbs [--force] [--dry-run]\n\n"
             "Sets up qtether's hooks in the scheduler, or takes them out. Run it as a manager.\n"
             "With none of --pe, --rsh and --load-sensor, uninstall removes everything.\n",
    .examples = "  qtether install gridengine --pe mpi --dry-run\n"
                "  qtether install gridengine --queue all.q --rsh\n"
                "  qtether uninstall gridengine\n",
    OPTION_ROWS(rows),
    .finish = take_scheduler,
};

static int run(char **argv, bool adding)
{
    struct install_arguments a = {.adding = adding};
    struct error err;
    int parsed = option_parse(&table, argv, &a, &err);
    int status = 0;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (parsed) {
        status = option_explain(&table, *argv, parsed, &err);
    } else if ((adding ? a.admin->install : a.admin->uninstall)(&a.options, &err) < 0) {
        error_print(&err);
        status = EXIT_QTETHER;
    }
    strv_free(&a.options.pes);
    strv_free(&a.options.queues);
    return status;
}

int install_main(char **argv)
{
    return run(argv, true);
}

int uninstall_main(char **argv)
{
    return run(argv, false);
}
