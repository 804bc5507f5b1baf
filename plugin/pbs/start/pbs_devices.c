#include "plugin/pbs/start/pbs_devices.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "plugin/pbs/pbs_job_end.h"
#include "plugin/pbs/pbsconf.h"

enum {
    ASK_MS = 30000,
    FILE_MAX = 16 << 20
};

static bool read_lines(const char *path, struct strv *lines)
{
    struct buf text = {0};
    struct error ignored;
    bool found = io_read_file(path, FILE_MAX, &text, &ignored) == 0;

    strv_split(lines, buf_str(&text), "\n");
    buf_free(&text);
    return found;
}

/* On each host, the cgroups hook leaves the variables that it sets beside the node files. */
static void read_own(const struct job *job, const char *resource, struct device_claim *c)
{
    char *home = pbs_setting("PBS_MOM_HOME") ?: pbs_setting("PBS_HOME");
    char *path = home ? xasprintf("%s/aux/%s.env", home, job->id) : NULL;
    struct strv lines = {0};

    (void)resource;
    c->is_certain = path && read_lines(path, &lines) && device_claim_find(c, lines.v);
    strv_free(&lines);
    free(path);
    free(home);
}

/* Each line is HOST-gpuNUMBER. qsub -V may have brought the name of another job's file. */
static void read_gpu_file(const struct job *job, json_t *by_host)
{
    const char *path = getenv("PBS_GPUFILE");
    struct strv lines = {0};

    if (path && !strncmp(basename(path), job->id, strlen(job->id)))
        read_lines(path, &lines);
    for (size_t i = 0; i < lines.count; i++) {
        char *id = strrchr(lines.v[i], '-');

        if (id) {
            *id++ = '\0';
            device_record_add(by_host, lines.v[i], id);
        }
    }
    strv_free(&lines);
}

static int ask_server(const struct job *job, const char *resource, json_t *by_host,
                      struct buf *submitted, struct error *err)
{
    (void)resource;
    read_gpu_file(job, by_host);
    if (json_object_size(by_host))
        return 0;

    json_t *listed = pbs_job_ask(job->id, clock_ms() + ASK_MS, NULL, err);
    if (!listed)
        return -1;
    for (const char *p = json_get_text(listed, "Variable_List"); *p; p++)
        if (!strchr("\\\"'", *p)) /* its ways to protect a comma */
            buf_add(submitted, p, 1);
    json_decref(listed);
    return 0;
}

const struct device_reader pbs_device_reader = {read_own, ask_server};
