#include "lib/client/client.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/client/client_watch.h"
#include "lib/client/rendezvous.h"
#include "lib/util/io.h"
#include "tests/unit/unit.h"

struct hasty_node {
    int listener, fd;
};

/* One write has the answer to ATTACH and a further message. Nothing follows. */
static void *answer(void *arg)
{
    struct hasty_node *n = arg;
    struct buf out = {0};

    poll(&(struct pollfd){.fd = n->listener, .events = POLLIN}, 1, -1);
    n->fd = rendezvous_accept(n->listener, &(pid_t){0}, NULL);
    wire_put_msg(&out, &(qt_msg){.body = {QT_ATTACHED, {.attached = {QT_PROTOCOL, 1, "n1"}}}});
    wire_put_msg(&out, &(qt_msg){.body.type = QT_DONE});
    io_write_all(n->fd, out.data, out.len);
    buf_free(&out);
    return NULL;
}

static void on_received(void *loop, const qt_msg *msg)
{
    ck_assert_int_eq(msg->body.type, QT_DONE);
    loop_stop(loop);
}

static void on_late(void *arg)
{
    (void)arg;
    ck_abort_msg("the message was not handed on");
}

START_TEST(a_watch_hands_on_what_was_read_together_with_an_earlier_answer)
{
    struct job job = {.scheduler = SCHEDULER_LOCAL};
    struct error err;
    pthread_t thread;

    snprintf(job.id, sizeof job.id, "local-client-test-%d", (int)getpid());

    struct hasty_node node = {.listener = rendezvous_listen(&job, &err)};
    ck_assert(node.listener >= 0 && pthread_create(&thread, NULL, answer, &node) == 0);

    struct client *c = client_open(&job, 0, &err);
    ck_assert_ptr_nonnull(c);
    pthread_join(thread, NULL);

    struct loop *loop = loop_new();
    struct timer *late = timer_new(loop, on_late, NULL);
    struct client_watch *w = client_watch_new(loop, c, on_received, NULL, loop);
    timer_in(late, 2000);
    loop_run(loop);
    client_watch_free(w);
    timer_free(late);
    loop_free(loop);
    client_close(c);
    close(node.fd);
    close(node.listener);
}
END_TEST

SUITE(client)
{
    tcase_add_test(tc, a_watch_hands_on_what_was_read_together_with_an_earlier_answer);
}
