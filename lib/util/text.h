/* Reading and writing small pieces of text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/buf.h"

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* TEXT without a leading UTF-8 byte-order mark. For files that people edit. */
const char *text_skip_bom(const char *text);

/* The value that TEXT, lines of NAME=VALUE as a shell script has them, gives NAME last. It may be
 * quoted, and is not expanded. NULL if there is none or it is empty. The caller frees it. */
char *text_assigned(const char *text, const char *name);

/* All of TEXT as a decimal number of at most MAX. */
bool text_uint(const char *text, uint64_t max, uint64_t *value);

/* The 64-bit FNV-1a of TEXT, which journals store: it may never change. The second goes on from
 * HASH with LEN more bytes. */
#define TEXT_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t text_hash(const char *text);
uint64_t text_hash_more(uint64_t hash, const char *data, size_t len);

/* How many letters must be added, dropped or changed to make A into B, whatever their case.
 * Only the first 63 bytes of each count. */
size_t text_distance(const char *a, const char *b);

/* The length of the UTF-8 character that begins the LEN bytes of TEXT, and its CODE. If it is not
 * well formed, returns 0 and CODE is the first byte. LEN is at least 1. */
size_t text_character(const char *text, size_t len, uint32_t *code);

/* Replaces each byte of a control character by '?', whether it is raw or in UTF-8, so that others'
 * words stay one line of plain text on a terminal and in syslog. */
void text_make_printable(char *text, size_t len);

/* Appends WORD so that sh reads it back as one word. */
void text_shell_quote(struct buf *out, const char *word);

/* Removes the first whole line from IN, and returns it without its line end. The line is valid
 * until IN is next added to. Returns NULL if there is no whole line yet. */
char *text_take_line(struct buf *in);
