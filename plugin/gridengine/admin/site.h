/* A Grid Engine cell as an install or uninstall sees it, with the changes planned so far. Planning
 * alters only this view, so a dry run is the real thing without its last step. */
#pragma once

#include "plugin/common/install.h"
#include "plugin/gridengine/admin/change.h"
#include "plugin/gridengine/gesite.h"

enum {
    SITE_REPORT_TIME_MAX = 3600,
    SITE_DATA_FILE_MAX = 65536
};

#define SITE_SLOT_LIMITS                                                                           \
    GESITE_DAEMON_FORKS " is FALSE, so on a slave host a rank has one slot's limits whatever its " \
                        "-c, and under systemd all its ranks share one slot's memory"

struct site {
    const struct install_options *options;
    struct geobject global;
    struct strv pe_names;
    struct geobject *pes; /* one for each name */

    char *dir;            /* the state directory */
    char *record;         /* as it was read, or NULL */
    struct changes saved; /* its entries */
    struct changes plan;
    size_t committed;
    struct strv notes; /* printed after the changes */
    bool rsh_gone;     /* the plan leaves no rsh pair */
    int lock;
};

/* The keys of a PE that carry the hooks, by enum guard_stage. */
extern const char *const site_procedure_keys[2];

/* For gridengine_admin. */
int ge_install(const struct install_options *options, struct error *err);
int ge_uninstall(const struct install_options *options, struct error *err);

/* Reads the cell and the record. Close SITE either way. */
int site_open(struct site *site, const struct install_options *options, struct error *err);
void site_close(struct site *site);

/* The PE, or NULL. It is valid until a PE is next added or dropped. */
struct geobject *site_pe(const struct site *site, const char *name);

/* Plan a change, unless nothing would change. A VALUE or TEXT of NULL removes the thing. */
void site_set_conf(struct site *site, const char *key, const char *value);
void site_set_pe_key(struct site *site, const char *pe, const char *key, const char *value);
void site_set_pe(struct site *site, const char *pe, const char *text);
int site_set_file(struct site *site, const char *name, const char *text, struct error *err);

/* Puts a change in the record, in place of an older one of the same thing. */
void site_remember(struct site *site, enum change_kind kind, const char *name, const char *key,
                   const char *before, const char *after);

/* Checks that a program of ours is there, at a path that Grid Engine can take. */
int site_need_program(const char *path, struct error *err);

/* A configuration's load_report_time in seconds, or 0. */
double site_report_time(const struct geobject *conf);

/* The path in a jsv_url, which is [script:][USER@]PATH. */
const char *site_jsv_path(const char *url);

/* Whether jsv_url names our relay. */
bool site_has_relay(const struct site *site);

/* Appends the PEs that qtether serves to HOOKED, and the rest to OTHERS. */
void site_sort_pes(const struct site *site, struct strv *hooked, struct strv *others);

/* Appends the PE that each job asks for, or only that of each running job. */
int site_pes_in_use(bool running, struct strv *pes, struct error *err);

/* Whether the record that was read still names the right PEs. */
bool site_record_is_current(const struct site *site);

/* Plans the record: written before the other changes if FIRST, so that they can be undone even
 * after a crash, and otherwise after them. */
int site_plan_record(struct site *site, bool first, struct error *err);

/* Prints the plan, makes its changes unless this is a dry run, and empties it. */
int site_commit(struct site *site, struct error *err);

/* Prints the notes and the number of changes. */
void site_sum_up(const struct site *site);

/* Checks who could replace or could not reach the files that the settings name; in file_rights.c.
 */
int site_check_rights(const struct site *site, struct error *err);

/* The JSV, in install_jsv.c. Its relay is a script in the state directory, which an uninstall
 * removes once jsv_url no longer names it. */
int site_install_jsv(struct site *site, struct error *err);
int site_uninstall_jsv(struct site *site, struct error *err);
int site_plan_relay(struct site *site, struct error *err);

/* Whether jsv_allowed_mod is the list with which we let qalter change everything. */
bool site_qalter_is_open(const struct site *site);

/* The rsh pair, in install_rsh.c. */
int site_install_rsh(struct site *site, struct error *err);
int site_uninstall_rsh(struct site *site, struct error *err);

/* After an uninstall's commit: waits until no execd names the pair, and plans to drop the word that
 * says when that is. */
int site_settle_rsh(struct site *site, struct error *err);
