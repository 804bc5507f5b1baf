/* The verbs that talk to a running farm. */
#pragma once

#include "farm/control/control_call.h"
#include "lib/util/option.h"

/* Whether ARGV, the words from "farm" on, names one of them and no task file. */
bool control_verb_is_meant(char **argv);

/* ARGV[0] is "add", and VERB what messages call it. */
int control_add_main(char **argv, const char *verb);

#define OPTION_JOURNAL(field)                                                                      \
    OPTION("journal", 0, "FILE", option_text, field, "the farm's journal", .min = 1, .max = 4095)
#define OPTION_JSON(field) OPTION("json", 0, NULL, option_flag, field, "print a JSON object")

/* For an option table's finish(). */
int control_need_journal(const char *journal, struct error *err);

/* Prints ERR, which may have a peer's words, and returns EXIT_QTETHER. */
int control_fail(struct error *err);
