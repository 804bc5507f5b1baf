#include "lib/job/hostname.h"

#include <arpa/inet.h>
#include <string.h>

size_t hostname_length(const char *name)
{
    size_t len = strlen(name);

    return len > 1 && name[len - 1] == '.' ? len - 1 : len;
}

size_t hostname_short_length(const char *name)
{
    return hostname_is_address(name) ? strlen(name) : strcspn(name, ".");
}

bool hostname_is_address(const char *name)
{
    struct in_addr address;

    return strchr(name, ':') || inet_pton(AF_INET, name, &address) == 1;
}

bool hostname_same(const char *a, const char *b)
{
    size_t len = hostname_length(a);

    if (len > hostname_length(b))
        return hostname_same(b, a);
    if (strncasecmp(a, b, len) != 0)
        return false;
    return len == hostname_length(b) ||
           (b[len] == '.' && !hostname_is_address(a) && !hostname_is_address(b));
}

bool hostname_same_short(const char *a, const char *b)
{
    size_t len = strcspn(a, ".");

    return len == strcspn(b, ".") && strncasecmp(a, b, len) == 0;
}
