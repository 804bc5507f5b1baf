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

    /* A world is the ranks that start together: a step's own, or those of one spawn. Each has its
     * own helpers, and what reaches beyond one host's or one fence is a call. */
    QT_CALL = 50,        /* up; down for a FETCH. Answered by the REPLY with its id */
    QT_REPLY = 51,
    QT_OTHER_WORLD = 52, /* down, for PMIx: its map */
    QT_WORLD_GONE = 53,  /* down, for PMIx */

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
    unsigned universe;     /* how many ranks the job could hold; 0 for as many as these */
    unsigned hyper parent; /* the world that has spawned this one, or 0 */
    qt_words preput;       /* keys and values in turn, with which its key space starts */
};

const QT_EVERY_RANK = 0x7fffffff;
const QT_PROGRAMS_MAX = 1024;  /* in one spawn */
const QT_NAMES_MAX = 64;       /* in one call */
const QT_KEY_MAX = 1023;
const QT_VALUE_MAX = 4194304;  /* Open MPI names each process of a communicator in one */
const QT_CALL_DATA_MAX = 15728640;

struct qt_process {
    unsigned hyper world; /* the STEP of its map */
    unsigned rank;
};

struct qt_published {
    string key<QT_KEY_MAX>;
    opaque value<QT_VALUE_MAX>;
    bool is_binary; /* otherwise the value ends with a NUL */
    qt_process by;
};

struct qt_spawned {
    unsigned ranks;
    qt_words argv;
    qt_words variables;
    string cwd<65536>; /* empty, or from that of its parent's world if it is not absolute */
    string hosts<65536>; /* with commas, or empty */
};

enum qt_call_type {
    QT_CALL_SPAWN = 1,     /* PROGRAMS and PREPUT; the reply's NUMBER is the new world */
    QT_CALL_PUBLISH = 2,   /* NAMES, and ONCE if the first lookup is to remove them */
    QT_CALL_LOOKUP = 3,    /* the keys of NAMES, WAITS and TIMEOUT_S; the reply has those found */
    QT_CALL_UNPUBLISH = 4, /* the keys of NAMES, or none for all of the rank's */

    /* From each helper that serves one of MEMBERS, with the same PURPOSE. The reply has the DATA of
     * all, and a NUMBER that no other meeting of the step has. */
    QT_CALL_MEET = 5,

    QT_CALL_FETCH = 6,   /* the reply's DATA is what the one of MEMBERS has put */
    QT_CALL_UNSERVED = 7 /* PURPOSE says what a rank was refused, for the user */
};

struct qt_call {
    unsigned id;
    qt_call_type type;
    unsigned rank;
    qt_spawned programs<QT_PROGRAMS_MAX>;
    qt_words preput;
    qt_published names<QT_NAMES_MAX>;
    bool once;
    bool waits;
    unsigned timeout_s; /* 0 for none */
    qt_words purpose;
    qt_process members<QT_RANKS_MAX>;
    qt_words data;
};

enum qt_call_result {
    QT_CALL_DONE = 0,
    QT_CALL_FAILED = 1,
    QT_CALL_NOT_FOUND = 2,
    QT_CALL_EXISTS = 3,
    QT_CALL_NO_ROOM = 4,
    QT_CALL_TIMED_OUT = 5
};

struct qt_reply {
    unsigned id;
    qt_call_result result;
    unsigned hyper number;
    qt_published names<QT_NAMES_MAX>;
    qt_words data;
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
case QT_OTHER_WORLD:
    qt_map map;
case QT_WORLD_GONE:
    unsigned hyper world;
case QT_CALL:
    qt_call call;
case QT_REPLY:
    qt_reply reply;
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
