#include "launch/real.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/lookup.h"
#include "plugin/scheduler.h"

#define MARK "qtether-shim-mark"

/* An ELF note: linkers put those in the first page, and strip keeps them. */
__attribute__((section(".note.qtether"), aligned(4), used)) static const struct {
    uint32_t name_size, content_size, type;
    char name[(sizeof MARK + 3) / 4 * 4];
} mark = {sizeof MARK, 0, 1, MARK};

static bool holds(const char *head, size_t len, const char *text)
{
    return memmem(head, len, text, strlen(text));
}

/* A script that hands over to one of ours counts too: to run it would bring us back here. */
static bool is_ours(const char *path)
{
    char head[4096];
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    ssize_t len = read(fd, head, sizeof head);

    close(fd);
    if (len < 2)
        return false;
    if (head[0] == '#' && head[1] == '!')
        return holds(head, len, "qtether-rsh") || holds(head, len, "qtether/shims/") ||
               holds(head, len, "qtether qsub");
    return holds(head, len, MARK);
}

static bool is_real(const char *path)
{
    struct stat st;

    return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0 && !is_ours(path);
}

char *real_find_in(const char *directory, const char *name)
{
    char *path = xasprintf("%s/%s", *directory ? directory : ".", name);

    if (is_real(path))
        return path;
    free(path);
    return NULL;
}

static char *among_schedulers_commands(const char *name)
{
    char *path = NULL;

    for (unsigned kind = 0; !path && kind < SCHEDULER_COUNT; kind++) {
        const struct scheduler_detect *s = scheduler_detect(kind);
        char *directory = s->command_directory ? s->command_directory() : NULL;

        path = directory ? real_find_in(directory, name) : NULL;
        free(directory);
    }
    return path;
}

char *real_find(const char *name)
{
    const char *search = getenv("PATH");
    char path[PATH_MAX];

    for (const char *rest = search ? search : "/usr/bin:/bin"; lookup_next(&rest, name, path);)
        if (is_real(path))
            return xasprintf("%s%s", strchr(path, '/') ? "" : "./", path);
    return scheduler_caller_role() == CALLER_STRANGER ? NULL : among_schedulers_commands(name);
}

int real_exec(const char *name, char **argv)
{
    char *path = real_find(name);
    char *ours = argv[0];
    struct error err;

    if (!path) {
        error_set(&err, "this is work for the real %s, and there is none in PATH", name);
        error_print(&err);
        return EXIT_NOT_FOUND;
    }
    argv[0] = path;

    int status = real_exec_path(path, argv);
    argv[0] = ours;
    return status;
}

int real_exec_path(char *path, char *const *argv)
{
    struct error err;

    execvp(path, argv);
    error_sys(&err, errno, "run %s", path);
    error_print(&err);
    free(path);
    return EXIT_CANNOT_RUN;
}
