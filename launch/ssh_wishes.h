/* What a call of ssh asks for beyond a command, on its command line or in ssh_config(5). */
#pragma once

#include "lib/util/strv.h"

enum terminal_wish {
    TERMINAL_AUTO, /* for a login, if stdin is one */
    TERMINAL_NO,
    TERMINAL_YES, /* if stdin is one */
    TERMINAL_FORCE
};

struct ssh_wishes {
    enum terminal_wish terminal;
    char escape; /* 0: none */
    bool detaches, no_session, subsystem;
    bool is_master; /* of connections that others share */
    bool silent;    /* not even errors are to be printed */

    struct strv forwards; /* each "L|R ADDRESS PORT HOST PORT", on a loopback address */
    bool needs_forwards, clears_forwards, opens_forwards;
    char family; /* '4', '6' or 0 */

    struct strv settled; /* keys that have had their first value, which is the one that counts */
};

/* Whether KEY has had no value yet. From now on it has. */
bool ssh_wishes_settle(struct ssh_wishes *w, const char *key);

/* Each returns false for a wish that only ssh can meet. A KEY that is none of ours is fine, and is
 * left unsettled. KIND is 'L' or 'R', and SPEC has the form of those options or of ssh_config. */
bool ssh_wishes_take(struct ssh_wishes *w, const char *key, const char *value);
bool ssh_wishes_take_forward(struct ssh_wishes *w, char kind, const char *spec);

/* Once all are known: why they are for ssh as a whole, as a clause, or NULL. */
const char *ssh_wishes_conclude(struct ssh_wishes *w, char *const *command);

void ssh_wishes_free(struct ssh_wishes *w);
