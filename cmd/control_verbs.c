#include "cmd/control_verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cmd/task_list_view.h"
#include "cmd/verbs.h"
#include "lib/util/table.h"
#include "lib/util/text.h"

struct control_args {
    const char *journal;
    bool json, summary, states;
    char **tasks;
};

int control_need_journal(const char *journal, struct error *err)
{
    return journal ? 0 : error_set(err, "--journal FILE must say which farm is meant");
}

int control_fail(struct error *err)
{
    text_make_printable(err->text, strlen(err->text));
    error_print(err);
    return EXIT_QTETHER;
}

/* Returns the last reply, or NULL. */
static json_t *look(struct control_call *call, json_t *request, struct task_list_view *view,
                    struct error *err)
{
    for (json_t *reply; (reply = control_call_look(call, request, err)); json_decref(reply)) {
        task_list_view_add(view, reply);
        if (!json_get_count(reply, "next"))
            return reply;
        json_put_count(request, "from", json_get_count(reply, "next"));
    }
    return NULL;
}

static int list(struct control_call *call, json_t *request, const struct control_args *a)
{
    struct task_list_view view = {.style = a->json     ? LIST_AS_JSON
                                           : a->states ? LIST_AS_STATES
                                                       : LIST_AS_TABLE};
    struct error err;

    json_object_set_new(request, "summary", json_boolean(a->summary));

    json_t *last = look(call, request, &view, &err);
    if (!last)
        return control_fail(&err);
    task_list_view_end(&view, last);
    json_decref(last);
    return 0;
}

static int wait_status(const struct task_list_view *view, const json_t *last, bool is_for_all)
{
    bool was_killed = !strcmp(json_get_text(last, "farm"), "killed");
    uint64_t others = 0;

    for (unsigned state = 0; state < LISTED_ABSENT; state++)
        others += state == OUTCOME_SUCCEEDED ? 0 : view->counts[state];
    if (was_killed && (is_for_all || view->counts[LISTED_UNFINISHED]))
        return EXIT_QTETHER;
    return others || (is_for_all && json_get_count(last, "status")) ? EXIT_FAILURE : 0;
}

static int wait_for(struct control_call *call, json_t *request, const struct control_args *a)
{
    struct task_list_view view = {.style = a->json ? LIST_AS_JSON : LIST_AS_NOTHING};
    struct error err;

    json_object_set_new(request, "summary", json_boolean(!*a->tasks));

    json_t *last = look(call, request, &view, &err);
    if (!last)
        return control_fail(&err);

    int status = wait_status(&view, last, !*a->tasks);
    task_list_view_end(&view, last);
    if (status) {
        fputs("qtether: ", stderr);
        task_list_view_summarize(&view, last, stderr);
    }
    json_decref(last);
    return status;
}

static int change(struct control_call *call, json_t *request, const struct control_args *a)
{
    struct error err;
    json_t *reply = control_call_change(call, request, &err);

    if (!reply && (*a->tasks || err.errnum != ESRCH))
        return control_fail(&err);
    if (!reply) {
        error_print(&err);
        reply = xcheck(json_pack("{s:s}", "farm", "ended"));
    }
    if (a->json)
        json_print(reply);
    json_decref(reply);
    return 0;
}

static int take_any(void *target, const struct option_operands *operands, struct error *err)
{
    struct control_args *a = target;

    a->tasks = operands->words;
    if (a->states && (a->json || a->summary))
        return error_set(err, "--states goes with neither --json nor --summary");
    return control_need_journal(a->journal, err);
}

static int take_some(void *target, const struct option_operands *operands, struct error *err)
{
    if (!operands->count)
        return error_set(err, "expected tasks' ids or names; 'qtether farm stop' ends all");
    return take_any(target, operands, err);
}

static int take_none(void *target, const struct option_operands *operands, struct error *err)
{
    if (operands->count)
        return error_set(err, "it concerns the whole farm, and takes no '%s'", *operands->words);
    return take_any(target, operands, err);
}

#define FIELD(name) offsetof(struct control_args, name)

static const struct option_row rows[] = {OPTION_JOURNAL(FIELD(journal)), OPTION_JSON(FIELD(json))};

static const struct option_row list_rows[] = {
    OPTION_JOURNAL(FIELD(journal)),
    OPTION_JSON(FIELD(json)),
    OPTION("summary", 0, NULL, option_flag, FIELD(summary), "only count the tasks in each state"),
    OPTION("states", 0, NULL, option_flag, FIELD(states), "print only each task's state"),
};

static const struct control_verb {
    const char *name, *summary;
    int (*act)(struct control_call *call, json_t *request, const struct control_args *a);
    struct option_table table;
} verbs[] = {
    {"list",
     "show the state of each task",
     list,
     {"Usage: qtether farm list --journal FILE [OPTIONS] [TASK...]\n\n"
      "Shows the states of all tasks, or of those with these ids or names.\n",
      "  qtether farm list --journal run.journal --summary\n", OPTION_ROWS(list_rows),
      .finish = take_any}},
    {.name = "add", "add a command, or the tasks of a file"},
    {"cancel",
     "end tasks, or keep them from starting",
     change,
     {"Usage: qtether farm cancel --journal FILE [OPTIONS] TASK...\n\n"
      "Ends the tasks with these ids or names, or keeps them from starting.\n",
      "  qtether farm cancel --journal run.journal 17 mesh\n", OPTION_ROWS(rows),
      .finish = take_some}},
    {"drain",
     "start no more tasks, and exit when those that run have ended",
     change,
     {"Usage: qtether farm drain --journal FILE [OPTIONS]\n\n"
      "Has the farm start no more tasks, and exit when those that run have ended.\n",
      "  qtether farm drain --journal run.journal\n", OPTION_ROWS(rows), .finish = take_none}},
    {"wait",
     "wait for tasks, and succeed if they all have",
     wait_for,
     {"Usage: qtether farm wait --journal FILE [OPTIONS] [TASK...]\n\n"
      "Waits for the tasks with these ids or names, or until no task is left. The status is 0\n"
      "only if they have all succeeded.\n",
      "  qtether farm wait --journal run.journal && ./collect\n", OPTION_ROWS(rows),
      .finish = take_any}},
    {"stop",
     "end the tasks and the farm, as SIGTERM does",
     change,
     {"Usage: qtether farm stop --journal FILE [OPTIONS]\n\n"
      "Has the farm end its tasks and exit, as SIGTERM does.\n",
      "  qtether farm stop --journal run.journal\n", OPTION_ROWS(rows), .finish = take_none}},
};

static const struct control_verb *verb_named(const char *word)
{
    for (size_t i = 0; word && i < COUNT_OF(verbs); i++)
        if (!strcmp(verbs[i].name, word))
            return &verbs[i];
    return NULL;
}

bool control_verb_is_meant(char **argv)
{
    struct stat st;

    if (!verb_named(argv[1]))
        return false;
    if (stat(argv[1], &st) < 0 || S_ISDIR(st.st_mode))
        return true;
    for (char **word = argv + 2; *word; word++) {
        if (!strcmp(*word, "--journal") || text_starts_with(*word, "--journal=")) {
            fprintf(stderr,
                    "qtether: ./%s is taken as the task file; for the verb, write "
                    "'qtether farm-control %s'\n",
                    argv[1], argv[1]);
            break;
        }
    }
    return false;
}

static int run_verb(const struct control_verb *v, char **argv, const char *name)
{
    struct control_args a = {0};
    struct error err;
    int parsed = option_parse(&v->table, argv, &a, &err);

    if (parsed)
        return option_explain(&v->table, name, parsed, &err);

    json_t *request = xcheck(json_pack("{s:s, s:[]}", "verb", v->name, "tasks"));
    for (char **word = a.tasks; *word; word++)
        json_array_append_new(json_object_get(request, "tasks"), json_text(*word));

    struct control_call *call = control_call_new(a.journal);
    int status = v->act(call, request, &a);
    control_call_free(call);
    json_decref(request);
    return finish_output(status);
}

static void usage(FILE *out)
{
    fputs("Usage: qtether farm-control VERB --journal FILE [OPTIONS] [ARGS...]\n\n"
          "Talks to the farm that has this journal, from any host. 'qtether farm VERB' is the\n"
          "same, unless the directory has a task file of that name.\n\nVerbs:\n",
          out);
    for (const struct control_verb *v = verbs; v < verbs + COUNT_OF(verbs); v++)
        fprintf(out, "  %-7s %s\n", v->name, v->summary);
    fputs("\nExamples:\n"
          "  qtether farm add --journal run.journal --cpus 4 -- ./fit 7\n"
          "  qtether farm list --help\n",
          out);
}

int farm_control_main(char **argv)
{
    const struct control_verb *v = verb_named(argv[1]);

    if (argv[1] && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
        usage(stdout);
        return finish_output(0);
    }
    if (!v) {
        fprintf(stderr,
                "qtether: %s: expected list, add, cancel, drain, wait or stop first\n"
                "'qtether %s --help' describes them.\n",
                *argv, *argv);
        return EXIT_USAGE;
    }

    char *name = xasprintf("%s %s", *argv, v->name);
    int status = v->act ? run_verb(v, argv + 1, name) : control_add_main(argv + 1, name);
    free(name);
    return status;
}
