#include "plugin/gridengine/submit/ge_cluster.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "lib/util/text.h"
#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gevalue.h"

#define WILDCARDS "*?["
#define STOCK_GROUP "@allhosts"

enum section {
    PE_NAMES,
    COMPLEXES,
    QUEUE,
    PE,
    GROUP,
    SECTIONS
};

/* The section that LINE starts, or SECTIONS. */
static enum section section_of(const char *line)
{
    static const char *const first_words[SECTIONS] = {
        [COMPLEXES] = "#name ", [QUEUE] = "qname ", [PE] = "pe_name ", [GROUP] = "group_name "};
    enum section section = COMPLEXES;

    while (section < SECTIONS && !text_starts_with(line, first_words[section]))
        section++;
    /* qname is also the name of a complex. */
    if (section == QUEUE && memmem(line, strcspn(line, "\n"), "STRING ", strlen("STRING ")))
        return SECTIONS;
    return section;
}

static void add_object(struct ge_objects *list, const char *text)
{
    list->v = xreallocarray(list->v, list->count + 1, sizeof *list->v);
    list->v[list->count] = (struct geobject){0};
    geobject_parse(&list->v[list->count++], text);
}

/* The group's own two lines are followed by its resolved hosts. */
static void add_group(struct ge_cluster *c, const char *text)
{
    struct geobject object = {0};
    struct ge_group group = {0};

    geobject_parse(&object, text);
    group.name = xstrdup(geobject_get_or(&object, "group_name", ""));
    for (size_t i = 2; i < object.keys.count; i++) {
        gevalue_list(object.keys.v[i], &group.hosts);
        gevalue_list(object.values.v[i], &group.hosts);
    }
    strv_sort(&group.hosts);
    geobject_free(&object);
    c->groups = xreallocarray(c->groups, c->group_count + 1, sizeof *c->groups);
    c->groups[c->group_count++] = group;
}

static void add_section(struct ge_cluster *c, enum section section, const char *start,
                        const char *end)
{
    char *text = xstrndup(start, (size_t)(end - start));

    if (section == PE_NAMES)
        gevalue_list(text, &c->pe_names);
    else if (section == COMPLEXES)
        geobject_parse(&c->complexes, text);
    else if (section == GROUP)
        add_group(c, text);
    else
        add_object(section == PE ? &c->pes : &c->queues, text);
    free(text);
}

void ge_cluster_parse(struct ge_cluster *c, const char *text)
{
    enum section section = PE_NAMES;
    const char *line = text;

    while (*line) {
        enum section next = section_of(line);

        if (next != SECTIONS) {
            add_section(c, section, text, line);
            section = next;
            text = line;
        }
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    add_section(c, section, text, line);
}

enum complex_column {
    SHORTCUT,
    TYPE,
    RELATION,
    REQUESTABLE,
    CONSUMABLE,
    DEFAULT
};

static struct ge_complex read_complex(const char *name, char *const *column)
{
    struct ge_complex c = {.name = name,
                           .counting = !strcmp(column[CONSUMABLE], "NO")    ? GE_NOT_CONSUMED
                                       : !strcmp(column[CONSUMABLE], "YES") ? GE_PER_SLOT
                                       : !strcmp(column[CONSUMABLE], "JOB") ? GE_PER_JOB
                                                                            : GE_PER_HOST,
                           .is_amount =
                               (!strcmp(column[TYPE], "TIME") || !strcmp(column[TYPE], "MEMORY")) &&
                               !strcmp(column[RELATION], "<="),
                           .is_flag = !strcmp(column[TYPE], "BOOL"),
                           .is_map = !strcmp(column[TYPE], "RSMAP"),
                           .is_forced = !strcmp(column[REQUESTABLE], "FORCED")};

    if (!column[DEFAULT] || !gevalue_number(column[DEFAULT], &c.otherwise))
        c.otherwise = 0;
    return c;
}

bool ge_cluster_complex(const struct ge_cluster *c, const char *name, struct ge_complex *found)
{
    bool known = false;

    for (size_t i = 0; !known && i < c->complexes.keys.count; i++) {
        const char *full = c->complexes.keys.v[i];
        struct strv columns = {0};

        strv_split(&columns, c->complexes.values.v[i], " \t");
        known = columns.count > CONSUMABLE &&
                (!strcmp(name, full) || !strcmp(name, columns.v[SHORTCUT]));
        if (known)
            *found = read_complex(full, columns.v);
        strv_free(&columns);
    }
    return known;
}

const struct ge_group *ge_cluster_group(const struct ge_cluster *c, const char *name)
{
    for (size_t i = 0; i < c->group_count; i++)
        if (!strcmp(c->groups[i].name, name))
            return &c->groups[i];
    return NULL;
}

bool ge_cluster_in_group(const void *cluster, const char *group, const char *host)
{
    const struct ge_group *found = ge_cluster_group(cluster, group);

    return found && strv_sorted_has(&found->hosts, host);
}

void ge_cluster_queue_hosts(const struct ge_cluster *c, const struct geobject *queue,
                            struct strv *hosts)
{
    struct strv members = {0};

    gevalue_list(geobject_get(queue, "hostlist"), &members);
    for (size_t i = 0; i < members.count; i++) {
        const struct ge_group *group = ge_cluster_group(c, members.v[i]);

        if (group)
            strv_add_all(hosts, group->hosts.v);
        else
            strv_add(hosts, members.v[i]);
    }
    strv_sort(hosts);
    strv_free(&members);
}

static void add_groups_named(const char *value, struct strv *groups)
{
    struct strv words = {0};

    if (strchr(value, '@'))
        strv_split(&words, value, " ,[]=");
    for (size_t i = 0; i < words.count; i++)
        if (words.v[i][0] == '@')
            strv_add(groups, words.v[i]);
    strv_free(&words);
}

static void add_groups_requested(const struct strv *queues, struct strv *groups)
{
    for (size_t i = 0; i < queues->count; i++) {
        const char *domain = strstr(queues->v[i], "@@");

        if (domain && !strpbrk(domain, WILDCARDS "!|&()"))
            strv_add(groups, domain + 1);
    }
}

/* Frees GROUPS. */
static bool knows_all(const struct ge_cluster *c, struct strv *groups)
{
    bool all = true;

    for (size_t i = 0; i < groups->count; i++)
        all = all && ge_cluster_group(c, groups->v[i]);
    strv_free(groups);
    return all;
}

bool ge_cluster_knows_queue(const struct ge_cluster *c, const struct geobject *queue)
{
    struct strv groups = {0};

    for (size_t i = 0; i < queue->values.count; i++)
        add_groups_named(queue->values.v[i], &groups);
    return knows_all(c, &groups);
}

bool ge_cluster_knows_request(const struct ge_cluster *c, const struct ge_request *request)
{
    struct strv groups = {0};

    add_groups_requested(&request->queues, &groups);
    add_groups_requested(&request->master_queues, &groups);
    return knows_all(c, &groups);
}

/* -shgrp_resolved prints nothing for an empty group, so -shgrp marks where each answer starts. */
static void add_group_question(struct strv *words, char *group)
{
    strv_add_all(words, (char *[]){"-shgrp", group, "-shgrp_resolved", group, NULL});
}

static void plan_second_question(const struct ge_cluster *c, const struct ge_request *request,
                                 struct strv *words)
{
    struct strv groups = {0};

    for (size_t q = 0; q < c->queues.count; q++)
        for (size_t i = 0; i < c->queues.v[q].values.count; i++)
            add_groups_named(c->queues.v[q].values.v[i], &groups);
    add_groups_requested(&request->queues, &groups);
    add_groups_requested(&request->master_queues, &groups);
    strv_sort(&groups);
    strv_add(words, "qconf");
    for (size_t i = 0; i < groups.count; i++)
        if (!ge_cluster_group(c, groups.v[i]))
            add_group_question(words, groups.v[i]);
    for (size_t i = 0; !c->pes.count && i < c->pe_names.count; i++)
        if (!fnmatch(request->pe, c->pe_names.v[i], 0))
            strv_add_all(words, (char *[]){"-sp", c->pe_names.v[i], NULL});
    strv_free(&groups);
}

static int fetch(struct ge_cluster *c, const struct strv *words, uint64_t deadline,
                 struct error *err)
{
    struct buf out = {0};
    int result = gecell_ask((const char *const *)words->v, deadline, &out, err);

    ge_cluster_parse(c, buf_str(&out));
    buf_free(&out);
    return result;
}

/* Starting qconf costs far more than one more option, and most sites have only the stock group. */
int ge_cluster_fetch(struct ge_cluster *c, const struct ge_request *request, uint64_t deadline,
                     struct error *err)
{
    char *pe = request->pe;
    struct strv words = {0};
    bool exact = !strpbrk(pe, WILDCARDS);

    strv_add_all(&words, (char *[]){"qconf", "-spl", "-sc", "-sq", "*", NULL});
    if (exact)
        strv_add_all(&words, (char *[]){"-sp", pe, NULL});
    add_group_question(&words, STOCK_GROUP);

    int result = fetch(c, &words, deadline, err);
    strv_free(&words);
    /* Whatever followed the list of PEs shows that it is whole. */
    if (result == 0 || (exact && c->complexes.keys.count && !strv_has(&c->pe_names, pe)))
        return 0;
    return strstr(err->text, "\"" STOCK_GROUP "\" does not exist") ? 0 : -1;
}

int ge_cluster_fetch_rest(struct ge_cluster *c, const struct ge_request *request, uint64_t deadline,
                          struct error *err)
{
    struct strv words = {0};

    plan_second_question(c, request, &words);

    int result = words.count > 1 ? fetch(c, &words, deadline, err) : 0;
    strv_free(&words);
    return result;
}

static void free_objects(struct ge_objects *list)
{
    for (size_t i = 0; i < list->count; i++)
        geobject_free(&list->v[i]);
    free(list->v);
}

void ge_cluster_free(struct ge_cluster *c)
{
    for (size_t i = 0; i < c->group_count; i++) {
        free(c->groups[i].name);
        strv_free(&c->groups[i].hosts);
    }
    free(c->groups);
    strv_free(&c->pe_names);
    free_objects(&c->pes);
    free_objects(&c->queues);
    geobject_free(&c->complexes);
    *c = (struct ge_cluster){0};
}
