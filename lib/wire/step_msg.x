/*
 * Step messages: between qtether run and its helpers, as records (see proto.x) on a helper's stdin
 * (down) and stdout (up). A helper exits at the end of its input, once it has nothing left to write.
 */

%#include "lib/wire/proto.h"

const QT_EVERY_NODE = 0;

enum qt_step_msg_type {
    /* What a request of an unknown type is read as. The helper sends it back. */
    QT_UNKNOWN_STEP_MSG = 999,

    QT_BRANCHES = 1, /* down, first: the helpers below, to start and pass step messages to */
    QT_TROUBLE = 2,  /* up: the helper has failed */

    /* The MPI server. In a fence, each host sends any FENCE_DATA and then FENCE. When all have,
     * each gets the data of all, and then FENCE. */
    QT_MAP = 10,    /* down, first */
    QT_JOINED = 11, /* up: this rank has reached its first barrier */
    QT_FENCE_DATA = 12,
    QT_FENCE = 13,
    QT_ABORT = 14,      /* up */
    QT_RANK_ENDED = 15, /* down; answered by VERDICT, after any ABORT from that rank */
    QT_VERDICT = 16,

    /* The stage, which prepares a host before the ranks start. */
    QT_FIND_PROGRAM = 20, /* down, first: fail unless it can be run */
    QT_RANK_FILES = 21,   /* down: create them, or make them empty */
    QT_COPY = 22,         /* down: begin a program of this name in a private directory */
    QT_COPY_DATA = 23,    /* down */
    QT_STAGE = 24,        /* down, last; answered by STAGED unless there was TROUBLE */
    QT_STAGED = 25,       /* up: the private directory, or empty */

    /* A rank on a terminal. Both go down, and WINDOW is first. */
    QT_WINDOW = 30,
    QT_KEYS = 31,

    /* The ranks' output files. */
    QT_FILE_BEHIND = 40,    /* up: this rank cannot write, since a file is slow ... */
    QT_FILE_CAUGHT_UP = 41, /* ... and now can */
    QT_FILE_FAILED = 42,    /* up: some of this rank's output is not in its file */
    QT_RANKS_OVER = 43,     /* down: wait for no more output; FILE_BEHIND names each slow FIFO */
    QT_FILES_WRITTEN = 44   /* up, last: all are closed, with the output of so many ranks */
};

struct qt_member {
    unsigned node;
    unsigned parent;
    qt_name host;
};

struct qt_branches {
    qt_text helper;
    unsigned hyper step;
    unsigned mpi; /* which of the step's interfaces it can serve */
    qt_member members<QT_NODES_MAX>;
};

struct qt_map {
    unsigned hyper step;
    qt_member hosts<QT_NODES_MAX>;
    unsigned host_of_rank<QT_RANKS_MAX>;
    unsigned program_sizes<QT_RANKS_MAX>;
};

struct qt_abort {
    unsigned rank;
    int code;
};

enum qt_mpi_state {
    QT_MPI_ABSENT = 0,
    QT_MPI_JOINED = 1,
    QT_MPI_FINALIZED = 2
};

struct qt_verdict {
    unsigned rank;
    qt_mpi_state state;
};

struct qt_find_program {
    string name<65536>;
    string search_path<131072>;
    string cwd<65536>;
};

struct qt_rank_files {
    unsigned rank;
    string output<65536>; /* absolute, or empty for none */
    string error<65536>;
    qt_name label;
    unsigned window;            /* so much of its output may wait for a file */
    unsigned hyper *size_limit; /* the caller's ulimit -f, in bytes */
};

struct qt_file_news {
    unsigned rank;
    qt_report *report; /* with FILE_FAILED */
    bool for_reader;   /* with FILE_BEHIND: the file is a FIFO */
};

struct qt_window {
    unsigned rows;
    unsigned columns;
};

union qt_step_content switch (qt_step_msg_type type) {
case QT_UNKNOWN_STEP_MSG:
    unsigned unknown;
case QT_BRANCHES:
    qt_branches branches;
case QT_TROUBLE:
    qt_report report;
case QT_MAP:
    qt_map map;
case QT_JOINED:
case QT_RANK_ENDED:
    unsigned rank;
case QT_FENCE_DATA:
case QT_COPY_DATA:
case QT_KEYS:
    qt_data data;
case QT_ABORT:
    qt_abort abort;
case QT_VERDICT:
    qt_verdict verdict;
case QT_FIND_PROGRAM:
    qt_find_program find;
case QT_RANK_FILES:
    qt_rank_files files;
case QT_FILE_BEHIND:
case QT_FILE_CAUGHT_UP:
case QT_FILE_FAILED:
    qt_file_news news;
case QT_FILES_WRITTEN:
    unsigned ranks;
case QT_COPY:
case QT_STAGED:
    string path<65536>;
case QT_WINDOW:
    qt_window window;
case QT_FENCE:
case QT_STAGE:
case QT_RANKS_OVER:
    void;
};

struct qt_step_msg {
    unsigned node; /* the helper that it is for, or from */
    qt_step_content content;
};

%#define CONTENT(step_msg) ((step_msg)->content.qt_step_content_u)
