#include "diagnose/syslog_envelope.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/faillog.h"
#include "lib/util/calendar.h"
#include "lib/util/json.h"
#include "lib/util/text.h"

#define TAG "qtether"

/* The value of a member of journalctl's flat object, or NULL. Inside a string a quote is escaped,
 * so no sender's text looks like a key. Decoding only these is four times as fast. */
static json_t *member(const char *line, const char *quoted_key)
{
    for (const char *at = line; (at = strstr(at + 1, quoted_key));) {
        const char *colon = at + strlen(quoted_key) + strspn(at + strlen(quoted_key), " ");

        if (strchr("{, ", at[-1]) && *colon == ':')
            return json_loads(colon + 1, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    }
    return NULL;
}

static bool number_in(const char *line, const char *quoted_key, uint64_t max, uint64_t *number)
{
    json_t *value = member(line, quoted_key);
    bool found = json_is_string(value) && text_uint(json_string_value(value), max, number);

    json_decref(value);
    return found;
}

/* A message that is not plain text comes as an array of its bytes. */
static bool take_message(const char *line, struct buf *out)
{
    json_t *value = member(line, "\"MESSAGE\"");

    buf_drop(out, out->len);
    if (json_is_string(value))
        buf_add(out, json_string_value(value), json_string_length(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        buf_add(out, &(char){(char)json_integer_value(json_array_get(value, i))}, 1);
    json_decref(value);
    return value;
}

static enum envelope_kind open_journal_entry(const char *line, struct buf *scratch,
                                             struct envelope *e)
{
    uint64_t number;

    if (line[strlen(line) - 1] != '}' || !strstr(line, "\"__REALTIME_TIMESTAMP\""))
        return ENVELOPE_DAMAGED;

    json_t *tag = member(line, "\"SYSLOG_IDENTIFIER\"");
    bool ours = json_is_string(tag) && !strcmp(json_string_value(tag), TAG);
    json_decref(tag);
    if (!ours)
        return ENVELOPE_FOREIGN;
    if (!take_message(line, scratch) ||
        !number_in(line, "\"__REALTIME_TIMESTAMP\"", INT64_MAX, &number))
        return ENVELOPE_DAMAGED;
    e->message = buf_str(scratch);
    e->ms = (int64_t)(number / 1000);
    e->has_uid = e->is_vouched_for = number_in(line, "\"_UID\"", UINT32_MAX, &number);
    e->uid = (uint32_t)number;
    return ENVELOPE_OURS;
}

static char *skip_word(char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* "qtether[12]: " or "qtether: ". */
static char *after_tag(char *word)
{
    char *end = word + strcspn(word, " ");

    if (!text_starts_with(word, TAG) || end[-1] != ':' || !strchr("[:", word[strlen(TAG)]))
        return NULL;
    return skip_word(word);
}

/* After the time, RFC 5424 has HOST APP PID MSGID DATA, of which the last may be in brackets. */
static char *after_new_header(char *at)
{
    at = skip_word(at);
    if (!text_starts_with(at, TAG " "))
        return NULL;
    at = skip_word(skip_word(skip_word(at)));
    if (*at == '[' && strstr(at, "] "))
        at = strstr(at, "] ");
    return (char *)text_skip_bom(skip_word(at));
}

/* rsyslog can append this to each message. Where it does not, a sender can. */
static void take_annotation(struct envelope *e)
{
    const char *last = NULL;

    for (const char *at = e->message; (at = strstr(at, " @[_PID=")); at++)
        last = at;

    const char *uid = last ? strstr(last, " _UID=") : NULL;
    e->has_uid = uid;
    e->uid = uid ? (uint32_t)strtoul(uid + strlen(" _UID="), NULL, 10) : 0;
}

static enum envelope_kind open_syslog_line(char *line, int64_t now_ms, struct envelope *e)
{
    line += *line == '<' && strchr(line, '>') ? strcspn(line, ">") + 1 : 0;

    bool is_new = text_starts_with(line, "1 ");
    line += is_new ? 2 : 0;

    char *at =
        (char *)(isdigit((unsigned char)*line) ? calendar_parse(line, &e->ms)
                                               : calendar_parse_yearless(line, now_ms, &e->ms));
    if (!at)
        return ENVELOPE_DAMAGED;
    at = skip_word(at);
    if (is_new)
        e->message = after_new_header(at);
    else if (*at && !(e->message = after_tag(at)) && at[strcspn(at, " ") - 1] != ':')
        e->message = after_tag(skip_word(at));
    if (!e->message)
        return ENVELOPE_FOREIGN;
    take_annotation(e);
    return ENVELOPE_OURS;
}

enum envelope_kind envelope_open(char *line, int64_t now_ms, struct buf *scratch,
                                 struct envelope *e)
{
    *e = (struct envelope){0};
    if (*line == '{')
        return open_journal_entry(line, scratch, e);
    e->message = (char *)faillog_message(line, &e->uid);
    e->has_uid = e->is_vouched_for = e->message;
    return e->message ? ENVELOPE_OURS : open_syslog_line(line, now_ms, e);
}
