/* usage: careful_procedure LOG PATH [WORD...]
 *
 * A site's procedure that no job can steer, if it is linked statically. It notes its user in LOG
 * and becomes "ssh -n n1 true", found in PATH, with the job's other variables. Grid Engine removes
 * the loader's variables for a procedure of root's, but not for one of another user's. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    FILE *log = argc > 2 ? fopen(argv[1], "a") : NULL;

    if (!log || fprintf(log, "%u\n", (unsigned)geteuid()) < 0 || fclose(log) != 0)
        return 1;
    unsetenv("LD_PRELOAD");
    unsetenv("LD_LIBRARY_PATH");
    setenv("PATH", argv[2], 1);
    execlp("ssh", "ssh", "-n", "n1", "true", (char *)NULL);
    return 1;
}
