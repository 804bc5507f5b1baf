#include "plugin/gridengine/ge_queued_job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/gridengine/gecell.h"
#include "plugin/gridengine/gexml.h"

int ge_queued_job_ask(const char *job, uint64_t deadline, struct buf *xml, struct error *err)
{
    char *number = xstrndup(job, strcspn(job, "."));
    int result =
        gecell_ask((const char *[]){"qstat", "-xml", "-j", number, NULL}, deadline, xml, err);

    free(number);
    if (strstr(buf_str(xml), "<unknown_jobs"))
        return 0;
    if (result == 0 && !strstr(buf_str(xml), "<JB_job_number>"))
        return error_set(err, "qstat's answer was not understood");
    return result < 0 ? -1 : 1;
}

/* The inside of the first element that is called NAME after any of PREFIXES, or "". */
static char *element(const char *xml, const char *name)
{
    static const char *const prefixes[] = {"JB", "JRS"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char end[64];

        snprintf(end, sizeof end, "</%s_%s>", prefixes[i], name);

        const char *last = strstr(xml, end);
        end[1] = '<';

        const char *first = strstr(xml, end + 1);
        if (first && last && first < last)
            return xstrndup(first, (size_t)(last - first));
    }
    return xstrdup("");
}

/* Each item has the elements FIRST and, unless it is NULL, SECOND, which GLUE joins. */
struct listed_option {
    const char *list, *first, *glue, *second;
};

static void add_list(const char *xml, const char *option, const struct listed_option *o,
                     struct strv *options)
{
    char *list = element(xml, o->list);
    struct buf value = {0};
    struct buf part = {0};

    for (const char *at = list; gexml_next(&at, o->first, &part);) {
        size_t first_len = part.len;

        buf_printf(&value, "%s%s", value.len ? "," : "", buf_str(&part));
        if (o->second && gexml_next(&at, o->second, &part) &&
            (*o->glue != '-' || strcmp(value.data + value.len - first_len, buf_str(&part)) != 0))
            buf_printf(&value, "%s%s", o->glue, buf_str(&part));
    }
    if (value.len && option)
        strv_add(options, option);
    if (value.len)
        strv_add(options, buf_str(&value));
    buf_free(&part);
    buf_free(&value);
    free(list);
}

void ge_queued_job_restate(const char *xml, struct strv *options)
{
    static const struct listed_option resources = {"hard_resource_list", "<CE_name>", "=",
                                                   "<CE_stringval>"};
    static const struct listed_option queues = {.list = "hard_queue_list", .first = "<QR_name>"};
    static const struct listed_option master = {.list = "master_hard_queue_list",
                                                .first = "<QR_name>"};
    static const struct listed_option slots = {"pe_range", "<RN_min>", "-", "<RN_max>"};
    const char *scoped = strstr(xml, "<JRS_scope>1") ?: strstr(xml, "<JRS_scope>2");
    char *global = xstrndup(xml, scoped ? (size_t)(scoped - xml) : strlen(xml));
    struct buf pe = {0};

    add_list(global, "-l", &resources, options);
    add_list(global, "-q", &queues, options);
    add_list(global, "-masterq", &master, options);
    if (gexml_next(&xml, "<JB_pe>", &pe)) {
        strv_add_all(options, (char *[]){"-pe", buf_str(&pe), NULL});
        add_list(xml, NULL, &slots, options);
    }
    buf_free(&pe);
    free(global);
}

char *ge_limit_of(const char *name, char *const *options, const char *queue, uint64_t deadline)
{
    struct strv requests = {0};
    struct geobject instance = {0};
    struct error ignored;

    for (; options && *options; options++)
        if (!strcmp(*options, "-l") && options[1])
            strv_split(&requests, options[1], ",");

    const char *value = strv_get(requests.v, name);
    if (!value && gecell_object("-sq", queue, deadline, &instance, &ignored) == 0)
        value = geobject_get(&instance, name);

    char *copy = value && strcasecmp(value, "INFINITY") != 0 ? xstrdup(value) : NULL;
    geobject_free(&instance);
    strv_free(&requests);
    return copy;
}
