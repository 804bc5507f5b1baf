#include "lib/util/strv.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void adopt(struct strv *s, char *word)
{
    /* The array doubles whenever COUNT is a power of two, so it needs no capacity field. */
    if (!(s->count & (s->count - 1)))
        s->v = xreallocarray(s->v, s->count * 2 + 2, sizeof *s->v);
    s->v[s->count++] = word;
    s->v[s->count] = NULL;
}

void strv_add(struct strv *s, const char *word)
{
    adopt(s, xstrdup(word));
}

void strv_addf(struct strv *s, const char *fmt, ...)
{
    va_list ap;
    char *word;

    va_start(ap, fmt);
    int len = vasprintf(&word, fmt, ap);
    va_end(ap);
    adopt(s, xcheck(len < 0 ? NULL : word));
}

void strv_add_all(struct strv *s, char *const *words)
{
    for (; words && *words; words++)
        strv_add(s, *words);
}

void strv_split(struct strv *s, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t len = strcspn(text, separators);

        adopt(s, xstrndup(text, len));
        text += len;
    }
}

bool strv_has(const struct strv *s, const char *word)
{
    for (size_t i = 0; i < s->count; i++)
        if (!strcmp(s->v[i], word))
            return true;
    return false;
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(struct strv *s)
{
    size_t kept = 1;

    if (!s->count)
        return;
    qsort(s->v, s->count, sizeof *s->v, compare_words);
    for (size_t i = 1; i < s->count; i++) {
        if (strcmp(s->v[i], s->v[kept - 1]) != 0)
            s->v[kept++] = s->v[i];
        else
            free(s->v[i]);
    }
    s->count = kept;
    s->v[kept] = NULL;
}

bool strv_sorted_has(const struct strv *s, const char *word)
{
    return s->count && bsearch(&word, s->v, s->count, sizeof *s->v, compare_words);
}

void strv_remove(struct strv *s, size_t index)
{
    free(s->v[index]);
    memmove(s->v + index, s->v + index + 1, (s->count - index) * sizeof *s->v);
    s->count--;
}

static ptrdiff_t find(char *const *env, const char *name)
{
    size_t len = strlen(name);

    for (ptrdiff_t i = 0; env && env[i]; i++)
        if (!strncmp(env[i], name, len) && env[i][len] == '=')
            return i;
    return -1;
}

const char *strv_get(char *const *env, const char *name)
{
    ptrdiff_t i = find(env, name);

    return i < 0 ? NULL : env[i] + strlen(name) + 1;
}

void strv_set(struct strv *env, const char *name, const char *value)
{
    char *entry = xasprintf("%s=%s", name, value);
    ptrdiff_t i = find(env->v, name);

    if (i < 0) {
        adopt(env, entry);
        return;
    }
    free(env->v[i]);
    env->v[i] = entry;
}

void strv_unset(struct strv *env, const char *name)
{
    size_t len = strlen(name);

    for (size_t i = env->count; i-- > 0;)
        if (!strncmp(env->v[i], name, len) && env->v[i][len] == '=')
            strv_remove(env, i);
}

void strv_pack(char *const *words, struct buf *out)
{
    for (; words && *words; words++)
        buf_add_word(out, *words);
}

void strv_unpack(struct strv *s, const char *data, size_t len)
{
    if (!s->v)
        s->v = xcalloc(1, sizeof *s->v);
    for (size_t at = 0; at < len;) {
        size_t n = strnlen(data + at, len - at);

        adopt(s, xstrndup(data + at, n));
        at += n + 1;
    }
}

void strv_free(struct strv *s)
{
    for (size_t i = 0; i < s->count; i++)
        free(s->v[i]);
    free(s->v);
    *s = (struct strv){0};
}
