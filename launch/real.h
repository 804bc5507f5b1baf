/* Finding the command that a shim stands in for. A program that calls these functions carries a
 * mark near the start of its file, by which every shim knows it under any name or prefix. */
#pragma once

/* The first NAME in PATH that is not one of ours, or else NAME among a scheduler's binaries, or
 * NULL. Variables name those binaries, so another user's job has none. The caller frees it. */
char *real_find(const char *name);

/* The same in one directory. */
char *real_find_in(const char *directory, const char *name);

/* Runs the real NAME with the arguments of ARGV, whose first word it replaces. Returns only on
 * failure, having said why: 127 if there is no such command, otherwise 126. */
int real_exec(const char *name, char **argv);

/* The same for a PATH that was found, which it frees. ARGV stays as it is. */
int real_exec_path(char *path, char *const *argv);
