#include "cmd/job_options.h"

#include "lib/job/job.h"

/* The leader knows how many it can make. */
int option_local_hosts(const struct option_use *use, void *field, struct error *err)
{
    *(const char **)field = use->text;
    return job_local_hosts(use->text, &(uint64_t){0}, &(uint64_t){0}, err);
}
