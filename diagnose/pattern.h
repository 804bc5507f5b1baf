/* Tells one bad node from a bad sender, from a busy network and from one user's doing.
 *
 * The evidence is counted in contacts: one sender's dealings with one host in one job. A hundred
 * retries of one contact say no more about the cluster than one does. */
#pragma once

#include <stdbool.h>

#include "lib/util/hashmap.h"
#include "lib/util/json.h"

/* Hosts and users go by their place in a list. Host 0 stands for a sender that is not known. */
struct host_contacts {
    const char *name;
    uint64_t as_target, as_sender;
};

/* Of one user's contacts between two hosts. */
struct contact_trouble {
    unsigned user, from, host;
    uint32_t troubled;   /* with a cause that points at the cluster */
    uint32_t by_network; /* those of them with a cause that a network can give */
    uint32_t lossy;      /* others, that lost packets */
};

struct evidence {
    const struct host_contacts *hosts;
    size_t host_count, user_count;
    const struct hashmap *troubles;
    uint64_t contacts;
    bool is_own; /* the asker's jobs alone, and only those with trouble */
};

/* The "pattern" object of `qtether why --json`. */
json_t *pattern_find(const struct evidence *ev);
