/* What the installer and the load sensor read: qconf's objects, a site's commands, the record and
 * syslog lines. */
#include <string.h>

#include "plugin/gridengine/admin/hook_line.h"
#include "plugin/gridengine/admin/install_record.h"
#include "plugin/gridengine/geobject.h"
#include "plugin/gridengine/gesite.h"
#include "plugin/gridengine/gevalue.h"
#include "plugin/gridengine/hooks/failure_count.h"
#include "tests/fuzz/fuzz.h"

/* Whatever procedure the installer accepts, an uninstall gives back. */
static void try_procedure(const char *site)
{
    for (enum guard_stage stage = GUARD_START; stage <= GUARD_STOP; stage++) {
        char *value = guard_procedure(stage, "/opt/qtether-pe-hook", site);
        char *back = guard_procedure_site(value);

        if (gesite_user_prefix(site))
            FUZZ_REQUIRE(!strcmp(value, site));
        else if (*site == '/')
            FUZZ_REQUIRE(back && !strcmp(back, site));
        free(back);
        free(value);
    }
}

static void try_value(const char *value)
{
    struct geoverrides overrides = {0};
    double number;

    geoverrides_parse(&overrides, value);
    FUZZ_REQUIRE(overrides.where.count == overrides.values.count && overrides.values.count > 0);
    geoverrides_free(&overrides);
    FUZZ_REQUIRE(!gevalue_number(value, &number) || number >= 0);
    free(guard_procedure_site(value));
    free(guard_rsh_site(value));
    free(guard_list_without(value, "="));
    try_procedure(value);
}

/* A record keeps every byte of a value. */
static void try_record(const char *text)
{
    struct changes saved = {0};
    struct changes read = {0};
    struct strv none = {0};
    struct error err;

    record_parse(text, &saved, &err);
    changes_free(&saved);
    changes_add(&saved, CHANGE_PE_KEY, "mpi", "start_proc_args", text, NULL);

    char *record = record_format(&saved, &none, &none);
    FUZZ_REQUIRE(record_parse(record, &read, &err) == 0 && read.count == 1);
    FUZZ_REQUIRE(!strcmp(read.v->before, text) && !read.v->after);
    free(record);
    changes_free(&saved);
    changes_free(&read);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct failures failures;
    char *text = xstrndup((const char *)data, size);

    for (const char *rest = text; *rest;) {
        struct geobject object = {0};

        rest = geobject_parse(&object, rest);
        for (size_t i = 0; i < object.values.count; i++)
            try_value(object.values.v[i]);
        geobject_free(&object);
    }
    try_record(text);
    failures_note(&failures, text, "n1", size);
    free(text);
    return 0;
}
