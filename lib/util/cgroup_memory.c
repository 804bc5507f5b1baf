#include "lib/util/cgroup_memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/proc.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    FILE_MAX = 65536
};

/* Version 1 writes a number near 2^63 for no limit, and version 2 "max". */
#define NO_LIMIT (UINT64_C(1) << 62)

static const struct cgroup_version {
    const char *controller; /* and its folder under the mount */
    const char *limit, *usage;
    const char *cached[3]; /* in memory.stat; the last may be NULL */
} versions[] = {
    {"memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
    {"", "memory.max", "memory.current", {"active_file ", "inactive_file ", "slab_reclaimable "}},
};

/* The sum of the numbers that follow any of the COUNT LABELS at the start of a line. */
static uint64_t read_sum(const char *folder, const char *file, const char *const *labels,
                         size_t count)
{
    char *path = xasprintf("%s/%s", folder, file);
    struct buf text = {0};
    uint64_t sum = 0;

    io_read_file(path, FILE_MAX, &text, &(struct error){0});
    for (const char *line; (line = text_take_line(&text));)
        for (size_t i = 0; i < count && labels[i]; i++)
            if (text_starts_with(line, labels[i]))
                sum += strtoull(line + strlen(labels[i]), NULL, 10);
    buf_free(&text);
    free(path);
    return sum;
}

static bool read_group(const struct cgroup_version *v, const char *folder, struct group_memory *m)
{
    static const char *const bare[] = {""};

    m->limit = read_sum(folder, v->limit, bare, 1);
    if (!m->limit || m->limit >= NO_LIMIT)
        return false;

    uint64_t used = read_sum(folder, v->usage, bare, 1);
    uint64_t cached = read_sum(folder, "memory.stat", v->cached, COUNT_OF(v->cached));

    used -= MIN(used, cached);
    m->available = m->limit - MIN(m->limit, used);
    return true;
}

/* A line is NUMBER:CONTROLLERS:PATH. Returns the path if it is of V. */
static const char *path_in(const char *line, const struct cgroup_version *v)
{
    const char *names = strchr(line, ':');
    size_t len = strlen(v->controller);

    return names && !strncmp(names + 1, v->controller, len) && names[len + 1] == ':'
               ? names + len + 2
               : NULL;
}

void cgroup_memory_visit(const char *groups, const char *mount,
                         void (*visit)(void *arg, const struct group_memory *m), void *arg)
{
    struct strv lines = {0};
    struct group_memory m;

    strv_split(&lines, groups, "\n");
    for (const struct cgroup_version *v = versions; v < versions + COUNT_OF(versions); v++) {
        for (size_t i = 0; i < lines.count; i++) {
            const char *path = path_in(lines.v[i], v);

            if (!path)
                continue;

            char *folder =
                xasprintf("%s/%s%s/", mount, v->controller, strcmp(path, "/") ? path : "");
            char *below_mount = folder + strlen(mount) + 1 + strlen(v->controller);
            for (char *slash; (slash = strrchr(below_mount, '/'));) {
                *slash = '\0';
                if (read_group(v, folder, &m))
                    visit(arg, &m);
            }
            free(folder);
        }
    }
    strv_free(&lines);
}

static void keep_lowest(void *lowest, const struct group_memory *m)
{
    *(uint64_t *)lowest = MIN(*(uint64_t *)lowest, m->limit);
}

uint64_t cgroup_memory_limit(pid_t pid)
{
    uint64_t lowest = UINT64_MAX;
    struct buf groups = {0};

    proc_read(pid, "cgroup", &groups);
    cgroup_memory_visit(buf_str(&groups), CGROUP_MOUNT, keep_lowest, &lowest);
    buf_free(&groups);
    return lowest;
}

uint64_t cgroup_memory_in_all(void)
{
    uint64_t limit = cgroup_memory_limit(getpid());
    uint64_t host = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();

    return MIN(limit, host);
}
