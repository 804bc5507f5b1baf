/* The account checks and the PAM session that a task would have had under the site's sshd. */
#pragma once

#include <pwd.h>
#include <security/pam_appl.h>

struct login {
    char denial[400];    /* why the owner is not let in, or empty */
    const char *service; /* the PAM service that was asked, or NULL */
    pam_handle_t *pam;   /* an open session, or NULL */
};

/* FORMER is the site's former rsh_daemon, or empty. CONNECTION is only asked for its peer's
 * address. The owner's groups must be set, since modules add to them. L may not move afterwards. */
void login_open(struct login *l, const struct passwd *owner, const char *former, int connection);

void login_close(struct login *l);
