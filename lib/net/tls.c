#include "lib/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

#include "lib/util/mem.h"

enum {
    PEER_CERTIFICATE_MAX = 2048
};

/* TLS 1.3 does without certificates only if both ends have a pre-shared key. This one is public:
 * all secrecy comes from the key exchange, which is therefore never left out. */
#define ANONYMOUS_NAME "qtether-anonymous"
static const unsigned char anonymous_key[32];

static SSL_CTX *shared_context;

void *tls_fail(struct error *err, const char *doing)
{
    error_set(err, "%s: OpenSSL failed; \"openssl errstr %lx\" says why", doing, ERR_get_error());
    ERR_clear_error();
    return NULL;
}

/* Replaces the check of the chain. The handshake still checks the peer's signature. */
static int leave_to_caller(X509_STORE_CTX *store, void *arg)
{
    (void)store, (void)arg;
    return 1;
}

static bool in_fips_mode(void)
{
#if OPENSSL_VERSION_NUMBER >= 0x30000000L
    return EVP_default_properties_is_fips_enabled(NULL);
#else
    return FIPS_mode();
#endif
}

/* The key exchange is as strong as the keys. A system may prefer a curve ten times as costly. */
static bool choose_curves(SSL_CTX *context)
{
    if (!in_fips_mode() && SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384"))
        return true;
    ERR_clear_error();
    return SSL_CTX_set1_groups_list(context, "P-256:P-384");
}

static bool configure(SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, leave_to_caller, NULL);
    SSL_CTX_set_max_cert_list(context, PEER_CERTIFICATE_MAX);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) && choose_curves(context) &&
           SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384");
}

/* Without the tables of error texts and of every algorithm, which each host would pay for. The
 * system's configuration is read, since it chooses the providers. */
bool tls_start(struct error *err)
{
    if (shared_context)
        return true;
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_SSL_STRINGS | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
                         OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS |
                         OPENSSL_INIT_NO_ATEXIT,
                     NULL);

    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !configure(context)) {
        tls_fail(err, "set up TLS");
        SSL_CTX_free(context);
        return false;
    }
    shared_context = context;
    return true;
}

SSL *tls_session(void)
{
    return xcheck(SSL_new(shared_context));
}

static unsigned accept_anonymous(SSL *session, const char *name, unsigned char *key, unsigned room)
{
    (void)session;
    if (strcmp(name, ANONYMOUS_NAME) != 0 || room < sizeof anonymous_key)
        return 0;
    memcpy(key, anonymous_key, sizeof anonymous_key);
    return sizeof anonymous_key;
}

static unsigned offer_anonymous(SSL *session, const char *hint, char *name, unsigned name_room,
                                unsigned char *key, unsigned room)
{
    (void)hint;
    snprintf(name, name_room, "%s", ANONYMOUS_NAME);
    return accept_anonymous(session, name, key, room);
}

void tls_make_anonymous(SSL *session)
{
    SSL_set_verify(session, SSL_VERIFY_NONE, NULL);
    SSL_set_psk_client_callback(session, offer_anonymous);
    SSL_set_psk_server_callback(session, accept_anonymous);
}
