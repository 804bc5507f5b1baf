#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "node/agent/handover.h"
#include "step/pmi/mapping.h"
#include "step/pmi/pmi_host.h"
#include "tests/unit/unit.h"

#define SPACE "kvsname=qtether.000000000000002a"

/* Ranks 0 and 2 are on the first host, and rank 1 on the second. Rank 2 runs a second program. */
static unsigned host_of_rank[] = {0, 1, 0};
static unsigned program_sizes[] = {2, 1};
static const qt_map map = {.step = 42,
                           .host_of_rank = {3, host_of_rank},
                           .program_sizes = {2, program_sizes},
                           .universe = 8,
                           .preput = {7, "up\0low"}};

static struct pmi_host *hosts[2];
static struct buf said, gathered;
static struct error err;

static void reply(void *arg, unsigned rank, const char *line, size_t len)
{
    buf_printf(arg, "%u: %.*s", rank, (int)len, line);
}

static void changed(void *arg, unsigned rank, qt_mpi_state state)
{
    buf_printf(arg, "%u %s\n", rank, state == QT_MPI_JOINED ? "joined" : "finalized");
}

static void fence(void *arg, const char *data, size_t len)
{
    buf_printf(arg, "fence\n");
    buf_add(&gathered, data, len);
}

static void abort_step(void *arg, unsigned rank, int code)
{
    buf_printf(arg, "%u aborts with %d\n", rank, code);
}

static void add_words(struct buf *out, const qt_words *words)
{
    for (u_int i = 0; i < words->qt_words_len; i++)
        buf_add(out, words->qt_words_val[i] ? &words->qt_words_val[i] : "|", 1);
}

static void call(void *arg, const qt_call *c)
{
    buf_printf(arg, "%u calls %d ", c->rank, (int)c->type);
    if (c->names.names_len)
        buf_printf(arg, "%s=%s", c->names.names_val->key, c->names.names_val->value.value_val);
    for (u_int i = 0; i < c->programs.programs_len; i++) {
        const qt_spawned *program = &c->programs.programs_val[i];

        buf_printf(arg, "%u in '%s' on '%s' ", program->ranks, program->cwd, program->hosts);
        add_words(arg, &program->argv);
    }
    add_words(arg, &c->preput);
    add_words(arg, &c->purpose);
}

/* What follows when RANK sends TEXT a byte at a time. */
static const char *ask(unsigned rank, const char *text)
{
    said.len = 0;
    for (; *text; text++)
        if (pmi_host_receive(hosts[host_of_rank[rank]], rank, text, 1, &err) < 0)
            return err.text;
    return buf_str(&said);
}

/* The same for a request of PMI-2. */
static const char *ask2(unsigned rank, const char *fields)
{
    char text[512];

    snprintf(text, sizeof text, "%-6zu%s", strlen(fields), fields);
    return ask(rank, text);
}

static const char *answer(unsigned rank, qt_reply given)
{
    said.len = 0;
    pmi_host_answer(hosts[host_of_rank[rank]], rank, &given);
    return buf_str(&said);
}

static void set_up(void)
{
    static const struct pmi_host_ops ops = {reply, changed, fence, abort_step, call};

    for (unsigned host = 0; host < 2; host++)
        hosts[host] = pmi_host_create(&map, host, &ops, &said);
    for (unsigned rank = 0; rank < 3; rank++)
        ck_assert(strstr(ask(rank, "cmd=init pmi_version=1 pmi_subversion=1\n"), "rc=0"));
}

static void tear_down(void)
{
    pmi_host_destroy(hosts[0]);
    pmi_host_destroy(hosts[1]);
    buf_free(&said);
    buf_free(&gathered);
}

START_TEST(a_value_reaches_other_hosts_at_the_barrier)
{
    ck_assert(strstr(ask(1, "cmd=put " SPACE " key=k value=a b=c \n"), "rc=0"));
    ck_assert(strstr(ask(0, "cmd=get " SPACE " key=k\n"), "rc=-1"));
    ck_assert_str_eq(ask(0, "cmd=barrier_in\n"), "0 joined\n");
    ck_assert_str_eq(ask(1, "cmd=barrier_in\n"), "1 joined\nfence\n");
    ck_assert_str_eq(ask(2, "cmd=barrier_in\n"), "2 joined\nfence\n");
    said.len = 0;
    pmi_host_release(hosts[0], gathered.data, gathered.len);
    ck_assert_str_eq(buf_str(&said), "0: cmd=barrier_out rc=0\n2: cmd=barrier_out rc=0\n");
    ck_assert_str_eq(ask(0, " key=k\tcmd=get  " SPACE " more=1\r\n"),
                     "0: cmd=get_result rc=0 msg=success value=a b=c\n");
    ck_assert_str_eq(ask(0, "cmd=finalize\n"), "0 finalized\n0: cmd=finalize_ack rc=0\n");
}
END_TEST

static const struct {
    const char *request, *outcome;
} exchanges[] = {
    {"cmd=get_appnum\n", "2: cmd=appnum rc=0 appnum=1\n"},
    {"cmd=get_universe_size\n", "2: cmd=universe_size rc=0 size=8\n"},
    {"cmd=get_my_kvsname\n", "2: cmd=my_kvsname rc=0 " SPACE "\n"},
    {"cmd=get " SPACE " key=PMI_process_mapping\n",
     "2: cmd=get_result rc=0 msg=success value=(vector,(0,2,1),(0,1,1))\n"},
    {"cmd=put kvsname=other key=k value=v\n", "2: cmd=put_result rc=-1 msg=invalid_argument\n"},
    {"cmd=abort exitcode=9\n", "2 aborts with 9\n"},
    {"cmd=get " SPACE " key=up\n", "2: cmd=get_result rc=0 msg=success value=low\n"},
    {"cmd=publish_name service=s port=p\n", "2 calls 2 s=p"},
    {"cmd=lookup_name\n", "2: cmd=lookup_result rc=-1 msg=invalid_argument\n"},
    {"cmd=lookup_name service=s\ncmd=finalize\n",
     "'finalize' came before the last request was answered"},
    {"mcmd=spawn\nnprocs=2\nexecname=a\ntotspawns=2\nspawnssofar=1\narg1=b c=d \nargcnt=1\n"
     "preput_key_0=k\npreput_val_0=v\ninfo_key_0=wdir\ninfo_val_0=/w\nendcmd\n"
     "mcmd=spawn\nnprocs=1\nexecname=e\nspawnssofar=2\ninfo_key_0=host\ninfo_val_0=h\nendcmd\n",
     "2 calls 1 2 in '/w' on '' a|b c=d |1 in '' on 'h' e|k|v|"},
    {"cmd=init pmi_version=3 pmi_subversion=0\n",
     "2: cmd=response_to_init rc=-1 pmi_version=1 pmi_subversion=1\n"},
    {"cmd=dance\n", "'cmd=dance' is not a PMI-1 request"},
    {"cmd=barrier_in\ncmd=barrier_in\n", "'barrier_in' came during a barrier"},
    {"cmd=finalize\ncmd=get_appnum\n", "'get_appnum' came before 'init'"},
};

START_TEST(each_request_gets_its_answer)
{
    ck_assert_str_eq(ask(2, exchanges[_i].request), exchanges[_i].outcome);
}
END_TEST

START_TEST(the_answer_to_a_call_reaches_its_rank)
{
    qt_published found = {.key = "s", .value = {2, "p"}};

    ask(2, "cmd=lookup_name service=s\n");
    ck_assert_str_eq(answer(2, (qt_reply){.names = {1, &found}}),
                     "2: cmd=lookup_result rc=0 msg=success port=p\n");
    ask(2, "cmd=unpublish_name service=s\n");
    ck_assert_str_eq(answer(2, (qt_reply){.result = QT_CALL_NOT_FOUND}),
                     "2: cmd=unpublish_result rc=-1 msg=service_not_found\n");
}
END_TEST

static void begin_pmi2(unsigned rank)
{
    ck_assert(strstr(ask(rank, "cmd=init pmi_version=2 pmi_subversion=0\n"), "rc=0 pmi_version=2"));
}

static const struct {
    const char *request, *outcome;
} exchanges2[] = {
    {"cmd=info-getjobattr;thrid=7;key=universeSize;",
     "2:     61cmd=info-getjobattr-response;thrid=7;found=TRUE;value=8;rc=0;"},
    {"cmd=kvs-get;jobid=other;key=up;", "2:     38cmd=kvs-get-response;found=FALSE;rc=0;"},
    {"cmd=name-publish;name=a;;b;port=;;;", "2 calls 2 a;b=;"},
    {"cmd=spawn;ncmds=1;ppkey0=k;ppval0=v;subcmd=a;maxprocs=3;argc=1;argv0=b;infokeycount=1;"
     "infokey0=wdir;infoval0=w;",
     "2 calls 1 3 in 'w' on '' a|b|k|v|"},
    {"cmd=spawn;argv0=b;", "2:     49cmd=spawn-response;rc=-1;errmsg=invalid_argument;"},
    {"cmd=job-connect;jobid=j;", "2 calls 7 PMI-2's 'job-connect'"},
    {"cmd=abort;isworld=TRUE;msg=m;", "2 aborts with 1\n"},
    {"cmd=dance;", "'cmd=dance' is not a PMI-2 request"},
    {"cmd=finalize", "a PMI-2 request is not well formed"},
};

START_TEST(each_request_of_pmi2_gets_its_answer)
{
    begin_pmi2(2);
    ck_assert_str_eq(ask2(2, exchanges2[_i].request), exchanges2[_i].outcome);
}
END_TEST

START_TEST(a_rank_waits_for_an_attribute_of_its_host)
{
    begin_pmi2(0);
    begin_pmi2(2);
    ck_assert_str_eq(ask2(2, "cmd=info-getnodeattr;thrid=9;key=k;wait=TRUE;"), "");
    ck_assert(strstr(ask2(0, "cmd=info-putnodeattr;key=k;value=a;;b;"),
                     "2:     65cmd=info-getnodeattr-response;thrid=9;found=TRUE;value=a;;b;rc=0;"));
    ck_assert_str_eq(ask(0, "999999"),
                     "a PMI-2 request must start with a length of at most 262144");
}
END_TEST

START_TEST(a_line_without_end_is_refused)
{
    char *line = xasprintf("%*s", PMI1_LINE_MAX + 1, "x");

    ck_assert_str_eq(ask(0, line), "a request is longer than 4096 bytes");
    free(line);
}
END_TEST

START_TEST(a_long_mapping_is_cut_to_its_period_or_left_out)
{
    unsigned size = 1000 * 128;
    unsigned *hosts_of = xcalloc(size, sizeof *hosts_of);
    struct buf text = {0};

    for (unsigned rank = 0; rank < size; rank++)
        hosts_of[rank] = rank / 128;
    ck_assert(mapping_format(hosts_of, size, &text));
    ck_assert_str_eq(buf_str(&text), "(vector,(0,1000,128))");
    for (unsigned rank = 0; rank < size; rank++)
        hosts_of[rank] = rank % 1000;
    ck_assert(mapping_format(hosts_of, size - 7, &text));
    ck_assert_str_eq(buf_str(&text), "(vector,(0,1000,1))");
    hosts_of[size - 1] = 0;
    ck_assert(!mapping_format(hosts_of, size, &text));
    buf_free(&text);
    free(hosts_of);
}
END_TEST

START_TEST(more_sockets_than_one_message_holds_are_handed_over)
{
    struct handed_fd given[300];
    struct handed_fd taken[HANDOVER_BATCH];
    int way[2];
    int ends[2];
    char byte;

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    for (unsigned i = 0; i < COUNT_OF(given); i++)
        given[i] = (struct handed_fd){HANDED_PMI, i * 2, ends[0]};
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, way), 0);
    ck_assert_int_eq(handover_send(way[0], given, COUNT_OF(given)), HANDOVER_BATCH);
    ck_assert_int_eq(handover_send(way[0], given + HANDOVER_BATCH, 50), 50);
    ck_assert_int_eq(handover_receive(way[1], taken), HANDOVER_BATCH);
    ck_assert(handover_receive(way[1], taken) == 50 && taken[49].rank == 598);
    ck_assert(write(taken[49].fd, "x", 1) == 1 && read(ends[1], &byte, 1) == 1);
    ck_assert_int_eq(handover_receive(way[1], taken), -1);
}
END_TEST

SUITE(pmi)
{
    tcase_add_checked_fixture(tc, set_up, tear_down);
    tcase_add_test(tc, a_value_reaches_other_hosts_at_the_barrier);
    tcase_add_loop_test(tc, each_request_gets_its_answer, 0, COUNT_OF(exchanges));
    tcase_add_test(tc, the_answer_to_a_call_reaches_its_rank);
    tcase_add_loop_test(tc, each_request_of_pmi2_gets_its_answer, 0, COUNT_OF(exchanges2));
    tcase_add_test(tc, a_rank_waits_for_an_attribute_of_its_host);
    tcase_add_test(tc, a_line_without_end_is_refused);
    tcase_add_test(tc, a_long_mapping_is_cut_to_its_period_or_left_out);
    tcase_add_test(tc, more_sockets_than_one_message_holds_are_handed_over);
}
