/* The port that blocks call, and the keys that they may call with (farm/gateway/block_dial.h). */
#pragma once

#include "lib/net/listener.h"

struct block_listener;

struct block_listener_ops {
    /* C is the owner's, who answers the caller with WELCOME or BYE. */
    void (*called)(void *arg, unsigned block, struct conn *c);

    /* Someone calls with a key that no file vouches for; it may be among the jobs' tags. */
    void (*stranger)(void *arg);
};

/* Blocks. */
struct block_listener *block_listener_open(struct loop *loop, const struct settings *s,
                                           const struct block_listener_ops *ops, void *arg,
                                           struct error *err);

/* Once, before closing: starts to remove the farm's file from the directory. */
void block_listener_withdraw(struct block_listener *bl);
bool block_listener_withdrawn(const struct block_listener *bl);

/* Accepts NULL. */
void block_listener_close(struct block_listener *bl);

/* TAG is on a job that the farm has submitted. */
void block_listener_vouch(struct block_listener *bl, const char *tag);
void block_listener_forget(struct block_listener *bl, const struct fingerprint *key);

/* The job script of a block, and the file that it writes to if it shares our directory. The caller
 * frees each. */
char *block_listener_script(const struct block_listener *bl, unsigned block);
char *block_listener_log(const struct block_listener *bl, unsigned block);
