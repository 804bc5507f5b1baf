#include <string.h>

#include "shim/call_parse.h"
#include "tests/unit/unit.h"

#define REAL "the real command"

/* Words are parted by '|', and the first is the program. */
static const struct {
    const char *line, *meaning;
} calls[] = {
    /* Open MPI, MPICH and Julia. */
    {"qrsh|-inherit|-nostdin|-V|-verbose|n2|A=1 ; orted|-mca|x", "n2 -n -V: A=1 ; orted|-mca|x"},
    {"qrsh|-inherit|-V|n2|\"/bin/proxy\"|--port|1", "n2 -V: \"/bin/proxy\"|--port|1"},
    {"qrsh|-V|-N|julia|-now|n|julia|--worker", REAL},
    {"qrsh|n2|true", REAL},
    {"qrsh|-cwd|-noshell|-inherit|n2|ls|-V", "n2 noshell in .: ls|-V"},
    {"qrsh|-inherit|-wd|/a b|-pty|no|n2|pwd", "n2 in /a b: pwd"},
    {"qrsh|-inherit|-v|A=1,B,,C=x y,D=|-v|E=a=b|n2|env", "n2 A=1 B C=x y D= E=a=b: env"},
    {"qrsh|-inherit|n2|-V|true", "n2: -V|true"},
    {"qrsh|-inherit|-v|C='x,y'|n2|env", REAL},
    {"qrsh|-inherit|-v|=1|n2|env", REAL},
    {"qrsh|-inherit|-pty|y|n2|top", REAL},
    {"qrsh|-inherit|-help", REAL},
    {"qrsh|-inherit|n2", REAL},
    {"qrsh|-inherit|-wd", REAL},
    {"qrsh", REAL},

    /* Open MPI, Intel MPI, charmrun, GNU parallel and pdsh. */
    {"ssh|-x|n2|orted|-l", "n2: orted|-l"},
    {"ssh|-q|-x|n2|proxy", "n2: proxy"},
    {"ssh|n2|-l|me|-o|PasswordAuthentication=no|-o|B=no|/bin/bash -f", "n2 as me: /bin/bash -f"},
    {"ssh|n2|--|-odd|-n", "n2: -odd|-n"},
    {"ssh|--|n2|-n", "n2: -n"},
    {"ssh|-2|-a|-x|-l|me|-oConnectTimeout=10|n2|date", "n2 as me: date"},
    {"ssh|-nqlme|-p22|-i|key|me@n2|date", "n2 as me -n: date"},
    {"ssh|-o|user me|-oForwardX11=no|-oStdinNull=yes|n2|date", "n2 as me -n: date"},
    {"ssh|-t|n2|date", "n2 -t: date"},
    {"ssh|-t|-T|n2|date", "n2: date"},

    {"ssh|-tt|n2|top", "n2 -tt: top"},
    {"ssh|-oRequestTTY=force|-oRequestTTY=no|n2", "n2 -tt"},
    {"ssh|-T|-oRequestTTY=force|n2", "n2"},
    {"ssh|n2|-f|sleep|9", "n2 -f: sleep|9"},
    {"ssh|n2", "n2"},

    /* sftp, scp, R parallelly and other forwards. */
    {"ssh|-oForwardX11 no|-oClearAllForwardings yes|-L1:a:2|-s|--|n2|sftp", "n2 -s: sftp"},
    {"ssh|-x|-oPermitLocalCommand=no|-oRemoteCommand=none|-oRequestTTY=no|--|n2|scp -t .",
     "n2: scp -t ."},
    {"ssh|-R|11000:localhost:11000|-l|me|n2|Rscript",
     "n2 as me (R localhost 11000 localhost 11000): Rscript"},
    {"ssh|-fNL|[::1]:1:[::1]:2|-L[::1]:1:[::1]:2|n2", "n2 -f -N (L ::1 1 ::1 2)"},
    {"ssh|-oRemoteForward 127.0.0.1:0 a:2|-oSessionType=none|n2", "n2 -N (R 127.0.0.1 0 a 2)"},
    {"ssh|-L|0:a:2|n2", REAL},
    {"ssh|-L|65536:a:2|n2", REAL},
    {"ssh|-L|:1:a:2|n2", REAL},
    {"ssh|-R|*:1:a:2|n2", REAL},
    {"ssh|-R|0.0.0.0:1:a:2|n2", REAL},
    {"ssh|-gL|1:a:2|n2", REAL},
    {"ssh|-L|1:a:2|-oGatewayPorts=yes|n2", REAL},
    {"ssh|-L|1:/run/socket|n2", REAL},
    {"ssh|-L|1:[a:2|n2", REAL},
    {"ssh|-R|1080|n2", REAL},
    {"ssh|-D|1080|n2", REAL},
    {"ssh|-W|a:2|n2", REAL},

    /* git. */
    {"ssh|-o|SendEnv=GIT_PROTOCOL|n2|git-upload-pack x", "n2: git-upload-pack x"},
    {"ssh|-o|SetEnv A=1 B=\"x y\"|-oSetEnv=C=2|n2|env", "n2 A=1 B=x y: env"},

    /* Calls that need ssh itself. */
    {"ssh|-o|SendEnv=-LANG|n2|env", REAL},
    {"ssh|-o|SetEnv=A|n2|env", REAL},
    {"ssh|-o|SetEnv=A='x y'|n2|env", REAL},
    {"ssh|-G|n2", REAL},
    {"ssh|-s|n2|netconf", REAL},
    {"ssh|-f|n2", REAL},
    {"ssh|-fN|-oControlMaster=yes|n2", REAL},
    {"ssh|-p|2222|n2|date", REAL},
    {"ssh|-oPort=2222|n2|date", REAL},
    {"ssh|-oproxyjump=gate|n2|date", REAL},
    {"ssh|-F|other|n2|date", REAL},
    {"ssh|-l|me|you@n2|date", REAL},
    {"ssh|me@|date", REAL},
    {"ssh|n2|-l", REAL},

    {"rsh|n2|-n|-l|me|date", "n2 as me -n: date"},
    {"rsh|-n|n2|date", "n2 -n: date"},
    {"rsh|-k|REALM|n2|date", REAL},
    {"rsh|n2", REAL},
};

static void describe(const struct call *call, struct buf *out)
{
    const struct ssh_wishes *w = &call->ssh;

    buf_printf(out, "%s", call->host);
    if (call->user)
        buf_printf(out, " as %s", call->user);
    buf_printf(out, "%s%s%s%s", call->no_input ? " -n" : "", call->export_all ? " -V" : "",
               w->terminal == TERMINAL_YES     ? " -t"
               : w->terminal == TERMINAL_FORCE ? " -tt"
                                               : "",
               call->no_shell ? " noshell" : "");
    buf_printf(out, "%s%s%s", w->detaches ? " -f" : "", w->no_session ? " -N" : "",
               w->subsystem ? " -s" : "");
    for (size_t i = 0; i < w->forwards.count; i++)
        buf_printf(out, " (%s)", w->forwards.v[i]);
    if (call->directory)
        buf_printf(out, " in %s", call->directory);
    for (size_t i = 0; i < call->variables.count; i++)
        buf_printf(out, " %s", call->variables.v[i]);
    for (char *const *word = call->words; *word; word++)
        buf_printf(out, "%s%s", word == call->words ? ": " : "|", *word);
}

START_TEST(a_call_is_a_launch_or_is_left_to_the_real_command)
{
    struct strv words = {0};
    struct buf meaning = {0};
    struct call call;

    strv_split(&words, calls[_i].line, "|");
    if (!strcmp(words.v[0], "qrsh"))
        call_parse_qrsh(words.v + 1, &call);
    else if (!strcmp(words.v[0], "ssh"))
        call_parse_ssh(words.v + 1, &call);
    else
        call_parse_rsh(words.v + 1, &call);
    call.is_launch = call.is_launch && !ssh_wishes_conclude(&call.ssh, call.words);
    if (call.is_launch)
        describe(&call, &meaning);
    ck_assert_str_eq(call.is_launch ? buf_str(&meaning) : REAL, calls[_i].meaning);
    call_free(&call);
    buf_free(&meaning);
    strv_free(&words);
}
END_TEST

SUITE(shim_call)
{
    tcase_add_loop_test(tc, a_call_is_a_launch_or_is_left_to_the_real_command, 0, COUNT_OF(calls));
}
