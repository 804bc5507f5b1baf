/* The port that blocks call, and the keys that they may call with (farm/gateway/block_dial.h). */
#pragma once

#include "lib/net/listener.h"

struct reception;

struct reception_ops {
    /* C is the owner's, who answers the caller with WELCOME or BYE. */
    void (*called)(void *arg, unsigned block, struct conn *c);

    /* Someone calls with a key that no file vouches for; it may be among the jobs' tags. */
    void (*stranger)(void *arg);
};

/* Blocks. */
struct reception *reception_open(struct loop *loop, const struct settings *s,
                                 const struct reception_ops *ops, void *arg, struct error *err);

/* Once, before closing: starts to remove the farm's file from the directory. */
void reception_withdraw(struct reception *r);
bool reception_withdrawn(const struct reception *r);

/* Accepts NULL. */
void reception_close(struct reception *r);

/* TAG is on a job that the farm has submitted. */
void reception_vouch(struct reception *r, const char *tag);
void reception_forget(struct reception *r, const struct fingerprint *key);

/* The job script of a block, and the file that it writes to if it shares our directory. The caller
 * frees each. */
char *reception_script(const struct reception *r, unsigned block);
char *reception_log(const struct reception *r, unsigned block);
