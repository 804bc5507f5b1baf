/* What the sshd that the pair replaced would do about a user on this host. It is read from that
 * sshd's command line and configuration, which are the administrator's. Whatever cannot be found
 * out for certain denies nobody. */
#pragma once

#include <netdb.h>
#include <pwd.h>
#include <stdbool.h>

struct sshd_peer {
    char address[NI_MAXHOST];
    char name[NI_MAXHOST]; /* the address again, where no name is looked up or found */
};

struct sshd_verdict {
    const char *denial;      /* why it would not let the user in, before PAM; or NULL */
    const char *pam_service; /* NULL without PAM */
    bool use_dns;            /* it would look the peer's name up */
};

/* COMMAND is the site's former rsh_daemon: sshd, a script that runs it, or something else. */
struct sshd_verdict sshd_consult(const char *command, const struct passwd *user,
                                 const struct sshd_peer *peer);
