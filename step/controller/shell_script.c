#include "step/controller/shell_script.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/lookup.h"
#include "lib/util/text.h"

enum {
    FIRST_LINE_MAX = 256
};

static bool names_a_shell(const struct strv *words)
{
    static const char *const shells[] = {"sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh"};

    for (size_t i = 0; i < words->count; i++)
        for (size_t shell = 0; shell < COUNT_OF(shells); shell++)
            if (!strcmp(basename(words->v[i]), shells[shell]))
                return true;
    return false;
}

static bool file_is_script(const char *path)
{
    char line[FIRST_LINE_MAX] = "";
    struct strv words = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd >= 0 && pread(fd, line, sizeof line - 1, 0) > 0 && text_starts_with(line, "#!")) {
        line[strcspn(line, "\n")] = '\0';
        strv_split(&words, line + 2, " \t");
    }
    io_close(&fd);

    bool is_script = names_a_shell(&words);
    strv_free(&words);
    return is_script;
}

bool shell_script_is(const struct strv *argv, const char *cwd)
{
    const char *name = argv->v[0];

    if (names_a_shell(argv))
        return true;

    char *path = *name != '/' && strchr(name, '/') ? xasprintf("%s/%s", cwd, name)
                                                   : lookup_program(name, getenv("PATH"));
    bool is_script = path && file_is_script(path);
    free(path);
    return is_script;
}
