/* What those who serve the calls of step_msg.x have in common. */
#pragma once

#include "lib/wire/step_msg.h"

struct world;

struct call_origin {
    qt_process process; /* for a MEET or a FETCH, any rank of the helper's */
    unsigned node, id;
};

struct call_ops {
    /* NULL if there is no such world, or no longer. */
    struct world *(*find)(void *arg, uint64_t world);

    /* Sets the reply's id. One for a world that is gone is dropped. */
    void (*reply)(void *arg, const struct call_origin *to, qt_reply reply);

    /* WORDS complete "rank 3 on n2: ". */
    void (*tell_user)(void *arg, const struct call_origin *about, const char *words);

    void *arg;
};

/* Says why, unless WORDS is NULL, and replies with nothing but RESULT. */
static inline void call_end(const struct call_ops *ops, const struct call_origin *to,
                            qt_call_result result, const char *words)
{
    if (words)
        ops->tell_user(ops->arg, to, words);
    ops->reply(ops->arg, to, (qt_reply){.result = result});
}
