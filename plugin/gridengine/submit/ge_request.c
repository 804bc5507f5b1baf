#include "plugin/gridengine/submit/ge_request.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/util/text.h"
#include "plugin/common/submission.h"
#include "plugin/gridengine/geoptions.h"

enum effect {
    NONE,
    PE,
    RESOURCES,
    QUEUES,
    MASTER_QUEUES,
    VARIABLES,
    ALL_VARIABLES,
    HARD,
    SOFT,
    CLEAR,
    BINARY,
    PREFIX,
    BINDING,
    SCOPE,
    RULE,
    VERIFY,
    TRIAL,
    OPEN_TO_CHANGE,
    OPTION_FILE,
    UNKNOWN,
};

/* Those of every release. The real qsub refuses one that its own lacks. */
static const struct option {
    const char *name;
    size_t arguments;
    enum effect effect;
} options[] = {
    {"-@", 1, OPTION_FILE},
    {"-a", 1, NONE},
    {"-A", 1, NONE},
    {"-ac", 1, NONE},
    {"-ar", 1, OPEN_TO_CHANGE},
    {"-b", 1, BINARY},
    {"-bamount", 1, NONE},
    {"-bfilter", 1, NONE},
    {"-binding", 1, BINDING},
    {"-binstance", 1, NONE},
    {"-bsort", 1, NONE},
    {"-bstart", 1, NONE},
    {"-bstop", 1, NONE},
    {"-bstrategy", 1, NONE},
    {"-btype", 1, NONE},
    {"-bunit", 1, NONE},
    {"-c", 1, NONE},
    {"-C", 1, PREFIX},
    {"-ckpt", 1, NONE},
    {"-clear", 0, CLEAR},
    {"-cwd", 0, NONE},
    {"-dc", 1, NONE},
    {"-dept", 1, NONE},
    {"-dl", 1, NONE},
    {"-e", 1, NONE},
    {"-h", 0, NONE},
    {"-hard", 0, HARD},
    {"-help", 0, TRIAL},
    {"-hold_jid", 1, NONE},
    {"-hold_jid_ad", 1, NONE},
    {"-i", 1, NONE},
    {"-j", 1, NONE},
    {"-js", 1, NONE},
    {"-jsv", 1, OPEN_TO_CHANGE},
    {"-l", 1, RESOURCES},
    {"-m", 1, NONE},
    {"-M", 1, NONE},
    {"-masterq", 1, MASTER_QUEUES},
    {"-N", 1, NONE},
    {"-notify", 0, NONE},
    {"-now", 1, NONE},
    {"-o", 1, NONE},
    {"-p", 1, NONE},
    {"-P", 1, NONE},
    {"-par", 1, RULE},
    {"-pe", 2, PE},
    {"-pty", 1, NONE},
    {"-q", 1, QUEUES},
    {"-r", 1, NONE},
    {"-R", 1, NONE},
    {"-S", 1, NONE},
    {"-sc", 1, NONE},
    {"-scope", 1, SCOPE},
    {"-shell", 1, NONE},
    {"-soft", 0, SOFT},
    {"-sync", 1, NONE},
    {"-t", 1, NONE},
    {"-tc", 1, NONE},
    {"-terse", 0, NONE},
    {"-v", 1, VARIABLES},
    {"-V", 0, ALL_VARIABLES},
    {"-verify", 0, TRIAL},
    {"-w", 1, VERIFY},
    {"-wd", 1, NONE},
};

static const struct option *find_option(const char *name)
{
    static const struct option unknown = {"", 0, UNKNOWN};

    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (!strcmp(name, options[i].name))
            return &options[i];
    return *name == '-' ? &unknown : NULL;
}

static void replace(char **field, const char *value)
{
    free(*field);
    *field = value ? xstrdup(value) : NULL;
}

static void clear(struct ge_request *r)
{
    replace(&r->pe, NULL);
    replace(&r->slots, NULL);
    replace(&r->rule, NULL);
    strv_free(&r->resources);
    strv_free(&r->queues);
    strv_free(&r->replaced_queues);
    strv_free(&r->master_queues);
    strv_free(&r->variables);
    r->all_variables = false;
}

static void add_hard(struct ge_request *r, struct strv *list, const char *value)
{
    r->open_to_change |= r->soft_left_on;
    if (!r->soft)
        strv_split(list, value, ", ");
}

/* A quoted comma makes us see a variable too many, which errs on the user's side. */
static void add_variables(struct ge_request *r, const char *list)
{
    struct strv entries = {0};

    strv_split(&entries, list, ",");
    for (size_t i = 0; i < entries.count; i++)
        strv_addf(&r->variables, "%.*s=", (int)strcspn(entries.v[i], "="), entries.v[i]);
    strv_free(&entries);
}

/* The first -b decides whether qsub reads the script. */
static void set_binary(struct ge_request *r, const char *answer)
{
    if (r->binary == GE_BINARY_UNSAID)
        r->binary = *answer == 'y' || *answer == 'Y' ? GE_BINARY_YES : GE_BINARY_NO;
}

static bool apply(struct ge_request *r, enum effect effect, char *const *arguments)
{
    switch (effect) {
    case PE:
        replace(&r->pe, arguments[0]);
        replace(&r->slots, arguments[1]);
        break;
    case RESOURCES:
        if (!r->scoped)
            add_hard(r, &r->resources, *arguments);
        break;
    case SCOPE:
        r->scoped = strcmp(*arguments, "global") != 0;
        break;
    case RULE: /* no pair of rules allows more than $fill_up does */
        replace(&r->rule, r->scoped || r->rule ? "$fill_up" : *arguments);
        break;
    case TRIAL:
        return false;
    case QUEUES:
        if (r->queues_inherited) {
            strv_add_all(&r->replaced_queues, r->queues.v);
            strv_free(&r->queues);
        }
        r->queues_inherited = false;
        add_hard(r, &r->queues, *arguments);
        break;
    case MASTER_QUEUES:
        strv_split(&r->master_queues, *arguments, ", ");
        break;
    case VARIABLES:
        add_variables(r, *arguments);
        break;
    case ALL_VARIABLES:
        r->all_variables = true;
        break;
    case HARD:
    case SOFT:
        r->soft = effect == SOFT;
        r->soft_left_on = false;
        break;
    case CLEAR:
        clear(r);
        break;
    case BINARY:
        set_binary(r, *arguments);
        break;
    case PREFIX:
        if (!r->prefix)
            r->prefix = xstrdup(*arguments);
        return **arguments != '\0';
    case VERIFY:
        return strcmp(*arguments, "v") != 0 && strcmp(*arguments, "p") != 0;
    case OPEN_TO_CHANGE:
        r->open_to_change = true;
        break;
    default:
        break;
    }
    return true;
}

static bool is_binding_instance(const char *word)
{
    return word && (!strcmp(word, "set") || !strcmp(word, "env") || !strcmp(word, "pe"));
}

/* Of an unknown option. On the command line, a word that names a file is taken for the script. */
static bool may_be_value(const char *word, bool on_command_line)
{
    struct stat st;

    return word && *word != '-' &&
           !(on_command_line && stat(word, &st) == 0 && !S_ISDIR(st.st_mode));
}

/* Applies the option at *AT, unless it is -@, and moves past it. Returns NULL if it is none. */
static const struct option *take_option(struct ge_request *r, char *const *words, size_t *at,
                                        bool on_command_line)
{
    const struct option *option = find_option(words[*at]);
    char *const *arguments = words + *at + 1;

    if (!option)
        return NULL;

    size_t count =
        option->arguments + (option->effect == BINDING && is_binding_instance(*arguments));
    for (size_t i = 0; i < count; i++)
        if (!arguments[i])
            return NULL;
    if (option->effect == UNKNOWN && !r->unknown)
        r->unknown = xstrdup(words[*at]);
    while (option->effect == UNKNOWN && may_be_value(arguments[count], on_command_line))
        count++;
    *at += 1 + count;

    enum effect effect = option->effect == QUEUES && r->scoped ? MASTER_QUEUES : option->effect;
    return apply(r, effect, arguments) ? option : NULL;
}

/* An option file is followed only from the command line. */
static bool read_line(struct ge_request *r, const char *line, size_t len)
{
    struct strv words = {0};
    bool understood = true;

    geoptions_split(line, len, &words);
    r->soft = false;
    for (size_t at = 0; understood && at < words.count;) {
        const struct option *option = take_option(r, words.v, &at, false);

        understood = option && option->effect != OPTION_FILE;
    }
    r->soft_left_on |= r->soft;
    strv_free(&words);
    return understood;
}

static bool read_lines(struct ge_request *r, const char *text, const char *prefix)
{
    size_t skip = strlen(prefix);
    bool understood = true;

    while (understood && *text) {
        size_t len = strcspn(text, "\n");

        if (len >= skip && text_starts_with(text, prefix))
            understood = read_line(r, text + skip, len - skip);
        text += len + (text[len] == '\n');
    }
    r->soft = r->soft_left_on = false;
    return understood;
}

bool ge_request_read_lines(struct ge_request *r, const char *text, const char *prefix)
{
    /* The default files add to each other's queues. The script's replace them. */
    r->queues_inherited = *prefix != '\0';
    return read_lines(r, text, prefix);
}

static bool read_option_file(struct ge_request *r, const char *path)
{
    struct buf text = {0};
    bool soft = r->soft;
    bool understood = submission_read_file(path, &text) && read_lines(r, buf_str(&text), "");

    r->soft = soft;
    buf_free(&text);
    return understood;
}

bool ge_request_read_command(struct ge_request *r, char *const *words, size_t *operand,
                             size_t *last_sure)
{
    size_t at = 0;
    bool sure = true;

    *last_sure = 0;
    r->queues_inherited = true;
    while (words[at] && words[at][0] == '-' && words[at][1] && strcmp(words[at], "--") != 0) {
        const struct option *option = take_option(r, words, &at, true);

        if (!option || (option->effect == OPTION_FILE && !read_option_file(r, words[at - 1])))
            return false;
        sure &= option->effect != UNKNOWN;
        *last_sure = sure ? at : *last_sure;
    }
    *operand = at;
    return true;
}

/* "N", "N-M", "N-" or "-M". */
static bool parse_range(char *range, uint64_t *low, uint64_t *high)
{
    char *dash = strchr(range, '-');

    *low = 1;
    *high = UINT32_MAX;
    if (dash)
        *dash++ = '\0';
    if ((*range && !text_uint(range, UINT32_MAX, low)) ||
        (dash && *dash && !text_uint(dash, UINT32_MAX, high)))
        return false;
    if (!dash)
        *high = *low;
    return *low && *high;
}

unsigned long ge_request_least_slots(const char *ranges, unsigned long step)
{
    struct strv parts = {0};
    uint64_t least = 0;

    strv_split(&parts, ranges, ",");
    for (size_t i = 0; i < parts.count; i++) {
        uint64_t low;
        uint64_t high;

        if (!parse_range(parts.v[i], &low, &high)) {
            least = 0;
            break;
        }

        uint64_t first = (MIN(low, high) + step - 1) / step * step;
        if (first <= MAX(low, high) && (!least || first < least))
            least = first;
    }
    strv_free(&parts);
    return least;
}

void ge_request_free(struct ge_request *r)
{
    clear(r);
    free(r->prefix);
    free(r->unknown);
    *r = (struct ge_request){0};
}
