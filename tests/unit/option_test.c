#include "lib/util/duration.h"
#include "lib/util/option.h"
#include "lib/util/strv.h"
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

static void assert_parsed(const char *letters, const char *line, const char *expected)
{
    static const struct option known[] = {
        {"timeout", required_argument, NULL, 'T'}, {"label", no_argument, NULL, 'l'}, {0}};
    struct strv words = {0};
    struct buf seen = {0};
    struct error err;
    int code;

    strv_split(&words, line, " ");
    optind = 0;
    while ((code = option_next((int)words.count, words.v, letters, known, &err)) != OPTION_END &&
           code != OPTION_BAD)
        buf_printf(&seen, "%c%s ", code == 1 ? '=' : code, optarg ? optarg : "");
    ck_assert_str_eq(code == OPTION_BAD ? err.text : buf_str(&seen), expected);
    buf_free(&seen);
    strv_free(&words);
}

START_TEST(long_options_match_exactly)
{
    assert_parsed("+ln:", "x --timeout=5 -ln3 --timeout --lab --label cmd --time",
                  "T5 l n3 T--lab l ");
    assert_parsed("-ln:", "x file -n --lab --label -- --lab", "=file n--lab l ");
    assert_parsed("+l", "x --time=5",
                  "no option '--time'; did you mean --timeout? There a bare number is seconds; "
                  "write 5m for minutes");
    assert_parsed("l", "x one -l two - --lab", "no option '--lab'; did you mean --label?");
    assert_parsed("l", "x --fast", "no option '--fast'");
    assert_parsed("l", "x -lq", "no option '-q'");
    assert_parsed("l", "x --label=1", "--label takes no value");
    assert_parsed("l", "x --timeout", "--timeout needs a value");
    assert_parsed("n:", "x -n", "-n needs a value");
}
END_TEST

SUITE(option)
{
    tcase_add_test(tc, times_have_one_grammar_and_do_not_wrap);
    tcase_add_test(tc, long_options_match_exactly);
}
