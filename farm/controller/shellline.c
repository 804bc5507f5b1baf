#include "farm/controller/shellline.h"

#include <stddef.h>
#include <string.h>

#include "lib/util/text.h"

#define BLANKS " \t"

enum {
    DEPTH_MAX = 64
};

/* Of a line, as far as quotes and comments go. */
struct outline {
    const char *last;    /* the last character outside both that is no blank, or NULL */
    const char *command; /* the start of the last command */
    bool bare_cr, continued, several_words;
};

/* AT is at an opening quote. Returns the closing one, or the line's last character. */
static const char *skip_single_quotes(const char *at, bool escapes)
{
    while (at[1] && *++at != '\'')
        at += escapes && *at == '\\' && at[1];
    return at;
}

/* The character that ends what begins at AT, or 0. */
static char closer_of(const char *at, bool in_double_quotes)
{
    if (*at == '"' || *at == '`')
        return *at;
    if (*at == '$' && at[1] == '{')
        return '}';
    return (in_double_quotes ? *at == '$' && at[1] == '(' : *at == '(') ? ')' : '\0';
}

static bool ends_command(const char *line, const char *at)
{
    bool redirection = (at > line && strchr("<>", at[-1])) || at[1] == '>';

    return *at == ';' || *at == '|' || (*at == '&' && !redirection);
}

static struct outline outline_of(const char *line)
{
    struct outline o = {.command = line};
    char closers[DEPTH_MAX] = "";
    bool between_words = true;
    size_t depth = 0;

    for (const char *at = line; *at; at++) {
        bool quoted = closers[depth] == '"';
        char closer = closer_of(at, quoted);

        if (*at == '#' && between_words && !depth) {
            o.bare_cr |= strchr(at, '\r') != NULL;
            break;
        }

        bool after_blank = between_words;
        between_words = strchr(" \t;&|", *at);
        if (!depth && *at != ' ' && *at != '\t') {
            o.several_words |= o.last && after_blank;
            o.command = o.last && ends_command(line, o.last) ? at : o.command;
            o.last = at;
        }
        if (*at == '\\') {
            o.continued = !at[1];
            at += !o.continued;
        } else if (*at == closers[depth]) {
            depth--;
        } else if (closer && depth + 1 < DEPTH_MAX) {
            closers[++depth] = closer;
            at += *at == '$';
        } else if (!quoted && (*at == '\'' || (*at == '$' && at[1] == '\''))) {
            at = skip_single_quotes(at + (*at == '$'), *at == '$');
        } else {
            o.bare_cr |= *at == '\r' && !quoted;
        }
    }
    return o;
}

static bool begins_with_word(const char *text, const char *word)
{
    size_t len = strlen(word);

    return !strncmp(text, word, len) && strchr(" \t;", text[len]);
}

static const char *next_word(const char *text)
{
    text += strcspn(text, BLANKS);
    return text + strspn(text, BLANKS);
}

static bool is_assignment(const char *word)
{
    size_t len = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz0123456789");

    return len && word[len] == '=';
}

static bool starts_daemon(const char *command)
{
    while (is_assignment(command) || begins_with_word(command, "nohup") ||
           begins_with_word(command, "nice") || begins_with_word(command, "env"))
        command = next_word(command);

    const char *slash = memrchr(command, '/', strcspn(command, BLANKS));
    return begins_with_word(slash ? slash + 1 : command, "setsid");
}

/* Whether LINE does nothing but prepare a shell for later lines. None builds on "cd /", which only
 * lets go of a directory. */
static bool only_prepares(const char *line, const struct outline *o)
{
    const char *rest = next_word(line);

    if (o->command != line || strpbrk(line, "`(<>"))
        return false;
    if (is_assignment(line))
        return !o->several_words;
    if (begins_with_word(line, "cd") || begins_with_word(line, "pushd"))
        return strcmp(rest, "/") != 0;
    return (begins_with_word(line, "export") && *rest && *rest != '-') ||
           (begins_with_word(line, "set") && *rest) ||
           (begins_with_word(line, "module") && begins_with_word(rest, "load"));
}

bool shellline_is_shell(const char *program)
{
    return !program || text_ends_with(program, "sh");
}

const char *shellline_fault(const char *line)
{
    if (begins_with_word(line, "wait") && !strchr(line, '\r'))
        return "wait has nothing to wait for, since each line runs in a shell of its own; remove "
               "it, and run a second farm for the lines that must come later";

    struct outline o = outline_of(line);
    if (o.bare_cr)
        return "the line holds a CR outside quotes; if that ends a line, convert the file with "
               "tr '\\r' '\\n', and otherwise quote it";
    if (o.continued)
        return "the line ends in \\, but each line is a task of its own; join it with the next";
    if (o.last && *o.last == '&' && o.command != o.last && !starts_daemon(o.command))
        return "the line ends in &, which hides whether it fails; remove the & and any line of "
               "wait, since the farm runs the lines side by side (start a daemon with setsid)";
    if (only_prepares(line, &o))
        return "the line does nothing for those after it, since each runs in a shell of its own; "
               "do that before you start the farm, or in each line, as in: cd DIR && COMMAND";
    return NULL;
}
