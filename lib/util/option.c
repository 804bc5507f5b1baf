#include "lib/util/option.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/strv.h"
#include "lib/util/table.h"
#include "lib/util/text.h"
#include "lib/util/units.h"

enum {
    DAY_MS = 86400000
};

static const struct option_row help_row = {.name = "help", .letter = 'h'};

struct option_parser {
    const struct option_table *table;
    void *target;
    char **operands, **next; /* those met so far lie between these */
    uint64_t given;          /* a bit for each row */
    bool help;
    struct error *err;
};

int option_flag(const struct option_use *use, void *field, struct error *err)
{
    (void)use, (void)err;
    *(bool *)field = true;
    return 0;
}

int option_set_min(const struct option_use *use, void *field, struct error *err)
{
    (void)err;
    *(int *)field = (int)use->row->min;
    return 0;
}

static bool in_range(const struct option_row *row, uint64_t value)
{
    return value >= row->min && (!row->max || value <= row->max);
}

int option_text(const struct option_use *use, void *field, struct error *err)
{
    if (!in_range(use->row, strlen(use->text)))
        return error_set(err, "%s takes from %u to %u bytes", use->spelling,
                         (unsigned)use->row->min, (unsigned)use->row->max);
    *(const char **)field = use->text;
    return 0;
}

int option_list(const struct option_use *use, void *field, struct error *err)
{
    (void)err;
    if (!strv_has(field, use->text))
        strv_add(field, use->text);
    return 0;
}

int option_number(const struct option_use *use, void *field, struct error *err)
{
    uint64_t number;

    if (!text_uint(use->text, UINT32_MAX, &number) || !in_range(use->row, number))
        return error_set(err, "%s takes a number from %u to %u, not '%s'", use->spelling,
                         (unsigned)use->row->min, (unsigned)use->row->max, use->text);
    *(unsigned *)field = (unsigned)number;
    return 0;
}

int option_time(const struct option_use *use, void *field, struct error *err)
{
    uint64_t *ms = field;

    if (!duration_parse(use->text, ms))
        return error_set(err, "%s takes a time such as 30 (seconds), 90s, 2h or 1:30:00, not '%s'",
                         use->spelling, use->text);
    if (*ms < use->row->min)
        return error_set(err, "%s takes a time above 0, not '%s'", use->spelling, use->text);
    if (!in_range(use->row, *ms))
        return error_set(err, "%s takes a time of up to %u days, not '%s'", use->spelling,
                         (unsigned)(use->row->max / DAY_MS), use->text);
    return 0;
}

int option_size(const struct option_use *use, void *field, struct error *err)
{
    uint64_t bytes;

    if (!size_parse(use->text, &bytes))
        return error_set(err, "%s takes a size such as 500M or 2G, not '%s'", use->spelling,
                         use->text);
    *(int64_t *)field = (int64_t)bytes;
    return 0;
}

int option_one_of(const struct option_use *use, void *field, struct error *err)
{
    const struct option_choice *c;
    struct buf words = {0};

    for (c = use->row->choices; c->word; c++) {
        if (!strcmp(c->word, use->text)) {
            *(int *)field = c->value;
            return 0;
        }
    }
    for (c = use->row->choices; c->word; c++)
        buf_printf(&words, "%s%s", !words.len ? "" : c[1].word ? ", " : " or ", c->word);
    error_set(err, "%s takes %s, not '%s'", use->spelling, buf_str(&words), use->text);
    buf_free(&words);
    return -1;
}

/* The table's rows, then that of --help, then NULL. */
static const struct option_row *row_at(const struct option_table *t, size_t i)
{
    return i < t->count ? &t->rows[i] : i == t->count ? &help_row : NULL;
}

/* By NAME, or if that is NULL by LETTER. */
static const struct option_row *find(const struct option_table *t, const char *name, char letter)
{
    const struct option_row *row;

    for (size_t i = 0; (row = row_at(t, i)); i++)
        if (name ? row->name && !strcmp(row->name, name) : row->letter == letter)
            break;
    return row;
}

static int refuse_unknown(const struct option_parser *p, const char *spelling)
{
    const char *name = spelling + 2;
    const struct option_row *row;
    struct buf advice = {0};
    bool takes_time = false;

    for (const struct option_advice *a = p->table->advice; a && a->spelling; a++)
        // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): every use has a spelling
        if (!strcmp(a->spelling, spelling))
            return error_set(p->err, "no option '%s'; %s", spelling, a->text);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it points into SPELLING
    for (size_t i = 0; *name && (row = row_at(p->table, i)); i++) {
        if (row->name &&
            (text_starts_with(row->name, name) || text_distance(row->name, name) <= 1)) {
            buf_printf(&advice, "%s--%s", advice.len ? " or " : "; did you mean ", row->name);
            takes_time |= row->read == option_time;
        }
    }
    if (advice.len)
        buf_printf(&advice, "?%s",
                   takes_time ? " There a bare number is seconds; write 5m for minutes" : "");
    else if (p->table->hint)
        buf_printf(&advice, "; %s", p->table->hint);
    error_set(p->err, "no option '%s'%s", spelling, buf_str(&advice));
    buf_free(&advice);
    return -1;
}

/* Moves the next word before the operands. NULL at the end. */
static char *take_word(struct option_parser *p)
{
    char *word = *p->next;

    if (!word)
        return NULL;
    memmove(p->operands + 1, p->operands, (size_t)(p->next++ - p->operands) * sizeof word);
    return *p->operands++ = word;
}

/* The text of USE is what was attached to the option, if anything. */
static int take_option(struct option_parser *p, struct option_use use)
{
    if (!use.row)
        return refuse_unknown(p, use.spelling);
    if (!use.row->value && use.text)
        return error_set(p->err, "%s takes no value", use.spelling);
    if (use.row->value && !use.text && !(use.text = take_word(p)))
        return error_set(p->err, "%s needs a value", use.spelling);
    if (use.row == &help_row) {
        p->help = true;
        return 0;
    }
    p->given |= UINT64_C(1) << (use.row - p->table->rows);
    return use.row->read(&use, (char *)p->target + use.row->field, p->err);
}

static int take_long(struct option_parser *p, const char *word)
{
    const char *equals = strchrnul(word, '=');
    char *spelling = xstrndup(word, (size_t)(equals - word));
    int result = take_option(p, (struct option_use){find(p->table, spelling + 2, 0), spelling,
                                                    *equals ? equals + 1 : NULL});

    free(spelling);
    return result;
}

static int take_letters(struct option_parser *p, const char *letters)
{
    for (; *letters; letters++) {
        const struct option_row *row = find(p->table, NULL, *letters);
        const char spelling[] = {'-', *letters, '\0'};

        if (row && row->value)
            return take_option(p,
                               (struct option_use){row, spelling, letters[1] ? letters + 1 : NULL});
        if (take_option(p, (struct option_use){row, spelling, NULL}) < 0)
            return -1;
    }
    return 0;
}

static bool was_given(const struct option_parser *p, const struct option_row *row)
{
    return p->given >> (row - p->table->rows) & 1;
}

static int check_needs(const struct option_parser *p)
{
    const struct option_table *t = p->table;

    for (const struct option_row *row = t->rows; row < t->rows + t->count; row++) {
        const struct option_row *needed = row->needs ? find(t, row->needs, 0) : NULL;

        if (needed && was_given(p, row) && !was_given(p, needed))
            return error_set(p->err, "--%s needs --%s%s%s", row->name, needed->name,
                             needed->value ? " " : "", needed->value ? needed->value : "");
    }
    return 0;
}

static int take_options(struct option_parser *p)
{
    while (*p->next) {
        const char *word = *p->next;

        if (*word != '-' || !word[1]) {
            if (p->table->operands_end_options)
                break;
            p->next++;
            continue;
        }
        take_word(p);
        if (!strcmp(word, "--"))
            break;
        if ((word[1] == '-' ? take_long(p, word) : take_letters(p, word + 1)) < 0)
            return -1;
    }
    return 0;
}

int option_parse(const struct option_table *t, char **argv, void *target, struct error *err)
{
    struct option_parser p = {t, target, argv + 1, argv + 1, .err = err};

    assert(t->count <= 64);
    if (take_options(&p) < 0)
        return -1;
    if (p.help)
        return OPTION_HELP;
    if (check_needs(&p) < 0)
        return -1;

    struct option_operands operands = {p.operands, 0, (size_t)(p.next - p.operands)};
    while (operands.words[operands.count])
        operands.count++;
    if (t->finish)
        return t->finish(target, &operands, err);
    return operands.count ? error_set(err, "'%s' is not an option", *operands.words) : 0;
}

/* As in "  -n, --ranks N". Returns the length. */
static int spell(const struct option_row *row, bool room_for_letters, char *text, size_t size)
{
    const char letter[] = {'-', row->letter, ',', ' ', '\0'};
    const char *no_letter = room_for_letters ? "    " : "";

    return snprintf(text, size, "  %s--%s%s%s", row->letter ? letter : no_letter, row->name,
                    row->value ? " " : "", row->value ? row->value : "");
}

static void print_help(const struct option_table *t)
{
    const struct option_row *end = t->rows + t->count;
    bool letters = false;
    char left[64];
    int width = 0;

    for (const struct option_row *row = t->rows; row < end; row++)
        letters |= row->letter != 0;
    for (const struct option_row *row = t->rows; row < end; row++)
        width = MAX(width, row->name ? spell(row, letters, left, sizeof left) + 2 : 0);
    printf("%s\n", t->usage);
    for (const struct option_row *row = t->rows; row < end; row++) {
        struct strv lines = {0};

        if (row->name)
            spell(row, letters, left, sizeof left);
        strv_split(&lines, row->help, "\n");
        for (size_t i = 0; i < lines.count; i++)
            printf("%-*s%s\n", row->name ? width : 0, row->name && !i ? left : "", lines.v[i]);
        strv_free(&lines);
    }
    printf("\nExamples:\n%s", t->examples);
}

int option_explain(const struct option_table *t, const char *verb, int result,
                   const struct error *err)
{
    if (result == OPTION_HELP) {
        print_help(t);
        return finish_output(0);
    }
    fprintf(stderr, "qtether: %s: %s\n'qtether %s --help' lists the options.\n", verb, err->text,
            verb);
    return EXIT_USAGE;
}
