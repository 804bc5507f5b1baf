#include "plugin/pbs/pbsconf.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    CONF_BYTES_MAX = 1 << 20
};

char *pbs_setting(const char *name)
{
    const char *given = getenv(name);
    const char *path = getenv("PBS_CONF_FILE");
    struct buf text = {0};
    struct error err;
    char *value = NULL;

    if (given && *given)
        return xstrdup(given);
    if (io_read_file(path ? path : "/etc/pbs.conf", CONF_BYTES_MAX, &text, &err) == 0)
        value = text_assigned(buf_str(&text), name);
    buf_free(&text);
    return value;
}

char *pbs_program(const char *name)
{
    char *exec = pbs_setting("PBS_EXEC");
    char *path = exec ? xasprintf("%s/bin/%s", exec, name) : NULL;

    free(exec);
    if (path && access(path, X_OK) == 0)
        return path;
    free(path);
    return xstrdup(name);
}

unsigned pbs_mom_port(void)
{
    char *text = pbs_setting("PBS_MOM_SERVICE_PORT");
    uint64_t port;

    if (!text || !text_uint(text, UINT16_MAX, &port) || port == 0)
        port = PBS_MOM_PORT;
    free(text);
    return (unsigned)port;
}
