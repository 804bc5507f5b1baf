#include "plugin/gridengine/gecell.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"
#include "plugin/gridengine/gevalue.h"

#if defined(__x86_64__)
#define ARCH "lx-amd64"
#elif defined(__aarch64__)
#define ARCH "lx-arm64"
#elif defined(__powerpc64__)
#define ARCH "lx-ppc64"
#else
#define ARCH "unknown"
#endif

/* The environment, then the file that Debian's wrapper reads, then PRESET. */
static char *cell_variable(const char *name, const char *preset)
{
    const char *value = getenv(name);
    struct buf file = {0};
    struct error ignored;

    if (value && *value)
        return xstrdup(value);
    io_read_file("/etc/default/gridengine", 65536, &file, &ignored);
    char *assigned = text_assigned(buf_str(&file), name);
    buf_free(&file);
    return assigned ? assigned : xstrdup(preset);
}

static char *cell_root(void)
{
    return cell_variable("SGE_ROOT", "/var/lib/gridengine");
}

static char *cell_name(void)
{
    return cell_variable("SGE_CELL", "default");
}

char *gecell_common(void)
{
    char *root = cell_root();
    char *cell = cell_name();
    char *common = xasprintf("%s/%s/common", root, cell);

    free(root);
    free(cell);
    return common;
}

char *gecell_bootstrap(const char *key)
{
    char *common = gecell_common();
    char *path = xasprintf("%s/bootstrap", common);
    struct geobject bootstrap = {0};
    struct buf text = {0};
    struct error ignored;

    if (io_read_file(path, 65536, &text, &ignored) == 0)
        for (const char *rest = buf_str(&text); *rest;)
            rest = geobject_parse(&bootstrap, rest);

    char *value = xstrdup(geobject_get_or(&bootstrap, key, ""));
    geobject_free(&bootstrap);
    buf_free(&text);
    free(path);
    free(common);
    return value;
}

static unsigned security_of(const char *mode)
{
    static const struct {
        const char *name;
        unsigned security;
    } modes[] = {{"none", 0},
                 {"munge", GE_SECURITY_MUNGE},
                 {"tls", GE_SECURITY_TLS},
                 {"afs", GE_SECURITY_TOKENS},
                 {"dce", GE_SECURITY_TOKENS},
                 {"kerberos", GE_SECURITY_TOKENS}};

    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (strcasecmp(mode, modes[i].name) == 0)
            return modes[i].security;
    return GE_SECURITY_OPAQUE;
}

unsigned gecell_security(void)
{
    char *value = gecell_bootstrap("security_mode");
    unsigned security = *value ? 0 : GE_SECURITY_OPAQUE;
    struct strv modes = {0};

    gevalue_list(value, &modes);
    for (size_t i = 0; i < modes.count; i++)
        security |= security_of(modes.v[i]);
    strv_free(&modes);
    free(value);
    return security;
}

void gecell_command(const char *name, struct strv *argv, struct strv *env)
{
    char *root = cell_root();
    char *cell = cell_name();
    char *binary = xasprintf("%s/bin/" ARCH "/%s", root, name);

    strv_add(argv, access(binary, X_OK) == 0 ? binary : name);
    if (env) {
        strv_add_all(env, environ);
        strv_set(env, "SGE_ROOT", root);
        strv_set(env, "SGE_CELL", cell);
        strv_set(env, "SGE_SINGLE_LINE", "1");
        strv_set(env, "LC_ALL", "C");
    }
    free(binary);
    free(root);
    free(cell);
}

int gecell_ask(const char *const *words, uint64_t deadline, struct buf *out, struct error *err)
{
    struct strv argv = {0};
    struct strv env = {0};

    gecell_command(words[0], &argv, &env);
    strv_add_all(&argv, (char *const *)words + 1);

    int result = ask(argv.v, env.v, deadline, out, err);
    strv_free(&argv);
    strv_free(&env);
    return result;
}

int gecell_object(const char *option, const char *name, uint64_t deadline, struct geobject *object,
                  struct error *err)
{
    struct buf out = {0};
    int result = gecell_ask((const char *[]){"qconf", option, name, NULL}, deadline, &out, err);

    if (result == 0)
        geobject_parse(object, buf_str(&out));
    buf_free(&out);
    return result;
}

int gecell_names(const char *option, uint64_t deadline, struct strv *names, struct error *err)
{
    struct buf out = {0};
    int result = gecell_ask((const char *[]){"qconf", option, NULL}, deadline, &out, err);

    if (result == 0)
        gevalue_list(buf_str(&out), names);
    else if (strstr(err->text, ": no ") && strstr(err->text, " defined"))
        result = 0; /* "no parallel environment defined" */
    buf_free(&out);
    return result;
}

const struct ge_flavour *gecell_flavour(uint64_t deadline, struct buf *release, struct error *err)
{
    struct buf out = {0};
    bool answered = gecell_ask((const char *[]){"qconf", "-help", NULL}, deadline, &out, err) == 0;
    const char *help = buf_str(&out);
    const struct ge_flavour *flavour = answered ? ge_flavour_of(help) : NULL;

    if (release)
        buf_add(release, help, MIN(strcspn(help, "\n"), 60));
    buf_free(&out);
    return flavour;
}

int gecell_shields_rsh_daemon(uint64_t deadline, struct error *err)
{
    struct buf release = {0};
    const struct ge_flavour *flavour = gecell_flavour(deadline, &release, err);

    if (flavour && !flavour->shields_rsh_daemon)
        error_set(err,
                  "%s is not known to keep a job's variables from rsh_daemon, which runs as root, "
                  "so with any but builtin a user may be able to become root",
                  buf_str(&release));
    buf_free(&release);
    return flavour && flavour->shields_rsh_daemon ? 0 : -1;
}
