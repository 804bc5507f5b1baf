#include "plugin/gridengine/geoptions.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/io.h"

#define BLANKS " \t\r\v\f"

enum {
    DEFAULT_FILE_MAX = 1 << 20
};

/* Quotes keep blanks in a word and are then dropped. A # ends the line even between them. */
void geoptions_split(const char *line, size_t len, struct strv *words)
{
    struct buf word = {0};
    bool in_word = false;
    char quote = '\0';

    for (size_t i = 0; i <= len; i++) {
        bool end = i == len || line[i] == '#';

        if (end || (!quote && strchr(BLANKS, line[i]))) {
            if (in_word)
                strv_add(words, buf_str(&word));
            in_word = false;
            word.len = 0;
            if (end)
                break;
            continue;
        }
        in_word = true;
        if (line[i] != '"' && line[i] != '\'')
            buf_add(&word, line + i, 1);
        else if (!quote)
            quote = line[i];
        else if (quote == line[i])
            quote = '\0';
    }
    buf_free(&word);
}

static void keep_for_tasks(const struct strv *line, struct strv *kept)
{
    for (size_t i = 0; i < line->count; i++) {
        const char *word = line->v[i];

        if (!strcmp(word, "-V") || !strcmp(word, "-cwd")) {
            strv_add(kept, word);
        } else if ((!strcmp(word, "-v") || !strcmp(word, "-wd")) && i + 1 < line->count) {
            strv_add(kept, word);
            strv_add(kept, line->v[++i]);
        }
    }
}

/* Frees PATH. */
static void read_default_file(char *path, struct strv *kept)
{
    struct buf text = {0};
    struct error err;
    const char *rest = io_read_file(path, DEFAULT_FILE_MAX, &text, &err) == 0 ? buf_str(&text) : "";

    while (*rest) {
        size_t len = strcspn(rest, "\n");
        struct strv line = {0};

        geoptions_split(rest, len, &line);
        keep_for_tasks(&line, kept);
        strv_free(&line);
        rest += len + (rest[len] == '\n');
    }
    buf_free(&text);
    free(path);
}

void geoptions_for_tasks(struct strv *words)
{
    const char *root = getenv("SGE_ROOT");
    const char *cell = getenv("SGE_CELL");
    const char *home = getenv("HOME");

    if (root)
        read_default_file(xasprintf("%s/%s/common/sge_request", root, cell ? cell : "default"),
                          words);
    if (home)
        read_default_file(xasprintf("%s/.sge_request", home), words);
    read_default_file(xstrdup(".sge_request"), words);
}
