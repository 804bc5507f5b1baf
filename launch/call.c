#include "launch/call.h"

#include <stdlib.h>

void call_free(struct call *call)
{
    free(call->user);
    free(call->own_host);
    strv_free(&call->variables);
    strv_free(&call->patterns);
    ssh_wishes_free(&call->ssh);
    *call = (struct call){0};
}
