#include "lib/job/settings.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "lib/util/units.h"

enum type {
    DURATION,
    NUMBER,
    BOOLEAN,
    CHOICE,
    PORTS,
    SUBNETS,
    WORD,
    PATH,
    USER_PATH
};

#define FIELD(name) .offset = offsetof(struct settings, name)
#define WEEK UINT64_C(604800000)

static const struct setting_key {
    const char *name;
    enum type type;
    const char *preset;
    size_t offset;
    uint64_t min, max;
    const char *choices[4];
} keys[] = {
    {"launch.timeout", DURATION, "120s", FIELD(launch_timeout), .min = 1000, .max = WEEK},
    {"launch.retry_min", DURATION, "250ms", FIELD(launch_retry_min), .min = 10, .max = WEEK},
    {"launch.retry_max", DURATION, "5s", FIELD(launch_retry_max), .min = 10, .max = WEEK},
    {"launch.starter", CHOICE, "auto", FIELD(launch_starter),
     .choices = {"auto", "direct", "qrsh"}},
    {"launch.on_failure", CHOICE, "continue", FIELD(launch_on_failure),
     .choices = {"requeue", "error", "continue"}},
    {"launch.ahead", BOOLEAN, "true", FIELD(launch_ahead)},
    {"launch.forwards", BOOLEAN, "true", FIELD(launch_forwards)},
    {"launch.enter", BOOLEAN, "true", FIELD(launch_enter)},
    {"link.timeout", DURATION, "300s", FIELD(link_timeout), .min = 1000, .max = WEEK},
    {"link.heartbeat", DURATION, "2s", FIELD(link_heartbeat), .min = 50, .max = WEEK},
    {"link.silence", DURATION, "10s", FIELD(link_silence), .min = 500, .max = WEEK},
    {"link.fanout", NUMBER, "32", FIELD(link_fanout), .min = 2, .max = 1024},
    {"link.ports", PORTS, "any", FIELD(link_ports)},
    {"link.subnets", SUBNETS, "", FIELD(link_subnets)},
    {"link.confine", BOOLEAN, "false", FIELD(link_confine)},
    {"log.directory", USER_PATH, "", FIELD(log_directory)},
    {"log.keep_days", NUMBER, "30", FIELD(log_keep_days), .min = 1, .max = 3650},
    {"log.keep_count", NUMBER, "1000", FIELD(log_keep_count), .min = 1, .max = 100000},
    {"gpu.resource", WORD, "gpu", FIELD(gpu_resource)},
    {"qsub.check", CHOICE, "refuse", FIELD(qsub_check), .choices = {"refuse", "warn", "off"}},
    {"qsub.timeout", DURATION, "2s", FIELD(qsub_timeout), .min = 10, .max = WEEK},
    {"qsub.site_rewrites", BOOLEAN, "true", FIELD(qsub_site_rewrites)},
    {"sensor.file", PATH, "", FIELD(sensor_file)},
    {"sensor.window", DURATION, "15m", FIELD(sensor_window), .min = 1000, .max = WEEK},
};

_Static_assert(COUNT_OF(keys) <= 64, "struct settings has 64 locks");

static bool parse_ports(const char *value, struct port_range *range)
{
    char low[8];
    size_t len = strcspn(value, "-");
    uint64_t first = 0;
    uint64_t last = 0;

    if (strcmp(value, "any") != 0) {
        if (len >= sizeof low || !value[len])
            return false;
        snprintf(low, sizeof low, "%.*s", (int)len, value);
        if (!text_uint(low, 65535, &first) || !text_uint(value + len + 1, 65535, &last) ||
            first < 1024 || last < first)
            return false;
    }
    *range = (struct port_range){(unsigned)first, (unsigned)last};
    return true;
}

static bool is_subnet(char *word)
{
    struct in6_addr address;
    char *bits = strchr(word, '/');
    uint64_t n;

    if (!bits)
        return false;
    *bits++ = '\0';
    if (inet_pton(AF_INET, word, &address) == 1)
        return text_uint(bits, 32, &n);
    return inet_pton(AF_INET6, word, &address) == 1 && text_uint(bits, 128, &n);
}

static bool are_subnets(const char *value)
{
    struct strv words = {0};
    bool all = true;

    strv_split(&words, value, ", ");
    for (size_t i = 0; i < words.count; i++)
        all = all && is_subnet(words.v[i]);
    strv_free(&words);
    return all;
}

static int parse_text(const struct setting_key *key, const char *value, char *field,
                      struct error *err)
{
    if (strlen(value) >= SETTING_TEXT_MAX)
        return error_set(err, "expected fewer than %d bytes", SETTING_TEXT_MAX);
    if (key->type == SUBNETS && !are_subnets(value))
        return error_set(err, "expected subnets such as \"10.1.0.0/16, 192.168.4.0/24\"");
    if (key->type == WORD && (!*value || strpbrk(value, " \t\n=,")))
        return error_set(err, "expected one word");
    if (key->type == PATH && *value && *value != '/')
        return error_set(err, "expected an absolute path");
    if (key->type == USER_PATH && *value && *value != '/' && !text_starts_with(value, "~/"))
        return error_set(err, "expected an absolute path, or one that starts with ~/");
    snprintf(field, SETTING_TEXT_MAX, "%s", value);
    return 0;
}

static int parse_choice(const struct setting_key *key, const char *value, unsigned *field,
                        struct error *err)
{
    struct buf list = {0};

    for (unsigned i = 0; i < COUNT_OF(key->choices) && key->choices[i]; i++) {
        if (!strcmp(value, key->choices[i])) {
            *field = i;
            buf_free(&list);
            return 0;
        }
        buf_printf(&list, "%s\"%s\"", i ? ", " : "", key->choices[i]);
    }
    error_set(err, "expected one of %s", buf_str(&list));
    buf_free(&list);
    return -1;
}

static int parse(const struct setting_key *key, const char *value, void *field, struct error *err)
{
    uint64_t n;

    switch (key->type) {
    case DURATION:
        if (text_uint(value, UINT64_MAX, &n) || !duration_parse(value, &n) || n < key->min ||
            n > key->max)
            return error_set(err, "expected a duration such as \"30s\", from %" PRIu64 "ms to 7d",
                             key->min);
        *(uint64_t *)field = n;
        return 0;
    case NUMBER:
        if (!text_uint(value, key->max, &n) || n < key->min)
            return error_set(err, "expected a number from %" PRIu64 " to %" PRIu64, key->min,
                             key->max);
        *(unsigned *)field = (unsigned)n;
        return 0;
    case BOOLEAN:
        if (strcmp(value, "true") != 0 && strcmp(value, "false") != 0)
            return error_set(err, "expected true or false");
        *(bool *)field = *value == 't';
        return 0;
    case CHOICE:
        return parse_choice(key, value, field, err);
    case PORTS:
        if (!parse_ports(value, field))
            return error_set(err, "expected \"any\" or a range within \"1024-65535\"");
        return 0;
    case SUBNETS:
    case WORD:
    case PATH:
    case USER_PATH:
        return parse_text(key, value, field, err);
    }
    return 0;
}

static const struct setting_key *find_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!strcmp(name, keys[i].name))
            return &keys[i];
    return NULL;
}

const char *settings_key(size_t index)
{
    return index < COUNT_OF(keys) ? keys[index].name : NULL;
}

enum setting_form settings_form(const char *key)
{
    const struct setting_key *found = find_key(key);

    if (!found)
        return SETTING_UNKNOWN;
    if (found->type == NUMBER)
        return SETTING_NUMBER;
    return found->type == BOOLEAN ? SETTING_BOOLEAN : SETTING_STRING;
}

/* The last part counts most, so that a key in the wrong group, or in none, is recognised. */
static const char *nearest_key(const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *nearest = keys[0].name;
    size_t least = SIZE_MAX;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        size_t distance = text_distance(name, keys[i].name) +
                          2 * text_distance(dot ? dot + 1 : name, strchr(keys[i].name, '.') + 1);

        if (distance < least) {
            least = distance;
            nearest = keys[i].name;
        }
    }
    return nearest;
}

static int unknown_key(const char *key, struct error *err)
{
    return error_set(err, "unknown key %.100s; the nearest is %s", key, nearest_key(key));
}

int settings_set(struct settings *s, const char *key, const char *value, struct error *err)
{
    const struct setting_key *found = find_key(key);
    struct settings unused;

    if (!found)
        return unknown_key(key, err);
    if (settings_is_locked(s, key))
        s = &unused;
    if (parse(found, value, (char *)s + found->offset, err) < 0)
        return error_prefix(err, "%s is \"%.100s\"", key, value);
    return 0;
}

int settings_lock(struct settings *s, const char *key, struct error *err)
{
    const struct setting_key *found = find_key(key);

    if (!found)
        return unknown_key(key, err);
    s->locked |= UINT64_C(1) << (found - keys);
    return 0;
}

bool settings_is_locked(const struct settings *s, const char *key)
{
    const struct setting_key *found = find_key(key);

    return found && (s->locked >> (found - keys) & 1);
}

void settings_defaults(struct settings *s)
{
    struct error err;

    *s = (struct settings){0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        parse(&keys[i], keys[i].preset, (char *)s + keys[i].offset, &err);
}

static void export_duration(const char *name, uint64_t ms, struct strv *out)
{
    if (ms % 1000)
        strv_addf(out, "%s=%" PRIu64 "ms", name, ms);
    else
        strv_addf(out, "%s=%" PRIu64 "s", name, ms / 1000);
}

static void export_key(const struct setting_key *key, const void *field, struct strv *out)
{
    const struct port_range *ports = field;

    switch (key->type) {
    case DURATION:
        export_duration(key->name, *(const uint64_t *)field, out);
        break;
    case NUMBER:
        strv_addf(out, "%s=%u", key->name, *(const unsigned *)field);
        break;
    case BOOLEAN:
        strv_addf(out, "%s=%s", key->name, *(const bool *)field ? "true" : "false");
        break;
    case CHOICE:
        strv_addf(out, "%s=%s", key->name, key->choices[*(const unsigned *)field]);
        break;
    case PORTS:
        if (ports->low)
            strv_addf(out, "%s=%u-%u", key->name, ports->low, ports->high);
        else
            strv_addf(out, "%s=any", key->name);
        break;
    case SUBNETS:
    case WORD:
    case PATH:
    case USER_PATH:
        strv_addf(out, "%s=%s", key->name, (const char *)field);
    }
}

void settings_export(const struct settings *s, struct strv *out)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        export_key(&keys[i], (const char *)s + keys[i].offset, out);
}

void settings_import(struct settings *s, char *const *words)
{
    struct error err;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *value = strv_get(words, keys[i].name);

        if (value)
            parse(&keys[i], value, (char *)s + keys[i].offset, &err);
    }
}
