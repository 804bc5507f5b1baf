#include "plugin/common/findings.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/job/hostrange.h"
#include "lib/job/report_json.h"
#include "lib/job/reportset.h"
#include "lib/util/table.h"

enum {
    DOCTOR_JSON_VERSION = 1
};

struct findings {
    json_t *list;
    json_t *index; /* of the list, by wording and subject */
};

static const char *const level_names[] = {"ok", "note", "warning", "failure"};

struct findings *findings_create(void)
{
    struct findings *f = xcalloc(1, sizeof *f);

    f->list = xcheck(json_array());
    f->index = xcheck(json_object());
    return f;
}

void findings_destroy(struct findings *f)
{
    json_decref(f->list);
    json_decref(f->index);
    free(f);
}

static char *wording(const json_t *finding)
{
    return xasprintf("%s\n%s\n%s", json_get_text(finding, "level"), json_get_text(finding, "check"),
                     json_get_text(finding, "text"));
}

/* Takes FINDING, and returns it or its earlier twin. */
static json_t *keep(struct findings *f, json_t *finding)
{
    char *words = wording(finding);
    char *key = xasprintf("%s\n%s", words, json_get_text(finding, "subject"));

    if (!json_object_get(f->index, key)) {
        json_object_set(f->index, key, finding);
        json_array_append(f->list, finding);
    }
    json_decref(finding);
    finding = json_object_get(f->index, key);
    free(key);
    free(words);
    return finding;
}

json_t *findings_add(struct findings *f, enum level level, const char *check, const char *subject,
                     const char *fmt, ...)
{
    json_t *finding = xcheck(json_object());
    char text[2048];
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(text, sizeof text, fmt, ap);
    va_end(ap);
    json_put_text(finding, "level", level_names[level]);
    json_put_text(finding, "check", check);
    json_put_text(finding, "subject", subject);
    json_put_text(finding, "text", text);
    return keep(f, finding);
}

void findings_report(struct findings *f, const char *check, const struct report *r)
{
    json_t *report = xcheck(json_object());

    json_put_report(report, r);
    json_object_set_new(
        findings_add(f, LEVEL_FAILURE, check, r->host, "%s: %s", cause_name(r->cause), r->observed),
        "report", report);
}

bool findings_merge(struct findings *f, const char *text, const char *subject)
{
    json_t *theirs = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *list = json_object_get(theirs, "findings");
    bool valid = json_array_size(list) > 0;

    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *finding = json_array_get(list, i);

        if (!*json_get_text(finding, "subject"))
            json_put_text(finding, "subject", subject);
        keep(f, json_incref(finding));
    }
    json_decref(theirs);
    return valid;
}

static bool has_level(const json_t *finding, enum level level)
{
    return !strcmp(json_get_text(finding, "level"), level_names[level]);
}

static size_t count_level(const struct findings *f, enum level level)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(f->list); i++)
        count += has_level(json_array_get(f->list, i), level);
    return count;
}

bool findings_failed(const struct findings *f)
{
    return count_level(f, LEVEL_FAILURE) > 0;
}

static void print_group(const json_t *group)
{
    const json_t *first = json_array_get(group, 0);
    const char **subjects = xcalloc(json_array_size(group), sizeof *subjects);
    struct buf range = {0};
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(group); i++) {
        subjects[count] = json_get_text(json_array_get(group, i), "subject");
        count += *subjects[count] != '\0';
    }
    hostrange_compress(subjects, count, &range);
    print_line("%-8s %-18s %s%s%s", json_get_text(first, "level"), json_get_text(first, "check"),
               buf_str(&range), count ? ": " : "", json_get_text(first, "text"));
    if (*json_get_text(first, "fix"))
        print_line("%-27s fix: %s", "", json_get_text(first, "fix"));
    buf_free(&range);
    free(subjects);
}

static void print_level(const struct findings *f, enum level level)
{
    json_t *groups = xcheck(json_object());

    for (size_t i = 0; i < json_array_size(f->list); i++) {
        json_t *finding = json_array_get(f->list, i);

        if (!has_level(finding, level) || json_object_get(finding, "report"))
            continue;
        char *key = wording(finding);

        if (!json_object_get(groups, key))
            json_object_set_new(groups, key, json_array());
        json_array_append(json_object_get(groups, key), finding);
        free(key);
    }
    for (void *it = json_object_iter(groups); it; it = json_object_iter_next(groups, it))
        print_group(json_object_iter_value(it));
    json_decref(groups);
}

static void print_reports(const struct findings *f)
{
    struct reportset *set = reportset_create();
    struct buf text = {0};
    struct report r;

    for (size_t i = 0; i < json_array_size(f->list); i++) {
        const json_t *finding = json_array_get(f->list, i);
        const char *from = json_get_text(finding, "from");

        if (json_object_get(finding, "report")) {
            json_get_report(json_object_get(finding, "report"), &r);
            reportset_add(set, &r);
        } else if (*from && strcmp(from, json_get_text(finding, "subject")) != 0) {
            reportset_reached(set, from);
        }
    }
    reportset_format(set, &text);
    if (text.len)
        printf("\n%s", buf_str(&text));
    buf_free(&text);
    reportset_destroy(set);
}

void findings_print(const struct findings *f)
{
    for (enum level level = LEVEL_OK; level <= LEVEL_FAILURE; level++)
        print_level(f, level);
    print_reports(f);
    printf("\nFailures: %zu. Warnings: %zu.\n", count_level(f, LEVEL_FAILURE),
           count_level(f, LEVEL_WARNING));
}

void findings_print_json(const struct findings *f)
{
    json_t *out = xcheck(json_object());

    json_put_count(out, "version", DOCTOR_JSON_VERSION);
    json_put_count(out, "failures", count_level(f, LEVEL_FAILURE));
    json_put_count(out, "warnings", count_level(f, LEVEL_WARNING));
    json_object_set(out, "findings", f->list);
    json_print(out);
    json_decref(out);
}
