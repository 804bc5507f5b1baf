/* The command line of qtether run. */
#pragma once

#include "lib/util/error.h"
#include "step/controller/run_options.h"

/* On failure ERR is a usage error. Free O in either case. */
int run_options_parse(struct run_options *o, int argc, char **argv, struct error *err);
void run_options_free(struct run_options *o);

void run_options_help(void);
