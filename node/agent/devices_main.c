/* qtether-devices RESOURCE [ask]
 *
 * Runs as a task, and prints as JSON what this host knows of the job's GPUs: the fields of struct
 * device_claim. With "ask" it adds the scheduler's "record" and what was "submitted", or why that
 * stayed "unasked". step/controller/job_devices.c judges it. */
#include <stdio.h>
#include <unistd.h>

#include "plugin/common/device_reader.h"
#include "plugin/common/starter.h"

static void add_record(const struct device_reader *reader, const struct job *job,
                       const char *resource, json_t *answer)
{
    json_t *by_host = xcheck(json_object());
    struct buf submitted = {0};
    struct error err;

    if (reader->ask(job, resource, by_host, &submitted, &err) < 0)
        json_put_text(answer, "unasked", err.text);
    json_object_set_new(answer, "record", by_host);
    json_put_text(answer, "submitted", buf_str(&submitted));
    buf_free(&submitted);
}

int main(int argc, char **argv)
{
    struct device_claim claim = {0};
    struct job job;

    if (argc < 2 || !job_from_environment(&job)) {
        fputs("qtether-devices is started by qtether, and not by hand; see qtether(1)\n", stderr);
        return EXIT_USAGE;
    }

    const struct device_reader *reader = scheduler_start(job.scheduler)->device_reader;
    json_t *answer = xcheck(json_object());

    device_claim_find(&claim, environ);
    if (reader)
        reader->read_own(&job, argv[1], &claim);
    json_put_text(answer, "name", claim.name);
    json_put_text(answer, "value", buf_str(&claim.value));
    json_object_set_new(answer, "is_certain", json_boolean(claim.is_certain || !reader));
    json_object_set_new(answer, "may_be_anothers", json_boolean(claim.may_be_anothers));
    if (reader && argc > 2)
        add_record(reader, &job, argv[1], answer);
    json_print(answer);
    json_decref(answer);
    buf_free(&claim.value);
    return fflush(stdout) == 0 ? 0 : EXIT_QTETHER;
}
