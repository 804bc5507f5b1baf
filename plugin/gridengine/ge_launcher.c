/* What qrsh -inherit makes of its arguments, variables and signals. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/signal_name.h"
#include "plugin/gridengine/geoptions.h"
#include "plugin/scheduler.h"

static bool asks_for_task(char *const *args)
{
    for (; *args && **args == '-'; args++)
        if (!strcmp(*args, "-inherit"))
            return true;
    return false;
}

static const char *take_word(char *const **next)
{
    return **next ? *(*next)++ : NULL;
}

/* "A=1,B". Releases of qrsh differ in what they make of quotes. */
static bool take_variables(struct strv *variables, const char *list)
{
    size_t first = variables->count;

    strv_split(variables, list, ",");
    for (size_t i = first; i < variables->count; i++)
        if (*variables->v[i] == '=') {
            strv_free(variables);
            return false;
        }
    return variables->count > first && !strpbrk(list, "'\"");
}

static bool take_option(struct launcher_options *o, const char *word, char *const **next)
{
    const char *value;

    if (!strcmp(word, "-inherit"))
        o->is_task = true;
    else if (!strcmp(word, "-V"))
        o->export_all = true;
    else if (!strcmp(word, "-nostdin"))
        o->no_input = true;
    else if (!strcmp(word, "-noshell"))
        o->no_shell = true;
    else if (!strcmp(word, "-cwd"))
        o->directory = ".";
    else if (!strcmp(word, "-wd"))
        return (o->directory = take_word(next)) && *o->directory;
    else if (!strcmp(word, "-v"))
        return (value = take_word(next)) && take_variables(&o->variables, value);
    else if (!strcmp(word, "-pty"))
        return (value = take_word(next)) && (*value == 'n' || *value == 'N');
    else
        return !strcmp(word, "-verbose");
    return true;
}

static void add_task_options(bool no_input, struct strv *argv)
{
    strv_add_all(argv, (char *[]){"-inherit", "-V", no_input ? "-nostdin" : NULL, NULL});
}

static bool notifies(const char *variable, int usual, int signal)
{
    const char *name = getenv(variable);

    return signal == (name ? signal_named(name) : usual);
}

static bool ignores_signal(int signal)
{
    return notifies("SGE_NOTIFY_SUSP_SIGNAL", SIGUSR1, signal) ||
           notifies("SGE_NOTIFY_KILL_SIGNAL", SIGUSR2, signal);
}

const struct launcher gridengine_launcher = {
    .name = "qrsh",
    .asks_for_task = asks_for_task,
    .add_default_options = geoptions_for_tasks,
    .take_option = take_option,
    .add_task_options = add_task_options,
    .ignores_signal = ignores_signal,
    .wrapper_variable = "QRSH_WRAPPER",
    .directory_variable = "SGE_CWD_PATH",
    .caller_prefix = "SGE_O_",
};
