#include "plugin/pbs/nodefile.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "pe/lines.h"

struct nodefile {
    struct allocation *hosts;
    unsigned *node_ids; /* for each host */
    int *host_of_entry;
    unsigned entries;
};

/* Makes room for one more after COUNT. It doubles at each power of two. */
static void *grow(void *array, unsigned count, size_t size)
{
    return count & (count - 1) ? array : xreallocarray(array, MAX(1, 2 * count), size);
}

static int parse_line(void *arg, char *line, struct error *err)
{
    struct nodefile *nf = arg;
    unsigned known = allocation_hosts(nf->hosts);
    char *rest;
    const char *host = strtok_r(line, LINE_BLANKS, &rest);
    char *more = host ? strtok_r(NULL, LINE_BLANKS, &rest) : NULL;

    if (!host)
        return 0;
    if (more) {
        text_make_printable(more, strlen(more));
        return error_set(err, "expected a host name alone, found \"%.40s\" after it", more);
    }
    if (allocation_add(nf->hosts, host, 1, err) < 0)
        return -1;
    if (allocation_hosts(nf->hosts) > known) {
        nf->node_ids = grow(nf->node_ids, known, sizeof *nf->node_ids);
        nf->node_ids[known] = nf->entries;
    }
    nf->host_of_entry = grow(nf->host_of_entry, nf->entries, sizeof *nf->host_of_entry);
    nf->host_of_entry[nf->entries++] = allocation_find(nf->hosts, host, err);
    return 0;
}

struct nodefile *nodefile_parse(const char *text, size_t len, const char *path, struct error *err)
{
    struct nodefile *nf = xcalloc(1, sizeof *nf);

    nf->hosts = allocation_create();
    if (lines_take(text, len, path, parse_line, nf, err) == 0)
        return nf;
    nodefile_destroy(nf);
    return NULL;
}

struct nodefile *nodefile_read(const char *path, struct error *err)
{
    struct nodefile *nf = NULL;
    struct buf text = {0};

    if (io_read_file(path, LINES_BYTES_MAX, &text, err) == 0)
        nf = nodefile_parse(buf_str(&text), text.len, path, err);
    buf_free(&text);
    return nf;
}

void nodefile_destroy(struct nodefile *nf)
{
    if (!nf)
        return;
    allocation_destroy(nf->hosts);
    free(nf->node_ids);
    free(nf->host_of_entry);
    free(nf);
}

const struct allocation *nodefile_hosts(const struct nodefile *nf)
{
    return nf->hosts;
}

unsigned nodefile_node_id(const struct nodefile *nf, unsigned host)
{
    return nf->node_ids[host];
}

int nodefile_host_of_entry(const struct nodefile *nf, uint64_t entry)
{
    return entry < nf->entries ? nf->host_of_entry[entry] : -1;
}

/* Round robin: every host has had a turn before any has a second, and some host has one. */
enum placement_rule nodefile_rule(const struct nodefile *nf)
{
    unsigned hosts = allocation_hosts(nf->hosts);

    if (hosts < 2 || nf->node_ids[hosts - 1] != hosts - 1)
        return PLACE_FILL_UP;
    return allocation_slots(nf->hosts, 0) > 1 ? PLACE_ROUND_ROBIN : PLACE_FILL_UP;
}

bool nodefile_has_lone_line(const struct nodefile *nf)
{
    const struct allocation *hosts = nodefile_hosts(nf);
    bool found = false;

    for (unsigned i = 0; i < allocation_hosts(hosts); i++)
        found |= allocation_slots(hosts, i) == 1;
    return found && allocation_hosts(hosts) > 1;
}

bool nodefile_is_this_host_alone(const struct nodefile *nf)
{
    const struct allocation *hosts = nodefile_hosts(nf);
    char name[HOST_NAME_MAX + 1] = "";
    struct error ignored;

    gethostname(name, sizeof name - 1);
    return allocation_hosts(hosts) == 1 && allocation_find(hosts, name, &ignored) == 0;
}
