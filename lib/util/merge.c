#include "lib/util/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/util/io.h"

enum {
    WRITE_MAX = 1 << 30 /* the kernel splits a write of twice as much */
};

struct merge_extent {
    off_t at;
    size_t len;
};

/* With a label, DATA is within one line. */
static void put(struct merge *m, const struct merge_writer *w, const char *data, size_t len)
{
    if (!len)
        return;
    if (m->open && m->open != w) {
        m->put(m->arg, "\n", 1);
        m->split = m->split ? m->split : m->forced_by;
    }
    if (m->open != w && *w->label)
        m->put(m->arg, w->label, strlen(w->label));
    m->put(m->arg, data, len);
    m->open = data[len - 1] == '\n' ? NULL : w;
    m->forced_by = 0;
}

static void put_extent(struct merge *m, const struct merge_writer *w, struct merge_extent e)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);

    for (size_t done = 0, window = WRITE_MAX; done < e.len;) {
        off_t at = e.at + (off_t)done;
        size_t skip = (size_t)at % page;
        size_t len = MIN(e.len - done, window);
        char *map = mmap(NULL, skip + len, PROT_READ, MAP_SHARED, m->scratch, at - (off_t)skip);

        if (map != MAP_FAILED) {
            put(m, w, map + skip, len);
            munmap(map, skip + len);
            done += len;
        } else if ((window = len / 2) < page) {
            m->split = errno;
            break;
        }
    }
    fallocate(m->scratch, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, e.at, (off_t)e.len);
    m->spilled -= e.len;
    if (!m->spilled)
        m->scratch_end = 0;
}

static void drop_held(struct merge *m, struct merge_writer *w)
{
    m->held -= w->held.len;
    buf_free(&w->held);
}

void merge_flush(struct merge *m, struct merge_writer *w)
{
    const struct merge_extent *extents = (const void *)w->extents.data;

    for (size_t i = 0; i < w->extents.len / sizeof *extents; i++)
        put_extent(m, w, extents[i]);
    buf_free(&w->extents);
    put(m, w, w->held.data, w->held.len);
    drop_held(m, w);
    if (m->open == w)
        m->forced_by = 0;
}

/* Moves what W holds in memory to the scratch file. Returns 0 or an errno. */
static int spill(struct merge *m, struct merge_writer *w)
{
    struct merge_extent *last =
        w->extents.len ? (struct merge_extent *)(void *)(w->extents.data + w->extents.len) - 1
                       : NULL;
    struct error err;

    if (!m->has_scratch && (m->scratch = io_scratch_file(&err)) < 0)
        return err.errnum;
    m->has_scratch = true;
    if (lseek(m->scratch, m->scratch_end, SEEK_SET) < 0 ||
        io_write_all(m->scratch, w->held.data, w->held.len) < 0)
        return errno;
    if (last && last->at + (off_t)last->len == m->scratch_end)
        last->len += w->held.len;
    else
        buf_add(&w->extents, &(struct merge_extent){m->scratch_end, w->held.len}, sizeof *last);
    m->scratch_end += (off_t)w->held.len;
    m->spilled += w->held.len;
    drop_held(m, w);
    return 0;
}

static void hold(struct merge *m, struct merge_writer *w, const char *data, size_t len)
{
    buf_add(&w->held, data, len);
    m->held += len;
}

/* The last byte of DATA ends a line. */
static void finish_line(struct merge *m, struct merge_writer *w, const char *data, size_t len)
{
    if (w->extents.len) {
        hold(m, w, data, len);
        spill(m, w); /* to have it in one piece, if there is room */
        len = 0;
    }
    if (w->held.len || w->extents.len || m->open == w)
        merge_flush(m, w);
    put(m, w, data, len);
}

void merge_add(struct merge *m, struct merge_writer *w, const char *data, size_t len)
{
    while (len) {
        const char *end = *w->label ? memchr(data, '\n', len) : memrchr(data, '\n', len);

        if (!end)
            break;

        size_t whole = (size_t)(end - data) + 1;
        finish_line(m, w, data, whole);
        data += whole;
        len -= whole;
    }
    if (!len)
        return;
    hold(m, w, data, len);

    int errnum = m->held > m->memory_max ? spill(m, w) : 0;
    if (errnum) {
        merge_flush(m, w);
        m->forced_by = errnum;
    }
}

void merge_free(struct merge *m, struct merge_writer *writers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buf_free(&writers[i].extents);
        buf_free(&writers[i].held);
    }
    if (m->has_scratch)
        close(m->scratch);
}
