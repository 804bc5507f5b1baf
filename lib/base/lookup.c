#include "lib/base/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/mem.h"

static int obstacle(const char *path)
{
    struct stat st;

    if (stat(path, &st) < 0 || access(path, X_OK) < 0)
        return errno;
    return S_ISREG(st.st_mode) ? 0 : EACCES;
}

char *lookup_program(const char *name, const char *search_path)
{
    int errnum = ENOENT;

    if (strchr(name, '/')) {
        errno = obstacle(name);
        return errno ? NULL : xstrdup(name);
    }
    for (const char *at = search_path ? search_path : "/bin:/usr/bin"; *name; at++) {
        int len = (int)strcspn(at, ":");
        char *path = xasprintf("%.*s%s%s", len, at, len ? "/" : "./", name);
        int found = obstacle(path);

        if (!found)
            return path;
        free(path);
        if (found == EACCES)
            errnum = EACCES;
        at += len;
        if (!*at)
            break;
    }
    errno = errnum;
    return NULL;
}
