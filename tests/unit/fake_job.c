#include "tests/unit/fake_job.h"

#include "tests/unit/unit.h"

static struct remote *remote;
static struct buf sent;
static qt_msg last;

static struct buf *queue(void *arg)
{
    (void)arg;
    return &sent;
}

struct remote *fake_job_open(unsigned self)
{
    return remote = remote_create(self, queue, NULL);
}

void fake_job_close(void)
{
    ck_assert(fake_job_is_quiet());
    wire_free_msg(&last);
    last = (qt_msg){0};
    buf_free(&sent);
    remote_destroy(remote);
}

bool fake_job_is_quiet(void)
{
    return !sent.len;
}

const qt_msg *fake_job_expect(qt_msg_type type)
{
    wire_free_msg(&last);
    ck_assert_int_eq(wire_take_msg(&sent, &last), WIRE_OK);
    ck_assert_int_eq(last.body.type, type);
    return &last;
}

const qt_msg *fake_task_expect(struct fake_task t, qt_msg_type type)
{
    fake_job_expect(type);
    ck_assert_uint_eq(last.node, t.node);
    ck_assert_uint_eq(last.tag, t.tag);
    return &last;
}

struct fake_task fake_job_expect_launch(struct buf *command)
{
    const qt_words *argv = &BODY(fake_job_expect(QT_LAUNCH)).launch.argv;

    if (command)
        command->len = 0;
    for (unsigned i = 0; command && i + 1 < argv->qt_words_len; i++)
        buf_add(command, argv->qt_words_val[i] ? &argv->qt_words_val[i] : " ", 1);
    return (struct fake_task){last.node, last.tag};
}

void fake_task_say(struct fake_task t, qt_body body)
{
    remote_take(remote, &(qt_msg){.node = t.node, .tag = t.tag, .body = body});
}

void fake_task_start(struct fake_task t, unsigned credit)
{
    fake_task_say(t, (qt_body){QT_STARTED, {.started = {.pid = 2, .credit = credit}}});
}

void fake_task_print(struct fake_task t, unsigned stream, const char *data, size_t len)
{
    fake_task_say(t, (qt_body){QT_OUTPUT, {.output = {stream, {(u_int)len, (char *)data}}}});
}

void fake_task_exit(struct fake_task t, unsigned status, unsigned signal)
{
    fake_task_say(t, (qt_body){QT_EXITED, {.exited = {.status = status, .signal = signal}}});
}

void fake_task_trouble(struct fake_task t, qt_msg_type type, const char *observed)
{
    struct report r;

    report_init(&r, CAUSE_LINK_LOST, "far", "%s", observed);
    fake_task_say(t, (qt_body){type, {.report = wire_from_report(&r)}});
}
