/* What ssh_config(5) says about a call: where its host really is, who logs in there, and which
 * variables go along. Of the Match blocks, only those for all hosts are followed. */
#pragma once

#include "launch/call.h"

/* Reads the user's file and then the system's, and amends CALL, which is a launch. Returns the key
 * of a wish in the user's file that only ssh can meet, for the caller to free, or NULL. The
 * system's ways of reaching a host are taken to lead to that host. */
char *ssh_config_apply(struct call *call);
