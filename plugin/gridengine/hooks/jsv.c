/* qtether-jsv RECORD PE: says what the JSV adds to a job that asks for PE, as lines of the JSV
 * protocol. The job's own variables come on stdin as lines of NAME=VALUE, in qmaster's escapes.
 * jsv-relay.sh runs it. It reads no settings and asks qmaster nothing, since qmaster is waiting for
 * it. */
#include <fnmatch.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/error.h"
#include "lib/util/io.h"
#include "lib/util/paths.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_mpienv.h"
#include "plugin/gridengine/gesite.h"

/* What execd gives a job that has no PATH of its own, after $TMPDIR. */
#define DEFAULT_PATH "/usr/local/bin:/bin:/usr/bin"

enum {
    PATH_LONGEST = 7000,
    RECORD_MAX = 16 << 20
};

static bool matches_any(const char *request, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (name && !fnmatch(request, name, 0))
            return true;
    }
    return false;
}

/* The job's PATH, which is empty if it is not known, goes back to qmaster as it came. So one that
 * may hold an escape, or that nears the longest line which qmaster survives, is left alone. */
static void add_shims(char *const *present, struct strv *added)
{
    const char *path = strv_get(present, "PATH");

    if (!path)
        strv_add(added, "PATH=" PATH_LAUNCH_SHIMS ":" DEFAULT_PATH);
    else if (*path && strlen(path) < PATH_LONGEST && !strchr(path, '\\') &&
             !text_starts_with(path, PATH_LAUNCH_SHIMS ":"))
        strv_addf(added, "PATH=%s:%s", PATH_LAUNCH_SHIMS, path);
}

/* A pattern such as mpi* may get a PE without the hooks. Unless the job is SURE of them, it only
 * learns where the shims are. */
static void print_additions(bool sure)
{
    struct strv present = {0};
    struct strv added = {0};
    char *line = NULL;
    size_t size = 0;

    while (getline(&line, &size, stdin) > 0)
        strv_addf(&present, "%.*s%s", (int)strcspn(line, "\n"), line, strchr(line, '=') ? "" : "=");
    if (sure)
        ge_mpienv_add(present.v, &added);
    strv_add(&added, "QTETHER_SHIMS=" PATH_LAUNCH_SHIMS);
    if (sure)
        add_shims(present.v, &added);
    for (size_t i = 0; i < added.count; i++) {
        *strchrnul(added.v[i], '=') = ' ';
        printf("ENV ADD %s\n", added.v[i]);
    }
    free(line);
    strv_free(&present);
    strv_free(&added);
}

static json_t *read_record(const char *path, struct error *err)
{
    struct buf text = {0};
    json_error_t problem;
    json_t *record = NULL;

    if (io_read_file(path, RECORD_MAX, &text, err) == 0 &&
        !(record = json_loads(buf_str(&text), 0, &problem)))
        error_set(err, "%s: %s", path, problem.text);
    buf_free(&text);
    return record;
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc != 3) {
        fputs("Usage: qtether-jsv RECORD PE\n'qtether install gridengine' sets it up.\n", stderr);
        return EXIT_USAGE;
    }

    json_t *record = read_record(argv[1], &err);
    int status = 0;
    if (json_integer_value(json_object_get(record, "version")) != GESITE_RECORD_VERSION) {
        if (record)
            error_set(&err, "%s: unknown version", argv[1]);
        error_print(&err);
        status = EXIT_QTETHER;
    } else if (matches_any(argv[2], json_object_get(record, "hooked_pes"))) {
        print_additions(!matches_any(argv[2], json_object_get(record, "other_pes")));
    }
    json_decref(record);
    return status;
}
