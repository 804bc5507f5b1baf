#include "plugin/pbs/submit/pbs_request.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/json.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

#define FLAG_OPTIONS "fhIVXz"
#define VALUE_OPTIONS "aAcCejJklmMNopPqrRSuvW"
#define BLANKS " \t\r"

static void replace(char **field, const char *value)
{
    free(*field);
    *field = xstrdup(value);
}

/* On the command line the last value of a resource holds, and among directives the first. */
static bool take_resources(struct pbs_request *r, const char *list, bool last_holds)
{
    struct strv items = {0};
    bool understood = !strpbrk(list, "\"'\\");

    if (!r->resources)
        r->resources = xcheck(json_object());
    strv_split(&items, list, "," BLANKS);
    for (size_t i = 0; understood && i < items.count; i++) {
        char *value = items.v[i];
        const char *name = strsep(&value, "=");

        understood = value && *value && *name;
        if (understood && (last_holds || !json_object_get(r->resources, name)))
            understood = json_object_set_new(r->resources, name, json_text(value)) == 0;
    }
    strv_free(&items);
    return understood;
}

static bool take_value(struct pbs_request *r, char option, const char *value, bool command_line)
{
    if (option == 'l')
        return take_resources(r, value, command_line);
    if (option == 'q')
        replace(&r->queue, value);
    else if (option == 'v')
        replace(&r->variables, value);
    else if (option == 'C')
        replace(&r->prefix, value);
    return true;
}

/* As getopt() does, up to the first operand, whose index is left in *AT. */
static bool take_options(struct pbs_request *r, char *const *args, size_t *at, bool command_line)
{
    for (*at = 0; args[*at] && args[*at][0] == '-' && args[*at][1]; ++*at) {
        const char *letter = args[*at] + 1;

        if (!strcmp(letter, "-"))
            break;
        for (; *letter && strchr(FLAG_OPTIONS, *letter); letter++) {
            r->all_variables |= *letter == 'V';
            r->interactive |= *letter == 'I';
        }
        if (!*letter)
            continue;

        const char *value = letter[1] ? letter + 1 : args[++*at];
        if (!value || !strchr(VALUE_OPTIONS, *letter) ||
            !take_value(r, *letter, value, command_line))
            return false;
    }
    return true;
}

bool pbs_request_read_command(struct pbs_request *r, char *const *args)
{
    if (!take_options(r, args, &r->operand, true))
        return false;

    char *const *operands = args + r->operand;
    r->command = *operands && !strcmp(*operands, "--");
    r->surplus = !r->command && operands[0] && operands[1];
    return !r->surplus;
}

/* Quotes and backslashes guard blanks, and a word that starts with '#' begins a comment. */
static bool split_words(const char *line, struct strv *words)
{
    struct buf word = {0};
    char quote = 0;

    for (line += strspn(line, BLANKS); *line && *line != '#'; line += strspn(line, BLANKS)) {
        for (; *line && (quote || !strchr(BLANKS, *line)); line++) {
            if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = quote ? 0 : *line;
            else
                buf_add(&word, !quote && *line == '\\' && line[1] ? ++line : line, 1);
        }
        strv_add(words, buf_str(&word));
        buf_drop(&word, word.len);
    }
    buf_free(&word);
    return !quote;
}

/* Moves *TEXT past a line. A directive goes on after a backslash at the line's end. */
static void next_line(const char **text, bool directive, struct buf *line)
{
    bool continued;

    buf_drop(line, line->len);
    do {
        size_t len = strcspn(*text, "\n");

        continued = directive && len && (*text)[len - 1] == '\\' && (*text)[len];
        buf_add(line, *text, len - continued);
        *text += len + ((*text)[len] == '\n');
    } while (continued);
}

static bool take_directive(struct pbs_request *r, const char *line)
{
    struct strv words = {0};
    size_t at = 0;
    bool understood = split_words(line, &words) &&
                      (!words.count || (take_options(r, words.v, &at, false) && at == words.count));

    strv_free(&words);
    return understood;
}

static void fall_back(char **field, char **other)
{
    if (!*field) {
        *field = *other;
        *other = NULL;
    }
}

static void merge(struct pbs_request *r, struct pbs_request *directives)
{
    if (!r->resources)
        r->resources = json_incref(directives->resources);
    else if (directives->resources)
        json_object_update_missing(r->resources, directives->resources);
    fall_back(&r->queue, &directives->queue);
    fall_back(&r->variables, &directives->variables);
    r->all_variables |= directives->all_variables;
}

/* Directives count until the first line that is a command, as one with a byte-order mark is. */
bool pbs_request_read_script(struct pbs_request *r, const char *script, const char *prefix)
{
    struct pbs_request directives = {0};
    struct buf line = {0};
    bool understood = true;

    while (understood && *script) {
        const char *start = script + strspn(script, BLANKS);
        bool directive = *prefix && !strchr(prefix, '\n') && text_starts_with(start, prefix);

        if (!directive && *script != ':' && *start && !strchr("#\n", *start))
            break;
        script = directive ? start + strlen(prefix) : script;
        next_line(&script, directive, &line);
        understood = !directive || take_directive(&directives, buf_str(&line));
    }
    merge(r, &directives);
    pbs_request_free(&directives);
    buf_free(&line);
    return understood;
}

void pbs_request_free(struct pbs_request *r)
{
    json_decref(r->resources);
    free(r->queue);
    free(r->variables);
    free(r->prefix);
    *r = (struct pbs_request){0};
}
