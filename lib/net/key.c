/* For EC_KEY, which holds and converts keys here. Its successors in OpenSSL 3 search every codec
 * each time. Making a key, signing and the handshake stay with the system's providers. */
#define OPENSSL_API_COMPAT 0x10101000L

#include "lib/net/key.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>

#include "lib/net/tls.h"

#define ANY_DATE "700101000000Z"

struct key {
    EVP_PKEY *pair;    /* NULL in an anonymous key */
    EC_KEY *plain;     /* the same key */
    X509 *certificate; /* made on first use: most agents never show the job's key */
    struct fingerprint fingerprint;
};

static bool fingerprint_of(const unsigned char *point, size_t size, struct fingerprint *fp)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned len;

    if (!size || !EVP_Digest(point, size, digest, &len, EVP_sha256(), NULL))
        return false;
    for (size_t i = 0; i < len; i++)
        snprintf(fp->hex + 2 * i, 3, "%02x", digest[i]);
    return true;
}

static EVP_PKEY *envelop(EC_KEY *plain)
{
    EVP_PKEY *pair = EVP_PKEY_new();

    return xcheck(pair && EVP_PKEY_set1_EC_KEY(pair, plain) ? pair : NULL);
}

/* TLS carries a public key inside a certificate. Nothing else in it is ever looked at. */
static X509 *wrap_in_certificate(const struct key *key)
{
    X509 *certificate = xcheck(X509_new());
    EVP_PKEY *subject = envelop(key->plain);
    bool made = ASN1_TIME_set_string(X509_getm_notBefore(certificate), ANY_DATE) &&
                ASN1_TIME_set_string(X509_getm_notAfter(certificate), ANY_DATE) &&
                X509_set_pubkey(certificate, subject) &&
                X509_sign(certificate, key->pair, EVP_sha256());

    EVP_PKEY_free(subject);
    if (made)
        return certificate;
    X509_free(certificate);
    return NULL;
}

static bool show_key(SSL *session, struct key *key)
{
    if (!key->certificate)
        key->certificate = wrap_in_certificate(key);
    return key->certificate && SSL_use_certificate(session, key->certificate) &&
           SSL_use_PrivateKey(session, key->pair);
}

/* Takes over both forms of the key. */
static struct key *adopt(EVP_PKEY *pair, EC_KEY *plain, struct error *err)
{
    struct key *key = xcalloc(1, sizeof *key);
    unsigned char *point = NULL;
    size_t size = EC_KEY_key2buf(plain, POINT_CONVERSION_UNCOMPRESSED, &point, NULL);

    *key = (struct key){.pair = pair, .plain = plain};
    if (!fingerprint_of(point, size, &key->fingerprint)) {
        key_free(key);
        key = tls_fail(err, "take a key's fingerprint");
    }
    OPENSSL_free(point);
    return key;
}

/* So that a system which forbids such keys says so now, and not as a broken handshake. */
static struct key *try_out(struct key *key, struct error *err)
{
    SSL *session = tls_session();

    if (key && !show_key(session, key)) {
        key_free(key);
        key = tls_fail(err, "set up TLS");
    }
    SSL_free(session);
    return key;
}

/* P-256, because hosts in FIPS mode refuse Ed25519. */
struct key *key_generate(struct error *err)
{
    if (!tls_start(err))
        return NULL;

    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_id(EVP_PKEY_EC, NULL);
    EVP_PKEY *pair = NULL;
    bool made = maker && EVP_PKEY_keygen_init(maker) > 0 &&
                EVP_PKEY_CTX_set_ec_paramgen_curve_nid(maker, NID_X9_62_prime256v1) > 0 &&
                EVP_PKEY_keygen(maker, &pair) > 0;
    EC_KEY *plain = made ? EVP_PKEY_get1_EC_KEY(pair) : NULL;

    EVP_PKEY_CTX_free(maker);
    if (plain)
        return try_out(adopt(pair, plain, err), err);
    EVP_PKEY_free(pair);
    return tls_fail(err, "make a key");
}

void key_export(const struct key *key, struct buf *out)
{
    unsigned char *der = NULL;
    int len = i2d_ECPrivateKey(key->plain, &der);

    buf_add(out, xcheck(der), (size_t)len);
    OPENSSL_clear_free(der, (size_t)len);
}

struct key *key_import(const void *data, size_t len, struct error *err)
{
    if (!tls_start(err))
        return NULL;

    const unsigned char *der = data;
    EC_KEY *plain = d2i_ECPrivateKey(NULL, &der, (long)len);
    return plain ? adopt(envelop(plain), plain, err) : tls_fail(err, "read a key");
}

void key_free(struct key *key)
{
    if (!key)
        return;
    X509_free(key->certificate);
    EC_KEY_free(key->plain);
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

struct key *key_anonymous(struct error *err)
{
    return tls_start(err) ? xcalloc(1, sizeof(struct key)) : NULL;
}

SSL *key_session(struct key *key, bool server)
{
    SSL *session = tls_session();

    if (!key->pair)
        tls_make_anonymous(session);
    else if (!show_key(session, key))
        ERR_clear_error(); /* and the handshake fails */
    if (server)
        SSL_set_accept_state(session);
    else
        SSL_set_connect_state(session);
    return session;
}

bool key_of_peer(SSL *session, struct fingerprint *fp)
{
    *fp = (struct fingerprint){0};
    if (!SSL_is_init_finished(session))
        return false;
    if (SSL_get_verify_mode(session) == SSL_VERIFY_NONE)
        return true;

    X509 *certificate = SSL_get_peer_certificate(session);
    const ASN1_BIT_STRING *point = certificate ? X509_get0_pubkey_bitstr(certificate) : NULL;
    bool found = point && fingerprint_of(ASN1_STRING_get0_data(point),
                                         (size_t)ASN1_STRING_length(point), fp);

    X509_free(certificate);
    return found;
}

bool key_peer_holds(SSL *session, const char *pem)
{
    BIO *text = xcheck(BIO_new_mem_buf(pem, -1));
    X509 *expected = PEM_read_bio_X509(text, NULL, NULL, "");
    X509 *shown = SSL_is_init_finished(session) ? SSL_get_peer_certificate(session) : NULL;
    bool same = expected && shown && X509_cmp(expected, shown) == 0;

    X509_free(shown);
    X509_free(expected);
    BIO_free(text);
    ERR_clear_error();
    return same;
}
