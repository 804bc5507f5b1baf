/* qtether run: its arguments, and the table of --dry-run. */
#include <stdio.h>
#include <string.h>

#include "cmd/run_args.h"
#include "cmd/verbs.h"
#include "lib/job/report.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "step/controller/step_follow.h"
#include "step/controller/step_setup.h"

static int print_layout(const struct layout *l, const struct run_options *o)
{
    struct buf command = {0};
    int width = (int)strlen("HOST");

    for (unsigned i = 0; i < l->host_count; i++)
        width = MAX(width, (int)strlen(l->hosts[i].name));
    printf("%-6s %-*s %-5s %s\n", "RANK", width, "HOST", "LOCAL", "COMMAND");
    for (unsigned rank = 0; rank < l->size; rank++) {
        const struct layout_rank *r = &l->ranks[rank];

        command.len = 0;
        for (char **word = o->programs[r->program].argv.v; *word; word++) {
            buf_add(&command, " ", 1);
            text_shell_quote(&command, *word);
        }
        text_make_printable(command.data, command.len);
        printf("%-6u %-*s %-5u%s\n", rank, width, l->hosts[r->host].name, r->local_rank,
               buf_str(&command));
    }
    buf_free(&command);
    return finish_output(0);
}

int run_main(char **argv)
{
    struct run_options options = {0};
    struct error err;
    int parsed = run_options_parse(&options, argv, &err);
    int status = parsed           ? option_explain(&run_option_table, *argv, parsed, &err)
                 : options.attach ? step_follow(&options)
                                  : step_setup_and_run(&options, print_layout);

    run_options_free(&options);
    return status;
}
