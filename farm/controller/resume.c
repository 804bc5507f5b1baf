#include "farm/controller/resume.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "farm/controller/journal_lock.h"

struct recorded_success {
    uint64_t id, hash;
};

struct journal_scan {
    struct resume *resume;
    char holder[320]; /* of the last run */
};

static void visit(void *arg, const char *event, const json_t *record)
{
    struct journal_scan *r = arg;
    struct resume *p = r->resume;

    if (!strcmp(event, "task") && journal_get_outcome(record) == OUTCOME_SUCCEEDED) {
        struct recorded_success s = {json_get_count(record, "id"),
                                     journal_get_hash(record, "hash")};

        buf_add(&p->successes, &s, sizeof s);
    } else if (!strcmp(event, "input")) {
        p->has_input = true;
        p->tasks = json_get_count(record, "tasks");
        p->digest = journal_get_hash(record, "digest");
    } else if (!strcmp(event, "start")) {
        farm_place_get(record, &p->last_place);
        snprintf(r->holder, sizeof r->holder, " (pid %" PRIu64 " on %.255s)",
                 json_get_count(record, "pid"), json_get_text(record, "host"));
    }
}

static int by_id(const void *a, const void *b)
{
    uint64_t x = ((const struct recorded_success *)a)->id;
    uint64_t y = ((const struct recorded_success *)b)->id;

    return x < y ? -1 : x > y;
}

static int by_id_and_hash(const void *a, const void *b)
{
    uint64_t x = ((const struct recorded_success *)a)->hash;
    uint64_t y = ((const struct recorded_success *)b)->hash;

    return by_id(a, b) ? by_id(a, b) : x < y ? -1 : x > y;
}

int resume_open(struct resume *p, const char *path, bool go_on, struct error *err)
{
    struct journal_scan r = {.resume = p};
    struct stat st;

    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(err, "%s: a journal must be a regular file", path);
    p->file = fopen(path, "a+e");
    if (!p->file)
        return error_sys(err, errno, "open the journal %s", path);

    enum journal_lock_result lock = journal_lock_take(fileno(p->file), path, &p->lock, err);
    if (lock == JOURNAL_LOCK_FAILED)
        return error_prefix(err, "%s", path);
    /* NFS has the last owner's records for us only after a lock, or an open that follows them. */
    if (p->lock && !(p->file = freopen(path, "a+e", p->file)))
        return error_sys(err, errno, "open the journal %s", path);

    bool taken = lock == JOURNAL_LOCK_BUSY;
    bool empty = fstat(fileno(p->file), &st) == 0 && !st.st_size;
    if (!empty && !journal_is_one(p->file))
        return error_set(err, "%s is not a farm's journal, and is left as it is", path);
    if ((go_on || taken) && journal_read(p->file, visit, &r, &p->damage, err) < 0)
        return error_prefix(err, "%s", path);
    if (taken)
        return error_set(err, "%s: another farm is running on this journal%s", path, r.holder);
    if (!empty && !go_on)
        return error_set(
            err, "%s holds an earlier run: add --resume to go on with it, or remove it", path);
    if (p->successes.len)
        qsort(p->successes.data, p->successes.len / sizeof(struct recorded_success),
              sizeof(struct recorded_success), by_id_and_hash);
    return 0;
}

void resume_close(struct resume *p)
{
    if (p->file)
        fclose(p->file);
    journal_lock_release(p->lock);
    buf_free(&p->successes);
}

enum resume_verdict resume_find(const struct resume *p, uint64_t id, uint64_t hash)
{
    struct recorded_success key = {id, hash};
    size_t count = p->successes.len / sizeof key;

    if (!count || !bsearch(&key, p->successes.data, count, sizeof key, by_id))
        return RESUME_NOT_DONE;
    return bsearch(&key, p->successes.data, count, sizeof key, by_id_and_hash) ? RESUME_DONE
                                                                               : RESUME_OTHER;
}
