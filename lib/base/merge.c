#include "lib/base/merge.h"

#include <string.h>

/* With a label, DATA is within one line. */
static void put(struct merge *m, const struct merge_writer *w, const char *data, size_t len)
{
    if (!len)
        return;
    if (m->open && m->open != w)
        m->put(m->arg, "\n", 1);
    if (m->open != w && *w->label)
        m->put(m->arg, w->label, strlen(w->label));
    m->put(m->arg, data, len);
    m->open = data[len - 1] == '\n' ? NULL : w;
}

void merge_flush(struct merge *m, struct merge_writer *w)
{
    put(m, w, w->held.data, w->held.len);
    m->held -= w->held.len;
    buf_free(&w->held);
}

void merge_add(struct merge *m, struct merge_writer *w, const char *data, size_t len)
{
    while (len) {
        const char *end = *w->label ? memchr(data, '\n', len) : memrchr(data, '\n', len);

        if (!end)
            break;

        size_t whole = (size_t)(end - data) + 1;
        merge_flush(m, w);
        put(m, w, data, whole);
        data += whole;
        len -= whole;
    }
    if (!len)
        return;
    buf_add(&w->held, data, len);
    m->held += len;
    if (w->held.len > MERGE_LINE_MAX || m->held > MERGE_HELD_MAX)
        merge_flush(m, w);
}
