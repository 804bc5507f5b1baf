#include "farm/worker/task_variables.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/device_list.h"

#define NAME_VARIABLE "QTETHER_TASK_NAME"

static const char *const numbers[] = {"QTETHER_TASK_ID", "QTETHER_TASK_ATTEMPT",
                                      "QTETHER_CPUS_PER_TASK", "QTETHER_SLOT"};

void task_variables_clear_ours(void)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        unsetenv(numbers[i]);
    unsetenv(NAME_VARIABLE);
}

/* Without DEVICE_LIST_OF_RANK, a step takes the empty lists for its user's, and so gives them to
 * its ranks on every host. */
static void hide_devices(struct strv *own, bool is_step)
{
    struct buf packed = {0};

    device_list_pack_variables("", &packed);
    strv_unpack(own, packed.data, packed.len);
    if (is_step)
        strv_unset(own, DEVICE_LIST_OF_RANK);
    buf_free(&packed);
}

/* A later one goes over an earlier. */
static void gather(struct strv *own, const qt_run *run, const struct task_setting *s)
{
    if (run->hides_devices)
        hide_devices(own, run->placement && run->placement->is_step);
    if (s->sets_threads)
        strv_addf(own, "OMP_NUM_THREADS=%u", s->cpus);
    if (run->variables.qt_words_len)
        strv_unpack(own, run->variables.qt_words_val, run->variables.qt_words_len);
    if (s->directory)
        strv_addf(own, "PWD=%s", s->directory);
    if (*run->name)
        strv_addf(own, NAME_VARIABLE "=%s", run->name);
}

static bool is_hidden(const char *entry, char *const *by, size_t count)
{
    size_t len = count ? strcspn(entry, "=") + 1 : 0;

    for (size_t i = 0; i < count; i++)
        if (!strncmp(by[i], entry, len))
            return true;
    return false;
}

void task_variables_make(struct task_variables *v, const qt_run *run, const struct task_setting *s)
{
    char *const texts[] = {v->id, v->attempt, v->cpus, v->slot};
    const uint64_t values[] = {run->id, run->attempt, s->cpus, s->slot};
    size_t inherited = 0;
    size_t count = 1;

    v->own = (struct strv){0};
    gather(&v->own, run, s);
    while (environ[inherited])
        inherited++;
    v->env = xcalloc(1 + COUNT_OF(numbers) + v->own.count + inherited + 1, sizeof *v->env);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        snprintf(texts[i], sizeof v->id, "%s=%" PRIu64, numbers[i], values[i]);
        v->env[count++] = texts[i];
    }
    for (size_t i = v->own.count; i-- > 0;)
        if (!is_hidden(v->own.v[i], v->env + 1, count - 1))
            v->env[count++] = v->own.v[i];
    for (size_t i = 0; i < inherited; i++)
        if (!is_hidden(environ[i], v->own.v, v->own.count))
            v->env[count++] = environ[i];
}

void task_variables_free(struct task_variables *v)
{
    strv_free(&v->own);
    free(v->env);
}
