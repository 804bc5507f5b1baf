#include "lib/util/option.h"
#include "lib/util/strv.h"
#include "lib/util/units.h"
#include "tests/unit/unit.h"

START_TEST(times_have_one_grammar_and_do_not_wrap)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {
        {"30", 30000},     {"0", 0},
        {"0.5", 500},      {"1.5s", 1500},
        {"2 m", 120000},   {"250ms", 250},
        {"0.1ms", 1},      {"1h", 3600000},
        {"7d", 604800000}, {"0:00:30", 30000},
        {"1::", 3600000},  {"::0.25", 250},
        {"010", 10000},    {"0:90:00", 5400000},
    };
    static const char *const bad[] = {"",   "s",       ".",   "-1s",   "1:30",
                                      "::", "1:2:3:4", "1e3", "0x10",  "inf",
                                      "5 ", " 5",      "5M",  "1h30m", "99999999999999999999999h"};
    uint64_t ms;

    for (size_t i = 0; i < COUNT_OF(good); i++)
        ck_assert_msg(duration_parse(good[i].text, &ms) && ms == good[i].ms, "%s", good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!duration_parse(bad[i], &ms), "%s", bad[i]);
}
END_TEST

START_TEST(sizes_have_one_grammar_and_do_not_wrap)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"0", 0},        {"010", 10},          {"2k", 2000},      {"2K", 2048},
                {".5m", 500000}, {"1.5G", 3ULL << 29}, {"4T", 4ULL << 40}};
    static const char *const bad[] = {"",   "G",  ".",   "-1",  "1:30:00",  "1,5G",
                                      "5 ", "5x", "5GG", "1e3", "infinity", "99999999999T"};
    uint64_t bytes;

    for (size_t i = 0; i < COUNT_OF(good); i++)
        ck_assert_msg(size_parse(good[i].text, &bytes) && bytes == good[i].bytes, "%s",
                      good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!size_parse(bad[i], &bytes), "%s", bad[i]);
}
END_TEST

struct sample_options {
    uint64_t timeout;
    bool label;
    unsigned count;
    int side;
    const char *name;
    struct buf seen;
};

static int describe(void *target, const struct option_operands *operands, struct error *err)
{
    struct sample_options *o = target;

    (void)err;
    buf_printf(&o->seen, "T%u l%d n%u s%d %s:", (unsigned)o->timeout, o->label, o->count, o->side,
               o->name);
    for (size_t i = 0; i < operands->count; i++)
        buf_printf(&o->seen, "%s %s", i == operands->before_dashes ? " |" : "", operands->words[i]);
    return 0;
}

#define FIELD(name) offsetof(struct sample_options, name)

static void assert_parsed(bool is_command, const char *line, const char *expected)
{
    static const struct option_choice sides[] = {{"left", 1}, {"mid", 2}, {"right", 3}, {0}};
    static const struct option_row rows[] = {
        OPTION_HEADING("All:"),
        OPTION("timeout", 0, "TIME", option_time, FIELD(timeout), "", .min = 1, .max = 172800000),
        OPTION("label", 'l', NULL, option_flag, FIELD(label), ""),
        OPTION("count", 'n', "N", option_number, FIELD(count), "", .min = 1, .max = 9),
        OPTION("side", 0, "SIDE", option_one_of, FIELD(side), "", .choices = sides,
               .needs = "count"),
        OPTION("name", 0, "NAME", option_text, FIELD(name), ""),
    };
    const struct option_table table = {OPTION_ROWS(rows), .operands_end_options = is_command,
                                       .finish = describe};
    struct sample_options o = {.name = ""};
    struct strv words = {0};
    struct error err;

    strv_split(&words, line, " ");

    int result = option_parse(&table, words.v, &o, &err);
    ck_assert_str_eq(result < 0 ? err.text : result ? "help" : buf_str(&o.seen), expected);
    buf_free(&o.seen);
    strv_free(&words);
}

START_TEST(options_end_at_a_command_or_mix_with_operands)
{
    assert_parsed(true, "x --timeout=5 -ln3 --name --lab cmd --time -- -n",
                  "T5000 l1 n3 s0 --lab: | cmd --time -- -n");
    assert_parsed(false, "x one -n 2 - --side mid two --name= -- --lab -l",
                  "T0 l0 n2 s2 : one - two | --lab -l");
    assert_parsed(false, "x one --side mid -lh", "help");
    assert_parsed(true, "x cmd --help", "T0 l0 n0 s0 : | cmd --help");
}
END_TEST

START_TEST(long_options_match_exactly)
{
    assert_parsed(true, "x --time=5",
                  "no option '--time'; did you mean --timeout? There a bare number is seconds; "
                  "write 5m for minutes");
    assert_parsed(false, "x one -l two - --lab", "no option '--lab'; did you mean --label?");
    assert_parsed(false, "x --fast", "no option '--fast'");
    assert_parsed(false, "x --=1", "no option '--'");
    assert_parsed(false, "x -lq", "no option '-q'");
}
END_TEST

START_TEST(a_wrong_value_names_the_option_as_it_was_written)
{
    assert_parsed(false, "x --label=1", "--label takes no value");
    assert_parsed(false, "x --timeout", "--timeout needs a value");
    assert_parsed(false, "x -ln", "-n needs a value");
    assert_parsed(false, "x -n0", "-n takes a number from 1 to 9, not '0'");
    assert_parsed(false, "x --count 10", "--count takes a number from 1 to 9, not '10'");
    assert_parsed(false, "x --timeout 0", "--timeout takes a time above 0, not '0'");
    assert_parsed(false, "x --timeout 3d", "--timeout takes a time of up to 2 days, not '3d'");
    assert_parsed(false, "x -n1 --side l", "--side takes left, mid or right, not 'l'");
    assert_parsed(false, "x --side left", "--side needs --count N");
}
END_TEST

SUITE(option)
{
    tcase_add_test(tc, times_have_one_grammar_and_do_not_wrap);
    tcase_add_test(tc, sizes_have_one_grammar_and_do_not_wrap);
    tcase_add_test(tc, options_end_at_a_command_or_mix_with_operands);
    tcase_add_test(tc, long_options_match_exactly);
    tcase_add_test(tc, a_wrong_value_names_the_option_as_it_was_written);
}
