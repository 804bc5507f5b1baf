#include "cmd/farm/shellline.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum {
    DEPTH_MAX = 64
};

/* Of a line, as far as quotes and comments go. */
struct outline {
    const char *last;    /* the last character outside both that is no blank, or NULL */
    const char *command; /* the start of the last command */
    bool bare_cr, continued;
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
        between_words = strchr(" \t;&|", *at);
        if (!depth && *at != ' ' && *at != '\t') {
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

static bool starts_daemon(const char *command)
{
    size_t len = strcspn(command, " \t");
    const char *slash = memrchr(command, '/', len);

    if (begins_with_word(command, "nohup"))
        return begins_with_word(command + len + strspn(command + len, " \t"), "setsid");
    return begins_with_word(slash ? slash + 1 : command, "setsid");
}

const char *shellline_fault(const char *line)
{
    if (begins_with_word(line, "wait") && !strchr(line, '\r'))
        return "wait has nothing to wait for, since each line runs in a shell of its own; remove "
               "it, and run a second farm for the lines that must come later";
    if (!strpbrk(line, "&\\\r"))
        return NULL;

    struct outline o = outline_of(line);
    if (o.bare_cr)
        return "the line holds a CR outside quotes; if that ends a line, convert the file with "
               "tr '\\r' '\\n', and otherwise quote it";
    if (o.continued)
        return "the line ends in \\, but each line is a task of its own; join it with the next";
    if (o.last && *o.last == '&' && o.command != o.last && !starts_daemon(o.command))
        return "the line ends in &, which hides whether it fails; remove the & and any line of "
               "wait, since the farm runs the lines side by side (start a daemon with setsid)";
    return NULL;
}
