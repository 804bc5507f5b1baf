/* The qsub shim. It writes only to stderr, and ends by becoming the real qsub, so whoever reads
 * that program's output or exit status notices nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch/real.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/common/submission.h"
#include "plugin/scheduler.h"

enum {
    EXIT_REFUSED = 1 /* as from a qsub whose scheduler says no */
};

int main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_USAGE;
    if (scheduler_caller_role() != CALLER_ORDINARY)
        return real_exec("qsub", argv);
    io_reserve_stdio();

    struct submission s = {.argv = argv, .by_name = !strcmp(argv[0], "qtether qsub")};
    struct strv amended = {0};
    char *real = real_find("qsub");
    int status = EXIT_REFUSED;

    if (real)
        submission_review(&s, real, &amended);
    free(real);
    if (submission_tell(&s))
        status = real_exec("qsub", amended.count ? amended.v : argv);
    submission_free(&s);
    strv_free(&amended);
    return status;
}
