#include "farm/controller/resume.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "farm/controller/journal_lock.h"
#include "lib/util/text.h"

enum {
    TIME_BITS = 44
};

struct journal_scan {
    struct resume *resume;
    uint64_t most_ids, run;
    char holder[320]; /* of the last run */
};

/* NULL for an id that no farm can have given. */
static struct past_task *entry_of(struct journal_scan *r, uint64_t id)
{
    struct buf *all = &r->resume->known;

    if (!id || id > r->most_ids)
        return NULL;
    while (all->len / sizeof(struct past_task) <= id)
        buf_add(all, &(struct past_task){0}, sizeof(struct past_task));
    r->resume->last_id = MAX(r->resume->last_id, id);
    return (struct past_task *)(void *)all->data + id;
}

static void take_attempt(struct journal_scan *r, const json_t *record)
{
    struct past_task *t = entry_of(r, json_get_count(record, "id"));
    const char *name = json_get_text(record, "name");
    enum task_outcome outcome = journal_get_outcome(record);
    uint64_t time_ms = MIN(json_get_count(record, "time_ms"), (1ULL << TIME_BITS) - 1);

    if (!t)
        return;
    t->hash = journal_get_hash(record, "hash");
    t->name = *name ? text_hash(name) : 0;
    t->was_cancelled =
        outcome != OUTCOME_SUCCEEDED && (t->was_cancelled || outcome == OUTCOME_CANCELLED);
    t->done_hash = t->hash;
    t->done_at = outcome == OUTCOME_SUCCEEDED ? (r->run + 1) << TIME_BITS | time_ms : 0;
}

static void take_listed(struct journal_scan *r, const json_t *record)
{
    const json_t *hashes = json_object_get(record, "hashes");

    for (size_t i = 0; i < json_array_size(hashes); i++) {
        struct past_task *t = entry_of(r, json_get_count(record, "id") + i);

        if (t)
            t->hash = journal_hash_of(json_array_get(hashes, i));
    }
}

static void take_ids(struct journal_scan *r, const json_t *ids, bool are_due)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct past_task *t = entry_of(r, (uint64_t)json_integer_value(json_array_get(ids, i)));

        if (t && are_due)
            t->done_at = 0;
        else if (t)
            t->was_cancelled = !t->done_at;
    }
}

static void take_added(struct journal_scan *r, const json_t *record)
{
    uint64_t id = json_get_count(record, "id");
    struct past_task *t = entry_of(r, id);
    char *text =
        t && !t->was_added ? json_dumps(json_object_get(record, "task"), JSON_COMPACT) : NULL;

    if (!text)
        return;
    t->was_added = r->resume->added = true;
    buf_add(&r->resume->additions, &id, sizeof id);
    buf_add_word(&r->resume->additions, text);
    free(text);
}

static void visit(void *arg, const char *event, const json_t *record)
{
    struct journal_scan *r = arg;
    struct resume *p = r->resume;
    struct past_task *t;

    if (!strcmp(event, "task")) {
        take_attempt(r, record);
    } else if (!strcmp(event, "running") && (t = entry_of(r, json_get_count(record, "id")))) {
        t->done_at = 0;
    } else if (!strcmp(event, "listed")) {
        take_listed(r, record);
    } else if (!strcmp(event, "due") || !strcmp(event, "cancel")) {
        take_ids(r, json_object_get(record, "ids"), !strcmp(event, "due"));
    } else if (!strcmp(event, "added")) {
        take_added(r, record);
    } else if (!strcmp(event, "input")) {
        p->has_input = true;
        p->tasks = json_get_count(record, "tasks");
        p->digest = journal_get_hash(record, "digest");
        p->renumbered = json_is_true(json_object_get(record, "renumbered"));
        entry_of(r, p->tasks);
    } else if (!strcmp(event, "start")) {
        r->run++;
        farm_place_get(record, &p->last_place);
        snprintf(r->holder, sizeof r->holder, " (pid %" PRIu64 " on %.255s)",
                 json_get_count(record, "pid"), json_get_text(record, "host"));
    }
}

static int read_past(struct resume *p, const char *path, bool go_on, bool taken, struct error *err)
{
    struct stat st = {0};
    bool empty = fstat(fileno(p->file), &st) == 0 && !st.st_size;
    struct journal_scan r = {p, .most_ids = journal_most_ids(p->file)};

    if (!empty && !journal_is_one(p->file))
        return error_set(err, "%s is not a farm's journal, and is left as it is", path);
    if ((go_on || taken) && journal_read(p->file, visit, &r, &p->damage, err) < 0)
        return error_prefix(err, "%s", path);
    if (taken)
        return error_set(err, "%s: another farm is running on this journal%s", path, r.holder);
    if (!empty && !go_on)
        return error_set(
            err, "%s holds an earlier run: add --resume to go on with it, or remove it", path);
    return 0;
}

static int check_kind(const char *path, struct error *err)
{
    struct stat st;

    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(err, "%s: a journal must be a regular file", path);
    return 0;
}

int resume_peek(struct resume *p, const char *path, bool go_on, struct error *err)
{
    if (check_kind(path, err) < 0)
        return -1;
    p->file = fopen(path, "re");
    if (p->file)
        return read_past(p, path, go_on, false, err);
    return errno == ENOENT ? 0 : error_sys(err, errno, "open the journal %s", path);
}

int resume_open(struct resume *p, const char *path, bool go_on, struct error *err)
{
    if (check_kind(path, err) < 0)
        return -1;
    p->file = fopen(path, "a+e");
    if (!p->file)
        return error_sys(err, errno, "open the journal %s", path);

    enum journal_lock_result lock = journal_lock_take(fileno(p->file), path, &p->lock, err);
    if (lock == JOURNAL_LOCK_FAILED)
        return error_prefix(err, "%s", path);
    /* NFS has the last owner's records for us only after a lock, or an open that follows them. */
    if (p->lock && !(p->file = freopen(path, "a+e", p->file)))
        return error_sys(err, errno, "open the journal %s", path);
    return read_past(p, path, go_on, lock == JOURNAL_LOCK_BUSY, err);
}

void resume_close(struct resume *p)
{
    if (p->file)
        fclose(p->file);
    journal_lock_release(p->lock);
    buf_free(&p->known);
    buf_free(&p->additions);
}

struct past_task resume_task(const struct resume *p, uint64_t id)
{
    return id && id <= p->last_id ? ((const struct past_task *)(void *)p->known.data)[id]
                                  : (struct past_task){0};
}

uint64_t resume_success(const struct resume *p, uint64_t id, uint64_t hash)
{
    struct past_task t = resume_task(p, id);

    return t.done_hash == hash ? t.done_at : 0;
}

const char *resume_next_added(const struct resume *p, size_t *at, uint64_t *id)
{
    if (*at == p->additions.len)
        return NULL;

    const char *text = p->additions.data + *at + sizeof *id;
    memcpy(id, p->additions.data + *at, sizeof *id);
    *at += sizeof *id + strlen(text) + 1;
    return text;
}
