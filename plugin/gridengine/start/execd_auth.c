#include "plugin/gridengine/start/execd_auth.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/start/commlib.h"

enum {
    ENTRY_MAX = 1 << 20, /* a group's entry lists its members */
    CERTIFICATE_MAX = 65536
};

/* execd trusts neither name, but wants both. */
void execd_sender_find_names(struct execd_sender *sender)
{
    struct passwd user;
    struct passwd *found_user = NULL;
    struct group group;
    struct group *found_group = NULL;
    char *space = xcalloc(1, ENTRY_MAX);

    getpwuid_r(getuid(), &user, space, ENTRY_MAX, &found_user);
    REPORT_SET(sender->user, "%s", found_user ? found_user->pw_name : "");
    if (commlib_names_sender(sender->form))
        getgrgid_r(getegid(), &group, space, ENTRY_MAX, &found_group);
    REPORT_SET(sender->group, "%s", found_group ? found_group->gr_name : "unknown");
    free(space);
}

bool execd_sender_uses_munge(const struct execd_sender *sender)
{
    return sender->security & GE_SECURITY_MUNGE && commlib_names_sender(sender->form);
}

static bool make_identity(char identity[CREDENTIAL_MAX], const struct execd_sender *sender,
                          struct objection *no)
{
    struct buf plain = {0};
    struct buf spelled = {0};
    bool ok = true;

    commlib_put_identity(&plain, getuid(), getegid(), sender->user, sender->group);
    if (execd_sender_uses_munge(sender)) {
        ok = credential_seal(buf_str(&plain), plain.len + 1, identity, no);
    } else {
        commlib_spell(&spelled, buf_str(&plain));
        snprintf(identity, CREDENTIAL_MAX, "%s", buf_str(&spelled));
    }
    buf_free(&plain);
    buf_free(&spelled);
    return ok;
}

/* execd renews it from time to time, so it is read for each connection. */
static bool read_certificate(struct buf *certificate, const char *host, struct objection *no)
{
    char *common = gecell_common();
    char *path = xasprintf("%s/certs/execd_%s.pem", common, host);
    struct error err;
    bool ok = io_read_file(path, CERTIFICATE_MAX, certificate, &err) == 0;

    if (!ok) {
        *no = (struct objection){.cause = CAUSE_AUTH_FAILED};
        REPORT_SET(no->text, "%s", err.text);
    }
    free(path);
    free(common);
    return ok;
}

bool execd_auth_make(struct execd_auth *auth, const struct execd_sender *sender, const char *host,
                     struct objection *no)
{
    for (size_t i = 0; i < COUNT_OF(auth->identity); i++)
        if (!make_identity(auth->identity[i], sender, no))
            return false;
    return !(sender->security & GE_SECURITY_TLS) || read_certificate(&auth->certificate, host, no);
}
