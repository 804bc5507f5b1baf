/* Comparing the names of hosts, in any letter case and without a resolver. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Equal, or one is the other without its domain or the end of that. */
bool hostname_same(const char *a, const char *b);

/* Whether they begin with the same label. Hosts may know one another under different domains. */
bool hostname_same_short(const char *a, const char *b);

/* Without the dot that may end a qualified name. */
size_t hostname_length(const char *name);

/* Without its domain. */
size_t hostname_short_length(const char *name);

/* An address has no domain to leave out. Unlike inet_aton(), this takes "28" for a name. */
bool hostname_is_address(const char *name);
