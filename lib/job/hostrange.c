#include "lib/job/hostrange.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define SEPARATORS ", \t\r\n"

enum {
    DIGITS_MAX = 9
};

/* A name cut around the number that tells it from its neighbours. */
struct numbered {
    const char *name;
    size_t prefix;
    size_t digits; /* 0 if it has no such number */
    unsigned long number;
};

/* That is the last number before the domain: n7.site2.org is one of n[1-9].site2.org. */
static struct numbered cut(const char *name)
{
    size_t end = name[strspn(name, DIGITS ".")] ? strcspn(name, ".") : strlen(name);

    while (end && !isdigit((unsigned char)name[end - 1]))
        end--;
    size_t start = end;

    while (start && isdigit((unsigned char)name[start - 1]))
        start--;
    if (start == end || end - start > DIGITS_MAX)
        return (struct numbered){name, strlen(name), 0, 0};
    return (struct numbered){name, start, end - start, strtoul(name + start, NULL, 10)};
}

static const char *suffix(const struct numbered *n)
{
    return n->name + n->prefix + n->digits;
}

static int order(unsigned long a, unsigned long b)
{
    return (a > b) - (a < b);
}

/* 0 for names that can share brackets. */
static int compare_family(const struct numbered *a, const struct numbered *b)
{
    int result = memcmp(a->name, b->name, MIN(a->prefix, b->prefix));

    if (!result)
        result = order(a->prefix, b->prefix);
    if (!result)
        result = order(a->digits > 0, b->digits > 0);
    return result ? result : strcmp(suffix(a), suffix(b));
}

static int compare(const void *left, const void *right)
{
    const struct numbered *a = left;
    const struct numbered *b = right;
    int result = compare_family(a, b);

    if (!result)
        result = order(a->digits, b->digits);
    return result ? result : order(a->number, b->number);
}

/* Whether a range that begins at FIRST would name NEXT right after LAST. */
static bool continues(const struct numbered *first, const struct numbered *last,
                      const struct numbered *next)
{
    return next->number == last->number + 1 &&
           (size_t)snprintf(NULL, 0, "%0*lu", (int)first->digits, next->number) == next->digits;
}

static void add_family(const struct numbered *names, size_t count, struct buf *out)
{
    if (count == 1) {
        buf_printf(out, "%s", names->name);
        return;
    }
    buf_printf(out, "%.*s[", (int)names->prefix, names->name);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && continues(&names[first], &names[last], &names[last + 1]))
            last++;
        buf_printf(out, "%s%0*lu", first ? "," : "", (int)names[first].digits, names[first].number);
        if (last > first)
            buf_printf(out, "-%0*lu", (int)names[last].digits, names[last].number);
    }
    buf_printf(out, "]%s", suffix(names));
}

void hostrange_compress(const char *const *names, size_t count, struct buf *out)
{
    struct numbered *sorted = xcalloc(count + 1, sizeof *sorted);
    size_t unique = 0;

    for (size_t i = 0; i < count; i++)
        sorted[i] = cut(names[i]);
    qsort(sorted, count, sizeof *sorted, compare);
    for (size_t i = 0; i < count; i++)
        if (!unique || compare(&sorted[unique - 1], &sorted[i]) != 0)
            sorted[unique++] = sorted[i];

    for (size_t first = 0, end = 0; first < unique; first = end) {
        while (end < unique && compare_family(&sorted[first], &sorted[end]) == 0)
            end++;
        if (first)
            buf_add(out, ",", 1);
        add_family(sorted + first, end - first, out);
    }
    free(sorted);
}

struct expansion {
    char name[HOSTRANGE_NAME_MAX + 1];
    const char *end; /* of the word that is being expanded */
    size_t room;     /* for more names */
    struct strv *out;
    struct error *err;
};

struct range {
    unsigned long low, high;
    int width;
};

static const char *scan_number(const char *p, unsigned long *number)
{
    size_t digits = strspn(p, DIGITS);

    if (!digits || digits > DIGITS_MAX)
        return NULL;
    *number = strtoul(p, NULL, 10);
    return p + digits;
}

/* Returns the ',' or ']' after the range at P, or NULL. */
static const char *scan_range(const char *p, struct range *r)
{
    const char *end = scan_number(p, &r->low);

    if (!end)
        return NULL;
    r->width = (int)(end - p);
    r->high = r->low;
    if (*end == '-')
        end = scan_number(end + 1, &r->high);
    return end && (*end == ',' || *end == ']') && r->low <= r->high ? end : NULL;
}

static int too_long(struct expansion *x)
{
    return error_set(x->err, "a name is longer than %d bytes", HOSTRANGE_NAME_MAX);
}

/* Expands the word from P on, after the LEN bytes that its start has given. Each level adds to
 * the name, so the depth is bounded. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int expand(struct expansion *x, const char *p, size_t len)
{
    for (; p < x->end && *p != '['; p++) {
        if (*p == ']')
            return error_set(x->err, "']' has no '['");
        if (len == HOSTRANGE_NAME_MAX)
            return too_long(x);
        x->name[len++] = *p;
    }
    if (p == x->end) {
        if (!x->room--)
            return error_set(x->err, "more than %d hosts", HOSTRANGE_HOSTS_MAX);
        strv_addf(x->out, "%.*s", (int)len, x->name);
        return 0;
    }
    const char *close = strchr(p, ']');

    for (struct range r; p != close;) {
        p = scan_range(p + 1, &r);
        if (!p || !close)
            return error_set(x->err, "expected rising numbers in brackets, as in n[1-4,7]");
        for (unsigned long n = r.low; n <= r.high; n++) {
            size_t grown =
                len + (size_t)snprintf(x->name + len, sizeof x->name - len, "%0*lu", r.width, n);

            if (grown > HOSTRANGE_NAME_MAX)
                return too_long(x);
            if (expand(x, close + 1, grown) < 0)
                return -1;
        }
    }
    return 0;
}

static const char *word_end(const char *p)
{
    for (bool inside = false; *p && (inside || !strchr(SEPARATORS, *p)); p++)
        inside = *p == '[' || (inside && *p != ']');
    return p;
}

int hostrange_expand(const char *text, struct strv *out, struct error *err)
{
    struct expansion x = {.end = text, .room = HOSTRANGE_HOSTS_MAX, .out = out, .err = err};

    for (;;) {
        const char *word = x.end + strspn(x.end, SEPARATORS);

        if (!*word)
            return 0;
        x.end = word_end(word);
        if (expand(&x, word, 0) < 0)
            return error_prefix(err, "host list '%.*s'", (int)MIN(x.end - word, 80), word);
    }
}
