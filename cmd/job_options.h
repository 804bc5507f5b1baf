/* The option by which several verbs make a job of their own. */
#pragma once

#include "lib/util/option.h"

option_reader option_local_hosts; /* const char * */

#define OPTION_LOCAL_HOSTS(field)                                                                  \
    OPTION("local-hosts", 0, "H[xS]", option_local_hosts, field,                                   \
           "use H hosts of S slots, made on this machine")
