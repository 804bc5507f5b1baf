/* A key pair that lives in memory only, and the TLS 1.3 sessions made with it.
 *
 * There is no authority: a handshake proves only that the peer holds the key that it showed.
 * The caller must compare that key's fingerprint with one that it expects before it reads or
 * writes anything. Only one thread may make keys and sessions. */
#pragma once

#include <stdbool.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

struct key;
struct ssl_st;

/* The SHA-256 of a public key, in hex. It is no secret. */
struct fingerprint {
    char hex[65];
};

struct key *key_generate(struct error *err);

/* Stands for no key, and cannot be exported. Its sessions ask for none, and give their peers an
 * empty fingerprint, which equals none. For a caller that proves its peer by other means, bound to
 * the session. */
struct key *key_anonymous(struct error *err);

/* The private key as at most 256 bytes, and back. */
void key_export(const struct key *key, struct buf *out);
struct key *key_import(const void *data, size_t len, struct error *err);

/* Accepts NULL. Sessions made with the key stay valid. */
void key_free(struct key *key);

const struct fingerprint *key_fingerprint(const struct key *key);
bool fingerprint_parse(struct fingerprint *fp, const char *text);
bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b);

/* A session that shows KEY and demands the peer's. The caller frees it with SSL_free(). */
struct ssl_st *key_session(struct key *key, bool server);

/* The key that the peer proved in a finished handshake. */
bool key_of_peer(struct ssl_st *session, struct fingerprint *fp);

/* Whether the peer proved the key of the certificate in PEM. It serves an anonymous session with
 * another program's server, which shows its certificate unasked. */
bool key_peer_holds(struct ssl_st *session, const char *pem);
