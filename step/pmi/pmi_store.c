#include "step/pmi/pmi_store.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "step/pmi/pmi_host.h"

enum {
    ENTRY_OVERHEAD = 64
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static const char *value_of(const char *entry)
{
    return entry + strlen(entry) + 1;
}

bool pmi_store_put(struct pmi_store *s, const char *key, const char *value)
{
    size_t size = strlen(key) + strlen(value) + ENTRY_OVERHEAD;

    if (s->size + size > PMI_STORE_MAX)
        return false;

    char *entry = xasprintf("%s%c%s", key, 0, value);
    char **place = xcheck(tsearch(entry, &s->tree, compare_keys));
    s->size += size;
    if (*place != entry) {
        s->size -= strlen(key) + strlen(value_of(*place)) + ENTRY_OVERHEAD;
        free(*place);
        *place = entry;
    }
    return true;
}

bool pmi_store_load(struct pmi_store *s, const char *data, size_t len)
{
    bool complete = true;

    for (size_t at = 0; at < len;) {
        size_t value_at = at + strnlen(data + at, len - at) + 1;
        const char *end = value_at < len ? memchr(data + value_at, 0, len - value_at) : NULL;

        if (!end)
            break;
        complete &= pmi_store_put(s, data + at, data + value_at);
        at = (size_t)(end - data) + 1;
    }
    return complete;
}

const char *pmi_store_get(const struct pmi_store *s, const char *key)
{
    char **entry = tfind(key, &s->tree, compare_keys);

    return entry ? value_of(*entry) : NULL;
}

void pmi_store_free(struct pmi_store *s)
{
    tdestroy(s->tree, free);
    *s = (struct pmi_store){0};
}
