#include "plugin/agent/status.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

void status_answer(struct node *n, struct asker asker)
{
    struct tree_link_facts link;

    tree_describe(n->tree, &link);

    json_t *status = json_pack("{s:i, s:i, s:i, s:i}", "pid", (int)getpid(), "parent", link.parent,
                               "reconnects", link.reconnects, "rtt_us", link.tcp.rtt_us);
    char *text = xcheck(json_dumps(status, JSON_COMPACT));
    node_answer(n, &asker, (qt_body){QT_STATUS, {.json = text}});
    free(text);
    json_decref(status);
}
