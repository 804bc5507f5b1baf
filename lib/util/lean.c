#include "lib/util/lean.h"

#include <errno.h>
#include <limits.h>
#include <paths.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/util/lookup.h"
#include "lib/util/mem.h"
#include "lib/util/strv.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* A sanitizer does not know the child's stack. */
#if defined(__x86_64__) && defined(__LP64__) && defined(SYS_close_range) &&                        \
    !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)

enum {
    BERTHS = 16,
    WORDS_MAX = 2048,
    TEXT_MAX = 128 * 1024,
    STACK = 32 * 1024
};

/* All that one child reads. */
struct berth {
    _Atomic pid_t taken; /* the kernel clears it once the child has let go of our memory */
    struct spawn spawn;
    int (*set_up)(const struct spawn *s, int outcome);
    const char *search_path;
    int outcome;
    size_t word_count, text_len;
    char *words[WORDS_MAX]; /* one spare, the arguments, the environment */
    char text[TEXT_MAX];
    _Alignas(16) char stack[STACK];
};

long lean_call(long number, long a, long b, long c, long d)
{
    register long fourth __asm__("r10") = d;
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return result;
}

/* Before Linux 5.16, a child that dumps core kills all who share its memory. close_range() must
 * work, since io_close_from() would otherwise set errno. */
static bool system_allows(void)
{
    static int known = -1;
    struct utsname system;

    if (known < 0)
        known = uname(&system) == 0 && strverscmp(system.release, "5.16") >= 0 &&
                syscall(SYS_close_range, ~0U, ~0U, 0) == 0;
    return known;
}

/* These two point *TEXT and *WORDS at a copy in B, and return false if it does not fit. */
static bool keep_text(struct berth *b, const char **text)
{
    size_t size = *text ? strlen(*text) + 1 : 0;

    if (size > TEXT_MAX - b->text_len)
        return false;
    if (size)
        *text = memcpy(b->text + b->text_len, *text, size);
    b->text_len += size;
    return true;
}

static bool keep_words(struct berth *b, char *const **words)
{
    char *const *from = *words;

    for (*words = b->words + b->word_count; b->word_count < WORDS_MAX; from++) {
        const char *word = *from;

        if (!keep_text(b, &word))
            return false;
        b->words[b->word_count++] = (char *)word;
        if (!word)
            return true;
    }
    return false;
}

/* Returns an errno. A file that the kernel cannot run is taken for a script. */
static int try_file(struct berth *b, const char *path)
{
    int errnum = (int)-LEAN_CALL(execve, path, b->spawn.argv, b->spawn.env, 0);

    if (errnum != ENOEXEC)
        return errnum;
    b->words[0] = _PATH_BSHELL;
    b->words[1] = (char *)path;
    return (int)-LEAN_CALL(execve, _PATH_BSHELL, b->words, b->spawn.env, 0);
}

/* What execvp() does, which would set our errno and search our PATH. Returns an errno. */
static int execute(struct berth *b)
{
    const char *name = b->spawn.program ? b->spawn.program : b->spawn.argv[0];
    char path[PATH_MAX];
    int errnum = ENOENT;
    bool denied = false;

    if (!b->search_path)
        return try_file(b, name);
    for (const char *rest = b->search_path; lookup_next(&rest, name, path);) {
        errnum = try_file(b, path);
        denied |= errnum == EACCES;
        if (errnum != EACCES && errnum != ENOENT && errnum != ENOTDIR && errnum != ESTALE &&
            errnum != ENODEV && errnum != ETIMEDOUT)
            return errnum;
    }
    return denied ? EACCES : errnum;
}

static int run_child(void *arg)
{
    struct berth *b = arg;
    int outcome = b->set_up(&b->spawn, b->outcome);

    lean_fail(outcome, SPAWN_EXEC, execute(b));
}

static struct berth *free_berth(void)
{
    static struct berth *berths[BERTHS];

    for (size_t i = 0; i < BERTHS; i++) {
        if (!berths[i]) {
            berths[i] = xcheck(malloc(sizeof *berths[i])); /* most of it is never touched */
            berths[i]->taken = 0;
        }
        if (!berths[i]->taken)
            return berths[i];
    }
    return NULL;
}

static bool fill(struct berth *b, const struct spawn *s)
{
    b->spawn = *s;
    b->word_count = 1;
    b->text_len = 0;
    b->search_path = NULL;
    if (!keep_words(b, &b->spawn.argv) || !keep_words(b, &b->spawn.env) ||
        !keep_text(b, &b->spawn.program) || !keep_text(b, &b->spawn.cwd) ||
        !keep_text(b, &b->spawn.fallback_cwd))
        return false;
    if (s->program || strchr(s->argv[0], '/'))
        return true;
    b->search_path = strv_get(b->spawn.env, "PATH");
    return b->search_path && *s->argv[0] && strlen(s->argv[0]) <= NAME_MAX;
}

pid_t lean_start(const struct spawn *s, int outcome,
                 int (*set_up)(const struct spawn *s, int outcome))
{
    struct berth *b = s->env && !s->prepare && system_allows() ? free_berth() : NULL;

    if (!b || !fill(b, s))
        return -1;
    b->set_up = set_up;
    b->outcome = outcome;
    b->taken = 1;

    pid_t pid = clone(run_child, b->stack + STACK, CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, b,
                      NULL, NULL, &b->taken);
    if (pid < 0)
        b->taken = 0;
    return pid;
}

#else

long lean_call(long number, long a, long b, long c, long d)
{
    long result = syscall(number, a, b, c, d);

    return result < 0 ? -errno : result;
}

pid_t lean_start(const struct spawn *s, int outcome,
                 int (*set_up)(const struct spawn *s, int outcome))
{
    (void)s, (void)outcome, (void)set_up;
    return -1;
}

#endif

void lean_fail(int outcome, enum spawn_step step, int errnum)
{
    struct spawn_failure failure = {step, errnum};
    int status = step == SPAWN_EXEC && errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;

    if (outcome >= 0)
        LEAN_CALL(write, outcome, &failure, sizeof failure, 0);
    for (;;)
        LEAN_CALL(exit_group, status, 0, 0, 0);
}
