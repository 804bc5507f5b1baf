#include "pe/allocation.h"

#include <ctype.h>
#include <limits.h>
#include <search.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostname.h"
#include "lib/util/buf.h"
#include "lib/util/strv.h"

enum {
    LISTED_BYTES_MAX = 600 /* of host names in one message */
};

struct granted_host {
    char *name;
    unsigned slots, cpus;
    struct strv aliases;
};

/* A host's name, or its first labels: "w.1.org" has the stems "w", "w.1" and "w.1.org". They are
 * an index that finds the hosts for which hostname_same() holds. */
struct stem {
    const char *text; /* borrowed, and not terminated at LEN */
    size_t len;
    int whole;  /* the host with just this name, or HOST_NOT_GRANTED */
    int longer; /* the one host whose name goes on, or HOST_NOT_GRANTED, or HOST_AMBIGUOUS */
};

struct allocation {
    struct granted_host *hosts;
    unsigned count, room;
    void *stems; /* a tsearch() tree */
};

struct allocation *allocation_create(void)
{
    return xcalloc(1, sizeof(struct allocation));
}

void allocation_destroy(struct allocation *a)
{
    if (!a)
        return;
    tdestroy(a->stems, free);
    for (unsigned i = 0; i < a->count; i++) {
        free(a->hosts[i].name);
        strv_free(&a->hosts[i].aliases);
    }
    free(a->hosts);
    free(a);
}

unsigned allocation_hosts(const struct allocation *a)
{
    return a->count;
}

const char *allocation_name(const struct allocation *a, unsigned host)
{
    return a->hosts[host].name;
}

unsigned allocation_slots(const struct allocation *a, unsigned host)
{
    return a->hosts[host].slots;
}

void allocation_add_cpus(struct allocation *a, unsigned host, unsigned cpus)
{
    a->hosts[host].cpus += MIN(cpus, UINT_MAX - a->hosts[host].cpus);
}

unsigned allocation_cpus(const struct allocation *a, unsigned host)
{
    return MAX(a->hosts[host].cpus, a->hosts[host].slots);
}

static int compare_stems(const void *left, const void *right)
{
    const struct stem *a = left;
    const struct stem *b = right;

    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return strncasecmp(a->text, b->text, a->len);
}

static struct stem *find_stem(const struct allocation *a, const char *text, size_t len)
{
    struct stem key = {.text = text, .len = len};
    struct stem **found = tfind(&key, &a->stems, compare_stems);

    return found ? *found : NULL;
}

static struct stem *make_stem(struct allocation *a, const char *text, size_t len)
{
    struct stem *stem = find_stem(a, text, len);

    if (!stem) {
        stem = xcalloc(1, sizeof *stem);
        *stem = (struct stem){text, len, HOST_NOT_GRANTED, HOST_NOT_GRANTED};
        xcheck(tsearch(stem, &a->stems, compare_stems));
    }
    return stem;
}

/* Names go into command lines and messages, so they are kept to what a resolver would take. */
static int check_name(const char *name, struct error *err)
{
    if (!*name || strlen(name) > ALLOCATION_NAME_MAX)
        return error_set(err, "expected a host name of 1 to %d characters", ALLOCATION_NAME_MAX);
    if (*name == '-' || *name == '.')
        return error_set(err, "expected a host name, which cannot start with '%c'", *name);
    for (const unsigned char *p = (const unsigned char *)name; *p; p++) {
        if (*p > '~' || *p < ' ')
            return error_set(err, "expected a host name, which cannot hold the byte 0x%02x", *p);
        if (!isalnum(*p) && !strchr("-_.:", *p))
            return error_set(err, "expected a host name, which cannot hold '%c'", *p);
    }
    return 0;
}

static void append_host(struct allocation *a, const char *name, unsigned slots)
{
    int host = (int)a->count;
    size_t len = hostname_length(name);
    char *copy = xstrdup(name);

    if (a->count == a->room) {
        a->room = MAX(16, 2 * a->room);
        a->hosts = xreallocarray(a->hosts, a->room, sizeof *a->hosts);
    }
    a->hosts[a->count++] = (struct granted_host){.name = copy, .slots = slots};
    make_stem(a, copy, len)->whole = host;
    if (hostname_is_address(name))
        return;
    for (size_t i = 1; i < len; i++) {
        if (copy[i] == '.') {
            struct stem *stem = make_stem(a, copy, i);

            stem->longer = stem->longer == HOST_NOT_GRANTED ? host : HOST_AMBIGUOUS;
        }
    }
}

int allocation_add(struct allocation *a, const char *name, unsigned slots, struct error *err)
{
    if (check_name(name, err) < 0)
        return -1;

    const struct stem *stem = find_stem(a, name, hostname_length(name));

    if (stem && stem->whole >= 0) {
        struct granted_host *host = &a->hosts[stem->whole];

        if (slots > UINT_MAX - host->slots)
            return error_set(err, "expected at most %u slots on %s", UINT_MAX, name);
        host->slots += slots;
        return 0;
    }
    if (a->count == ALLOCATION_HOSTS_MAX)
        return error_set(err, "expected at most %d hosts", ALLOCATION_HOSTS_MAX);
    append_host(a, name, slots);
    return 0;
}

/* Lists the hosts whose names go on from the first LEN bytes of STEM, or all if LEN is 0. */
static void list_hosts(const struct allocation *a, const char *stem, size_t len, struct buf *out)
{
    unsigned more = 0;

    for (unsigned i = 0; i < a->count; i++) {
        const char *name = a->hosts[i].name;

        if (len && (strncasecmp(name, stem, len) != 0 || name[len] != '.'))
            continue;
        if (out->len + strlen(name) > LISTED_BYTES_MAX || more)
            more++;
        else
            buf_printf(out, "%s%s", out->len ? ", " : "", name);
    }
    if (more)
        buf_printf(out, " and %u more", more);
}

int allocation_find_own_name(const struct allocation *a, const char *name)
{
    size_t len = hostname_length(name);
    const struct stem *stem = find_stem(a, name, len);

    if (stem && stem->whole >= 0)
        return stem->whole;
    if (hostname_is_address(name))
        return HOST_NOT_GRANTED;
    if (stem)
        return stem->longer;

    /* NAME may carry a domain that the allocation leaves out. */
    while (len-- > 0) {
        stem = name[len] == '.' ? find_stem(a, name, len) : NULL;
        if (stem && stem->whole >= 0 && !hostname_is_address(a->hosts[stem->whole].name))
            return stem->whole;
    }
    return HOST_NOT_GRANTED;
}

void allocation_add_alias(struct allocation *a, unsigned host, const char *alias)
{
    strv_add(&a->hosts[host].aliases, alias);
}

static int match_alias(const struct allocation *a, const char *name)
{
    int found = HOST_NOT_GRANTED;

    for (unsigned host = 0; host < a->count; host++)
        for (size_t i = 0; i < a->hosts[host].aliases.count; i++)
            if (hostname_same(a->hosts[host].aliases.v[i], name) && found != (int)host)
                found = found == HOST_NOT_GRANTED ? (int)host : HOST_AMBIGUOUS;
    return found < 0 ? HOST_NOT_GRANTED : found;
}

int allocation_find(const struct allocation *a, const char *name, struct error *err)
{
    int host = allocation_find_own_name(a, name);
    struct buf list = {0};

    if (host == HOST_NOT_GRANTED)
        host = match_alias(a, name);
    if (host == HOST_AMBIGUOUS) {
        list_hosts(a, name, hostname_length(name), &list);
        error_set(err, "the name is ambiguous in this job; it could mean %s", buf_str(&list));
    } else if (host == HOST_NOT_GRANTED) {
        list_hosts(a, "", 0, &list);
        error_set(err, "the host is not in this job, which was granted %s", buf_str(&list));
    }
    buf_free(&list);
    return host;
}
