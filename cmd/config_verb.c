/* qtether config: the settings in force, and where each came from. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/verbs.h"
#include "lib/job/settings.h"
#include "lib/util/option.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

static const char help[] =
    "Usage: qtether config [--pe NAME]\n\n"
    "Prints each setting in force, with the file and line that it came from.\n"
    "A mistake in a settings file is reported, and gives exit status 125.\n\n"
    "  --pe NAME  apply the overrides for this parallel environment (default: the job's)\n\n"
    "Examples:\n"
    "  qtether config --pe mpi\n"
    "  QTETHER_CONFIG=draft.conf qtether config\n";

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

int config_main(int argc, char **argv)
{
    static const struct option known[] = {
        {"pe", required_argument, NULL, 'p'}, {"help", no_argument, NULL, 'h'}, {NULL, 0, NULL, 0}};
    const char *pe = getenv("PE");
    struct error err;
    int c;

    while ((c = option_next(argc, argv, "h", known, &err)) == 'p')
        pe = optarg;
    if (c == OPTION_BAD)
        error_print(&err);
    if (c != OPTION_END || optind < argc) {
        fputs(help, c == 'h' ? stdout : stderr);
        return c == 'h' ? 0 : EXIT_USAGE;
    }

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
