/*
 * Farm messages: between qtether farm, the gateway of each job that works for it, and the worker on
 * each of that job's hosts. They are records as in proto.x: inside a channel between farm and gateway,
 * and on a worker's stdin (down) and stdout (up). A worker ends its tasks and exits at the end of
 * its input.
 *
 * The farm sends BRIEF and gets WORKERS. A host takes tasks from its READY on. Each RUN is answered
 * by any PRINTED and then RESULT, or by RETURNED, unless DOWN comes first.
 *
 * A RUN with a placement starts at once: the farm has counted its slots. The gateway first takes
 * them from the job's leader, and gives them back when it has seen the answer.
 */

%#include "lib/wire/proto.h"

%/* Of the files in the directory that a farm may share with its blocks. The farm's fingerprint names
% * one that shows the directory to be shared, and a block's fingerprint is the name and the text of
% * one that vouches for it. */
%#define BLOCK_FILE_SUFFIX ".qtblock"

const QT_GATEWAY = 0;
const QT_GRANT_WAIT_MS = 500; /* for the leader, after which a placed task is returned as taken */
const QT_COMMAND_MAX = 6291456; /* what the kernel allows for all arguments */

enum qt_farm_msg_type {
    /* What a request of an unknown type is read as. The gateway or worker sends it back. */
    QT_UNKNOWN_FARM_MSG = 999,

    /* Down. */
    QT_BRIEF = 1,
    QT_RUN = 2,
    QT_RECALL = 3,  /* return the tasks that have not started */
    QT_STOP = 4,    /* ... and end those that have */
    QT_INQUIRE = 5, /* answered by DOINGS */
    QT_FOR_LOG = 6, /* to the gateway: an event for its job's log, as JSON */
    QT_CANCEL = 7,  /* as STOP, for one task, after which the host goes on */
    QT_ASK_DEVICES = 8, /* to the gateway, once; answered by DEVICES */

    /* Up, from the gateway. */
    QT_WORKERS = 10,
    QT_STARTING = 11, /* the host's worker is lost with its tasks, and another is being started */
    QT_DOWN = 12,     /* the host is lost, or did not come up; from QT_GATEWAY, all of them */
    QT_WARNING = 13,  /* the host is in trouble and is being retried */
    QT_DEVICES = 14,

    /* Up, from a worker. */
    QT_READY = 20,
    QT_RESTING = 21, /* under memory pressure, until the next READY */
    QT_PRINTED = 22,
    QT_RESULT = 23,
    QT_RETURNED = 24,
    QT_DOINGS = 25,
    QT_LINGERING = 26
};

struct qt_brief {
    qt_words environment;
    string cwd<65536>;
    unsigned umask;
    string shell<4096>; /* empty: bash or sh, and none for a plain command */
    unsigned slots_each;
    unsigned hyper timeout_ms; /* 0: none */
    hyper min_free;            /* bytes; negative for the default */
    bool durable;              /* a task's files are on the disk before its RESULT is sent */
    bool resumed;              /* any task may have had an attempt in an earlier run */
};

struct qt_placed_ranks {
    unsigned node;
    unsigned count;
};

/* Where the farm has put a task that states its resources. The RUN goes to the first host. */
struct qt_placement {
    bool is_step;      /* otherwise it is one process, and counts as one rank */
    bool shares_slots; /* it takes only its devices from the leader */
    unsigned devices_each;
    qt_placed_ranks hosts<QT_NODES_MAX>;

    /* From the gateway to the worker: the leader's numbers of its slots there, if it has any. */
    unsigned slots<QT_SLOTS_MAX>;
};

struct qt_run {
    unsigned hyper id;
    unsigned attempt;
    string command<QT_COMMAND_MAX>;
    string output<65536>; /* a file, or empty for PRINTED */
    string error<65536>;

    qt_name name;              /* or empty */
    qt_words argv;             /* if not empty, it is run with no shell, and COMMAND is for show */
    qt_words variables;        /* over the farm's; a later one over an earlier */
    string cwd<65536>;         /* empty: the farm's, from which it and the two files count */
    unsigned hyper timeout_ms; /* 0: the brief's */
    unsigned cpus;             /* of each rank; 0: the brief's SLOTS_EACH */
    unsigned hyper memory;     /* the most bytes for each rank; 0: no limit */
    bool hides_devices;        /* it has none, and other tasks have */
    qt_placement *placement;
};

/* For each host of the job. */
struct qt_devices {
    unsigned counts<QT_NODES_MAX>;
    qt_text failure; /* why there are none, or empty */
};

struct qt_ready {
    unsigned hyper memory; /* bytes that the job's tasks may use here in all; 0: not known */
};

struct qt_workers_host {
    qt_name name;
    unsigned slots;
    unsigned cpus; /* if more than SLOTS, a rank takes one slot and its CPUs of these */
};

/* Host I has the node I + 1. */
struct qt_workers {
    qt_name job;
    unsigned hyper age_ms; /* of the job */
    unsigned hyper memory_a_slot; /* of a block: the scheduler's limit in bytes, or 0 */
    qt_workers_host hosts<65536>;
};

struct qt_printed {
    unsigned hyper id;
    unsigned stream; /* 1 or 2 */
    opaque data<65536>;
};

enum qt_ending {
    QT_BY_ITSELF = 0,
    QT_BY_TIMEOUT = 1,
    QT_BY_STOP = 2,
    QT_BY_LOSS = 3 /* from the gateway: a step has failed, and one of its hosts is lost */
};

const QT_LAST_WORDS_MAX = 400;

struct qt_post_mortem {
    qt_text last_words; /* the end of its stderr, in whole lines where it has several */
    qt_report *cause;   /* for which it was killed */
};

struct qt_result {
    unsigned hyper id;
    qt_ending ending;
    unsigned status; /* as in a shell */
    unsigned signal;
    unsigned hyper began_ms; /* by the host's calendar */
    unsigned hyper run_us;
    unsigned hyper cpu_us; /* these two are as in struct spawn_end */
    unsigned hyper max_rss_bytes;
    qt_post_mortem *post_mortem; /* if it has failed */
};

/* The task has not started. */
struct qt_returned {
    unsigned hyper id;
    qt_report *fault; /* if the host could not start it */
    bool is_taken;    /* from the gateway: other steps of the job hold what it needs */
};

struct qt_doing {
    unsigned hyper id;
    unsigned hyper age_ms;
    bool stopped;
    qt_text waits_for; /* if it is blocked in the kernel */
};

/* The task's first process has ended, and it has long waited for these. */
struct qt_lingering {
    unsigned hyper id;
    bool for_output; /* they hold that open */
    qt_text processes;
};

union qt_farm_content switch (qt_farm_msg_type type) {
case QT_UNKNOWN_FARM_MSG:
    unsigned unknown;
case QT_BRIEF:
    qt_brief brief;
case QT_RUN:
    qt_run run;
case QT_WORKERS:
    qt_workers workers;
case QT_STARTING:
case QT_DOWN:
case QT_WARNING:
case QT_RESTING:
    qt_report report;
case QT_PRINTED:
    qt_printed printed;
case QT_RESULT:
    qt_result result;
case QT_RETURNED:
    qt_returned returned;
case QT_DOINGS:
    qt_doing doings<16384>;
case QT_LINGERING:
    qt_lingering lingering;
case QT_FOR_LOG:
    string event<65536>;
case QT_CANCEL:
    unsigned hyper id;
case QT_DEVICES:
    qt_devices devices;
case QT_READY:
    qt_ready ready;
case QT_RECALL:
case QT_STOP:
case QT_INQUIRE:
case QT_ASK_DEVICES:
    void;
};

struct qt_farm_msg {
    unsigned node;
    unsigned life; /* counts the host's workers: what was sent to one never reaches the next */
    qt_farm_content content;
};

%#define FARM_MSG(farm_msg) ((farm_msg)->content.qt_farm_content_u)
