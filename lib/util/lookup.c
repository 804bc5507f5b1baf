#include "lib/util/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/mem.h"

bool lookup_next(const char **rest, const char *name, char path[PATH_MAX])
{
    size_t name_size = strlen(name) + 1;

    while (*rest) {
        const char *directory = *rest;
        size_t len = strcspn(directory, ":");

        *rest = directory[len] ? directory + len + 1 : NULL;
        if (len + 1 + name_size <= PATH_MAX) {
            memcpy(mempcpy(mempcpy(path, directory, len), "/", len > 0), name, name_size);
            return true;
        }
    }
    return false;
}

static int obstacle(const char *path)
{
    struct stat st;

    if (stat(path, &st) < 0 || access(path, X_OK) < 0)
        return errno;
    return S_ISREG(st.st_mode) ? 0 : EACCES;
}

int lookup_find(const char *name, const char *search_path, char path[PATH_MAX])
{
    const char *rest = strchr(name, '/') ? "" : search_path ? search_path : "/bin:/usr/bin";
    int errnum = ENOENT;

    while (*name && lookup_next(&rest, name, path)) {
        int found = obstacle(path);

        if (!found || strchr(name, '/'))
            return found;
        if (found == EACCES)
            errnum = EACCES;
    }
    return errnum;
}

char *lookup_program(const char *name, const char *search_path)
{
    char path[PATH_MAX];

    errno = lookup_find(name, search_path, path);
    return errno ? NULL : xasprintf("%s%s", strchr(path, '/') ? "" : "./", path);
}

bool lookup_beside(const char *path, const char *name)
{
    char *real = realpath(path, NULL);
    char *sibling =
        real ? xasprintf("%.*s/%s", (int)(strrchr(real, '/') - real), real, name) : NULL;
    bool found = sibling && !obstacle(sibling);

    free(sibling);
    free(real);
    return found;
}
