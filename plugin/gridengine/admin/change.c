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

bool change_same(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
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

static void print_value(const struct change *c, const char *label, const char *value)
{
    struct strv lines = {0};

    if (!value)
        strv_add(&lines, "(absent)");
    else if (c->kind == CHANGE_FILE)
        strv_addf(&lines, "(%zu bytes)", strlen(value));
    else
        strv_split(&lines, value, "\n");
    for (size_t i = 0; i < lines.count; i++)
        printf("  %-7s %s\n", i ? "" : label, lines.v[i]);
    strv_free(&lines);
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

        printf("%s %s%s%s\n", objects[c->kind], c->name, *c->key ? ": " : "",
               c->kind == CHANGE_QUEUE_PE ? "member of pe_list" : c->key);
        print_value(c, "before:", c->before);
        print_value(c, "after:", c->after);
    }
}

void changes_sum_up(size_t count, bool dry_run)
{
    if (!count)
        puts("Nothing to change.");
    else
        printf("%zu change%s %s.\n", count, count == 1 ? "" : "s",
               dry_run ? "planned and none made" : "made");
}

void changes_free(struct changes *list)
{
    for (size_t i = 0; i < list->count; i++)
        change_free(&list->v[i]);
    free(list->v);
    *list = (struct changes){0};
}
