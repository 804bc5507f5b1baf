/* Keys and their values, as text. A zeroed store is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct pmi_store {
    void *tree; /* of entries: the key, a NUL, the value, a NUL */
    size_t size;
};

/* Both return false if something would have passed PMI_STORE_MAX. DATA has keys and values in turn,
 * each with its NUL. */
bool pmi_store_put(struct pmi_store *s, const char *key, const char *value);
bool pmi_store_load(struct pmi_store *s, const char *data, size_t len);

/* NULL if there is none. It lasts until KEY is put again. */
const char *pmi_store_get(const struct pmi_store *s, const char *key);

/* Leaves it empty. */
void pmi_store_free(struct pmi_store *s);
