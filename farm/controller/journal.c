#include "farm/controller/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "farm/controller/dispatch_host.h"
#include "farm/controller/stated_task.h"
#include "lib/util/clock.h"

#define VERSION_KEY "qtether_journal"

enum {
    IDS_UNRECORDED_MAX = 1 << 24,
    HEAD_MAX = 16384
};

const char *outcome_name(enum task_outcome outcome)
{
    static const char *const names[OUTCOMES] = {"succeeded", "failed",  "timed-out", "lost",
                                                "stopped",   "skipped", "cancelled"};

    return names[outcome];
}

static json_t *begin(json_t *record, const char *event)
{
    json_put_text(record, "event", event);
    json_put_count(record, "time_ms", clock_calendar_ms());
    return record;
}

static json_t *record_new(const char *event)
{
    return begin(xcheck(json_object()), event);
}

static int append(const char *text, size_t len, void *out)
{
    buf_add(out, text, len);
    return 0;
}

static void finish(struct buf *out, json_t *record)
{
    json_dump_callback(record, append, out, JSON_COMPACT);
    buf_add(out, "\n", 1);
    json_decref(record);
}

/* As text, since JSON's numbers do not hold 64 bits. */
static json_t *hash_text(uint64_t hash)
{
    char hex[17];

    snprintf(hex, sizeof hex, "%016" PRIx64, hash);
    return xcheck(json_string_nocheck(hex));
}

static void put_hash(json_t *record, const char *key, uint64_t hash)
{
    json_object_set_new(record, key, hash_text(hash));
}

static void put_unless_zero(json_t *record, const char *key, uint64_t count)
{
    if (count)
        json_put_count(record, key, count);
}

static void put_own_host(json_t *record)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    json_put_text(record, "host", host);
}

void journal_put_start(struct buf *out, const char *taskfile, const struct farm_place *place)
{
    json_t *record = xcheck(json_object());

    json_put_count(record, VERSION_KEY, JOURNAL_VERSION);
    begin(record, "start");
    json_put_text(record, "file", taskfile);
    put_own_host(record);
    json_put_count(record, "pid", (uint64_t)getpid());
    farm_place_put(record, place);
    finish(out, record);
}

void journal_put_input(struct buf *out, uint64_t tasks, uint64_t digest, bool renumbered)
{
    json_t *record = record_new("input");

    json_put_count(record, "tasks", tasks);
    put_hash(record, "digest", digest);
    if (renumbered)
        json_object_set_new(record, "renumbered", json_true());
    finish(out, record);
}

void journal_put_listed(struct buf *out, uint64_t id, const uint64_t *hashes, size_t count)
{
    json_t *record = record_new("listed");
    json_t *list = xcheck(json_array());

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, hash_text(hashes[i]));
    json_put_count(record, "id", id);
    json_object_set_new(record, "hashes", list);
    finish(out, record);
}

void journal_put_ids(struct buf *out, const char *event, const uint64_t *ids, size_t count)
{
    json_t *record = record_new(event);
    json_t *list = xcheck(json_array());

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer((json_int_t)ids[i]));
    json_object_set_new(record, "ids", list);
    finish(out, record);
}

void journal_put_added(struct buf *out, uint64_t id, const json_t *task)
{
    json_t *record = record_new("added");

    json_put_count(record, "id", id);
    json_object_set(record, "task", (json_t *)task);
    finish(out, record);
}

static void put_request(json_t *record, const struct farm_task *t)
{
    json_t *hosts = t->placement && t->shape.ranks ? xcheck(json_object()) : NULL;

    put_unless_zero(record, "cpus", t->shape.cpus > 1 ? t->shape.cpus : 0);
    put_unless_zero(record, "gpus", t->shape.gpus);
    put_unless_zero(record, "ranks", t->shape.ranks);
    put_unless_zero(record, "memory", t->shape.memory);
    put_unless_zero(record, "limit_ms", t->shape.time_ms);
    if (!hosts)
        return;
    for (unsigned i = 0; i < t->placement->count; i++)
        json_put_count(hosts, t->placement->on[i].host->name, t->placement->on[i].ranks);
    json_object_set_new(record, "hosts", hosts);
}

void journal_put_running(struct buf *out, const struct farm_task *t, const char *host)
{
    json_t *record = record_new("running");

    json_put_count(record, "id", t->id);
    json_put_text(record, "name", t->spec ? t->spec->name : NULL);
    put_unless_zero(record, "line", t->line);
    json_put_text(record, "host", host);
    finish(out, record);
}

void journal_put_task(struct buf *out, const struct farm_task *t, const struct attempt_end *e,
                      json_t *failure)
{
    json_t *record = record_new("task");

    json_put_count(record, "id", t->id);
    put_hash(record, "hash", t->hash);
    json_put_text(record, "outcome", outcome_name(e->outcome));
    json_put_text(record, "host", e->host);
    if (e->outcome != OUTCOME_LOST && e->host)
        json_put_count(record, "run_ms", e->run_us / 1000);
    if (e->began_ms) {
        json_put_count(record, "began_ms", e->began_ms);
        json_put_count(record, "cpu_ms", e->cpu_us / 1000);
        json_put_count(record, "peak_bytes", e->max_rss_bytes);
    }
    if (t->spec) {
        json_put_text(record, "name", t->spec->name);
        put_unless_zero(record, "released_by", t->spec->released_by);
    }
    put_request(record, t);
    put_unless_zero(record, "line", e->host ? 0 : t->line);
    if (e->outcome != OUTCOME_LOST && e->status)
        json_put_count(record, "status", e->status);
    if (e->signal)
        json_put_count(record, "signal", e->signal);
    if (e->again)
        json_object_set_new(record, "again", json_true());
    if (failure)
        json_object_update_missing(record, failure);
    finish(out, record);
}

void journal_put_slots(struct buf *out, unsigned busy, unsigned available, uint64_t waiting)
{
    json_t *record = record_new("slots");

    json_put_count(record, "busy", busy);
    json_put_count(record, "available", available);
    json_put_count(record, "waiting", waiting);
    finish(out, record);
}

void journal_put_note(struct buf *out, const char *text)
{
    json_t *record = record_new("note");

    json_put_text(record, "text", text);
    finish(out, record);
}

void journal_put_control(struct buf *out, const struct farm_address *address)
{
    json_t *record = record_new("control");

    put_own_host(record);
    json_put_text(record, "addresses", address->addresses);
    json_put_text(record, "fingerprint", address->fingerprint);
    json_put_text(record, "failure", address->failure);
    finish(out, record);
}

void journal_put_end(struct buf *out, int status)
{
    json_t *record = record_new("end");

    json_put_count(record, "status", (uint64_t)status);
    finish(out, record);
}

/* A full disk may have cut the first record of each run so far, and a crash may have left zeros in
 * its place. A file with more zeros than that is something else. */
bool journal_is_one(FILE *file)
{
    static const char start[] = "{\"" VERSION_KEY "\"";
    char head[HEAD_MAX + 1] = "";

    rewind(file);

    size_t size = fread(head, 1, HEAD_MAX, file);
    bool begun = memchr(head, 0, size);

    rewind(file);
    for (size_t i = 0; i < size; i++)
        head[i] = head[i] ? head[i] : (char)'\n';
    for (const char *line = head; *(line += strspn(line, " \t\r\n"));) {
        size_t len = strcspn(line, "\r\n");

        if (strncmp(line, start, MIN(len, sizeof start - 1)) != 0)
            return false;
        if (len >= sizeof start - 1)
            return true;
        begun = true;
        line += len;
    }
    return begun && size < HEAD_MAX;
}

uint64_t journal_most_ids(FILE *file)
{
    struct stat st = {0};

    fstat(fileno(file), &st);
    return MIN((uint64_t)st.st_size + IDS_UNRECORDED_MAX, INT32_MAX);
}

/* A task that cannot be read is run again, so that must not pass in silence. */
static bool is_whole(const char *event, const json_t *record)
{
    if (!strcmp(event, "added"))
        return json_get_count(record, "id") && json_is_object(json_object_get(record, "task"));
    if (strcmp(event, "task") != 0)
        return *event;
    return json_get_count(record, "id") && journal_get_outcome(record) != OUTCOMES;
}

int journal_read(FILE *file, void (*visit)(void *arg, const char *event, const json_t *record),
                 void *arg, struct journal_damage *damage, struct error *err)
{
    char *line = NULL;
    size_t size = 0;
    uint64_t version = 0;
    ssize_t len;

    *damage = (struct journal_damage){0};
    for (uint64_t number = 1; version <= JOURNAL_VERSION && (len = getline(&line, &size, file)) > 0;
         number++) {
        json_t *record = json_loadb(line, (size_t)len, 0, NULL);
        const char *event = json_get_text(record, "event");

        version = MAX(version, json_get_count(record, VERSION_KEY));
        damage->unfinished = line[len - 1] != '\n';
        if (is_whole(event, record) && version <= JOURNAL_VERSION)
            visit(arg, event, record);
        else if (strspn(line, " \t\r\n") < (size_t)len && !damage->bad_lines++)
            damage->first_bad_line = number;
        json_decref(record);
    }

    int errnum = errno;
    free(line);
    if (version > JOURNAL_VERSION)
        return error_set(err, "a later release of qtether wrote it, in format %" PRIu64, version);
    return ferror(file) ? error_sys(err, errnum, "read") : 0;
}

void journal_tell_damage(const char *path, const struct journal_damage *damage)
{
    if (damage->bad_lines)
        fprintf(stderr, "qtether: %s:%" PRIu64 ": a torn record is left out (%" PRIu64 " in all)\n",
                path, damage->first_bad_line, damage->bad_lines);
}

uint64_t journal_hash_of(const json_t *value)
{
    return strtoull(json_string_value(value) ?: "", NULL, 16);
}

uint64_t journal_get_hash(const json_t *record, const char *key)
{
    return journal_hash_of(json_object_get(record, key));
}

enum task_outcome journal_get_outcome(const json_t *record)
{
    enum task_outcome outcome = 0;

    while (outcome < OUTCOMES &&
           strcmp(outcome_name(outcome), json_get_text(record, "outcome")) != 0)
        outcome++;
    return outcome;
}
