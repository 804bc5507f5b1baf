/* What the sshd that the pair replaced would do about a user on this host. It is read from that
 * sshd's command line and configuration, which are the administrator's. Whatever cannot be found
 * out for certain denies nobody. */
#pragma once

#include <pwd.h>
#include <stdbool.h>

struct sshd_verdict {
    const char *denial;      /* why it would not let the user in, before PAM; or NULL */
    const char *pam_service; /* NULL without PAM */
    bool use_dns;            /* PAM gets the peer's name, and not its address */
};

/* COMMAND is the site's former rsh_daemon: sshd, a script that runs it, or something else. */
struct sshd_verdict sshd_consult(const char *command, const struct passwd *user);
