/* The process's one set-up of OpenSSL for TLS 1.3. Only key.c uses it, from one thread. */
#pragma once

#include <stdbool.h>

#include "lib/util/error.h"

struct ssl_st;

/* Must have succeeded before any other use of OpenSSL. Later calls do nothing. */
bool tls_start(struct error *err);

/* Sets ERR from OpenSSL's oldest error, and returns NULL. */
void *tls_fail(struct error *err, const char *doing);

/* A session that demands a key of the peer, and leaves it to the caller to judge that key. */
struct ssl_st *tls_session(void);

/* SESSION asks for no key, and shows none to a peer that does the same. It is encrypted and has
 * its own exported secrets, but either end could be anyone. */
void tls_make_anonymous(struct ssl_st *session);
