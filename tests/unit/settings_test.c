#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/job/settings.h"
#include "lib/util/io.h"
#include "tests/unit/unit.h"

static int apply(struct settings *s, const char *text, const char *pe, struct strv *origins,
                 struct error *err)
{
    int fd = memfd_create("settings", 0);
    char path[32];

    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    ck_assert_int_eq(io_write_all(fd, text, strlen(text)), 0);
    settings_defaults(s);

    int result = settings_apply_file(s, path, pe, origins, err);
    close(fd);
    return result;
}

static const char *const spellings[] = {
    "launch = { timeout = \"1.5m\"; };\nlink = { fanout = 4; };\n",
    "\xef\xbb\xbflaunch = {\r\n\ttimeout = \"90s\";\r\n};\r\n\r\nlink = { fanout = 4; };\r\n",
    "# old line ends\rlaunch = { timeout = \"90s\"; };\rlink = { fanout = 4; };\r",
    "launch : { timeout : \"90 s\" }\nlink = { fanout = 4L }  # no last newline",
};

START_TEST(reads_a_file_however_it_was_saved)
{
    struct settings s;
    struct error err;

    ck_assert_msg(apply(&s, spellings[_i], NULL, NULL, &err) == 0, "%s", err.text);
    ck_assert_uint_eq(s.launch_timeout, 90000);
    ck_assert_uint_eq(s.link_fanout, 4);
    ck_assert_uint_eq(s.link_timeout, 300000);
}
END_TEST

static const struct {
    const char *text, *message;
} mistakes[] = {
    {"link = { fanuot = 4; };", ":2: unknown key link.fanuot; the nearest is link.fanout"},
    {"lnik = { timeout = \"9s\"; };", ":2: unknown key lnik.timeout; the nearest is link.timeout"},
    {"fanout = 4;", ":2: unknown key fanout; the nearest is link.fanout"},
    {"log = { fanout = 4; };", "the nearest is link.fanout"},
    {"link = {\ntimeout = 30; };", ":3: link.timeout: expected a string"},
    {"link = { timeout = \"30\"; };", ":2: link.timeout is \"30\": expected a duration"},
    {"link = { timeout = \"8d\"; };", "to 7d"},
    {"link = { fanout = \"4\"; };", ":2: link.fanout: expected a whole number"},
    {"link = { fanout = 1; };", "expected a number from 2 to 1024"},
    {"link = { fanout = -4; };", "expected a number from 2 to 1024"},
    {"link = { fanout = 4294967300; };", "expected a whole number"},
    {"link = { ports = \"80-90\"; };", "a range within"},
    {"link = { ports = \"5000-4000\"; };", "a range within"},
    {"link = { subnets = \"10.0.0.0/8, 10.1.0.0/33\"; };", "expected subnets"},
    {"link = { heartbeat = \"10s\"; };", "link.heartbeat must be shorter than link.silence"},
    {"log = { directory = \"logs\"; };", "expected an absolute path"},
    {"qsub = { site_rewrites = \"no\"; };", "expected true or false"},
    {"qsub = { check = \"no\"; };", "expected one of \"refuse\", \"warn\", \"off\""},
    {"link.fanout = 4;", ":2: syntax error at 'link.fanout = 4;'; expected GROUP = {"},
    {"launch = { ahead = true; };", ":2: duplicate setting name"},
    {"link = { timeout = \"9s;\n};", ":3: syntax error at the end"},
    {"link = { fanout = 4;\n", ":2: syntax error at the end"},
    {"/* never closed\nlink = { fanout = 4; };", ":2: a comment or a string is not closed"},
    {"  @include \"/\"", ":2: @include is not supported"},
    {"overrides = { mpi = 1; };", ":2: expected overrides = ("},
    {"overrides = ( 4 );", ":2: expected overrides = ("},
    {"overrides = ( { pe = \"other\";\nlink = { fan = 4; }; } );", ":3: unknown key link.fan;"},
};

START_TEST(names_a_mistake_and_applies_nothing_of_the_file)
{
    char *text = xasprintf("launch = { timeout = \"9s\"; };\n%s", mistakes[_i].text);
    struct settings s;
    struct error err;

    ck_assert_int_eq(apply(&s, text, "mpi", NULL, &err), -1);
    ck_assert_msg(strstr(err.text, mistakes[_i].message), "%s", err.text);
    ck_assert_uint_eq(s.launch_timeout, 120000);
    free(text);
}
END_TEST

START_TEST(overrides_apply_to_their_pe_wherever_they_stand)
{
    static const char text[] = "overrides = (\n"
                               "  { pe = \"mpi*\"; link = { fanout = 8; }; },\n"
                               "  { pe = \"mpi.64\"; link = { fanout = 64; }; } );\n"
                               "link = { fanout = 4; };\n";
    static const struct {
        const char *pe;
        unsigned fanout;
        const char *line;
    } cases[] = {{NULL, 4, ":4"}, {"smp", 4, ":4"}, {"mpi", 8, ":2"}, {"mpi.64", 64, ":3"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings s;
        struct strv origins = {0};
        struct error err;

        ck_assert_int_eq(apply(&s, text, cases[i].pe, &origins, &err), 0);
        ck_assert_uint_eq(s.link_fanout, cases[i].fanout);
        ck_assert_uint_eq(origins.count, 1);
        ck_assert_str_eq(strrchr(strv_get(origins.v, "link.fanout"), ':'), cases[i].line);
        strv_free(&origins);
    }
}
END_TEST

START_TEST(export_and_import_keep_every_value)
{
    static const char text[] =
        "launch = { retry_min = \"1250ms\"; starter = \"qrsh\"; ahead = false; };\n"
        "link = { ports = \"4000-4009\"; subnets = \"10.1.0.0/16 fd00::/8\"; };\n"
        "log = { directory = \"~/my logs\"; };";
    struct settings sent;
    struct settings received;
    struct strv words = {0};
    struct error err;

    ck_assert_int_eq(apply(&sent, text, NULL, NULL, &err), 0);
    settings_export(&sent, &words);
    strv_add(&words, "later.key=1");
    settings_defaults(&received);
    settings_import(&received, words.v);
    ck_assert_uint_eq(received.launch_retry_min, 1250);
    ck_assert_uint_eq(received.launch_starter, STARTER_QRSH);
    ck_assert(!received.launch_ahead);
    ck_assert_uint_eq(received.link_ports.high, 4009);
    ck_assert_str_eq(received.link_subnets, "10.1.0.0/16 fd00::/8");
    ck_assert_str_eq(received.log_directory, "~/my logs");
    strv_free(&words);
}
END_TEST

SUITE(settings)
{
    tcase_add_loop_test(tc, reads_a_file_however_it_was_saved, 0, COUNT_OF(spellings));
    tcase_add_loop_test(tc, names_a_mistake_and_applies_nothing_of_the_file, 0, COUNT_OF(mistakes));
    tcase_add_test(tc, overrides_apply_to_their_pe_wherever_they_stand);
    tcase_add_test(tc, export_and_import_keep_every_value);
}
