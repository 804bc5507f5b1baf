/* The command line of qtether run. */
#pragma once

#include "lib/util/option.h"
#include "step/controller/run_options.h"

extern const struct option_table run_option_table;

/* Returns as option_parse() does. Free O in any case. */
int run_options_parse(struct run_options *o, char **argv, struct error *err);
void run_options_free(struct run_options *o);
