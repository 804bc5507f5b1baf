/* The trial job on Grid Engine. */
#include <stdlib.h>

#include "plugin/gridengine/admin/ge_doctor.h"
#include "plugin/gridengine/submit/ge_submit.h"

static void add_size(const struct exam *exam, struct strv *words)
{
    struct buf wanted = {0};

    if (!exam->hosts_named) {
        strv_add(words, "2-4");
        return;
    }
    strv_addf(words, "%zu", exam->hosts.count);
    for (size_t i = 0; i < exam->hosts.count; i++)
        buf_printf(&wanted, "%s%s", i ? "|" : "hostname=", exam->hosts.v[i]);
    strv_add_all(words, (char *[]){"-l", buf_str(&wanted), NULL});
    buf_free(&wanted);
}

int gridengine_trial_arguments(const struct exam *exam, const struct trial *trial,
                               struct strv *args, struct error *err)
{
    char *pe = exam->pe ? xstrdup(exam->pe) : ge_best_pe(err);

    if (!pe)
        return -1;
    strv_split(args, "-N qtether-doctor -b y -shell no -j n -l h_rt=0:10:00 -wd", " ");
    strv_add(args, trial->directory);
    strv_add_all(args, (char *[]){"-o", (char *)trial->out, "-e", (char *)trial->err, NULL});
    strv_add_all(args, (char *[]){"-pe", pe, NULL});
    add_size(exam, args);
    strv_add_all(args, trial->argv);
    free(pe);
    return 0;
}
