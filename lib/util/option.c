#include "lib/util/option.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"

static const struct option *find(const struct option *known, const char *name)
{
    while (known->name && strcmp(known->name, name) != 0)
        known++;
    return known->name ? known : NULL;
}

static void refuse_unknown(const struct option *known, const char *name, struct error *err)
{
    struct buf near = {0};
    bool takes_time = false;

    for (; *name && known->name; known++) {
        if (text_starts_with(known->name, name) || text_distance(known->name, name) <= 1) {
            buf_printf(&near, "%s--%s", near.len ? " or " : "; did you mean ", known->name);
            takes_time |= known->has_arg && strstr(known->name, "time");
        }
    }
    error_set(err, "no option '--%s'%s%s%s", name, buf_str(&near), near.len ? "?" : "",
              takes_time ? " There a bare number is seconds; write 5m for minutes" : "");
    buf_free(&near);
}

/* CODE is what getopt_long() made of WORD. */
static int check_long(const struct option *known, const char *word, int code, struct error *err)
{
    char *name = xstrndup(word + 2, strcspn(word + 2, "="));
    bool exact = find(known, name);

    if (!exact)
        refuse_unknown(known, name, err);
    else if (code == ':' || code == '?')
        error_set(err, "--%s %s value", name, code == ':' ? "needs a" : "takes no");
    free(name);
    optopt = 0;
    return !exact || code == ':' ? OPTION_BAD : code;
}

/* The word that getopt_long() reads next, past any operands that it will move to the end. */
static const char *next_word(int argc, char **argv, bool permutes)
{
    int at = MAX(optind, 1);

    while (permutes && at < argc && (argv[at][0] != '-' || !argv[at][1]))
        at++;
    return at < argc ? argv[at] : "";
}

int option_next(int argc, char **argv, const char *letters, const struct option *known,
                struct error *err)
{
    int mode = *letters == '+' || *letters == '-';
    const char *word = next_word(argc, argv, !mode);
    char quiet[128];

    snprintf(quiet, sizeof quiet, "%.*s:%s", mode, letters, letters + mode);

    int code = getopt_long(argc, argv, quiet, known, NULL);
    if (code == OPTION_END)
        return code;
    if (text_starts_with(word, "--"))
        return check_long(known, word, code, err);
    if (code == '?')
        error_set(err, "no option '-%c'", optopt);
    if (code != ':')
        return code;
    error_set(err, "-%c needs a value", optopt);
    optopt = 0;
    return OPTION_BAD;
}
