/* What ssh_config(5) says about a call: where its host really is, who logs in there, and which
 * variables go along. Of the Match blocks, only those for all hosts are followed. */
#pragma once

#include "shim/call.h"

/* Reads the user's file and then the system's, and amends CALL, which is a launch. It ceases to be
 * one if the user's file has a wish that only ssh can meet. The system's ways of reaching a host
 * are taken to lead to that host. */
void ssh_config_apply(struct call *call);
