/* Text from outside as HTML. All of it goes through here. */
#pragma once

#include "lib/util/table.h"

/* Safe in an element and in a quoted attribute. */
void html_text(struct buf *out, const char *text);

/* TAG is ours, and may have attributes. */
void html_element(struct buf *out, const char *tag, const char *text);

/* Frees T. */
void html_table(struct buf *out, struct table *t);
