#include "lib/job/job.h"

#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"

int job_local_hosts(const char *spec, uint64_t *hosts, uint64_t *slots, struct error *err)
{
    char *copy = xstrdup(spec);
    char *rest = copy;
    bool valid = text_uint(strsep(&rest, "x"), UINT32_MAX, hosts) &&
                 text_uint(rest ? rest : "1", UINT32_MAX, slots) && *hosts && *slots;

    free(copy);
    return valid ? 0
                 : error_set(err, "--local-hosts takes HOSTS[xSLOTS], such as 4x2, not '%s'", spec);
}

bool job_variable_number(const char *name, uint64_t *value)
{
    const char *text = getenv(name);

    return text && text_uint(text, UINT32_MAX, value);
}

bool job_variable_is_listed(const char *entry, const char *const *names)
{
    size_t name_len = strcspn(entry, "=");

    for (; names && *names; names++) {
        if (**names != *entry && **names != '*')
            continue;

        size_t len = strcspn(*names, "*");
        if (((*names)[len] ? name_len >= len : name_len == len) && !strncmp(entry, *names, len))
            return true;
    }
    return false;
}
