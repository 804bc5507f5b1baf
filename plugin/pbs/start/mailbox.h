/* Where a task's posts go if PBS cannot carry them: a file in the owner's state directory, which
 * the starter makes and the task appends to. Both hosts must see it.
 *
 * The file exists before the task looks for it, and each call opens it anew, so that NFS shows
 * a post at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/util/error.h"

/* Returns its path, for mailbox_remove(), or NULL. */
char *mailbox_create(struct error *err);

/* Frees PATH. Accepts NULL. */
void mailbox_remove(char *path);

/* Fails unless PATH is a file that we and nobody else can write to. */
int mailbox_check(const char *path, struct error *err);

/* TEXT is one line, without its end. */
int mailbox_post(const char *path, const char *text);

/* Sets TEXT to the post with this NUMBER, from 0. Returns false if it has not come. */
bool mailbox_fetch(const char *path, unsigned number, char *text, size_t size);
