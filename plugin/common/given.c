#include "plugin/common/given.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/device_list.h"
#include "lib/util/proc.h"

bool given_is_scratch(const char *entry)
{
    static const char *const names[] = {"TMPDIR", "TMP", NULL};

    return job_variable_is_listed(entry, names);
}

bool given_belongs_to_place(const char *entry)
{
    static const char *const names[] = {"HOST",          "DISPLAY",        "XAUTHORITY",
                                        "SSH_AUTH_SOCK", "QTETHER_PARENT", NULL};

    return job_variable_is_listed(entry, names) || given_is_scratch(entry) ||
           device_list_is_variable(entry) || scheduler_is_job_variable(entry);
}

void given_read_process(pid_t pid, const char *file, struct strv *words)
{
    struct buf packed = {0};

    if (pid > 0 && proc_read(pid, file, &packed) && packed.len)
        strv_unpack(words, packed.data, packed.len);
    buf_free(&packed);
}

pid_t given_find_keeper(void)
{
    struct proc_state state;

    for (pid_t pid = getppid(); pid > 1 && proc_state(pid, &state); pid = state.parent)
        if (!strcmp(state.name, "qtether-keeper"))
            return pid;
    return 0;
}

static void add_devices_of_rank(struct strv *given)
{
    const char *list = getenv(DEVICE_LIST_OF_RANK);
    struct buf packed = {0};

    if (!list)
        return;
    device_list_pack_variables(list, &packed);
    strv_unpack(given, packed.data, packed.len);
    buf_free(&packed);
}

/* It is a fact about this process, and so is found once. */
static const struct strv *find_given(const struct job *job, bool may_ask)
{
    static struct strv given;
    const struct scheduler_detect *s = scheduler_detect(job->scheduler);
    char name[256] = "";

    if (given.count)
        return &given;
    gethostname(name, sizeof name - 1);
    strv_addf(&given, "HOST=%s", name); /* by csh */
    if (s->read_given)
        s->read_given(job, may_ask, &given);
    add_devices_of_rank(&given);
    strv_sort(&given);
    return &given;
}

void given_learn(const struct job *job)
{
    find_given(job, true);
}

void given_sort(const struct job *job, struct buf *environment, struct buf *unchanged)
{
    struct buf changed = {0};

    if (!environment->len)
        return;

    const struct strv *given = find_given(job, false);
    for (size_t at = 0; at < environment->len;) {
        const char *entry = environment->data + at;
        size_t size = strnlen(entry, environment->len - at) + 1;

        if (size > environment->len - at)
            break;
        buf_add(strv_sorted_has(given, entry) ? unchanged : &changed, entry, size);
        at += size;
    }
    buf_free(environment);
    *environment = changed;
}
