/* The farm's own words on stderr, and its line of progress. They have a thread of their own, so
 * they still come when the journal's file system hangs or nobody reads stdout. There is one
 * console, as there is one stderr. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns false if no thread can be had. */
bool console_open(void);

/* Waits for what is queued until DEADLINE_MS on clock_ms(). */
void console_close(uint64_t deadline_ms);

/* Whether stderr can show a line that is redrawn. */
bool console_is_terminal(void);

/* Neither waits. TEXT is whole lines. LINE replaces the last one, and "" takes it away. */
void console_say(const char *text);
void console_show(const char *line);

/* For another thread that writes to stdout or stderr itself. LAST is the last byte that it wrote
 * to the same place as stderr, or 0. */
void console_hold(void);
void console_release(char last);
