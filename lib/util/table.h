/* Rows of text, shown in aligned columns or as an HTML table. A zeroed table is empty. */
#pragma once

#include <stdint.h>

#include "lib/util/strv.h"

struct table {
    size_t columns;
    struct strv cells; /* row by row, the headings first */
};

/* HEADINGS are parted by '|'. */
void table_init(struct table *t, const char *headings);

/* Each adds the next cell. Control characters become '?', and an empty cell "-". */
void table_text(struct table *t, const char *text);
void table_cell(struct table *t, const char *fmt, ...) PRINTF_LIKE(2, 3);
void table_count(struct table *t, uint64_t count);

/* Prints to stdout, unless there are no rows, and frees T. */
void table_print(struct table *t);

/* Text by value, for use as a printf argument. */
struct amount {
    char s[32];
};

struct amount amount_of_us(uint64_t us);       /* 0.18 ms, 2.5 s, 3m20s, 5h02m */
struct amount amount_of_bytes(uint64_t bytes); /* 512 B, 3.4 MiB */

/* printf() for text from outside: control characters become '?', and a newline is added. */
void print_line(const char *fmt, ...) PRINTF_LIKE(1, 2);

/* Returns STATUS, or EXIT_QTETHER with a message if stdout could not be written. */
int finish_output(int status);
