/* The command line of qtether farm. */
#pragma once

#include "farm/controller/farm_options.h"
#include "lib/util/option.h"

extern const struct option_table farm_option_table;

/* Returns as option_parse() does. */
int farm_options_parse(struct farm_options *o, char **argv, struct error *err);
