/* A command's options as one table, from which they are read and --help is printed.
 *
 * The syntax is getopt_long()'s, but a long option must be written in full: an abbreviation of ours
 * may be another program's option with another meaning, and a new option would change what it
 * stands for. Every table has -h and --help. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/util/error.h"

struct option_row;

/* One option on the command line. */
struct option_use {
    const struct option_row *row;
    const char *spelling; /* "-n" or "--ranks", for messages */
    const char *text;     /* its value, which lives as long as ARGV, or NULL */
};

typedef int option_reader(const struct option_use *use, void *field, struct error *err);

struct option_choice {
    const char *word;
    int value;
};

struct option_row {
    const char *name;  /* or NULL */
    char letter;       /* or 0 */
    const char *value; /* what --help calls it; NULL if it takes none */
    option_reader *read;
    size_t field;      /* an offset into the target */
    const char *help;  /* may have several lines */
    const char *needs; /* the name of an option that must be given with it, or NULL */

    uint64_t min, max;                   /* a MAX of 0 is none */
    const struct option_choice *choices; /* ends with a zeroed one */
};

/* After HELP may come the later members, by name. */
#define OPTION(name, letter, value, read, field, ...)                                              \
    {                                                                                              \
        name, letter, value, read, field, .help = __VA_ARGS__                                      \
    }
#define OPTION_HEADING(text)                                                                       \
    {                                                                                              \
        .help = (text)                                                                             \
    }

option_reader option_flag;    /* bool */
option_reader option_text;    /* const char *, of MIN to MAX bytes */
option_reader option_list;    /* struct strv, which gets each value once */
option_reader option_number;  /* unsigned, from MIN to MAX */
option_reader option_time;    /* uint64_t, in ms from MIN, which is 0 or 1, to MAX */
option_reader option_size;    /* int64_t, in bytes */
option_reader option_one_of;  /* int or an enum, from CHOICES */
option_reader option_set_min; /* int or an enum, which a flag sets to MIN */

struct option_operands {
    char **words; /* in ARGV, so they end with NULL */
    size_t count;
    size_t before_dashes; /* how many stood before a "--", or all */
};

/* What to give in place of another program's option. */
struct option_advice {
    const char *spelling, *text;
};

struct option_table {
    const char *usage, *examples;  /* --help prints the rows between them */
    const struct option_row *rows; /* at most 64 */
    size_t count;
    bool operands_end_options;          /* as where they are a command */
    const char *hint;                   /* for an option that is like none of these, or NULL */
    const struct option_advice *advice; /* ends with a zeroed one; or NULL */

    /* Takes the operands and checks the whole. Without it there may be no operand. */
    int (*finish)(void *target, const struct option_operands *operands, struct error *err);
};

#define OPTION_ROWS(array) .rows = (array), .count = COUNT_OF(array)

enum {
    OPTION_HELP = 1
};

/* Reads the words after ARGV[0] into TARGET, and moves the operands to the end. Returns 0,
 * OPTION_HELP, or -1 with a usage error. It prints nothing. */
int option_parse(const struct option_table *t, char **argv, void *target, struct error *err);

/* For a RESULT other than 0: prints the help or the error of "qtether VERB". Returns the exit
 * status. */
int option_explain(const struct option_table *t, const char *verb, int result,
                   const struct error *err);
