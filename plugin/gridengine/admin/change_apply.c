/* Making changes with qconf, and undoing them. Every step first reads what is there, and does
 * nothing if that is already its result. So a step whose outcome is unknown can be undone too. */
#include "plugin/gridengine/admin/change.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/clock.h"
#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"

enum {
    QCONF_MS = 60000,
    FILE_MAX = 16 << 20
};

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

uint64_t change_deadline(void)
{
    return clock_ms() + QCONF_MS;
}

/* Replaces PATH in one step, so that qmaster never reads half a file. */
static int write_file(const char *path, const char *text, struct error *err)
{
    char *draft = xasprintf("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    int result = 0;

    if (fd < 0 || fchmod(fd, text_starts_with(text, "#!") ? 0755 : 0644) < 0 ||
        io_write_all(fd, text, strlen(text)) < 0 || fsync(fd) < 0 || rename(draft, path) < 0) {
        result = error_sys(err, errno, "write %s", path);
        if (fd >= 0)
            unlink(draft);
    }
    io_close(&fd);
    free(draft);
    return result;
}

static int set_file(const char *path, const char *text, struct error *err)
{
    if (text && write_file(path, text, err) < 0)
        return error_prefix(err, "the state directory (--state-dir names another)");
    if (!text && unlink(path) < 0 && errno != ENOENT)
        return error_sys(err, errno, "remove %s", path);
    return 0;
}

/* qconf OPTION FILE. For a configuration, the file's name says which one it is. */
static int load(const char *option, const char *name, const char *text, struct error *err)
{
    char *dir = xasprintf("%s/qtether.XXXXXX", io_temp_directory());
    int result = mkdtemp(dir) ? 0 : error_sys(err, errno, "make %s", dir);
    char *path = xasprintf("%s/%s", dir, name);

    if (result == 0) {
        result = write_file(path, text, err);
        if (result == 0)
            result = gecell_ask((const char *[]){"qconf", option, path, NULL}, change_deadline(),
                                NULL, err);
        unlink(path);
        rmdir(dir);
    }
    free(path);
    free(dir);
    return result;
}

static int changed_meanwhile(const struct change *c, struct error *err)
{
    return error_set(err, "%s%s%s was changed by someone else meanwhile", c->name,
                     *c->key ? ": " : "", c->key);
}

static int apply_keys(const struct change *c, size_t count, struct error *err)
{
    bool pe = c->kind == CHANGE_PE_KEY;
    struct geobject object = {0};
    struct buf text = {0};
    bool altered = false;
    int result = gecell_object(pe ? "-sp" : "-sconf", c->name, change_deadline(), &object, err);

    for (size_t i = 0; result == 0 && i < count; i++) {
        const char *now = geobject_get(&object, c[i].key);

        if (install_same(now, c[i].after))
            continue;
        if (!install_same(now, c[i].before))
            result = changed_meanwhile(&c[i], err);
        geobject_set(&object, c[i].key, c[i].after);
        altered = true;
    }
    geobject_write(&object, &text);
    if (result == 0 && altered)
        result = load(pe ? "-Mp" : "-Mconf", pe ? "pe" : c->name, buf_str(&text), err);
    buf_free(&text);
    geobject_free(&object);
    return result;
}

static int apply_pe(const struct change *c, struct error *err)
{
    struct strv pes = {0};
    int result = gecell_names("-spl", change_deadline(), &pes, err);
    bool exists = strv_has(&pes, c->name);

    strv_free(&pes);
    if (result < 0 || exists == (c->after != NULL))
        return result;
    if (c->after)
        return load("-Ap", "pe", c->after, err);
    return gecell_ask((const char *[]){"qconf", "-dp", c->name, NULL}, change_deadline(), NULL,
                      err);
}

/* The complexes have the shape of an object: a name, and the rest of its line. */
static int read_complexes(struct geobject *complexes, struct error *err)
{
    return gecell_object("-sc", NULL, change_deadline(), complexes, err);
}

static int set_complex(const char *name, const char *line, struct error *err)
{
    struct geobject complexes = {0};
    struct buf text = {0};
    int result = read_complexes(&complexes, err);

    geobject_set(&complexes, name, line);
    geobject_write(&complexes, &text);
    if (result == 0)
        result = load("-Mc", "complexes", buf_str(&text), err);
    buf_free(&text);
    geobject_free(&complexes);
    return result;
}

static int read_queue_pe(const char *queue, const char *pe, char **value, struct error *err)
{
    struct geobject object = {0};
    struct geoverrides list = {0};
    int result = gecell_object("-sq", queue, change_deadline(), &object, err);

    geoverrides_parse(&list, geobject_get_or(&object, "pe_list", ""));
    if (gevalue_list_has(list.values.v[0], pe))
        *value = xstrdup(pe);
    geoverrides_free(&list);
    geobject_free(&object);
    return result;
}

int change_read(enum change_kind kind, const char *name, const char *key, char **value,
                struct error *err)
{
    struct geobject complexes = {0};
    struct buf file = {0};
    const char *found = NULL;
    int result = 0;

    *value = NULL;
    if (kind == CHANGE_QUEUE_PE)
        return read_queue_pe(name, key, value, err);
    if (kind == CHANGE_COMPLEX) {
        result = read_complexes(&complexes, err);
        found = geobject_get(&complexes, name);
    } else if (io_read_file(name, FILE_MAX, &file, err) == 0) {
        found = buf_str(&file);
    } else if (err->errnum != ENOENT) {
        result = -1;
    }
    if (found)
        *value = xstrdup(found);
    geobject_free(&complexes);
    buf_free(&file);
    return result;
}

static int apply_whole(const struct change *c, struct error *err)
{
    char *now;

    if (change_read(c->kind, c->name, c->key, &now, err) < 0)
        return -1;

    bool done = c->kind == CHANGE_FILE ? install_same(now, c->after) : !now == !c->after;
    free(now);
    if (done)
        return 0;
    if (c->kind == CHANGE_FILE)
        return set_file(c->name, c->after, err);
    if (c->kind == CHANGE_COMPLEX)
        return set_complex(c->name, c->after, err);
    return gecell_ask((const char *[]){"qconf", c->after ? "-aattr" : "-dattr", "queue", "pe_list",
                                       c->key, c->name, NULL},
                      change_deadline(), NULL, err);
}

/* Makes the step that starts at *NEXT, and moves *NEXT past it. */
static int apply_step(const struct changes *list, size_t *next, struct error *err)
{
    const struct change *c = &list->v[*next];
    size_t count = 1;

    if (c->kind != CHANGE_PE_KEY && c->kind != CHANGE_CONF_KEY) {
        ++*next;
        return c->kind == CHANGE_PE ? apply_pe(c, err) : apply_whole(c, err);
    }
    while (*next + count < list->count && c[count].kind == c->kind &&
           !strcmp(c[count].name, c->name))
        count++;
    *next += count;
    return apply_keys(c, count, err);
}

/* Stops at the first failure, which leaves the record of the changes for an uninstall to use. */
static void undo(const struct changes *list, size_t count, struct error *err)
{
    struct changes back = {0};
    struct error second;
    int result = 0;

    while (count--) {
        const struct change *c = &list->v[count];

        changes_add(&back, c->kind, c->name, c->key, c->after, c->before);
    }
    for (size_t next = 0; result == 0 && next < back.count;)
        result = apply_step(&back, &next, &second);
    install_tell_undoing(err, result < 0 ? &second : NULL, "gridengine");
    changes_free(&back);
}

static int check_interrupt(const sigset_t *held, struct error *err)
{
    if (sigtimedwait(held, NULL, &(struct timespec){0}) > 0)
        return error_set(err, "interrupted");
    return 0;
}

int changes_apply(const struct changes *list, struct error *err)
{
    sigset_t held;
    sigset_t saved;
    size_t next = 0;
    int result = 0;

    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&held, stop_signals[i]);
    sigprocmask(SIG_BLOCK, &held, &saved);
    while (result == 0 && next < list->count)
        result = check_interrupt(&held, err) < 0 ? -1 : apply_step(list, &next, err);
    if (result < 0)
        undo(list, next, err);
    sigprocmask(SIG_SETMASK, &saved, NULL);
    return result;
}
