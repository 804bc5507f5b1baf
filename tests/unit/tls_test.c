/* Which ends can shake hands, and what each then knows of the other. */
#include <openssl/ssl.h>

#include "lib/net/key.h"
#include "tests/unit/unit.h"

enum {
    CLIENT,
    SERVER,
    FLIGHTS_MAX = 4
};

static struct key *nobody, *somebody;
static SSL *ends[2];

static void begin(void)
{
    struct error err;

    nobody = key_anonymous(&err);
    somebody = key_generate(&err);
    ck_assert_msg(nobody && somebody, "%s", err.text);
}

static void hang_up(void)
{
    for (int side = CLIENT; side <= SERVER; side++) {
        SSL_free(ends[side]);
        ends[side] = NULL;
    }
}

static void end(void)
{
    hang_up();
    key_free(nobody);
    key_free(somebody);
}

static void join(struct key *client, struct key *server)
{
    BIO *wires[2];

    hang_up();
    ck_assert(BIO_new_bio_pair(&wires[CLIENT], 0, &wires[SERVER], 0));
    for (int side = CLIENT; side <= SERVER; side++) {
        ends[side] = key_session(side == SERVER ? server : client, side == SERVER);
        SSL_set_bio(ends[side], wires[side], wires[side]);
    }
}

static void exchange_flights(void)
{
    for (int flight = 0; flight < FLIGHTS_MAX; flight++)
        for (int side = CLIENT; side <= SERVER; side++)
            SSL_do_handshake(ends[side]);
}

static void shake_hands(void)
{
    exchange_flights();
    ck_assert(SSL_is_init_finished(ends[CLIENT]) && SSL_is_init_finished(ends[SERVER]));
}

static struct fingerprint peer_of(int side)
{
    struct fingerprint peer;

    ck_assert(key_of_peer(ends[side], &peer));
    return peer;
}

static void export_secret(int side, unsigned char secret[32])
{
    ck_assert_int_eq(SSL_export_keying_material(ends[side], secret, 32, "x", 1, NULL, 0, 0), 1);
}

START_TEST(anonymous_ends_show_no_key_and_share_a_secret_of_their_own)
{
    unsigned char secrets[2][2][32];

    for (int session = 0; session < 2; session++) {
        join(nobody, nobody);
        shake_hands();
        for (int side = CLIENT; side <= SERVER; side++) {
            EVP_PKEY *share = NULL;

            ck_assert_ptr_null(SSL_get_certificate(ends[side]));
            ck_assert_str_eq(peer_of(side).hex, "");
            ck_assert_msg(SSL_get_peer_tmp_key(ends[side], &share), "no key exchange");
            EVP_PKEY_free(share);
            export_secret(side, secrets[session][side]);
        }
        ck_assert_mem_eq(secrets[session][CLIENT], secrets[session][SERVER], 32);
    }
    ck_assert_mem_ne(secrets[0][CLIENT], secrets[1][CLIENT], 32);
}
END_TEST

START_TEST(an_end_that_demands_a_key_gets_nowhere_with_an_anonymous_one)
{
    int demanding = _i;
    struct fingerprint peer;

    join(demanding == CLIENT ? somebody : nobody, demanding == SERVER ? somebody : nobody);
    exchange_flights();
    ck_assert(!key_of_peer(ends[demanding], &peer));
}
END_TEST

/* As a host in FIPS mode. */
START_TEST(an_end_without_x25519_is_met_on_p256)
{
    for (int limited = CLIENT; limited <= SERVER; limited++) {
        struct key *key = _i ? somebody : nobody;

        join(key, key);
        ck_assert(SSL_set1_groups_list(ends[limited], "P-256"));
        shake_hands();
        ck_assert_str_eq(peer_of(limited).hex, key_fingerprint(key)->hex);
    }
}
END_TEST

SUITE(tls)
{
    tcase_add_checked_fixture(tc, begin, end);
    tcase_add_test(tc, anonymous_ends_show_no_key_and_share_a_secret_of_their_own);
    tcase_add_loop_test(tc, an_end_that_demands_a_key_gets_nowhere_with_an_anonymous_one, CLIENT,
                        SERVER + 1);
    tcase_add_loop_test(tc, an_end_without_x25519_is_met_on_p256, 0, 2);
}
