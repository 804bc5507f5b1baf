/* The variables that tell a program which GPUs it may use, and their values: ids parted by commas.
 */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"

#define DEVICE_LIST_VARIABLE "CUDA_VISIBLE_DEVICES"

/* In a rank, the list that qtether gave it. It tells that value from one that the user has set. */
#define DEVICE_LIST_OF_RANK "QTETHER_GPUS"

/* In the order in which they are believed. The list ends with NULL. */
extern const char *const device_list_variables[];

/* Whether ENTRY, a NAME=VALUE, is one of them, or DEVICE_LIST_OF_RANK. */
bool device_list_is_variable(const char *entry);

unsigned device_list_count(const char *list);

/* Appends the list that TEXT, a variable's value or a scheduler's, stands for. Spaces may part the
 * ids, gpu3 is 3, an id counts once, and a word such as NoDevFiles or -1 ends the list. */
void device_list_read(const char *text, struct buf *list);

/* Appends, each with its NUL, the variables that show a program the devices in LIST alone. */
void device_list_pack_variables(const char *list, struct buf *out);
