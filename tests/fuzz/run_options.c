/* Each line is one argument of qtether run, in a job of three uneven hosts. */
#include <string.h>

#include "cmd/run_args.h"
#include "lib/job/output_name.h"
#include "step/controller/layout.h"
#include "tests/fuzz/fuzz.h"

enum {
    RANKS_MAX = 300 /* to keep the search quick */
};

static void place(const struct run_options *o)
{
    struct allocation *a = allocation_create();
    struct rank_request request;
    struct layout layout;
    struct buf name = {0};
    const struct strv devices = {(char *[]){"0,1,2", "", "5", NULL}, 3};
    struct error err;

    allocation_add(a, "n1", 4, &err);
    allocation_add(a, "n2.example.org", 0, &err);
    allocation_add(a, "n3", 1, &err);
    if (rank_request_make(
            &request, o,
            &(struct rank_room){a, &(struct strv){0}, "round_robin", .devices = &devices},
            &err) == 0) {
        layout_make(&layout, o, a, &request);
        FUZZ_REQUIRE(layout.size && (!o->ranks || layout.size == o->ranks));
        FUZZ_REQUIRE(o->oversubscribe || !layout.oversubscribed);
        FUZZ_REQUIRE(layout.ranks[layout.size - 1].program == o->program_count - 1);
        layout_free(&layout);
    }
    if (o->output)
        output_name_expand(o->output, &(struct output_name_values){1, "n1", "7"}, &name);
    buf_free(&name);
    rank_request_free(&request);
    allocation_destroy(a);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct strv words = {0};
    struct run_options o;
    struct error err;

    strv_add(&words, "run");
    for (char *rest = text, *word; (word = strsep(&rest, "\n"));)
        strv_add(&words, word);
    if (run_options_parse(&o, words.v, &err) == 0 && !o.attach && o.ranks <= RANKS_MAX &&
        o.per_host <= RANKS_MAX && o.hosts <= RANKS_MAX)
        place(&o);
    run_options_free(&o);
    strv_free(&words);
    free(text);
    return 0;
}
