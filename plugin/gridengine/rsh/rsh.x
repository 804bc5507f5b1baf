/*
 * The rsh pair's messages, each a 4-byte big-endian length and then plain XDR.
 *
 * The pair serves every "qrsh COMMAND" of a cluster, whose hosts are upgraded one at a time. So
 * these bytes never change: an end ignores flags that it does not know, and sends a new type only
 * to an end that has shown that it knows it. Fields named ZERO and ONE hold just that.
 *
 *   command                                   daemon
 *   LAUNCH, or SIGNAL to cancel       ->
 *                                     <-      any TERMINAL and STARTED, or EXITED alone
 *   INPUT within credit, SIGNAL       <->     OUTPUT, CREDIT
 *   WINDOW, after TERMINAL            ->
 *   empty OUTPUT: its reader has left ->
 *                                     <-      EXITED
 *   DONE: nothing was lost            ->
 *
 * Output needs no credit, since the command stops reading when it has enough.
 */

%#include "lib/wire/proto.h" /* for qt_data */

const RSH_PROTOCOL = 1; /* in each end's credential; it does not follow QT_PROTOCOL */

enum rsh_msg_type {
    RSH_DONE = 15,
    RSH_LAUNCH = 30,
    RSH_STARTED = 31,
    RSH_INPUT = 32, /* empty for end of file */
    RSH_OUTPUT = 33,
    RSH_CREDIT = 34,
    RSH_SIGNAL = 35,
    RSH_EXITED = 36,
    RSH_TERMINAL = 100, /* the task has one; only if the launch had RSH_LAUNCH_KNOWS_TERMINALS */
    RSH_WINDOW = 101
};

const RSH_LAUNCH_SHELL = 1;
const RSH_LAUNCH_UNATTENDED = 256; /* losing the connection is no failure */
const RSH_LAUNCH_KNOWS_TERMINALS = 512;

const RSH_DATA_MAX = 131072; /* in one INPUT or OUTPUT */
const RSH_TERM_MAX = 255;
const RSH_MSG_MAX = 262144;

struct rsh_window {
    unsigned rows;
    unsigned columns;
};

struct rsh_launch {
    unsigned flags;
    unsigned zero_1;
    string term<RSH_TERM_MAX>; /* the caller's TERM, or empty */
    unsigned zero_2;
    rsh_window window;
    unsigned one;
    unsigned zero_3;
    bool wants_input;
    unsigned zero_4;
};

struct rsh_started {
    unsigned pid;
    unsigned credit; /* for input */
};

struct rsh_output {
    unsigned stream; /* 1 or 2 */
    qt_data data;
};

struct rsh_exited {
    unsigned status; /* as in a shell */
    unsigned zero[3];
};

union rsh_body switch (rsh_msg_type type) {
case RSH_LAUNCH:
    rsh_launch launch;
case RSH_STARTED:
    rsh_started started;
case RSH_INPUT:
    qt_data input;
case RSH_OUTPUT:
    rsh_output output;
case RSH_CREDIT:
    unsigned credit;
case RSH_SIGNAL:
    unsigned signal;
case RSH_EXITED:
    rsh_exited exited;
case RSH_WINDOW:
    rsh_window window;
case RSH_DONE:
case RSH_TERMINAL:
    void;
};

struct rsh_msg {
    unsigned zero[4];
    rsh_body body;
};
