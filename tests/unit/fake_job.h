/* The far side of a struct remote, played by a test. Each test has a process of its own. */
#pragma once

#include "lib/client/remote_task.h"

/* Where a task's messages go, and come from. */
struct fake_task {
    unsigned node, tag;
};

struct remote *fake_job_open(unsigned self);

/* Fails the test if anything that was sent is unread. */
void fake_job_close(void);

bool fake_job_is_quiet(void);

/* The next message that was sent, which must be of TYPE and lasts until the next call. */
const qt_msg *fake_job_expect(qt_msg_type type);
const qt_msg *fake_task_expect(struct fake_task t, qt_msg_type type);

/* The first task of the next message, which is a LAUNCH. Its words go to COMMAND, unless NULL. */
struct fake_task fake_job_expect_launch(struct buf *command);

void fake_task_say(struct fake_task t, qt_body body);
void fake_task_start(struct fake_task t, unsigned credit);
void fake_task_print(struct fake_task t, unsigned stream, const char *data, size_t len);
void fake_task_exit(struct fake_task t, unsigned status, unsigned signal);

/* TYPE is FAILED, NOTICE or HOST_LOST. */
void fake_task_trouble(struct fake_task t, qt_msg_type type, const char *observed);
