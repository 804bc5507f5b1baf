#include "cmd/why/html.h"

#include <string.h>

#include "lib/util/json.h"

void html_text(struct buf *out, const char *text)
{
    json_t *valid = json_text(text); /* a report's fields may have been cut inside a character */

    for (const char *p = json_string_value(valid); *p; p++) {
        if (strchr("&<>\"'", *p))
            buf_printf(out, "&#%d;", *p);
        else
            buf_add(out, (unsigned char)*p < ' ' && *p != '\n' ? "?" : p, 1);
    }
    json_decref(valid);
}

void html_element(struct buf *out, const char *tag, const char *text)
{
    buf_printf(out, "<%s>", tag);
    html_text(out, text);
    buf_printf(out, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

void html_table(struct buf *out, struct table *t)
{
    buf_printf(out, "<table>\n");
    for (size_t i = 0; i < t->cells.count; i++) {
        if (i % t->columns == 0)
            buf_printf(out, "<tr>");
        html_element(out, i < t->columns ? "th" : "td", t->cells.v[i]);
    }
    buf_printf(out, "</table>\n");
    strv_free(&t->cells);
}
