#include "plugin/common/given.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/proc.h"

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

static void read_given(const struct job *job, struct strv *given)
{
    const struct scheduler_detect *s = scheduler_detect(job->scheduler);
    char name[256] = "";

    gethostname(name, sizeof name - 1);
    strv_addf(given, "HOST=%s", name); /* by csh */
    if (s->read_given)
        s->read_given(job, given);
    strv_sort(given);
}

void given_sort(const struct job *job, struct buf *environment, struct buf *unchanged)
{
    static struct strv given;
    struct buf changed = {0};

    if (!environment->len)
        return;
    if (!given.count)
        read_given(job, &given);
    for (size_t at = 0; at < environment->len;) {
        const char *entry = environment->data + at;
        size_t size = strnlen(entry, environment->len - at) + 1;

        if (size > environment->len - at)
            break;
        buf_add(strv_sorted_has(&given, entry) ? unchanged : &changed, entry, size);
        at += size;
    }
    buf_free(environment);
    *environment = changed;
}
