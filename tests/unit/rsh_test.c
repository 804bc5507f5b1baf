#include <arpa/inet.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "plugin/gridengine/rsh/rsh_message.h"
#include "plugin/gridengine/rsh/sshd.h"
#include "tests/unit/unit.h"

/* As release 0.2.0 has them, after the length and four zeros. */
static const struct {
    rsh_body body;
    size_t count;
    uint32_t words[11];
} released[] = {
    {{RSH_LAUNCH, {.launch = {.flags = 257, .term = "", .one = 1, .wants_input = true}}},
     11,
     {30, 257, 0, 0, 0, 0, 0, 1, 0, 1, 0}},
    {{RSH_STARTED, {.started = {7, 9}}}, 3, {31, 7, 9}},
    {{RSH_INPUT, {.input = {1, "a"}}}, 3, {32, 1, 0x61000000}},
    {{RSH_OUTPUT, {.output = {2, {1, "a"}}}}, 4, {33, 2, 1, 0x61000000}},
    {{RSH_CREDIT, {.credit = 5}}, 2, {34, 5}},
    {{RSH_SIGNAL, {.signal = 2}}, 2, {35, 2}},
    {{RSH_EXITED, {.exited.status = 3}}, 5, {36, 3, 0, 0, 0}},
    {{.type = RSH_DONE}, 1, {15}},

    /* Those that came with terminals. */
    {{.type = RSH_TERMINAL}, 1, {100}},
    {{RSH_WINDOW, {.window = {24, 80}}}, 3, {101, 24, 80}},
};

START_TEST(the_pairs_bytes_are_those_that_older_hosts_send)
{
    uint32_t words[16] = {htonl(4 * (4 + (uint32_t)released[_i].count))};
    struct buf bytes = {0};
    rsh_msg msg;

    ck_assert_int_eq(RSH_PROTOCOL, 1); /* each end's credential has it, and the other compares */
    for (size_t i = 0; i < released[_i].count; i++)
        words[5 + i] = htonl(released[_i].words[i]);
    rsh_put(&bytes, released[_i].body);
    ck_assert_uint_eq(bytes.len, 4 * (5 + released[_i].count));
    ck_assert_mem_eq(bytes.data, words, bytes.len);
    ck_assert_int_eq(rsh_take(&bytes, &msg), WIRE_OK);
    rsh_free_msg(&msg);
    buf_free(&bytes);
}
END_TEST

/* A file at /dev/fd/FD. */
static void put_file(int fd, const char *text)
{
    ck_assert_int_eq(dup2(memfd_create("sshd", 0), fd), fd);
    ck_assert_int_eq(io_write_all(fd, text, strlen(text)), 0);
}

#define SSHD "/usr/sbin/sshd -i -f /dev/fd/100"
#define OTHER "/dev/fd/101"

static const struct {
    const char *command, *configuration, *other, *service, *denial;
} sites[] = {
    {"", "UsePAM yes\n", "", NULL, NULL},
    {"/usr/sbin/in.rshd -i", "UsePAM yes\n", "", NULL, NULL},
    {SSHD, "UsePAM yes\nUsePAM no\n", "", "sshd", NULL},
    {SSHD, "\tusepam = \"Yes\" # why\r\n", "", "sshd", NULL},
    {SSHD, "#UsePAM yes\n", "", NULL, NULL},
    {SSHD, "Include /absent/*.conf " OTHER "\nUsePAM yes", "UsePAM no\n", NULL, NULL},
    {SSHD, "Include /dev/fd/100\nUsePAM yes\nPAMServiceName grid\n", "", "grid", NULL},
    {SSHD " -o UsePAM=no", "UsePAM yes\n", "", NULL, NULL},
    {"/opt/sshd-sge -ief/dev/fd/100 -oUsePAM=yes", "", "", "sshd-sge", NULL},
    {"/usr/bin/perl " OTHER, "UsePAM yes\n",
     "#!/usr/bin/perl\n# sshd -i\nsystem '/usr/sbin/sshd', '-i', '-f', '/dev/fd/100';\n", "sshd",
     NULL},
    {OTHER, "UsePAM yes\n", "#!/bin/sh\nSSHD=/usr/sbin/sshd\nexec $SSHD -i \\\n -f /dev/fd/100\n",
     "sshd", NULL},
    {OTHER, "UsePAM yes\n", "#!/bin/sh\nexec /usr/sbin/sshd -i -f $FILE -o UsePAM=yes\n", "sshd",
     NULL},
    {SSHD, "DenyUsers bob a?-i*\n", "", NULL, "DenyUsers"},
    {SSHD, "DenyUsers al-ice@elsewhere\n", "", NULL, NULL},
    {SSHD, "AllowUsers root\n", "", NULL, "AllowUsers"},
    {SSHD, "AllowUsers root\nAllowUsers al-ice@10.0.0.0/8\n", "", NULL, NULL},
    {SSHD, "AllowUsers root\nMatch Address 10.*\nInclude " OTHER, "AllowUsers *\n", NULL, NULL},
    {SSHD, "Match User bob\nX11Forwarding no\nMatch all\nDenyGroups root\n", "", NULL,
     "DenyGroups"},
    {SSHD, "DenyUsers al-ice@*\n", "", NULL, "DenyUsers"},
    {SSHD, "DenyUsers al-ice@N1.*,!10.1.2.3\n", "", NULL, NULL},
    {SSHD, "AllowUsers al-ice@10.128.0.0/9,fe80::/10\n", "", NULL, "AllowUsers"},
    {SSHD, "DenyUsers al-ice\nMatch User bob\nDenyUsers bob\n", "", NULL, "DenyUsers"},
    {SSHD, "DenyUsers al-ice\nMatch Host n1.* Group root\nDenyUsers bob\n", "", NULL, NULL},
    {SSHD, "Match LocalPort 22\nDenyUsers al-ice\n", "", NULL, NULL},
    {SSHD, "AllowGroups \"domain root\" all\\ root\n", "", NULL, "AllowGroups"},
    {SSHD, "DenyGroups 'domain root'\n", "", NULL, NULL},
    {SSHD, "AllowGroups wheel\n", "", NULL, "AllowGroups"},
    {SSHD, "AllowGroups wheel ro*\n", "", NULL, NULL},
};

START_TEST(sshds_rules_are_found_where_sshd_finds_them)
{
    struct passwd user = {.pw_name = "al-ice", .pw_passwd = "*"};
    struct sshd_peer peer = {"10.1.2.3", "n1.example.org"};

    put_file(100, sites[_i].configuration);
    put_file(101, sites[_i].other);

    struct sshd_verdict verdict = sshd_consult(sites[_i].command, &user, &peer);
    ck_assert_pstr_eq(verdict.pam_service, sites[_i].service);
    if (sites[_i].denial)
        ck_assert_ptr_nonnull(strstr(verdict.denial ? verdict.denial : "", sites[_i].denial));
    else
        ck_assert_pstr_eq(verdict.denial, NULL);
}
END_TEST

SUITE(rsh)
{
    tcase_add_loop_test(tc, the_pairs_bytes_are_those_that_older_hosts_send, 0, COUNT_OF(released));
    tcase_add_loop_test(tc, sshds_rules_are_found_where_sshd_finds_them, 0, COUNT_OF(sites));
}
