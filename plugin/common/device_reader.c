#include "plugin/common/device_reader.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/job/device_list.h"

void device_claim_set(struct device_claim *c, const char *name, const char *value)
{
    snprintf(c->name, sizeof c->name, "%s", name);
    c->value.len = 0;
    buf_printf(&c->value, "%s", value);
}

bool device_claim_find(struct device_claim *c, char *const *env)
{
    for (const char *const *name = device_list_variables; *name; name++) {
        if (strv_get(env, *name)) {
            device_claim_set(c, *name, strv_get(env, *name));
            return true;
        }
    }
    return false;
}

void device_record_add(json_t *by_host, const char *host, const char *id)
{
    char *ids = xasprintf("%s %s", json_get_text(by_host, host), id);

    json_put_text(by_host, host, ids);
    free(ids);
}
