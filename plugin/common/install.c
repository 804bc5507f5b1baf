#include "plugin/common/install.h"

#include <stdio.h>
#include <string.h>

int install_refuse_unsafe(const struct install_options *options, struct error *err)
{
    struct error cause = *err;

    if (!options->force)
        return error_set(err, "%s; correct that with chown or chmod, or give --force", cause.text);
    printf("Note: %s.\n", cause.text);
    return 0;
}

bool install_same(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
}

static void print_value(const char *label, const char *value)
{
    struct strv lines = {0};

    strv_split(&lines, value ? value : "(absent)", "\n");
    for (size_t i = 0; i < lines.count; i++)
        printf("  %-7s %s\n", i ? "" : label, lines.v[i]);
    strv_free(&lines);
}

void install_print_change(const char *what, const char *before, const char *after)
{
    puts(what);
    print_value("before:", before);
    print_value("after:", after);
}

void install_sum_up(size_t count, bool dry_run)
{
    if (!count)
        puts("Nothing to change.");
    else
        printf("%zu change%s %s.\n", count, count == 1 ? "" : "s",
               dry_run ? "planned and none made" : "made");
}

void install_tell_undoing(struct error *err, const struct error *failure, const char *scheduler)
{
    struct error cause = *err;

    if (failure)
        error_set(err, "%s; undoing failed too (%s), so run 'qtether uninstall %s'", cause.text,
                  failure->text, scheduler);
    else
        error_set(err, "%s; every change was undone", cause.text);
}
