/* The ids of a task file that was edited. A letter is a command. */
#include <stdlib.h>
#include <string.h>

#include "farm/controller/task_matching.h"
#include "tests/unit/unit.h"

/* In THEN, a dot is an id that the journal says nothing of, and a plus one that was added. */
static struct resume past_of(const char *then)
{
    struct resume past = {.last_id = strlen(then)};

    buf_add(&past.known, &(struct past_task){0}, sizeof(struct past_task));
    for (; *then; then++)
        buf_add(&past.known,
                &(struct past_task){.hash = *then == '.' ? 0 : (uint64_t)*then,
                                    .was_added = *then == '+'},
                sizeof(struct past_task));
    return past;
}

static uint32_t *match(const char *then, const char *now)
{
    struct resume past = past_of(then);
    uint64_t hashes[64];

    for (size_t i = 0; now[i]; i++)
        hashes[i] = (uint64_t)now[i];

    uint32_t *ids = task_matching_ids(&past, hashes, strlen(now));
    resume_close(&past);
    return ids;
}

static const char *const edits[][3] = {
    {"abc", "xabc", "4123"},       {"abc", "axc", "123"},         {"abc", "ac", "13"},
    {"abc", "cab", "312"},         {"abc", "xayc", "4123"},       {"aaa", "xaaa", "4123"},
    {"aaa", "axa", "123"},         {"aaa", "aaaa", "1234"},       {"ab+", "abc", "124"},
    {"ab+", "ab+", "124"},         {"ab..", "xabcd", "51234"},    {"..a.", "abab", "1234"},
    {"aa.a.", "aaaaaa", "123456"}, {"aa.a.", "xaaaaa", "612345"},
};

START_TEST(an_edit_moves_no_other_tasks_id)
{
    uint32_t *ids = match(edits[_i][0], edits[_i][1]);
    char digits[16] = "";

    for (size_t i = 0; edits[_i][1][i]; i++)
        digits[i] = (char)('0' + ids[i]);
    ck_assert_str_eq(digits, edits[_i][2]);
    free(ids);
}
END_TEST

static void scribble(char *text, unsigned *seed)
{
    size_t len = (size_t)rand_r(seed) % 20;

    for (size_t i = 0; i < len; i++)
        text[i] = (char)('a' + rand_r(seed) % 8);
    text[len] = '\0';
}

static unsigned count_of(const char *text, char letter)
{
    unsigned count = 0;

    for (; *text; text++)
        count += *text == letter;
    return count;
}

START_TEST(ids_are_distinct_keep_all_that_can_match_and_stay_in_the_next_run)
{
    for (unsigned seed = 0, state = 0; seed < 2000; state = ++seed) {
        char then[64] = "", now[64] = "", kept[64] = "", later[64];

        scribble(then, &state);
        scribble(now, &state);
        memcpy(later, then, sizeof later);

        uint32_t *ids = match(then, now);
        uint64_t seen = 0;
        for (size_t i = 0; now[i]; i++) {
            seen |= 1ULL << ids[i];
            kept[strlen(kept)] = then[ids[i] - 1] == now[i] ? now[i] : (char)'-';
            later[ids[i] - 1] = now[i];
        }

        uint32_t *again = match(later, now);
        bool sound = __builtin_popcountll(seen) == (int)strlen(now) && !(seen & 1) &&
                     !memcmp(ids, again, strlen(now) * sizeof *ids);
        for (const char *c = now; *c; c++)
            sound &= count_of(kept, *c) == MIN(count_of(then, *c), count_of(now, *c));
        if (!sound)
            ck_abort_msg("from '%s' to '%s'", then, now);
        free(ids);
        free(again);
    }
}
END_TEST

SUITE(task_matching)
{
    tcase_add_loop_test(tc, an_edit_moves_no_other_tasks_id, 0, COUNT_OF(edits));
    tcase_add_test(tc, ids_are_distinct_keep_all_that_can_match_and_stay_in_the_next_run);
}
