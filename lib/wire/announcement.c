#include "lib/wire/announcement.h"

#include <stdio.h>

#include "lib/wire/proto.h"

void announce_problem(int fd, enum announcement_kind kind, enum cause cause, const char *observed)
{
    dprintf(fd, ANNOUNCEMENT_MARK "%d %s %s %.900s\n", QT_PROTOCOL,
            kind == ANNOUNCED_TROUBLE ? "trouble" : "failed", cause_name(cause), observed);
}
