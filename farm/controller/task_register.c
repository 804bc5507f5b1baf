#include "farm/controller/task_register.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "farm/controller/task_matching.h"

enum {
    LISTED_A_RECORD = 256
};

static bool is_kept(const struct task_register *r)
{
    return r->options->journal || r->options->is_graph;
}

static const uint64_t *unlisted(const struct task_register *r)
{
    return (const uint64_t *)(void *)r->hashes.data;
}

bool task_register_needs_whole(const struct task_register *r)
{
    return r->past->renumbered || r->past->added ||
           (r->options->accept_changes && r->past->last_id);
}

unsigned task_register_state(const struct task_register *r, uint64_t id)
{
    return id < r->states.len ? (unsigned char)r->states.data[id] : STATE_ABSENT;
}

void task_register_set(struct task_register *r, uint64_t id, unsigned state)
{
    r->last_id = MAX(r->last_id, id);
    if (!is_kept(r))
        return;
    while (r->states.len <= id)
        buf_add(&r->states, &(char){STATE_ABSENT}, 1);
    r->states.data[id] = (char)state;
}

uint64_t task_register_id(const struct task_register *r, uint64_t position)
{
    return r->ids ? r->ids[position - 1] : position;
}

static void admit(struct task_register *r, uint64_t id, uint64_t hash)
{
    bool is_done = resume_success(r->past, id, hash);

    r->done += is_done;
    task_register_set(r, id, is_done ? OUTCOME_SUCCEEDED : STATE_PENDING);
}

static int refuse_change(const struct task_register *r, struct error *err)
{
    const char *name = r->options->taskfile;

    if (!name)
        return error_set(err, "the journal is that of a task file; name that file");
    return error_prefix(err,
                        "%s is not the task file of the journal; --accept-changes would run each "
                        "task that is new or changed, or has not succeeded",
                        strcmp(name, "-") ? name : "stdin");
}

int task_register_enter(struct task_register *r, uint64_t hash, uint64_t line, struct error *err)
{
    struct past_task then = resume_task(r->past, ++r->count);

    if (then.done_at && then.done_hash != hash && !then.was_added && !r->past->renumbered &&
        !r->options->accept_changes) {
        error_set(err, "task %" PRIu64 " on line %" PRIu64 " has changed", r->count, line);
        return refuse_change(r, err);
    }
    if (r->options->journal)
        buf_add(&r->hashes, &hash, sizeof hash);
    if (!task_register_needs_whole(r))
        admit(r, r->count, hash);
    return 0;
}

static void match(struct task_register *r)
{
    bool has_moved = false;

    r->ids = task_matching_ids(r->past, unlisted(r), r->count);
    for (uint64_t i = 0; i < r->count; i++)
        has_moved |= r->ids[i] != i + 1;
    if (has_moved)
        return;
    free(r->ids);
    r->ids = NULL;
}

int task_register_conclude(struct task_register *r, uint64_t digest, struct error *err)
{
    const struct resume *past = r->past;
    bool is_same = past->has_input && past->digest == digest;

    if (past->has_input && !is_same && !r->options->accept_changes) {
        if (past->tasks != r->count)
            error_set(err, "it has %" PRIu64 " tasks, and had %" PRIu64, r->count, past->tasks);
        else
            error_set(err, "a task %shas changed",
                      past->renumbered ? "" : "that has not succeeded ");
        return refuse_change(r, err);
    }
    r->last_id = MAX(r->last_id, past->last_id);
    if (!task_register_needs_whole(r))
        return 0;
    if (!is_same || past->renumbered)
        match(r);
    for (uint64_t i = 0; i < r->count; i++)
        admit(r, task_register_id(r, i + 1), unlisted(r)[i]);
    return 0;
}

bool task_register_list_due(struct task_register *r, struct buf *journal)
{
    uint64_t ids[LISTED_A_RECORD];
    size_t count = MIN(r->superseded.len / sizeof *ids, COUNT_OF(ids));

    memcpy(ids, buf_str(&r->superseded), count * sizeof *ids);
    buf_drop(&r->superseded, count * sizeof *ids);
    while (r->reviewed < r->past->last_id && count < COUNT_OF(ids)) {
        unsigned state = task_register_state(r, ++r->reviewed);

        if (resume_task(r->past, r->reviewed).done_at &&
            (state == STATE_BLOCKED || state == STATE_PENDING))
            ids[count++] = r->reviewed;
    }
    if (count)
        journal_put_ids(journal, "due", ids, count);
    return count;
}

bool task_register_list(struct task_register *r, struct buf *journal)
{
    size_t left = MIN(r->hashes.len / sizeof(uint64_t), LISTED_A_RECORD);
    uint64_t first = left ? task_register_id(r, r->listed + 1) : 0;
    bool is_news = false;
    size_t count = 0;

    for (; count < left && task_register_id(r, r->listed + count + 1) == first + count; count++)
        is_news |= resume_task(r->past, first + count).hash != unlisted(r)[count];
    if (is_news)
        journal_put_listed(journal, first, unlisted(r), count);
    r->listed += count;
    buf_drop(&r->hashes, count * sizeof(uint64_t));
    buf_trim(&r->hashes);
    return count;
}

void task_register_free(struct task_register *r)
{
    free(r->ids);
    buf_free(&r->superseded);
    buf_free(&r->hashes);
    buf_free(&r->states);
}
