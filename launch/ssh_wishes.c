#include "launch/ssh_wishes.h"

#include <stddef.h>
#include <string.h>

#include "lib/util/text.h"

enum {
    HOST_MAX = 255
};

bool ssh_wishes_settle(struct ssh_wishes *w, const char *key)
{
    for (size_t i = 0; i < w->settled.count; i++)
        if (!strcasecmp(w->settled.v[i], key))
            return false;
    strv_add(&w->settled, key);
    return true;
}

/* At colons and blanks, but not inside the brackets of an IPv6 address. */
static bool split_fields(const char *spec, struct strv *fields)
{
    for (;; spec++) {
        bool bracketed = *spec == '[';
        size_t len = strcspn(spec += bracketed, bracketed ? "] \t" : ": \t");

        strv_addf(fields, "%.*s", (int)len, spec);
        spec += len;
        if (bracketed && *spec++ != ']')
            return false;
        if (!*spec || !strchr(": \t", *spec))
            return !*spec;
    }
}

static bool is_loopback(const char *address)
{
    return !strcmp(address, "localhost") || !strcmp(address, "127.0.0.1") ||
           !strcmp(address, "::1");
}

static bool add_forward(struct ssh_wishes *w, char kind, const char *address, char *const *rest)
{
    const char *host = rest[1];
    uint64_t port;
    uint64_t host_port;

    if (!is_loopback(address) || !text_uint(rest[0], UINT16_MAX, &port) || (!port && kind == 'L') ||
        !*host || strlen(host) > HOST_MAX || !text_uint(rest[2], UINT16_MAX, &host_port) ||
        !host_port)
        return false;

    struct buf line = {0};
    buf_printf(&line, "%c %s %u %s %u", kind, address, (unsigned)port, host, (unsigned)host_port);
    if (!strv_has(&w->forwards, buf_str(&line)))
        strv_add(&w->forwards, buf_str(&line));
    buf_free(&line);
    return true;
}

/* A slash makes a Unix socket, and a dollar a variable. */
bool ssh_wishes_take_forward(struct ssh_wishes *w, char kind, const char *spec)
{
    struct strv fields = {0};
    bool taken = !strpbrk(spec, "/$\\") && split_fields(spec, &fields) &&
                 (fields.count == 3 || fields.count == 4) &&
                 add_forward(w, kind, fields.count == 4 ? fields.v[0] : "localhost",
                             fields.v + fields.count - 3);

    strv_free(&fields);
    return taken || w->clears_forwards;
}

static bool is_yes(const char *value)
{
    return !strcasecmp(value, "yes") || !strcasecmp(value, "true");
}

static bool is_no(const char *value)
{
    return !strcasecmp(value, "no") || !strcasecmp(value, "false");
}

static bool take_terminal(struct ssh_wishes *w, const char *value)
{
    w->terminal = is_yes(value)                 ? TERMINAL_YES
                  : is_no(value)                ? TERMINAL_NO
                  : !strcasecmp(value, "force") ? TERMINAL_FORCE
                                                : TERMINAL_AUTO;
    return w->terminal != TERMINAL_AUTO || !strcasecmp(value, "auto");
}

static bool take_session_type(struct ssh_wishes *w, const char *value)
{
    w->no_session = !strcasecmp(value, "none");
    w->subsystem = !strcasecmp(value, "subsystem");
    return w->no_session || w->subsystem || !strcasecmp(value, "default");
}

static bool take_escape(struct ssh_wishes *w, const char *value)
{
    size_t len = strlen(value);
    bool control = len == 2 && *value == '^';

    w->escape = (char)(control ? value[1] & 31 : len == 1 ? *value : 0);
    return w->escape || !strcmp(value, "none");
}

static bool take_master(struct ssh_wishes *w, const char *value)
{
    w->is_master = !is_no(value);
    return true;
}

static bool take_local_command(struct ssh_wishes *w, const char *value)
{
    if (is_no(value))
        ssh_wishes_settle(w, "LocalCommand");
    return true;
}

#define SWITCH(name) .offset = offsetof(struct ssh_wishes, name)

static const struct ssh_option {
    const char *name;
    bool (*take)(struct ssh_wishes *w, const char *value);
    size_t offset;
} keys[] = {
    {"ClearAllForwardings", SWITCH(clears_forwards)},
    {"ControlMaster", .take = take_master},
    {"EscapeChar", .take = take_escape},
    {"ExitOnForwardFailure", SWITCH(needs_forwards)},
    {"ForkAfterAuthentication", SWITCH(detaches)},
    {"GatewayPorts", SWITCH(opens_forwards)},
    {"PermitLocalCommand", .take = take_local_command},
    {"RequestTTY", .take = take_terminal},
    {"SessionType", .take = take_session_type},
};

bool ssh_wishes_take(struct ssh_wishes *w, const char *key, const char *value)
{
    if (!strcasecmp(key, "LocalForward"))
        return ssh_wishes_take_forward(w, 'L', value);
    if (!strcasecmp(key, "RemoteForward"))
        return ssh_wishes_take_forward(w, 'R', value);
    if (!strcasecmp(key, "DynamicForward"))
        return w->clears_forwards;
    for (const struct ssh_option *k = keys; k < keys + COUNT_OF(keys); k++) {
        if (strcasecmp(key, k->name) != 0 || !ssh_wishes_settle(w, key))
            continue;
        if (k->take)
            return k->take(w, value);
        *(bool *)((char *)w + k->offset) = is_yes(value);
        return is_yes(value) || is_no(value);
    }
    return true;
}

const char *ssh_wishes_conclude(struct ssh_wishes *w, char *const *command)
{
    if (w->clears_forwards)
        strv_free(&w->forwards);
    for (size_t i = 0; i < w->forwards.count; i++)
        if (w->opens_forwards && *w->forwards.v[i] == 'L')
            return "qtether's forwards listen on loopback only";
    if (w->subsystem && (!*command || strcmp(*command, "sftp") != 0 || command[1]))
        return "sftp is the only subsystem that qtether serves";
    if (w->no_session && w->is_master)
        return "qtether does not serve ControlMaster";
    if (w->detaches && !w->no_session && (!*command || (!**command && !command[1])))
        return "-f needs a command or -N";
    return NULL;
}

void ssh_wishes_free(struct ssh_wishes *w)
{
    strv_free(&w->forwards);
    strv_free(&w->settled);
}
