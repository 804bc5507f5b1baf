#include "step/controller/known_ports.h"

#include <string.h>

#include "lib/util/strv.h"
#include "lib/util/text.h"

enum {
    JOBS_MAX = 1 << 20 /* with so many, every port is taken for one of ours */
};

/* The hash of the job that the LEN bytes of TEXT start with, or 0. */
static uint64_t job_of(const char *text, size_t len)
{
    const char *colon = len ? memchr(text, ':', len) : NULL;
    const char *dot = colon ? memrchr(text, '.', (size_t)(colon - text)) : NULL;

    return dot ? text_hash_more(TEXT_HASH_START, text, (size_t)(dot - text)) : 0;
}

static void learn(struct known_ports *k, uint64_t job)
{
    if (job && k->jobs.count < JOBS_MAX)
        hashmap_put(&k->jobs, HASH_KEY(job), k);
}

bool known_ports_admit(struct known_ports *k, const qt_call *publish)
{
    const qt_published *name = publish->names.names_val;

    if (!publish->once || publish->names.names_len != 1)
        return true;

    uint64_t own = job_of(name->value.value_val, name->value.value_len);
    uint64_t wanted = job_of(name->key, strlen(name->key));

    learn(k, own);
    return !own || !wanted || !text_ends_with(name->key, ":connect") || k->jobs.count == JOBS_MAX ||
           hashmap_get(&k->jobs, HASH_KEY(wanted));
}

void known_ports_add_parent(struct known_ports *k, const qt_call *spawn)
{
    for (u_int i = 0; i < spawn->programs.programs_len; i++) {
        const qt_words *packed = &spawn->programs.programs_val[i].variables;
        struct strv variables = {0};

        strv_unpack(&variables, packed->qt_words_val, packed->qt_words_len);

        const char *port = strv_get(variables.v, "OMPI_PARENT_PORT");
        learn(k, port ? job_of(port, strlen(port)) : 0);
        strv_free(&variables);
    }
}

void known_ports_free(struct known_ports *k)
{
    hashmap_free(&k->jobs);
}
