/*
 * qtether's wire protocol. Everything is sent as a record: a 4-byte big-endian length, then one
 * qt_frame (on a link) or one qt_msg (on a client's socket, and inside a channel).
 *
 * Node 0 is the leader. Host I of the allocation, master first, has the agent with node I + 1.
 *
 * How it grows
 *
 * These rules hold here, in step_msg.x and in farm.x. Releases that keep to them work together,
 * and QT_PROTOCOL stays. The bytes are XDR, with what records.awk and record.h add:
 *
 * - A struct inside another, in an array or behind a pointer has its length in bytes before it.
 *   A union's arm has none: it takes up the rest of the record.
 * - A reader skips what follows the last field that it knows. Fields past the end of what was sent
 *   read as 0, "", NULL or empty. A field that is cut short, or over its maximum, is an error.
 *
 * So:
 *
 * 1. Add a field at the end of its struct. Never remove or reorder fields, or reuse a number.
 *    An arm that is void, or one plain field, may become a struct that starts with that field.
 * 2. Zero must mean what was done before the field was there, and it must be safe to ignore the
 *    field: a relay passes on only what it knows. Otherwise add a type.
 * 3. A union is the last field of its struct, and that struct does not grow.
 * 4. Number a new notice below 999, and a new request from QT_NEW_REQUESTS up. A reader skips a
 *    notice that it does not know. It answers a request that it does not know: a node with FAILED
 *    and the cause version-mismatch, a step's helper with UNKNOWN_STEP_MSG, a gateway or worker with
 *    UNKNOWN_FARM_MSG. Nobody else is sent requests, and a request keeps the answers that it has.
 * 5. An unknown frame counts as a PING. None may come before HELLO and its answer.
 * 6. An enum or a set of flags may gain values. Treat an unknown one as the most harmless that you
 *    know, and never use one as an index.
 * 7. Every array has a maximum, and no type is recursive.
 *
 * Anything else needs a new QT_PROTOCOL. Even then HELLO, BYE, ATTACH and ATTACHED keep the bytes
 * that they begin with, so that any two releases can tell that they differ.
 */

const QT_PROTOCOL = 2;
const QT_NEW_REQUESTS = 1000;

const QT_LEADER = 0;
const QT_MASTER = 1;
const QT_NODES_MAX = 65536;
const QT_DEPTH_MAX = 32;
const QT_TASKS_MAX = 8192;      /* on one host */
const QT_DATA_MAX = 131072;     /* in one segment, input or output message */
const QT_WINDOW_MAX = 2097152;  /* a task's output that may be on its way */
const QT_FRAME_MAX = 600000;
const QT_MSG_MAX = 16777216;    /* the kernel allows 6 MiB of arguments and environment */

%/* Set in the number of a client that has entered the job from outside: see node/leader/guests.h. */
%#define QT_GUEST 0x80000000U

typedef string qt_name<255>;
typedef string qt_text<1023>;
typedef opaque qt_words<QT_MSG_MAX>; /* strings, each followed by a NUL */

/* On the wire, "opaque qt_data<QT_DATA_MAX>". Its routine, in wire.c, decodes without a copy. */
#ifdef RPC_HDR
%typedef struct {
%    u_int qt_data_len;
%    char *qt_data_val;
%} qt_data;
%bool_t xdr_qt_data(XDR *xdr, qt_data *data);
#endif

/* struct report in lib/job/report.h. */
struct qt_report {
    unsigned cause;
    unsigned task;
    qt_name host;
    qt_text observed;
    qt_text step;
    qt_name from;
    qt_name from_address;
    qt_text likely;
    qt_text check;
    unsigned attempts;
    unsigned elapsed_ms;
    unsigned rtt_us;
    unsigned retransmits;
    unsigned step_code;
    int errnum;
};

struct qt_job {
    unsigned scheduler; /* enum scheduler_kind */
    qt_name id;
    unsigned hosts;
    qt_words settings;
    bool leader_in_job; /* see struct tree_config */
    bool ends_abruptly; /* no hook waits for the agents when the script has ended */
};

/*
 * Frames: one hop.
 *
 * The child connects and sends HELLO. The parent answers WELCOME or BYE. After WELCOME either side
 * sends any of the later frames, except that ROUTES goes only up and REPLAY only down. A caller
 * with the key of ticket.h is not heard after its HELLO. It gets WELCOME and then one qt_msg, STATUS
 * or FAILED. If its NODE is not 0 but a guest's number (key_drop.h), it gets only WELCOME or BYE.
 */

enum qt_frame_type {
    QT_HELLO = 1,
    QT_WELCOME = 2,
    QT_BYE = 3,
    QT_PING = 4,
    QT_ROUTES = 5,
    QT_REPLAY = 6, /* a link above was mended: send again what is not acknowledged */
    QT_SEGMENT = 7,
    QT_PAUSE = 8 /* down: the leader is stopped with the job, or runs again */
};

struct qt_hello {
    unsigned protocol;
    unsigned node;
    qt_report *died; /* set by a keeper that speaks for its dead agent */
};

struct qt_ancestor {
    unsigned node;
    qt_name host;
    qt_text addresses; /* net_endpoints_format() */
};

/* Sent on an agent's first link only, and without a key or ancestors to a guest. */
struct qt_briefing {
    opaque job_key<256>; /* every later connection is made with this key, at both ends */
    qt_job job;
    qt_name host;
    qt_ancestor ancestors<QT_DEPTH_MAX>; /* the parent first, the leader last */
};

enum qt_bye {
    QT_BYE_JOB_OVER = 1,    /* down: end all tasks, pass it on, and exit */
    QT_BYE_TURNED_AWAY = 2, /* down: this host has another agent */
    QT_BYE_LEAVING = 3,     /* either way: the sender exits */
    QT_BYE_TRY_HIGHER = 4,  /* down: the sender has no way up itself */
    QT_BYE_MISMATCH = 5,    /* down: the HELLO named another protocol */
    QT_BYE_NO_GUESTS = 6,   /* down: launch.enter is off */
    QT_BYE_NOT_VOUCHED = 7  /* down: no file of the owner's names that guest */
};

/* The nodes that can now, or no longer, be reached through the sender. */
struct qt_routes {
    unsigned gained<QT_NODES_MAX>;
    unsigned lost<QT_NODES_MAX>;
};

const QT_SEGMENT_RESEND = 1; /* bytes after ACK are missing */
const QT_SEGMENT_RESET = 2;  /* the leader has given the receiver up */

/*
 * A piece of the byte stream from one node to another. Nodes in between only forward it.
 *
 * A host's first agent may die and a second take its place before anyone knows. So each agent
 * draws a number, its LIFE, which segments to and from the leader carry. The leader keeps to the
 * first that it sees and resets any other, and an agent talks to other agents only once the
 * leader has answered it.
 */
struct qt_segment {
    unsigned from;
    unsigned to;
    unsigned life; /* 0 in a RESET: whichever agent that is */
    unsigned flags;
    unsigned hyper ack;
    unsigned hyper offset;
    qt_data data;
};

union qt_frame switch (qt_frame_type type) {
case QT_HELLO:
    qt_hello hello;
case QT_WELCOME:
    qt_briefing *briefing;
case QT_BYE:
    qt_bye bye;
case QT_ROUTES:
    qt_routes routes;
case QT_PING:
case QT_REPLAY:
    void;
case QT_SEGMENT:
    qt_segment segment;
case QT_PAUSE:
    bool paused;
};

/*
 * Messages: end to end.
 *
 * A client sends ATTACH to the node on its own host and waits for ATTACHED. From then on that
 * node relays: NODE is where a message goes when the client sends it, and where it came from when
 * the client receives it. An answer carries the TAG of its request. A request (marked *) always
 * gets one: the node's own, or FAILED from the relay. Before it, any NOTICE is worth one line.
 */

enum qt_msg_type {
    QT_UNKNOWN_MSG = 999, /* * what a request of an unknown type is read as */

    /* Client and its own node. */
    QT_ATTACH = 1,
    QT_ATTACHED = 2,
    QT_START_AGENT = 3, /* to a client inside the job: run the master host's keeper */
    QT_FAILED = 4,      /* the request with this tag failed; for a LAUNCH, all its tasks did */
    QT_NOTICE = 5,      /* NODE is in trouble and is being retried */
    QT_HOST_LOST = 6,   /* NODE is given up, with every task of the client's on it */
    QT_START_SPAWNER = 7, /* from the master host's agent: see node/agent/spawners.h */

    /* Client and leader. */
    QT_RESOLVE = 10,    /* * answered by RESOLVED */
    QT_RESOLVED = 11,
    QT_ASK_HOSTS = 12,  /* * answered by HOSTS */
    QT_HOSTS = 13,
    QT_LINK_AHEAD = 14, /* answered by FAILED for each host that did not come up, then DONE */
    QT_DONE = 15,
    QT_END_JOB = 16,    /* the leader closes the socket when nothing is left */
    QT_EVENT = 17,      /* for the event log, as JSON; also from a node */
    QT_AWAIT_LOG = 1001, /* * answered by DONE once the events so far are in, or ON_DISK */

    /* Client and any node. */
    QT_ASK_STATUS = 20, /* * answered by STATUS; never starts an agent. The leader asks them all */
    QT_STATUS = 21,

    /* Client and agent. A task sends STARTED, any OUTPUT and CREDIT, and last EXITED; or EXITED
     * alone. Nothing is sent to a task before its STARTED. */
    QT_LAUNCH = 30,      /* * its task I has the tag TAG + I */
    QT_STARTED = 31,
    QT_INPUT = 32,       /* within the agent's credit; empty for end of file */
    QT_OUTPUT = 33,      /* within the client's credit, which stdout and stderr share */
    QT_CREDIT = 34,      /* either way: this many more bytes may be sent */
    QT_SIGNAL = 35,      /* for the task's process group */
    QT_EXITED = 36,
    QT_CLIENT_GONE = 37, /* from the relay: end this client's tasks */
    QT_END_TASK = 38,    /* this signal for all its descendants, then SIGKILL; EXITED follows them */
    QT_HELD = 39,        /* for a step: its first process has ended, and others hold its output */
    QT_STOP_STDOUT = 47, /* its reader is gone: the task's next write there fails */

    /* Steps of qtether run. */
    QT_TAKE_SLOTS = 40, /* to the leader; answered by SLOTS once enough are free, or FAILED */
    QT_SLOTS = 41,      /* they are the client's until it is gone, or gives them back */
    QT_MPI_WANTED = 42, /* from an agent: a rank has called on a server that is not running */
    QT_STEP_WAITS = 44, /* to the leader, for the status: what the step waits for now. 43 is spent */
    QT_GIVE_SLOTS = 57, /* to the leader: the step of the TAKE_SLOTS with this tag is over */
    QT_END_MARKED = 1000, /* * to an agent: end what bears this mark; answered by EXITED */
    QT_SET_DEVICES = 45, /* to the leader, which keeps the first: as in qt_hosts */

    QT_ASK_STEP_END = 1006, /* * of a farm's step; answered by its EVENT, which may be empty */
    QT_FIND_PORT = 1005, /* * to an agent: a free one, from this place on; answered by COUNT */

    /* Following another client's step. */
    QT_FOLLOW_STEP = 60, /* to the leader; answered by STEP_FOUND or FAILED, and later STEP_OVER */
    QT_STEP_FOUND = 61,
    QT_STEP_OVER = 62,
    QT_STEP_SPAWNED = 68, /* with the number that the spawn has as a step */
    QT_TAP = 1002,         /* * to an agent; DONE, and then OUTPUT with the rank as its tag */
    QT_TAP_CREDIT = 63,    /* output that finds no credit is left out */
    QT_UNTAP = 1003,       /* * answered by the COUNT of bytes that were */
    QT_SIGNAL_STEP = 1004, /* * to an agent; answered by the COUNT of ranks that got it */
    QT_COUNT = 64,

    /* A job of qtether alloc, whose script and whose guest meet at the leader. */
    QT_HOLD_JOB = 65,    /* from the script, with its environment; passed on to the guest */
    QT_CLAIM_JOB = 66,   /* from the guest */
    QT_RELEASE_JOB = 67, /* from the guest, or in its place; passed on to the script */

    /* Agent and leader. */
    QT_PROBE = 48,        /* down: probe the scheduler's daemon on this host */
    QT_PROBED = 49,       /* up: UP or FAILED, with a report */
    QT_HERE = 50,         /* up: an agent's first message */
    QT_WANT_HOST = 51,    /* up: link this node, and keep us told about it */
    QT_HOST_NEWS = 52,    /* down */
    QT_START_HOST = 53,   /* down: start this node as your child */
    QT_CHILD_NEWS = 54,   /* up: what became of a child, or of its start */
    QT_SUSPEND = 55,      /* down: stop or continue all tasks */
    QT_TASK_TROUBLE = 56  /* up, for the event log */
};

enum qt_role {
    QT_ROLE_IN_JOB = 1,  /* runs under the job script, so the scheduler accounts for it */
    QT_ROLE_OUTSIDE = 2, /* a hook, or an onlooker */
    QT_ROLE_KEEPER = 3   /* the rest of this connection is the output of START_AGENT's command */
};

struct qt_attach {
    unsigned protocol;
    qt_role role;
};

struct qt_attached {
    unsigned protocol;
    unsigned host_node; /* the agent of the client's own host */
    qt_name host;
};

enum qt_service {
    QT_SERVED = 0,
    QT_NO_TASKS = 1,      /* the scheduler would refuse an agent there */
    QT_NO_SPARE_TASK = 2, /* an agent would take a task that the site's own wrappers count on */
    QT_ONE_SLOT = 3       /* all that an agent starts there would share one slot's memory */
};

struct qt_resolved {
    unsigned host_node;
    qt_name host;
    qt_service service;
    qt_name own_address; /* of the asker's host */
};

enum qt_host_state {
    QT_HOST_IDLE = 0, /* not linked, and not asked for */
    QT_HOST_STARTING = 1,
    QT_HOST_UP = 2,
    QT_HOST_SILENT = 3, /* was up; its link may resume */
    QT_HOST_FAILED = 4, /* did not come up; the next launch there tries again */
    QT_HOST_GONE = 5    /* was up, and is given up */
};

struct qt_host {
    qt_name name;
    unsigned slots;
    qt_host_state state;
    unsigned parent; /* the node that it is linked to, or 0 */
    unsigned cpus;   /* as in allocation.h */
};

struct qt_hosts {
    qt_job job;
    qt_name rule; /* the scheduler's allocation rule, or empty */
    qt_host list<QT_NODES_MAX>;
    bool one_slot;    /* QT_ONE_SLOT holds for a host */
    qt_words devices; /* once they are known: a word for each host, of ids parted by commas */
};

struct qt_task {
    opaque variables<QT_MSG_MAX>; /* as qt_words; set over everything else */
    bool wants_input;             /* otherwise its stdin is /dev/null */
};

/* The rank inside which a step was started. */
struct qt_parent {
    unsigned step; /* 0: there is none */
    unsigned node;
    unsigned rank;
    unsigned local_rank;
};

/* struct plan in pe/plan.h. */
struct qt_take_slots {
    unsigned rule;
    unsigned ranks;
    unsigned hosts;
    unsigned slots_each;
    unsigned limits<QT_NODES_MAX>;
    unsigned devices_each;
    bool overlaps;   /* it takes nothing and never waits: LIMITS are its ranks on each host */
    qt_name command; /* the start of it */
    bool shares_slots; /* it takes only devices */
    qt_parent parent;
    bool writes_files; /* with some of its output */
    unsigned spawned_by; /* a step, or 0 */
    bool for_farm;       /* one task of a farm, of which the job's log says nothing */
    unsigned adopts;     /* such a step: the client runs it, and takes nothing else */
};

const QT_RANKS_MAX = 1048576;
const QT_SLOTS_MAX = 2097152;

struct qt_slots {
    unsigned ranks<QT_NODES_MAX>;   /* on each host of the allocation */
    unsigned numbers<QT_SLOTS_MAX>; /* of the slots taken, from 0 on each host, host after host */
    unsigned devices<QT_SLOTS_MAX>; /* likewise */
    unsigned step;                  /* its number in the job */
    bool within_parent;             /* all of them are that rank's */
};

const QT_MPI_PMI = 1;
const QT_MPI_PMIX = 2;

enum qt_bind {
    QT_BIND_NONE = 0,
    QT_BIND_SLOTS = 1, /* where the agent's cores, or hardware threads, are as many as the slots */
    QT_BIND_SLOTS_OR_SAY = 2, /* ... and elsewhere send a NOTICE */
    QT_BIND_LOOSELY = 3       /* only to its parent's cores, or else to those near its devices */
};

/* What makes a launch part of a step. Without RANKS, its one task is the step's helper. */
struct qt_step {
    unsigned hyper id; /* random */
    unsigned size;
    unsigned mpi; /* the interfaces on offer, or the one that the helper can serve */
    qt_bind bind;
    unsigned host_slots;
    unsigned ranks<QT_TASKS_MAX>;  /* of each task */
    unsigned slots_each;
    unsigned streams_to_files;     /* 1: stdout, 2: stderr; they go to the helper, which runs */
    unsigned hyper mark;           /* for a MARKED launch: each rank bears its part of this one */
    unsigned number;               /* in the job */
    unsigned spawned_by;           /* a step's number, or 0 */
    bool has_devices;              /* each task's variables name them */
    qt_parent parent;              /* if the step lies within that */
    bool reusable_pmi;             /* see mpi_bootstrap.h */
    unsigned hyper memory_each;    /* a rank that holds more bytes is ended; 0: no limit */
};

const QT_LAUNCH_SHELL = 1;     /* join the words and give them to the user's shell */
const QT_LAUNCH_CWD_MAYBE = 2; /* start in the home directory if CWD cannot be entered */
const QT_LAUNCH_MARKED = 4;    /* orphans outside its group are found too: see descendants.h */
const QT_LAUNCH_WHOLE = 8;     /* if its first process fails, the rest are killed before EXITED */
const QT_LAUNCH_AS_TASK = 16;  /* the environment follows the rules of the scheduler's launcher */
const QT_LAUNCH_WRAPPED = 32;  /* the words go to the user's wrapper or the site's starter, if any */
const QT_LAUNCH_AS_LOGIN = 64; /* it has sshd's environment, and outlives its client */
const QT_LAUNCH_OWN_SHELL = 128; /* the words need a shell, whether or not the site's starter is one */

/* The task runs others, which the status shows in its place. It gets a non-blocking socket, on which
 * it answers a byte with one line: a JSON array of them, with the keys of the status. */
const QT_LAUNCH_LISTS_TASKS = 256;
const QT_LISTING_FD = 3;

/* What the task would inherit if it were the caller's child. */
struct qt_caller {
    unsigned limits_given;  /* struct softlimits: those that the job has changed */
    unsigned limits_unsure; /* these count where the scheduler has set the host no hard limit */
    unsigned hyper limits[16];
};

struct qt_launch {
    unsigned flags;
    qt_words argv;
    qt_words environment; /* over the host's own, except for what is particular to a host */
    qt_words unchanged;   /* under the host's own: see given.h */
    string cwd<65536>;    /* empty: the home directory */
    unsigned umask;
    unsigned window; /* each task's first output credit */
    qt_task tasks<QT_TASKS_MAX>;
    qt_step *step;
    qt_caller *caller;
};

struct qt_started {
    unsigned pid;
    unsigned credit; /* for input */
};

struct qt_output {
    unsigned stream; /* 1 or 2 */
    qt_data data;
};

struct qt_exited {
    unsigned status;   /* as in a shell: the exit code, 128 + signal, 126 or 127 */
    unsigned signal;   /* 0 if it exited */
    bool ours;         /* qtether could not start it, and STATUS says nothing */
    qt_report *report; /* why it could not start, or was killed */
    unsigned hyper cpu_us; /* these two are as in struct spawn_end */
    unsigned hyper max_rss_bytes;
};

/* Sent soon, so that a failure is known, and again with names if the wait is long. */
struct qt_held {
    unsigned status; /* as in qt_exited */
    unsigned signal;
    qt_text holders; /* empty the first time */
    bool for_output; /* they hold that open; otherwise they are work that it has left running */
};

struct qt_step_found {
    unsigned ranks;
    unsigned nodes<QT_NODES_MAX>;
    bool writes_files;
};

struct qt_on_step {
    unsigned step;
    unsigned value; /* bytes of credit, or a signal */
};

struct qt_here {
    qt_name hostname;
    qt_text addresses;
    unsigned pid;
    unsigned retransmits; /* on its link so far */
};

/*
 * In CHILD_NEWS the state is STARTING (trouble, and more tries), FAILED (no more), SILENT (its link
 * broke), IDLE (its task in the scheduler ended) or GONE (it died; with no report, it left).
 */
struct qt_host_news {
    unsigned about;
    qt_host_state state;
    qt_report *report;
    qt_name host; /* in HOST_NEWS; otherwise empty */
};

struct qt_start_host {
    unsigned about;
    qt_name host;
    unsigned timeout_ms;
    unsigned place; /* the scheduler's own number for the host, if it has one */
};

struct qt_probe {
    unsigned about;
    qt_name host;
    unsigned port;
    bool full_size;
    bool tls;
};

union qt_body switch (qt_msg_type type) {
case QT_UNKNOWN_MSG:
    unsigned unknown;
case QT_ATTACH:
    qt_attach attach;
case QT_ATTACHED:
    qt_attached attached;
case QT_START_AGENT:
    qt_words command;
case QT_START_SPAWNER:
    unsigned client;
case QT_FAILED:
case QT_NOTICE:
case QT_HOST_LOST:
case QT_TASK_TROUBLE:
    qt_report report;
case QT_RESOLVE:
    qt_name name;
case QT_RESOLVED:
    qt_resolved resolved;
case QT_HOSTS:
    qt_hosts hosts;
case QT_STATUS:
case QT_EVENT:
    string json<QT_MSG_MAX>;
case QT_AWAIT_LOG:
    bool on_disk;
case QT_LAUNCH:
    qt_launch launch;
case QT_STARTED:
    qt_started started;
case QT_INPUT:
    qt_data input;
case QT_OUTPUT:
    qt_output output;
case QT_CREDIT:
    unsigned credit;
case QT_SIGNAL:
case QT_END_TASK:
    unsigned signal;
case QT_EXITED:
    qt_exited exited;
case QT_HELD:
    qt_held held;
case QT_TAKE_SLOTS:
    qt_take_slots take;
case QT_SLOTS:
    qt_slots slots;
case QT_STEP_WAITS:
    qt_text waits_for;
case QT_SET_DEVICES:
case QT_HOLD_JOB:
    qt_words words;
case QT_FOLLOW_STEP:
case QT_STEP_SPAWNED:
case QT_ASK_STEP_END:
    unsigned step;
case QT_STEP_FOUND:
    qt_step_found found;
case QT_STEP_OVER:
case QT_RELEASE_JOB:
    unsigned status;
case QT_TAP:
case QT_TAP_CREDIT:
case QT_SIGNAL_STEP:
    qt_on_step on_step;
case QT_FIND_PORT:
case QT_COUNT:
    unsigned hyper count;
case QT_END_MARKED:
    unsigned hyper mark;
case QT_MPI_WANTED:
    unsigned mpi;
case QT_HERE:
    qt_here here;
case QT_WANT_HOST:
    unsigned wanted;
case QT_PROBE:
    qt_probe probe;
case QT_PROBED:
case QT_HOST_NEWS:
case QT_CHILD_NEWS:
    qt_host_news news;
case QT_START_HOST:
    qt_start_host start;
case QT_SUSPEND:
    bool suspend;
case QT_STOP_STDOUT:
case QT_UNTAP:
case QT_CLAIM_JOB:
case QT_GIVE_SLOTS:
case QT_ASK_HOSTS:
case QT_LINK_AHEAD:
case QT_DONE:
case QT_END_JOB:
case QT_ASK_STATUS:
case QT_CLIENT_GONE:
    void;
};

struct qt_msg {
    unsigned node;
    unsigned client; /* set by the relay; 0 between nodes */
    bool answer;     /* on its way to that client, not from it */
    unsigned tag;
    qt_body body;
};

%/* The arm of a union: FRAME(f).hello, BODY(m).launch. */
%#define FRAME(frame) ((frame)->qt_frame_u)
%#define BODY(msg) ((msg)->body.qt_body_u)
