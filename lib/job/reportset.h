/* Many hosts' reports, printed as few: hosts that share a cause share one, under a host range. */
#pragma once

#include <stdbool.h>

#include "lib/job/report.h"

struct reportset;

struct reportset *reportset_create(void);

/* Accepts NULL. */
void reportset_destroy(struct reportset *set);

/* Copies R. Reports are shared when their cause, step, sender and task's fate agree, and their
 * words differ only in the host's name and in numbers. A host counts once in each. */
void reportset_add(struct reportset *set, const struct report *r);

/* Notes that the host FROM did reach another, so that it is not suspected. A NULL FROM clears
 * every sender, for a caller that cannot tell. Otherwise, when several hosts failed in the same
 * way from one sender, and in a way that the sender can cause, their report says so. */
void reportset_reached(struct reportset *set, const char *from);

bool reportset_empty(const struct reportset *set);

/* The reports in the order of their first host's arrival, whose details they give. */
void reportset_format(const struct reportset *set, struct buf *out);

/* The same to stderr. */
void reportset_print(const struct reportset *set);
