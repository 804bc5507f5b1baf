#include "lib/link/key.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>

enum {
    PEER_CERTIFICATE_MAX = 2048
};

struct key {
    EVP_PKEY *pair;
    SSL_CTX *context;
    struct fingerprint fingerprint;
};

static void *fail(struct error *err, const char *doing)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());

    error_set(err, "%s: %s", doing, reason ? reason : "OpenSSL gave no reason");
    ERR_clear_error();
    return NULL;
}

static bool fingerprint_of(const X509 *certificate, struct fingerprint *fp)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned len;

    if (!X509_pubkey_digest(certificate, EVP_sha256(), digest, &len))
        return false;
    for (size_t i = 0; i < len; i++)
        snprintf(fp->hex + 2 * i, 3, "%02x", digest[i]);
    return true;
}

/* TLS carries a public key inside a certificate. Nothing else in it is ever looked at. */
static X509 *wrap_in_certificate(EVP_PKEY *pair)
{
    X509 *certificate = xcheck(X509_new());

    if (X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), 0) && X509_set_pubkey(certificate, pair) &&
        X509_sign(certificate, pair, EVP_sha256()))
        return certificate;
    X509_free(certificate);
    return NULL;
}

/* Replaces the check of the chain. The handshake still checks the peer's signature. */
static int leave_to_caller(X509_STORE_CTX *store, void *arg)
{
    (void)store, (void)arg;
    return 1;
}

static bool configure(SSL_CTX *context, X509 *certificate, EVP_PKEY *pair)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, leave_to_caller, NULL);
    SSL_CTX_set_max_cert_list(context, PEER_CERTIFICATE_MAX);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384") &&
           SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, pair);
}

static struct key *adopt(EVP_PKEY *pair, struct error *err)
{
    struct key *key = xcalloc(1, sizeof *key);
    X509 *certificate = wrap_in_certificate(pair);

    key->pair = pair;
    key->context = SSL_CTX_new(TLS_method());
    if (!certificate || !key->context || !fingerprint_of(certificate, &key->fingerprint) ||
        !configure(key->context, certificate, pair)) {
        key_free(key);
        key = fail(err, "set up TLS");
    }
    X509_free(certificate);
    return key;
}

/* P-256, because hosts in FIPS mode refuse Ed25519. */
struct key *key_generate(struct error *err)
{
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_id(EVP_PKEY_EC, NULL);
    EVP_PKEY *pair = NULL;
    bool made = maker && EVP_PKEY_keygen_init(maker) > 0 &&
                EVP_PKEY_CTX_set_ec_paramgen_curve_nid(maker, NID_X9_62_prime256v1) > 0 &&
                EVP_PKEY_keygen(maker, &pair) > 0;

    EVP_PKEY_CTX_free(maker);
    return made ? adopt(pair, err) : fail(err, "make a key");
}

void key_export(const struct key *key, struct buf *out)
{
    unsigned char *der = NULL;
    int len = i2d_PrivateKey(key->pair, &der);

    buf_add(out, xcheck(der), (size_t)len);
    OPENSSL_clear_free(der, (size_t)len);
}

struct key *key_import(const void *data, size_t len, struct error *err)
{
    const unsigned char *der = data;
    EVP_PKEY *pair = d2i_PrivateKey(EVP_PKEY_EC, NULL, &der, (long)len);

    return pair ? adopt(pair, err) : fail(err, "read a key");
}

void key_free(struct key *key)
{
    if (!key)
        return;
    SSL_CTX_free(key->context);
    EVP_PKEY_free(key->pair);
    free(key);
}

const struct fingerprint *key_fingerprint(const struct key *key)
{
    return &key->fingerprint;
}

bool fingerprint_parse(struct fingerprint *fp, const char *text)
{
    size_t len = strspn(text, "0123456789abcdef");

    if (len != sizeof fp->hex - 1 || text[len])
        return false;
    memcpy(fp->hex, text, sizeof fp->hex);
    return true;
}

bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b)
{
    return a->hex[0] && !strcmp(a->hex, b->hex);
}

SSL *key_session(struct key *key, bool server)
{
    SSL *session = xcheck(SSL_new(key->context));

    if (server)
        SSL_set_accept_state(session);
    else
        SSL_set_connect_state(session);
    return session;
}

bool key_of_peer(SSL *session, struct fingerprint *fp)
{
    X509 *certificate = SSL_is_init_finished(session) ? SSL_get_peer_certificate(session) : NULL;
    bool found = certificate && fingerprint_of(certificate, fp);

    X509_free(certificate);
    return found;
}
