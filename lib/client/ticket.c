#include "lib/client/ticket.h"

#include <dirent.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/job/statedir.h"
#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/io_thread.h"
#include "lib/util/json.h"

#define TICKET_SUFFIX ".qtrun"

enum {
    TICKET_VERSION = 1,
    TICKET_SIZE_MAX = 8192,
    WITHDRAW_WAIT_MS = 1000,
    IGNORED_MS = 500 /* a leader answers a key that it knows at once, and holds any other */
};

struct posting {
    struct io_thread *writer;
};

/* Belongs to the writer's thread. */
struct ticket_file {
    char *path;
    bool written;
};

static void write_ticket(void *arg, struct buf *text)
{
    struct ticket_file *file = arg;
    struct error ignored;

    file->written = statedir_put(file->path, text, &ignored) == 0;
}

static void remove_ticket(void *arg)
{
    struct ticket_file *file = arg;

    if (file->written)
        unlink(file->path);
    free(file->path);
    free(file);
}

static char *format(const struct ticket *ticket)
{
    json_t *object = xcheck(json_object());
    struct buf addresses = {0};
    struct buf key = {0};

    net_endpoints_format(&ticket->at, &addresses);
    key_export(ticket->key, &key);
    char *hex = xcheck(OPENSSL_buf2hexstr((unsigned char *)key.data, (long)key.len));

    json_put_count(object, "version", TICKET_VERSION);
    json_put_text(object, "host", ticket->host);
    json_put_text(object, "addresses", buf_str(&addresses));
    json_put_text(object, "leader", ticket->leader.hex);
    json_put_text(object, "key", hex);
    char *text = xcheck(json_dumps(object, JSON_COMPACT));

    OPENSSL_free(hex);
    buf_free(&key);
    buf_free(&addresses);
    json_decref(object);
    return text;
}

static char *path_of(const char *job_id)
{
    char *directory = statedir_path();
    char *path = xasprintf("%s/%s" TICKET_SUFFIX, directory, job_id);

    free(directory);
    return path;
}

struct posting *ticket_post(const char *job_id, const struct ticket *ticket)
{
    static const struct io_thread_ops ops = {write_ticket, remove_ticket};
    struct posting *p = xcalloc(1, sizeof *p);
    struct ticket_file *file = xcalloc(1, sizeof *file);
    char *text = format(ticket);

    *file = (struct ticket_file){path_of(job_id), false};
    p->writer = io_thread_start(&ops, file);
    if (!p->writer)
        remove_ticket(file);
    io_thread_send(p->writer, text, TICKET_SIZE_MAX);
    free(text);
    return p;
}

void ticket_withdraw(struct posting *p)
{
    if (p)
        io_thread_finish(p->writer, clock_ms() + WITHDRAW_WAIT_MS);
    free(p);
}

static void list_all(struct strv *job_ids)
{
    char *directory = statedir_path();
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, versionsort);

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const char *dot = strrchr(name, '.');

        if (*name != '.' && dot && !strcmp(dot, TICKET_SUFFIX))
            strv_addf(job_ids, "%.*s", (int)(dot - name), name);
        free(entries[i]);
    }
    free(entries);
    free(directory);
}

void ticket_list(const char *name, struct strv *job_ids)
{
    list_all(job_ids);

    bool exact = name && strv_has(job_ids, name);
    for (size_t i = job_ids->count; name && i-- > 0;)
        if (exact ? strcmp(job_ids->v[i], name) != 0 : !statedir_name_is_of(job_ids->v[i], name))
            strv_remove(job_ids, i);
}

int ticket_refuse_choice(const struct strv *job_ids, struct error *err)
{
    struct buf list = {0};

    for (size_t i = 0; i < job_ids->count; i++)
        buf_printf(&list, " %s", job_ids->v[i]);
    error_set(err, "name one of these jobs:%s", buf_str(&list));
    buf_free(&list);
    return -1;
}

void ticket_explain(const char *host, const struct dial_result *result, struct error *err)
{
    if (result->hung_up || (result->conn && FRAME(result->answer).bye == QT_BYE_MISMATCH))
        error_set(err, "version-mismatch: the job's leader did not accept our greeting. Another "
                       "release probably started the job");
    else if (result->conn)
        error_set(err, "limit-reached: the job is ending, or too many are calling it");
    else if (result->wrong_key)
        error_set(err, "auth-failed: %s. The job's leader has probably ended", result->failure);
    else if (result->unanswered_ms >= IGNORED_MS)
        error_set(err, "auth-failed: the job's leader proved its own key and has not accepted the "
                       "ticket's. The ticket was probably altered");
    else
        error_set(err,
                  "link-blocked: the job's leader was not reached (%s). It may have been killed or "
                  "stopped, or a firewall may need link.ports",
                  result->failure);
    error_prefix(err, "%s", host);
}

static int parse(const json_t *object, struct ticket *ticket, struct error *err)
{
    long len = 0;

    if (json_get_count(object, "version") > TICKET_VERSION)
        return error_set(err, "a later release of qtether wrote it");
    if (!net_endpoints_parse(&ticket->at, json_get_text(object, "addresses")) ||
        !fingerprint_parse(&ticket->leader, json_get_text(object, "leader")))
        return error_set(err, "expected a leader's address and fingerprint");
    snprintf(ticket->host, sizeof ticket->host, "%s", json_get_text(object, "host"));
    unsigned char *key = OPENSSL_hexstr2buf(json_get_text(object, "key"), &len);

    if (!key)
        return error_set(err, "expected a key");
    ticket->key = key_import(key, (size_t)len, err);
    OPENSSL_clear_free(key, (size_t)len);
    return ticket->key ? 0 : -1;
}

int ticket_read(const char *job_id, struct ticket *ticket, struct error *err)
{
    char *path = path_of(job_id);
    struct buf text = {0};
    int result = io_read_file(path, TICKET_SIZE_MAX, &text, err);
    json_t *object = json_loads(buf_str(&text), 0, NULL);

    *ticket = (struct ticket){0};
    if (result == 0 && parse(object, ticket, err) < 0)
        result = error_prefix(err, "%s", path);
    json_decref(object);
    buf_free(&text);
    free(path);
    return result;
}
