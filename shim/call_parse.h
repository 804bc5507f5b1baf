/* The arguments of each launch shim. Parsing looks at them and nothing else. */
#pragma once

#include "launch/call.h"

/* ARGS follow the program's name and end with NULL. CALL borrows from them, and is to be freed
 * whatever it says. */
void call_parse_qrsh(char *const *args, struct call *call);
void call_parse_ssh(char *const *args, struct call *call);
void call_parse_rsh(char *const *args, struct call *call);
void call_parse_tmrsh(char *const *args, struct call *call);

/* WORDS are a setting of ssh's, which counts if it is SendEnv or SetEnv. Returns false for a value
 * that we cannot honour. */
bool call_take_environment(struct call *call, char *const *words);

/* From a value of ssh's LogLevel. */
void call_set_log_level(struct call *call, const char *level);
