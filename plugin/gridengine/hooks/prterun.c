/* qtether-prterun: gives the job's hosts to an Open MPI 5 that was built without Grid Engine.
 *
 * Open MPI 5's mpirun runs the program in OMPI_PRTERUN, if there is one. A file of hosts named in a
 * variable would follow qsub -V into other jobs, so qtether wrap names this program instead. It
 * runs the same mpirun again without the variable, and with a default host file. Open MPI reads
 * that only if it has no hosts from the scheduler or from the user. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "lib/util/text.h"
#include "plugin/gridengine/ge_mpienv.h"
#include "plugin/gridengine/hostfile.h"
#include "plugin/scheduler.h"

enum {
    PARAMETERS_MAX = 1 << 20
};

/* The nearest bin/ beside or above Open MPI's libraries, and failing that the PATH. */
static char *find_mpirun(const char *name, const char *libraries)
{
    for (size_t len = strlen(libraries); len > 0; len--) {
        const char *const names[] = {name, "mpirun"};

        for (size_t i = 0; libraries[len] == '/' && i < COUNT_OF(names); i++) {
            char *path = xasprintf("%.*s/bin/%s", (int)len, libraries, names[i]);

            /* The system's own mpirun may be another MPI's. */
            if ((i == 0 || len > strlen("/usr")) && access(path, X_OK) == 0)
                return path;
            free(path);
        }
    }
    return lookup_program(name, getenv("PATH"));
}

static bool names_default_hosts(const char *text)
{
    return strstr(text, "default-hostfile") || strstr(text, "default_hostfile") ||
           strstr(text, "default_dash_host");
}

static bool file_names_default_hosts(const char *name)
{
    char *path = xasprintf("%s/%s/mca-params.conf", getenv("HOME") ?: "", name);
    struct buf text = {0};
    struct error ignored;
    bool names = false;

    if (io_read_file(path, PARAMETERS_MAX, &text, &ignored) == 0)
        buf_add(&text, "\n", 1);
    for (char *line; !names && (line = text_take_line(&text));)
        names = names_default_hosts(strsep(&line, "#"));
    buf_free(&text);
    free(path);
    return names;
}

static bool user_has_default_hosts(char *const *argv)
{
    for (; *argv; argv++)
        if (names_default_hosts(*argv))
            return true;
    for (char **entry = environ; *entry; entry++)
        if (strstr(*entry, "_MCA_") && names_default_hosts(*entry))
            return true;
    return file_names_default_hosts(".openmpi") || file_names_default_hosts(".prte");
}

/* An mpirun in a rank, a farm's task or a remote command is meant for the host that it is on. */
static bool is_in_job_script(void)
{
    struct job job;

    return job_from_environment(&job) && job.scheduler == SCHEDULER_GRIDENGINE && job.may_lead &&
           !getenv("QTETHER_HOST");
}

/* Returns a descriptor that stays open across exec, or -1. A job on one host gets none, and so
 * keeps Open MPI's own count of slots. */
static int open_host_file(void)
{
    const char *path = getenv("PE_HOSTFILE");
    struct error ignored;
    struct allocation *hosts = path ? hostfile_read(path, &ignored) : NULL;
    int fd = hosts && allocation_hosts(hosts) > 1 ? memfd_create("hosts", 0) : -1;

    for (unsigned i = 0; fd >= 0 && i < allocation_hosts(hosts); i++)
        if (dprintf(fd, "%s slots=%u\n", allocation_name(hosts, i), allocation_slots(hosts, i)) < 0)
            io_close(&fd);
    allocation_destroy(hosts);
    return fd;
}

int main(int argc, char **argv)
{
    const char *name = getenv("OMPI_TOOL_NAME");
    const char *libraries = getenv("OMPI_LIBDIR_LOC");
    struct strv words = {0};

    if (argc < 1 || !name || !libraries) {
        fputs("qtether-prterun is run by Open MPI 5's mpirun; see qtether-wrap(1)\n", stderr);
        return EXIT_USAGE;
    }

    char *mpirun = find_mpirun(name, libraries);
    if (!mpirun) {
        fprintf(stderr,
                "qtether: %s is neither in a bin/ above %s nor in PATH; unset " GE_MPIENV_PRTERUN
                " to run it without qtether's list of hosts\n",
                name, libraries);
        return EXIT_NOT_FOUND;
    }

    /* To Open MPI, a call by the full path means --prefix. It tells us of one by our own name. */
    strv_add(&words, **argv == '/' ? mpirun : name);
    io_reserve_stdio();

    int hosts =
        argc > 1 && is_in_job_script() && !user_has_default_hosts(argv + 1) ? open_host_file() : -1;
    if (hosts >= 0) {
        strv_add(&words, "--default-hostfile");
        strv_addf(&words, "/proc/self/fd/%d", hosts);
    }
    strv_add_all(&words, argv + 1);
    unsetenv(GE_MPIENV_PRTERUN);
    execv(mpirun, words.v);
    fprintf(stderr, "qtether: run %s: %s\n", mpirun, strerror(errno));
    free(mpirun);
    strv_free(&words);
    return EXIT_CANNOT_RUN;
}
