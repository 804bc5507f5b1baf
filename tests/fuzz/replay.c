/* Runs a fuzz target without libFuzzer, on the files named or else on its kept inputs. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "lib/util/io.h"
#include "tests/fuzz/fuzz.h"

static int replay(const char *path)
{
    struct buf content = {0};
    struct error err;

    if (io_read_file(path, 64 << 20, &content, &err) < 0) {
        error_print(&err);
        buf_free(&content);
        return 1;
    }

    /* A copy of the exact size, so that a sanitizer sees a read past the end. */
    uint8_t *exact = xcalloc(MAX(content.len, 1), 1);

    memcpy(exact, buf_str(&content), content.len);
    fprintf(stderr, "%s\n", path);
    LLVMFuzzerTestOneInput(exact, content.len);
    free(exact);
    buf_free(&content);
    return 0;
}

static int replay_all(char **paths)
{
    int status = 0;

    for (; *paths; paths++)
        status |= replay(*paths);
    return status;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return replay_all(argv + 1);

    char *pattern = xasprintf("%s/%s/*", FUZZ_INPUTS, program_invocation_short_name);
    glob_t kept;
    int status = 1;

    if (glob(pattern, 0, NULL, &kept) == 0)
        status = replay_all(kept.gl_pathv);
    else
        fprintf(stderr, "no inputs are kept as %s\n", pattern);
    globfree(&kept);
    free(pattern);
    return status;
}
