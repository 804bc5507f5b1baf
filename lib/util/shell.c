#include "lib/util/shell.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ARGUMENT_MAX = 131071
};

const char *shell_bash_or_sh(void)
{
    return access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
}

/* The line goes in pieces, as they are, for the shell to join. */
static void add_long_line(struct strv *argv, const char *shell, const char *line, size_t len)
{
    size_t shell_len = strlen(shell);
    bool csh = shell_len >= 3 && !strcmp(shell + shell_len - 3, "csh");
    struct buf script = {0};

    buf_printf(&script, "eval '%s;'", csh ? "set argv=()" : "set --");
    for (size_t i = 1; (i - 1) * ARGUMENT_MAX < len; i++)
        buf_printf(&script, csh ? "${%zu:q}" : "\"${%zu}\"", i);
    strv_add(argv, buf_str(&script));
    strv_add(argv, csh ? "-b" : shell); /* the end of csh's options, or sh's $0 */
    for (size_t at = 0; at < len; at += ARGUMENT_MAX)
        strv_addf(argv, "%.*s", ARGUMENT_MAX, line + at);
    buf_free(&script);
}

void shell_command(struct strv *argv, const char *shell, const char *line)
{
    size_t len = strlen(line);

    strv_add(argv, shell);
    strv_add(argv, "-c");
    if (len > ARGUMENT_MAX)
        add_long_line(argv, shell, line, len);
    else
        strv_add(argv, line);
}

void shell_encode(struct strv *argv, const char *word)
{
    struct buf code = {0};

    for (const unsigned char *c = (const unsigned char *)word; *c; c++)
        buf_printf(&code, (*c < 0x80 && isalnum(*c)) || strchr("+,-./:_", *c) ? "%c" : "%%%02X",
                   *c);
    strv_add(argv, buf_str(&code));
    buf_free(&code);
}

void shell_decode(struct buf *out, const char *word)
{
    for (const char *c = word; *c; c++) {
        char byte = *c;

        if (*c == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
            byte = (char)strtoul((char[]){c[1], c[2], '\0'}, NULL, 16);
            c += 2;
        }
        buf_add(out, &byte, 1);
    }
}
