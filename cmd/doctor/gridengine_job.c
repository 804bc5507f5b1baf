/* The trial job on Grid Engine. */
#include <stdlib.h>
#include <string.h>

#include "cmd/doctor/gridengine.h"
#include "lib/base/text.h"
#include "lib/sched/gevalue.h"

/* 0 for a PE that cannot show a launch; more for one that is likelier to span hosts through us. */
static int fitness(const char *name)
{
    struct geobject pe = {0};
    struct error ignored;
    struct buf queues = {0};
    int score = 0;

    gecell_object("-sp", name, ask_deadline(), &pe, &ignored);
    const char *rule = geobject_get_or(&pe, "allocation_rule", "");

    if (gevalue_is_true(geobject_get(&pe, "control_slaves")) && strcmp(rule, "$pe_slots") != 0 &&
        gecell_ask((const char *[]){"qselect", "-pe", name, NULL}, ask_deadline(), &queues,
                   &ignored) == 0 &&
        queues.len)
        score = 1 + !strcmp(rule, "$round_robin") +
                (strstr(geobject_get_or(&pe, "start_proc_args", ""), GESITE_HOOK_MARK) ? 2 : 0);
    geobject_free(&pe);
    buf_free(&queues);
    return score;
}

static int add_best_pe(struct strv *words, struct error *err)
{
    struct strv names = {0};
    const char *best = NULL;
    int best_score = 0;
    int result = gecell_names("-spl", ask_deadline(), &names, err);

    for (size_t i = 0; i < names.count; i++) {
        int score = fitness(names.v[i]);

        if (score > best_score) {
            best = names.v[i];
            best_score = score;
        }
    }
    if (best)
        strv_add(words, best);
    else if (result == 0)
        result = error_set(err, "no queue has a PE that spans hosts with control_slaves TRUE");
    strv_free(&names);
    return result;
}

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

static int build_qsub(const struct exam *exam, const struct trial *trial, struct strv *words,
                      struct error *err)
{
    if (exam->hosts_named && !exam->hosts.count)
        return error_set(err, "none of the hosts is an execution host");
    strv_split(words, "qsub -terse -N qtether-doctor -b y -shell no -j n -l h_rt=0:10:00 -wd", " ");
    strv_add(words, trial->directory);
    strv_add_all(words, (char *[]){"-o", (char *)trial->out, "-e", (char *)trial->err, NULL});
    strv_add(words, "-pe");
    if (exam->pe)
        strv_add(words, exam->pe);
    else if (add_best_pe(words, err) < 0)
        return -1;
    add_size(exam, words);
    strv_add_all(words, trial->argv);
    return 0;
}

int gridengine_submit(const struct exam *exam, struct trial *trial, struct error *err)
{
    struct strv words = {0};
    struct buf out = {0};
    int result = build_qsub(exam, trial, &words, err);
    uint64_t number;

    if (result == 0)
        result = gecell_ask((const char *const *)words.v, ask_deadline(), &out, err);
    /* A JSV may print before the number. */
    for (const char *line = text_take_line(&out); line; line = text_take_line(&out))
        if (text_uint(line, UINT32_MAX, &number))
            snprintf(trial->id, sizeof trial->id, "%s", line);
    if (result == 0 && !*trial->id)
        result = error_set(err, "qsub printed no job number");
    strv_free(&words);
    buf_free(&out);
    return result;
}

static bool take_account(struct trial *trial, const char *details, const char *label)
{
    const char *found = strstr(details, label);
    struct strv words = {0};
    struct buf text = {0};

    if (!found)
        return false;
    found = strchrnul(found, ':');
    found += *found != '\0';
    const char *next = strstr(found, "\nscheduling info:");
    char *part = xstrndup(found, next ? (size_t)(next - found) : strlen(found));

    strv_split(&words, part, " \t\n");
    free(part);
    for (size_t i = 0; i < words.count; i++)
        buf_printf(&text, "%s%s", i ? " " : "", words.v[i]);
    snprintf(trial->account, sizeof trial->account, "%s", buf_str(&text));
    strv_free(&words);
    buf_free(&text);
    return true;
}

enum trial_state gridengine_watch(struct trial *trial)
{
    enum trial_state state = TRIAL_GOING;
    struct buf out = {0};
    struct error err;

    if (gecell_ask((const char *[]){"qstat", "-j", trial->id, NULL}, ask_deadline(), &out, &err) <
        0) {
        if (strstr(err.text, "do not exist"))
            state = TRIAL_OVER;
        else
            snprintf(trial->account, sizeof trial->account, "%s", err.text);
    } else if (take_account(trial, buf_str(&out), "\nerror reason")) {
        state = TRIAL_HELD;
    } else {
        take_account(trial, buf_str(&out), "\nscheduling info:");
    }
    buf_free(&out);
    return state;
}

void gridengine_cancel(const struct trial *trial)
{
    struct error err;

    if (gecell_ask((const char *[]){"qdel", trial->id, NULL}, ask_deadline(), NULL, &err) < 0)
        error_print(&err);
}
