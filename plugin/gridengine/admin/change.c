#include "plugin/gridengine/admin/change.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[CHANGE_KINDS] = {
    [CHANGE_PE] = "pe",
    [CHANGE_PE_KEY] = "pe-key",
    [CHANGE_QUEUE_PE] = "queue-pe",
    [CHANGE_CONF_KEY] = "conf-key",
    [CHANGE_COMPLEX] = "complex",
    [CHANGE_FILE] = "file",
};

const char *change_kind_name(enum change_kind kind)
{
    return kind_names[kind];
}

enum change_kind change_kind_named(const char *word)
{
    enum change_kind kind = 0;

    while (kind < CHANGE_KINDS && strcmp(kind_names[kind], word) != 0)
        kind++;
    return kind;
}

void changes_add(struct changes *list, enum change_kind kind, const char *name, const char *key,
                 const char *before, const char *after)
{
    struct change c = {kind, xstrdup(name), xstrdup(key), before ? xstrdup(before) : NULL,
                       after ? xstrdup(after) : NULL};

    list->v = xreallocarray(list->v, list->count + 1, sizeof *list->v);
    list->v[list->count++] = c;
}

struct change *changes_find(const struct changes *list, enum change_kind kind, const char *name,
                            const char *key)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->v[i].kind == kind && !strcmp(list->v[i].name, name) &&
            !strcmp(list->v[i].key, key))
            return &list->v[i];
    return NULL;
}

static void change_free(struct change *c)
{
    free(c->name);
    free(c->key);
    free(c->before);
    free(c->after);
}

void changes_remove(struct changes *list, enum change_kind kind, const char *name, const char *key)
{
    struct change *c = changes_find(list, kind, name, key);

    if (!c)
        return;
    change_free(c);
    memmove(c, c + 1, (--list->count - (size_t)(c - list->v)) * sizeof *c);
}

/* Of a file, only the size is shown. The caller frees the result. */
static char *shown(const struct change *c, const char *value)
{
    if (!value)
        return NULL;
    return c->kind == CHANGE_FILE ? xasprintf("(%zu bytes)", strlen(value)) : xstrdup(value);
}

void changes_print(const struct changes *list)
{
    static const char *const objects[CHANGE_KINDS] = {
        [CHANGE_PE] = "PE",           [CHANGE_PE_KEY] = "PE",
        [CHANGE_QUEUE_PE] = "queue",  [CHANGE_CONF_KEY] = "configuration",
        [CHANGE_COMPLEX] = "complex", [CHANGE_FILE] = "file",
    };

    for (size_t i = 0; i < list->count; i++) {
        const struct change *c = &list->v[i];
        char *what = xasprintf("%s %s%s%s", objects[c->kind], c->name, *c->key ? ": " : "",
                               c->kind == CHANGE_QUEUE_PE ? "member of pe_list" : c->key);
        char *before = shown(c, c->before);
        char *after = shown(c, c->after);

        install_print_change(what, before, after);
        free(what);
        free(before);
        free(after);
    }
}

void changes_free(struct changes *list)
{
    for (size_t i = 0; i < list->count; i++)
        change_free(&list->v[i]);
    free(list->v);
    *list = (struct changes){0};
}
