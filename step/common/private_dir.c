#include "step/common/private_dir.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    OPEN_DIRECTORIES_MAX = 16
};

char *private_dir_create(struct error *err)
{
    const char *tmpdir = io_temp_directory();
    char *path = xasprintf("%s/qtether.XXXXXX", tmpdir);

    if (mkdtemp(path))
        return path;
    error_sys(err, errno, "make a directory in %s", tmpdir);
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
    (void)st, (void)type, (void)place;
    remove(path);
    return 0;
}

void private_dir_remove(char *path)
{
    if (path)
        nftw(path, remove_entry, OPEN_DIRECTORIES_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(path);
}
