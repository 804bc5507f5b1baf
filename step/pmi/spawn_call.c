#include "step/pmi/spawn_call.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/wire/wire.h"

enum {
    HOSTS_TEXT_MAX = 65536
};

struct spawn_call_program {
    unsigned ranks;
    struct buf argv, variables, cwd, hosts;
};

void spawn_call_next_program(struct spawn_call *s)
{
    s->invalid |= s->count == QT_PROGRAMS_MAX;
    if (s->invalid)
        return;
    s->programs = xreallocarray(s->programs, s->count + 1, sizeof *s->programs);
    s->programs[s->count++] = (struct spawn_call_program){0};
}

/* NULL if there is none. */
static struct spawn_call_program *latest(struct spawn_call *s)
{
    s->invalid |= !s->count;
    return s->invalid ? NULL : &s->programs[s->count - 1];
}

void spawn_call_set_ranks(struct spawn_call *s, unsigned ranks)
{
    struct spawn_call_program *program = latest(s);

    if (program)
        program->ranks = ranks;
}

void spawn_call_add_word(struct spawn_call *s, const char *word)
{
    struct spawn_call_program *program = latest(s);

    if (program)
        buf_add_word(&program->argv, word);
}

void spawn_call_add_variable(struct spawn_call *s, const char *assignment)
{
    struct spawn_call_program *program = latest(s);

    if (program && strchr(assignment, '='))
        buf_add_word(&program->variables, assignment);
}

void spawn_call_hint(struct spawn_call *s, const char *key, const char *value)
{
    struct spawn_call_program *program = latest(s);
    bool is_directory = !strcmp(key, "wdir");

    if (!program || (!is_directory && strcmp(key, "host") != 0))
        return;

    struct buf *text = is_directory ? &program->cwd : &program->hosts;
    text->len = 0;
    buf_printf(text, "%s", value);
    s->invalid |= text->len > (is_directory ? PATH_MAX : HOSTS_TEXT_MAX);
}

void spawn_call_preput(struct spawn_call *s, const char *key, const char *value)
{
    buf_add_word(&s->preput, key);
    buf_add_word(&s->preput, value);
}

bool spawn_call_is_valid(const struct spawn_call *s)
{
    return s->count && !s->invalid;
}

qt_call spawn_call_get(struct spawn_call *s)
{
    s->views = xreallocarray(s->views, s->count + 1, sizeof *s->views);
    for (unsigned i = 0; i < s->count; i++) {
        struct spawn_call_program *p = &s->programs[i];

        s->views[i] = (qt_spawned){p->ranks, wire_words(&p->argv), wire_words(&p->variables),
                                   buf_str(&p->cwd), buf_str(&p->hosts)};
    }
    return (qt_call){
        .type = QT_CALL_SPAWN, .programs = {s->count, s->views}, .preput = wire_words(&s->preput)};
}

void spawn_call_free(struct spawn_call *s)
{
    for (unsigned i = 0; i < s->count; i++) {
        buf_free(&s->programs[i].argv);
        buf_free(&s->programs[i].variables);
        buf_free(&s->programs[i].cwd);
        buf_free(&s->programs[i].hosts);
    }
    free(s->programs);
    free(s->views);
    buf_free(&s->preput);
}
