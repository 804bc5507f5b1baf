/* qtether config: the settings in force, and where each came from. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/verbs.h"
#include "lib/job/settings.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "plugin/scheduler.h"

static const struct option_row rows[] = {
    OPTION("pe", 0, "NAME", option_text, 0,
           "apply the overrides for this parallel environment (default: the job's)"),
};

static const struct option_table options = {
    .usage = "Usage: qtether config [--pe NAME]\n\n"
             "Prints each setting in force, with the file and line that it came from.\n"
             "A mistake in a settings file is reported, and gives exit status 125.\n",
    .examples = "  qtether config --pe mpi\n"
                "  QTETHER_CONFIG=draft.conf qtether config\n",
    OPTION_ROWS(rows),
};

static void print_settings(const struct settings *settings, const struct strv *origins)
{
    struct strv values = {0};
    const char *key;

    settings_export(settings, &values);
    for (size_t i = 0; (key = settings_key(i)); i++) {
        const char *quote = settings_form(key) == SETTING_STRING ? "\"" : "";
        const char *origin = strv_get(origins->v, key);
        char *text = xasprintf("%s = %s%s%s", key, quote, strv_get(values.v, key), quote);
        char *ignored_key = xasprintf("%s" SETTING_IGNORED, key);
        const char *ignored = strv_get(origins->v, ignored_key);
        struct buf line = {0};

        buf_printf(&line, "%-40s # %s%s", text, origin ? origin : "default",
                   settings_is_locked(settings, key) ? ", locked" : "");
        if (ignored)
            buf_printf(&line, "; %s is ignored", ignored);
        text_make_printable(line.data, line.len);
        puts(buf_str(&line));
        buf_free(&line);
        free(ignored_key);
        free(text);
    }
    strv_free(&values);
}

int config_main(char **argv)
{
    const char *pe = scheduler_pe();
    struct error err;
    int parsed = option_parse(&options, argv, &pe, &err);

    if (parsed)
        return option_explain(&options, *argv, parsed, &err);

    struct settings settings;
    struct strv origins = {0};
    int result = settings_load_traced(&settings, pe, &origins, &err);
    if (result < 0)
        error_print(&err);
    else
        print_settings(&settings, &origins);
    strv_free(&origins);
    return finish_output(result < 0 ? EXIT_QTETHER : 0);
}
