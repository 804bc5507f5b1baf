/* The command line of qtether farm. */
#pragma once

#include "farm/controller/farm_options.h"
#include "lib/util/error.h"

int farm_options_parse(struct farm_options *o, int argc, char **argv, struct error *err);
void farm_options_help(void);
