#include "lib/util/signal_name.h"

#include <signal.h>
#include <string.h>

#include "lib/util/text.h"

#define NAMED(name) [SIG##name] = #name

int signal_named(const char *text)
{
    static const char *const names[] = {
        NAMED(HUP),  NAMED(INT),  NAMED(QUIT), NAMED(ABRT), NAMED(KILL),  NAMED(USR1),
        NAMED(SEGV), NAMED(USR2), NAMED(PIPE), NAMED(ALRM), NAMED(TERM),  NAMED(CONT),
        NAMED(STOP), NAMED(TSTP), NAMED(URG),  NAMED(XCPU), NAMED(WINCH), NAMED(XFSZ),
    };
    uint64_t number;

    if (text_uint(text, NSIG - 1, &number))
        return (int)number;
    text += strncasecmp(text, "SIG", 3) ? 0 : 3;
    for (size_t sig = 0; sig < COUNT_OF(names); sig++)
        if (names[sig] && !strcasecmp(text, names[sig]))
            return (int)sig;
    return 0;
}
