#include "plugin/gridengine/start/commlib.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define FRAME_OPEN "<gmsh><dl>"
#define FRAME_CLOSE "</dl></gmsh>"

enum {
    HEADER_MAX = 4000,
    BODY_MAX = 16000, /* an answer may list all the groups of execd's user */
    LENGTH_DIGITS = 9,
    TAG_NONE = 0,
    WORD_SEPARATOR = 0xFF,
};

struct request_form {
    uint32_t version; /* of the packing; execd drops a message with another */
    unsigned tag;
    uint32_t request_number, variable_number; /* of these objects' first fields */
    uint32_t request_fields;
    bool names_sender; /* after the version; otherwise a request has its security mode there */
    bool marks_changes;
    bool counts_members; /* of a list; otherwise a flag before each says that one follows */
    bool microseconds;
};

static const struct request_form forms[] = {
    [GE_REQUEST_8_1] = {0x10020000, 6, 2750, 1400, 8, .marks_changes = true,
                        .counts_members = true},
    [GE_REQUEST_9_0] = {0x10020000, 6, 4550, 2150, 8, .counts_members = true, .microseconds = true},
    [GE_REQUEST_9_1] = {0x10021000, 4, 4550, 2150, 9, .names_sender = true, .microseconds = true},
};

/* A packed object begins with the number and the type of each of its fields. */
enum {
    TYPE_ULONG = 3,
    TYPE_STRING = 8,
    TYPE_LIST = 9,
    TYPE_ULONG64 = 13
};

static const uint32_t variable_types[] = {
    0x10700 | TYPE_STRING, /* name */
    0x10000 | TYPE_STRING, /* value */
};

enum {
    VARIABLE_FIELDS = COUNT_OF(variable_types),
    OBJECT_FREE = 1,
    OBJECT_IN_LIST = 2,
};

static const struct request_form *form_of(enum ge_task_request form)
{
    return &forms[form == GE_REQUEST_UNKNOWN ? GE_REQUEST_8_1 : form];
}

bool commlib_names_sender(enum ge_task_request form)
{
    return form_of(form)->names_sender;
}

/* The last number is that of further groups, which execd looks up for itself. */
void commlib_put_identity(struct buf *out, uid_t uid, gid_t gid, const char *user,
                          const char *group)
{
    buf_printf(out, "%u\377%u\377%s\377%s\3770", uid, gid, user, group);
}

/* Hexadecimal, with digits of its own. */
void commlib_spell(struct buf *out, const char *identity)
{
    static const char digits[] = "*b~de,gh&jklrn=p";

    for (const unsigned char *at = (const unsigned char *)identity; *at; at++)
        buf_printf(out, "%c%c", digits[*at >> 4], digits[*at & 15]);
}

bool commlib_name_valid(const char *name)
{
    size_t len = strlen(name);
    for (size_t i = 0; i < len; i++) {
        if (!isalnum((unsigned char)name[i]) && !strchr("-_.", name[i]))
            return false;
    }
    return len > 0 && len < COMMLIB_NAME_MAX;
}

bool commlib_argv_valid(char *const *argv)
{
    for (char *const *word = argv; *word; word++) {
        if (strchr(*word, '\n') || strchr(*word, WORD_SEPARATOR))
            return false;
    }
    return argv[0] != NULL;
}

static void put_header(struct buf *out, const char *header)
{
    buf_printf(out, FRAME_OPEN "%zu" FRAME_CLOSE "%s", strlen(header), header);
}

void commlib_put_connect(struct buf *out, const char *sender, const char *target)
{
    char header[HEADER_MAX];
    snprintf(header, sizeof header,
             "<cm version=\"0.4\"><df>bin</df><ct>message</ct>"
             "<dst host=\"%s\" comp=\"execd\" id=\"1\"></dst>"
             "<rdata host=\"%s\" comp=\"execd_handle\" id=\"0\"></rdata>"
             "<port>0</port><ac>disabled</ac></cm>",
             target, sender);
    put_header(out, header);
}

static void put_message_header(struct buf *out, unsigned id, size_t len, bool packed, unsigned tag)
{
    char header[HEADER_MAX];
    snprintf(header, sizeof header,
             "<mih version=\"0.1\"><mid>%u</mid><dl>%zu</dl><df>%s</df><mat>%s</mat>"
             "<tag>%u</tag><rid>0</rid></mih>",
             id, len, packed ? "bin" : "ccm", packed ? "ack" : "nak", tag);
    put_header(out, header);
}

static void put_padding(struct buf *out, size_t len)
{
    buf_printf(out, "%*s", (int)len, "");
}

static void put_int(struct buf *out, uint32_t value)
{
    value = htonl(value);
    buf_add(out, &value, sizeof value);
}

static void put_string(struct buf *out, const char *text)
{
    buf_add_word(out, text);
}

static void put_fields(struct buf *out, uint32_t first, const uint32_t *types, uint32_t count)
{
    put_int(out, count);
    for (uint32_t i = 0; i < count; i++) {
        put_int(out, first + i);
        put_int(out, types[i]);
    }
}

/* One bit for each of at most eight fields, saying whether it has changed. None has. */
static void put_changes(struct buf *out, const struct request_form *form, uint32_t count)
{
    if (!form->marks_changes)
        return;
    put_int(out, count);
    buf_add(out, "", 1);
}

static void put_variable_name(struct buf *out, const struct request_form *form, const char *name)
{
    if (!form->counts_members)
        put_int(out, 1);
    put_int(out, OBJECT_IN_LIST);
    put_changes(out, form, VARIABLE_FIELDS);
    put_string(out, name);
}

static void put_environment(struct buf *out, const struct request_form *form,
                            const struct commlib_task *task)
{
    bool wrapped = task->wrapper && *task->wrapper;

    put_int(out, 1); /* the list is present */
    if (form->counts_members)
        put_int(out, 2 + wrapped);
    put_string(out, "environment");
    if (form->marks_changes)
        put_int(out, 1);
    put_fields(out, form->variable_number, variable_types, VARIABLE_FIELDS);

    if (wrapped) {
        put_variable_name(out, form, "QRSH_WRAPPER");
        put_string(out, task->wrapper);
    }
    put_variable_name(out, form, "QRSH_PORT");
    put_string(out, task->callback);

    put_variable_name(out, form, "QRSH_COMMAND");
    for (char *const *word = task->argv; *word; word++)
        buf_printf(out, "%s%c", *word, word[1] ? WORD_SEPARATOR : '\0');
    if (!form->counts_members)
        put_int(out, 0);
}

static void put_time(struct buf *out, const struct request_form *form, uint32_t seconds)
{
    uint64_t time = seconds * (form->microseconds ? UINT64_C(1000000) : 1);

    if (form->microseconds)
        put_int(out, (uint32_t)(time >> 32));
    put_int(out, (uint32_t)time);
}

static void put_request(struct buf *out, const struct request_form *form,
                        const struct commlib_task *task)
{
    const uint32_t types[] = {
        TYPE_ULONG,                                     /* job */
        TYPE_ULONG,                                     /* array task */
        TYPE_STRING,                                    /* queue */
        TYPE_STRING,                                    /* owner */
        TYPE_STRING,                                    /* working directory */
        TYPE_LIST,                                      /* path aliases */
        TYPE_LIST,                                      /* environment */
        form->microseconds ? TYPE_ULONG64 : TYPE_ULONG, /* time */
        TYPE_STRING,                                    /* a certificate, for "builtin" */
    };

    if (!form->names_sender)
        put_int(out, 1); /* no added security */
    put_int(out, OBJECT_FREE);
    put_fields(out, form->request_number, types, MIN(form->request_fields, COUNT_OF(types)));
    put_changes(out, form, form->request_fields);
    put_int(out, task->job);
    put_int(out, task->array_task);
    put_string(out, ""); /* any of the job's queues */
    put_string(out, task->owner);
    put_string(out, ""); /* the job's directory */
    put_int(out, 0);     /* no path aliases */
    put_environment(out, form, task);
    put_time(out, form, task->time);
    if (form->request_fields == COUNT_OF(types))
        put_string(out, "");
}

/* Without a TASK, the message is a marker. */
static void put_packed(struct buf *out, unsigned id, struct commlib_packing packing,
                       const struct commlib_task *task, size_t size)
{
    const struct request_form *form = form_of(packing.form);
    struct buf body = {0};
    put_int(&body, 0);
    put_int(&body, form->version);
    if (form->names_sender)
        put_string(&body, packing.identity);
    if (task)
        put_request(&body, form, task);
    if (body.len < size)
        put_padding(&body, size - body.len);
    put_message_header(out, id, body.len, true, task ? form->tag : TAG_NONE);
    buf_add(out, body.data, body.len);
    buf_free(&body);
}

void commlib_put_task(struct buf *out, struct commlib_packing packing,
                      const struct commlib_task *task, size_t size)
{
    put_packed(out, 1, packing, task, size);
}

void commlib_put_marker(struct buf *out, struct commlib_packing packing, unsigned id)
{
    put_packed(out, id, packing, NULL, 0);
}

void commlib_put_close(struct buf *out, unsigned id, size_t size)
{
    static const char body[] = "<ccm version=\"0.1\"></ccm>";
    size_t len = strlen(body);
    size_t padding = size > len ? size - len : 0;
    put_message_header(out, id, len + padding, false, TAG_NONE);
    buf_add(out, body, len);
    put_padding(out, padding);
}

/* Bytes from the network. They need not end with a NUL, and may hold some. */
struct span {
    const char *at;
    size_t len;
};

enum match {
    MATCH,
    MISMATCH,
    TOO_SHORT
};

static void advance(struct span *s, size_t len)
{
    s->at += len;
    s->len -= len;
}

static enum match take_text(struct span *s, const char *text)
{
    size_t len = strlen(text);
    if (s->len > 0 && memcmp(s->at, text, s->len < len ? s->len : len) != 0)
        return MISMATCH;
    if (s->len < len)
        return TOO_SHORT;
    advance(s, len);
    return MATCH;
}

/* A number is complete only once something follows it. */
static enum match take_number(struct span *s, size_t max, size_t *number)
{
    size_t digits = 0;
    *number = 0;
    for (; digits < s->len && isdigit((unsigned char)s->at[digits]); digits++) {
        *number = *number * 10 + (size_t)(s->at[digits] - '0');
        if (digits == LENGTH_DIGITS || *number > max)
            return MISMATCH;
    }
    if (digits == s->len)
        return TOO_SHORT;
    advance(s, digits);
    return digits > 0 ? MATCH : MISMATCH;
}

static enum match take_bytes(struct span *s, size_t len, struct span *bytes)
{
    if (s->len < len)
        return TOO_SHORT;
    *bytes = (struct span){s->at, len};
    advance(s, len);
    return MATCH;
}

static enum match take_header(struct span *s, struct span *header)
{
    size_t len = 0;
    enum match m = take_text(s, FRAME_OPEN);
    if (m == MATCH)
        m = take_number(s, HEADER_MAX, &len);
    if (m == MATCH)
        m = take_text(s, FRAME_CLOSE);
    return m == MATCH ? take_bytes(s, len, header) : m;
}

/* Move S past the first occurrence of TEXT. */
static bool skip_past(struct span *s, const char *text)
{
    const char *found = memmem(s->at, s->len, text, strlen(text));
    if (found)
        advance(s, (size_t)(found - s->at) + strlen(text));
    return found != NULL;
}

static bool contains(struct span s, const char *text)
{
    return skip_past(&s, text);
}

/* Copy S up to the first STOP, cut to fit, with '?' for what a terminal must not see. */
static void copy_printable(char *to, size_t size, struct span s, char stop)
{
    size_t i = 0;
    for (; i < s.len && i < size - 1 && s.at[i] != stop; i++)
        to[i] = (char)(s.at[i] >= ' ' && s.at[i] <= '~' ? s.at[i] : '?');
    to[i] = '\0';
}

static enum commlib_kind malformed(struct commlib_message *message, const char *expected)
{
    snprintf(message->text, sizeof message->text, "%s", expected);
    return COMMLIB_MALFORMED;
}

static enum commlib_kind decode_connect_answer(struct span header, struct commlib_message *message)
{
    if (!skip_past(&header, "<cs condition=\""))
        return malformed(message, "a connection status");
    if (take_text(&header, "connected\"") == MATCH)
        return COMMLIB_CONNECTED;
    if (!skip_past(&header, "\">"))
        return malformed(message, "a reason for the denial");
    copy_printable(message->text, sizeof message->text, header, '<');
    return COMMLIB_DENIED;
}

/* The form whose task request has the tag in HEADER, or NULL. Those that share one answer alike. */
static const struct request_form *form_with_tag(struct span header)
{
    size_t tag = 0;
    if (!skip_past(&header, "<tag>") || take_number(&header, UINT16_MAX, &tag) != MATCH)
        return NULL;
    for (size_t i = GE_REQUEST_8_1; i < COUNT_OF(forms); i++)
        if (forms[i].tag == tag)
            return &forms[i];
    return NULL;
}

static enum commlib_kind decode_task_answer(struct span body, const struct request_form *form,
                                            struct commlib_message *message)
{
    struct span skipped = {0};
    if (take_bytes(&body, 2 * sizeof form->version, &skipped) != MATCH)
        return malformed(message, "a task id");
    if (form->names_sender && take_bytes(&body, strnlen(body.at, body.len) + 1, &skipped) != MATCH)
        return malformed(message, "a task id");
    copy_printable(message->text, COMMLIB_NAME_MAX, body, '\0');
    if (!memchr(body.at, '\0', body.len) || !commlib_name_valid(message->text))
        return malformed(message, "a task id");
    return strcmp(message->text, "none") == 0 ? COMMLIB_REFUSED : COMMLIB_ACCEPTED;
}

static enum commlib_kind decode_body(struct span *s, struct span header,
                                     struct commlib_message *message)
{
    struct span field = header;
    struct span body = {0};
    size_t len = 0;
    if (!skip_past(&field, "<dl>") || take_number(&field, BODY_MAX, &len) != MATCH)
        return malformed(message, "the length of a short message");
    if (take_bytes(s, len, &body) != MATCH)
        return COMMLIB_INCOMPLETE;
    if (contains(header, "<df>ccrm</df>"))
        return COMMLIB_CLOSED;
    if (contains(header, "<df>am</df>"))
        return COMMLIB_TAKEN;
    const struct request_form *form = form_with_tag(header);
    if (form && contains(header, "<df>bin</df>"))
        return decode_task_answer(body, form, message);
    return COMMLIB_OTHER;
}

void commlib_decode(const char *data, size_t len, struct commlib_message *message)
{
    struct span s = {data, len};
    struct span header = {0};
    enum match m = take_header(&s, &header);

    message->text[0] = '\0';
    if (m == TOO_SHORT)
        message->kind = COMMLIB_INCOMPLETE;
    else if (m == MISMATCH)
        message->kind = malformed(message, "a commlib header");
    else if (take_text(&header, "<crm ") == MATCH)
        message->kind = decode_connect_answer(header, message);
    else if (take_text(&header, "<mih ") == MATCH)
        message->kind = decode_body(&s, header, message);
    else
        message->kind = malformed(message, "a crm or mih header");
    message->size = message->kind == COMMLIB_INCOMPLETE ? 0 : len - s.len;
}

bool commlib_denial_name(const char *text, char name[COMMLIB_NAME_MAX])
{
    const char *close = strrchr(text, '"');
    const char *open = close ? memrchr(text, '"', (size_t)(close - text)) : NULL;
    if (!open)
        return false;
    copy_printable(name, COMMLIB_NAME_MAX, (struct span){open + 1, strlen(open + 1)}, '"');
    return commlib_name_valid(name);
}

/* S is PORT:UTILBIN:SPOOLDIR:HOST. */
static bool decode_ready(struct span s, struct commlib_call *call)
{
    size_t port = 0;
    if (take_number(&s, UINT16_MAX, &port) != MATCH || port == 0 || take_text(&s, ":") != MATCH ||
        !skip_past(&s, ":"))
        return false;
    const char *colon = memrchr(s.at, ':', s.len);
    if (!colon || s.at[0] != '/')
        return false;
    size_t len = (size_t)(colon - s.at);
    memcpy(call->text, s.at, len);
    call->text[len] = '\0';
    advance(&s, len + 1);
    copy_printable(call->host, sizeof call->host, s, '\0');
    call->port = (uint16_t)port;
    return commlib_name_valid(call->host);
}

void commlib_decode_call(const char *data, size_t len, struct commlib_call *call)
{
    struct span s = {data, len < COMMLIB_PATH_MAX ? len : COMMLIB_PATH_MAX};
    const char *end = s.len > 0 ? memchr(s.at, '\0', s.len) : NULL;

    memset(call, 0, sizeof *call);
    call->kind = COMMLIB_CALL_OTHER;
    if (take_text(&s, FRAME_OPEN) == MATCH) {
        call->kind = COMMLIB_CALL_BUILTIN;
    } else if (!end) {
        if (len < COMMLIB_PATH_MAX)
            call->kind = COMMLIB_CALL_INCOMPLETE;
    } else {
        s.len = (size_t)(end - s.at);
        if (take_text(&s, "1:") == MATCH) {
            call->kind = COMMLIB_CALL_FAILED;
            copy_printable(call->text, COMMLIB_TEXT_MAX, s, '\n');
        } else if (take_text(&s, "0:") == MATCH && decode_ready(s, call)) {
            call->kind = COMMLIB_CALL_READY;
        }
    }
}
