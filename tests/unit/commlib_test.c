#include <string.h>

#include "plugin/gridengine/start/commlib.h"
#include "tests/unit/unit.h"

/* As Son of Grid Engine 8.1.9 sent them. */
#define CONNECTED                                                                                  \
    "<gmsh><dl>169</dl></gmsh><crm version=\"0.3\"><cs condition=\"connected\">ok</cs>"            \
    "<rdata host=\"n2\" comp=\"execd_handle\" id=\"1\"></rdata>"                                   \
    "<params>gdi_timeout=60:gdi_retries=0:cl_ping=false</params></crm>"
#define DENIED                                                                                     \
    "<gmsh><dl>222</dl></gmsh><crm version=\"0.3\"><cs condition=\"access denied\">"               \
    "server host resolves rdata host \"10.77.0.1\" as \"n1\"</cs>"                                 \
    "<rdata host=\"n1\" comp=\"execd_handle\" id=\"7\"></rdata>"                                   \
    "<params>gdi_timeout=60:gdi_retries=0:cl_ping=false</params></crm>"
#define ACK                                                                                        \
    "<gmsh><dl>97</dl></gmsh><mih version=\"0.1\"><mid>1</mid><dl>35</dl><df>am</df>"              \
    "<mat>nak</mat><tag>0</tag><rid>0</rid></mih><am version=\"0.1\"><mid>1</mid></am>"
#define ANSWER(id)                                                                                 \
    "<gmsh><dl>98</dl></gmsh><mih version=\"0.1\"><mid>2</mid><dl>13</dl><df>bin</df>"             \
    "<mat>nak</mat><tag>6</tag><rid>0</rid></mih>\0\0\0\0\20\2\0\0" id "\0"
#define CLOSED                                                                                     \
    "<gmsh><dl>99</dl></gmsh><mih version=\"0.1\"><mid>3</mid><dl>27</dl><df>ccrm</df>"            \
    "<mat>nak</mat><tag>0</tag><rid>0</rid></mih><ccrm version=\"0.1\"></ccrm>"

/* As Open Cluster Scheduler 9.1.4 sent it. The answers of 9.0.13 are those above. */
#define ANSWER_9_1                                                                                 \
    "<gmsh><dl>98</dl></gmsh><mih version=\"0.1\"><mid>2</mid><dl>44</dl><df>bin</df>"             \
    "<mat>nak</mat><tag>4</tag><rid>0</rid></mih>"                                                 \
    "\0\0\0\0\20\2\20\0d*ppd*pph~gpgphepph~gpgpheppd*\0001.n2\0"
#define BYTES(literal) literal, sizeof(literal) - 1

struct sample {
    const char *data;
    size_t len;
    int kind;
    const char *text;
};

static const struct sample answers[] = {
    {BYTES(CONNECTED), COMMLIB_CONNECTED, ""},
    {BYTES(DENIED), COMMLIB_DENIED, "server host resolves rdata host \"10.77.0.1\" as \"n1\""},
    {BYTES(ACK), COMMLIB_TAKEN, ""},
    {BYTES(ANSWER("1.n3")), COMMLIB_ACCEPTED, "1.n3"},
    {BYTES(ANSWER("none")), COMMLIB_REFUSED, "none"},
    {BYTES(ANSWER_9_1), COMMLIB_ACCEPTED, "1.n2"},
    {BYTES(CLOSED), COMMLIB_CLOSED, ""},
};

START_TEST(an_answer_is_decoded_only_once_it_is_whole)
{
    const struct sample *s = &answers[_i];
    struct commlib_message message;
    for (size_t len = 0; len < s->len; len++) {
        commlib_decode(s->data, len, &message);
        ck_assert_int_eq(message.kind, COMMLIB_INCOMPLETE);
    }
    commlib_decode(s->data, s->len, &message);
    ck_assert_int_eq(message.kind, s->kind);
    ck_assert_str_eq(message.text, s->text);
    ck_assert_uint_eq(message.size, s->len);
}
END_TEST

static const struct sample nonsense[] = {
    {BYTES("SSH-2.0-OpenSSH\r\n"), COMMLIB_MALFORMED, "a commlib header"},
    {BYTES("<gmsh><dl>4294967297"), COMMLIB_MALFORMED, "a commlib header"},
    {BYTES("<gmsh><dl>0000000000000000"), COMMLIB_MALFORMED, "a commlib header"},
    {BYTES("<gmsh><dl>-1</dl></gmsh>"), COMMLIB_MALFORMED, "a commlib header"},
    {BYTES("<gmsh><dl>0</dl></gmsh>"), COMMLIB_MALFORMED, "a crm or mih header"},
    {BYTES("<gmsh><dl>6</dl></gmsh><crm >"), COMMLIB_MALFORMED, "a connection status"},
    {BYTES("<gmsh><dl>18</dl></gmsh><mih <dl>99999999<"), COMMLIB_MALFORMED,
     "the length of a short message"},
    {BYTES(ANSWER("\33[2J")), COMMLIB_MALFORMED, "a task id"},
    {BYTES("<gmsh><dl>27</dl></gmsh><crm <cs condition=\"x\">\33a\nb"), COMMLIB_DENIED, "?a?b"},
};

START_TEST(nonsense_is_named_at_once)
{
    struct commlib_message message;
    commlib_decode(nonsense[_i].data, nonsense[_i].len, &message);
    ck_assert_int_eq(message.kind, nonsense[_i].kind);
    ck_assert_str_eq(message.text, nonsense[_i].text);
}
END_TEST

static const struct sample calls[] = {
    {BYTES("0:40103:/sge/utilbin/lx-amd64:/spool/a:b/1.1/1.n3:n3\0"), COMMLIB_CALL_READY,
     "/spool/a:b/1.1/1.n3"},
    {BYTES("0:40103:/sge/utilbin/lx-amd64:/spool/1.1/1.n3:n3"), COMMLIB_CALL_INCOMPLETE, ""},
    {BYTES("1:can't chdir to /x\n\0"), COMMLIB_CALL_FAILED, "can't chdir to /x"},
    {BYTES("<gmsh><dl>170</dl></gmsh>"), COMMLIB_CALL_BUILTIN, ""},
    {BYTES("0\0"), COMMLIB_CALL_OTHER, ""},
    {BYTES("137\0"), COMMLIB_CALL_OTHER, ""},
    {BYTES("0:65536:/u:/s:n3\0"), COMMLIB_CALL_OTHER, ""},
    {BYTES("0:0:/u:/s:n3\0"), COMMLIB_CALL_OTHER, ""},
};

START_TEST(a_call_back_is_decoded)
{
    struct commlib_call call;
    commlib_decode_call(calls[_i].data, calls[_i].len, &call);
    ck_assert_int_eq(call.kind, calls[_i].kind);
    ck_assert_str_eq(call.text, calls[_i].text);
    if (call.kind == COMMLIB_CALL_READY) {
        ck_assert_uint_eq(call.port, 40103);
        ck_assert_str_eq(call.host, "n3");
    }
}
END_TEST

START_TEST(an_endless_call_back_is_given_up)
{
    char data[COMMLIB_PATH_MAX];
    struct commlib_call call;
    memset(data, '0', sizeof data);
    commlib_decode_call(data, sizeof data, &call);
    ck_assert_int_eq(call.kind, COMMLIB_CALL_OTHER);
}
END_TEST

static void assert_holds(struct buf *out, const char *data, size_t len)
{
    ck_assert_uint_eq(out->len, len);
    ck_assert_mem_eq(out->data, data, len);
    buf_drop(out, len);
}

START_TEST(the_connect_header_is_that_of_qrsh)
{
    struct buf *out = &(struct buf){0};
    commlib_put_connect(out, "n2", "n3");
    assert_holds(out, BYTES("<gmsh><dl>175</dl></gmsh><cm version=\"0.4\"><df>bin</df>"
                            "<ct>message</ct><dst host=\"n3\" comp=\"execd\" id=\"1\"></dst>"
                            "<rdata host=\"n2\" comp=\"execd_handle\" id=\"0\"></rdata>"
                            "<port>0</port><ac>disabled</ac></cm>"));
    buf_free(out);
}
END_TEST

/* What qrsh sent, less the variables that describe the submission. */
START_TEST(the_task_request_is_that_of_qrsh)
{
    char *argv[] = {"/usr/bin/env", "A=b", NULL};
    struct commlib_packing packing = {GE_REQUEST_8_1, NULL};
    struct commlib_task task = {1, 1, 0x6b2e6f6a, "alice", "n2:59711", argv, NULL};
    struct buf *out = &(struct buf){0};
    commlib_put_task(out, packing, &task, 0);
    assert_holds(
        out, BYTES("<gmsh><dl>99</dl></gmsh><mih version=\"0.1\"><mid>1</mid><dl>224</dl>"
                   "<df>bin</df><mat>ack</mat><tag>6</tag><rid>0</rid></mih>"
                   "\0\0\0\0\20\2\0\0\0\0\0\1\0\0\0\1\0\0\0\10\0\0\n\276\0\0\0\3\0\0\n\277\0\0\0\3"
                   "\0\0\n\300\0\0\0\10\0\0\n\301\0\0\0\10\0\0\n\302\0\0\0\10\0\0\n\303\0\0\0\t"
                   "\0\0\n\304\0\0\0\t\0\0\n\305\0\0\0\3\0\0\0\10\0\0\0\0\1\0\0\0\1\0alice\0\0"
                   "\0\0\0\0\0\0\0\1\0\0\0\2environment\0\0\0\0\1\0\0\0\2\0\0\5x\0\1\7\10"
                   "\0\0\5y\0\1\0\10\0\0\0\2\0\0\0\2\0QRSH_PORT\0n2:59711\0\0\0\0\2\0\0\0\2\0"
                   "QRSH_COMMAND\0/usr/bin/env\377A=b\0k.oj"));
    commlib_put_task(out, packing, &task, 9000);
    ck_assert_uint_gt(out->len, 9000);
    buf_free(out);
}
END_TEST

#define FIELDS_9                                                                                   \
    "\0\0\21\306\0\0\0\3\0\0\21\307\0\0\0\3\0\0\21\310\0\0\0\10\0\0\21\311\0\0\0\10"               \
    "\0\0\21\312\0\0\0\10\0\0\21\313\0\0\0\t\0\0\21\314\0\0\0\t\0\0\21\315\0\0\0\r"
#define TIME_9 "\000\006\143\353\346\276\353\000"

/* The same from 9.0.13 and 9.1.4, with a round time and a shorter identity. */
START_TEST(so_are_the_requests_to_open_cluster_scheduler)
{
    char *argv[] = {"/usr/bin/env", "A=b", NULL};
    struct commlib_task task = {1, 1, 1798714700, "alice", "n1:50649", argv, NULL};
    struct buf *out = &(struct buf){0};
    commlib_put_task(out, (struct commlib_packing){GE_REQUEST_9_0, NULL}, &task, 0);
    assert_holds(out,
                 BYTES("<gmsh><dl>99</dl></gmsh><mih version=\"0.1\"><mid>1</mid><dl>209</dl>"
                       "<df>bin</df><mat>ack</mat><tag>6</tag><rid>0</rid></mih>"
                       "\0\0\0\0\20\2\0\0\0\0\0\1\0\0\0\1\0\0\0\10" FIELDS_9
                       "\0\0\0\1\0\0\0\1\0alice\0\0\0\0\0\0\0\0\0\1\0\0\0\2environment\0"
                       "\0\0\0\2\0\0\10f\0\1\7\10\0\0\10g\0\1\0\10\0\0\0\2QRSH_PORT\0n1:50649\0"
                       "\0\0\0\2QRSH_COMMAND\0/usr/bin/env\377A=b\0" TIME_9));
    commlib_put_task(out, (struct commlib_packing){GE_REQUEST_9_1, "d*"}, &task, 0);
    assert_holds(
        out, BYTES("<gmsh><dl>99</dl></gmsh><mih version=\"0.1\"><mid>1</mid><dl>225</dl>"
                   "<df>bin</df><mat>ack</mat><tag>4</tag><rid>0</rid></mih>"
                   "\0\0\0\0\20\2\20\0d*\0\0\0\0\1\0\0\0\t" FIELDS_9 "\0\0\21\316\0\0\0\10"
                   "\0\0\0\1\0\0\0\1\0alice\0\0\0\0\0\0\0\0\0\1environment\0"
                   "\0\0\0\2\0\0\10f\0\1\7\10\0\0\10g\0\1\0\10\0\0\0\1\0\0\0\2QRSH_PORT\0n1:50649\0"
                   "\0\0\0\1\0\0\0\2QRSH_COMMAND\0/usr/bin/env\377A=b\0\0\0\0\0" TIME_9 "\0"));
    buf_free(out);
}
END_TEST

START_TEST(an_identity_is_spelled_as_by_execd)
{
    struct buf plain = {0};
    struct buf *out = &(struct buf){0};
    commlib_put_identity(&plain, 0, 0, "root", "root");
    commlib_spell(out, buf_str(&plain));
    assert_holds(out, BYTES("d*ppd*pph~gpgphepph~gpgpheppd*"));
    buf_free(&plain);
    buf_free(out);
}
END_TEST

START_TEST(text_that_would_change_the_request_is_refused)
{
    ck_assert(commlib_name_valid("node-2_ib.example.org"));
    ck_assert(!commlib_name_valid(""));
    ck_assert(!commlib_name_valid("n3\" comp=\"x"));
    ck_assert(commlib_argv_valid((char *[]){"a b", "", NULL}));
    ck_assert(!commlib_argv_valid((char *[]){NULL}));
    ck_assert(!commlib_argv_valid((char *[]){"a", "b\377c", NULL}));
    ck_assert(!commlib_argv_valid((char *[]){"a\nb", NULL}));
}
END_TEST

START_TEST(a_denial_gives_execds_name_for_an_address)
{
    char name[COMMLIB_NAME_MAX];
    ck_assert(commlib_denial_name(answers[1].text, name));
    ck_assert_str_eq(name, "n1");
    ck_assert(!commlib_denial_name("resolves \"zz\" as \"(HOST_NOT_RESOLVABLE)\"", name));
    ck_assert(!commlib_denial_name("one \" only", name));
}
END_TEST

SUITE(commlib)
{
    tcase_add_loop_test(tc, an_answer_is_decoded_only_once_it_is_whole, 0, COUNT_OF(answers));
    tcase_add_loop_test(tc, nonsense_is_named_at_once, 0, COUNT_OF(nonsense));
    tcase_add_loop_test(tc, a_call_back_is_decoded, 0, COUNT_OF(calls));
    tcase_add_test(tc, an_endless_call_back_is_given_up);
    tcase_add_test(tc, the_connect_header_is_that_of_qrsh);
    tcase_add_test(tc, the_task_request_is_that_of_qrsh);
    tcase_add_test(tc, so_are_the_requests_to_open_cluster_scheduler);
    tcase_add_test(tc, an_identity_is_spelled_as_by_execd);
    tcase_add_test(tc, text_that_would_change_the_request_is_refused);
    tcase_add_test(tc, a_denial_gives_execds_name_for_an_address);
}
