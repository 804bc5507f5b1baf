#include "lib/util/text.h"

#include <ctype.h>
#include <string.h>

bool text_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

const char *text_skip_bom(const char *text)
{
    return text_starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

char *text_assigned(const char *text, const char *name)
{
    const char *value = "";

    for (const char *line = text_skip_bom(text); *line; line += strcspn(line, "\r\n")) {
        line += strspn(line, " \t\r\n");
        if (text_starts_with(line, "export "))
            line += strlen("export") + strspn(line + strlen("export"), " ");
        if (text_starts_with(line, name) && line[strlen(name)] == '=')
            value = line + strlen(name) + 1;
    }
    value += strspn(value, " \t");
    const char *ends = " \t\r\n";
    if (*value == '"' || *value == '\'')
        ends = *value++ == '"' ? "\"\r\n" : "'\r\n";
    size_t len = strcspn(value, ends);
    return len ? xstrndup(value, len) : NULL;
}

/* Returns the end of the digits at TEXT, or NULL if there are none or they pass MAX. */
static const char *scan_digits(const char *text, uint64_t max, uint64_t *value)
{
    const char *p = text;

    for (*value = 0; *p >= '0' && *p <= '9'; p++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *p - '0', value) || *value > max)
            return NULL;
    return p == text ? NULL : p;
}

bool text_ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && !strcmp(text + strlen(text) - strlen(suffix), suffix);
}

uint64_t text_hash_more(uint64_t hash, const char *data, size_t len)
{
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ (unsigned char)data[i]) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t text_hash(const char *text)
{
    return text_hash_more(TEXT_HASH_START, text, strlen(text));
}

bool text_uint(const char *text, uint64_t max, uint64_t *value)
{
    const char *end = scan_digits(text, max, value);

    return end && !*end;
}

size_t text_distance(const char *a, const char *b)
{
    size_t row[64];
    size_t a_len = strnlen(a, COUNT_OF(row) - 1);
    size_t b_len = strnlen(b, COUNT_OF(row) - 1);

    for (size_t j = 0; j < COUNT_OF(row); j++)
        row[j] = j;
    for (size_t i = 0; i < a_len; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 0; j < b_len; j++) {
            size_t changed =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));

            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_len];
}

size_t text_character(const char *text, size_t len, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *p = (const unsigned char *)text;
    size_t width = 2 + (*p >= 0xe0) + (*p >= 0xf0);
    uint32_t value = *p & (0x7fU >> width);

    *code = *p;
    if (*p < 0x80)
        return 1;
    if (*p < 0xc0 || *p > 0xf4 || width > len)
        return 0;
    for (size_t i = 1; i < width; i++) {
        if ((p[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (p[i] & 0x3fU);
    }
    if (value < smallest[width] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return width;
}

/* C0, DEL and C1; the line separators; and those that reorder the text after them. */
static bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_make_printable(char *text, size_t len)
{
    for (size_t at = 0, width; at < len; at += width) {
        uint32_t code;

        width = text_character(text + at, len - at, &code);
        width += !width;
        if (is_control(code))
            memset(text + at, '?', width);
    }
}

void text_shell_quote(struct buf *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";

    if (*word && !word[strspn(word, plain)]) {
        buf_add(out, word, strlen(word));
        return;
    }
    buf_add(out, "'", 1);
    for (; *word; word++) {
        if (*word == '\'')
            buf_add(out, "'\\''", 4);
        else
            buf_add(out, word, 1);
    }
    buf_add(out, "'", 1);
}

char *text_take_line(struct buf *in)
{
    char *line = in->data;
    char *end = in->len ? memchr(line, '\n', in->len) : NULL;

    if (!end)
        return NULL;
    buf_drop(in, (size_t)(end - line) + 1);
    if (end > line && end[-1] == '\r')
        end--;
    *end = '\0';
    return line;
}
