/* One change to a Grid Engine cell, and making it. */
#pragma once

#include <stdint.h>

#include "plugin/common/install.h"
#include "plugin/gridengine/geobject.h"

enum change_kind {
    CHANGE_PE,       /* the whole of PE NAME, as qconf prints it */
    CHANGE_PE_KEY,   /* KEY of PE NAME */
    CHANGE_QUEUE_PE, /* whether PE KEY is in the pe_list of queue NAME; the value is KEY */
    CHANGE_CONF_KEY, /* KEY of configuration NAME */
    CHANGE_COMPLEX,  /* the line of complex NAME */
    CHANGE_FILE,     /* the contents of the file NAME */
    CHANGE_KINDS
};

/* A value of NULL means absent. KEY is "" where the kind has none. */
struct change {
    enum change_kind kind;
    char *name, *key;
    char *before, *after;
};

/* A zeroed list is empty. */
struct changes {
    struct change *v;
    size_t count;
};

/* The word for KIND in the record, and the kind for a word or CHANGE_KINDS. */
const char *change_kind_name(enum change_kind kind);
enum change_kind change_kind_named(const char *word);

/* Copies its strings. */
void changes_add(struct changes *list, enum change_kind kind, const char *name, const char *key,
                 const char *before, const char *after);

/* The change, or NULL. It is valid until LIST is next altered. */
struct change *changes_find(const struct changes *list, enum change_kind kind, const char *name,
                            const char *key);

void changes_remove(struct changes *list, enum change_kind kind, const char *name, const char *key);
void changes_print(const struct changes *list);
void changes_free(struct changes *list);

/* Makes the changes in order; neighbours that alter keys of one object go in one step. If one
 * fails, finds a value other than its BEFORE, or a signal asks us to stop, all are undone. */
int changes_apply(const struct changes *list, struct error *err);

/* Sets *VALUE, for the caller to free, to what a queue, complex or file change would start from. */
int change_read(enum change_kind kind, const char *name, const char *key, char **value,
                struct error *err);

/* The deadline for one qconf command. */
uint64_t change_deadline(void);
