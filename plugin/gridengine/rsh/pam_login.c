#include "plugin/gridengine/rsh/pam_login.h"

#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/gridengine/rsh/sshd.h"

/* Where the site has this service, it stands in place of all that sshd would do. */
#define OWN_SERVICE "qtether-rsh"

/* PAM would otherwise fall back on "other", which often denies everybody. */
static bool service_exists(const char *name)
{
    char path[512];

    snprintf(path, sizeof path, "/etc/pam.d/%s", name);
    if (access(path, F_OK) == 0)
        return true;
    snprintf(path, sizeof path, "/usr/lib/pam.d/%s", name);
    return access(path, F_OK) == 0;
}

/* Nobody is there to answer a question. What the modules say is kept, to explain a denial. */
static int converse(int count, const struct pam_message **messages, struct pam_response **answers,
                    void *arg)
{
    struct login *l = arg;

    for (int i = 0; i < count; i++) {
        size_t len = strlen(l->denial);

        if (messages[i]->msg_style != PAM_ERROR_MSG && messages[i]->msg_style != PAM_TEXT_INFO)
            return PAM_CONV_ERR;
        snprintf(l->denial + len, sizeof l->denial - len, ": %.*s",
                 (int)strcspn(messages[i]->msg, "\n"), messages[i]->msg);
    }
    *answers = calloc((size_t)count, sizeof **answers);
    return *answers ? PAM_SUCCESS : PAM_BUF_ERR;
}

/* As with sshd, a name counts only if it leads back to the address. */
static void name_peer(int connection, bool use_dns, struct sshd_peer *out)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *peer = (struct sockaddr *)&storage;
    socklen_t len = sizeof storage;
    char name[NI_MAXHOST];
    char address[NI_MAXHOST];
    struct addrinfo *found;

    if (getpeername(connection, peer, &len) < 0 ||
        getnameinfo(peer, len, out->address, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) != 0)
        snprintf(out->address, NI_MAXHOST, "UNKNOWN");
    memcpy(out->name, out->address, NI_MAXHOST);
    if (!use_dns || getnameinfo(peer, len, name, sizeof name, NULL, 0, NI_NAMEREQD) != 0 ||
        getaddrinfo(name, NULL, NULL, &found) != 0)
        return;
    for (const struct addrinfo *i = found; i; i = i->ai_next)
        if (!getnameinfo(i->ai_addr, i->ai_addrlen, address, sizeof address, NULL, 0,
                         NI_NUMERICHOST) &&
            !strcmp(address, out->address))
            snprintf(out->name, NI_MAXHOST, "%s", name);
    freeaddrinfo(found);
}

/* The calls are sshd's for a user who came with a key, and so is the name of the terminal. */
static void ask_pam(struct login *l, const char *user, const char *peer)
{
    const char *stack = "account";
    int result = pam_start(l->service, user, &(struct pam_conv){converse, l}, &l->pam);
    char said[sizeof l->denial];

    if (result == PAM_SUCCESS && (result = pam_set_item(l->pam, PAM_RHOST, peer)) == PAM_SUCCESS &&
        (result = pam_set_item(l->pam, PAM_TTY, "ssh")) == PAM_SUCCESS &&
        (result = pam_acct_mgmt(l->pam, 0)) == PAM_SUCCESS) {
        stack = "session";
        *l->denial = '\0';
        pam_setcred(l->pam, PAM_ESTABLISH_CRED);
        result = pam_open_session(l->pam, PAM_SILENT);
    }
    memcpy(said, l->denial, sizeof said);
    *l->denial = '\0';
    if (result == PAM_SUCCESS)
        return;
    snprintf(l->denial, sizeof l->denial, "the %s stack of the PAM service %s says: %s%s", stack,
             l->service, pam_strerror(l->pam, result), said);
    if (l->pam)
        pam_end(l->pam, result);
    l->pam = NULL;
}

void login_open(struct login *l, const struct passwd *owner, const char *former, int connection)
{
    struct sshd_verdict sshd = {.pam_service = OWN_SERVICE};
    struct sshd_peer peer;

    *l = (struct login){0};
    name_peer(connection, false, &peer);
    if (!service_exists(OWN_SERVICE))
        sshd = sshd_consult(former, owner, &peer);
    if (sshd.use_dns) {
        name_peer(connection, true, &peer);
        sshd = sshd_consult(former, owner, &peer);
    }
    if (sshd.denial) {
        snprintf(l->denial, sizeof l->denial, "%s", sshd.denial);
    } else if (sshd.pam_service && service_exists(sshd.pam_service)) {
        l->service = sshd.pam_service;
        ask_pam(l, owner->pw_name, peer.name);
    }
}

void login_close(struct login *l)
{
    int result = pam_close_session(l->pam, PAM_SILENT);

    pam_setcred(l->pam, PAM_DELETE_CRED);
    pam_end(l->pam, result);
    l->pam = NULL;
}
