#include "lib/base/lean.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/base/mem.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* A sanitizer does not know the child's stack. */
#if defined(__x86_64__) && defined(__LP64__) && defined(SYS_close_range) &&                        \
    !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)

enum {
    BERTHS = 4,
    WORDS_MAX = 2048,
    TEXT_MAX = 128 * 1024,
    STACK = 32 * 1024
};

/* All that one child reads. */
struct berth {
    _Atomic pid_t taken; /* the kernel clears it once the child has let go of our memory */
    void (*become)(const struct spawn *s, int outcome);
    struct spawn spawn;
    int outcome;
    size_t word_count, text_len;
    char *words[WORDS_MAX];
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

static int run_child(void *arg)
{
    const struct berth *b = arg;

    b->become(&b->spawn, b->outcome);
    return EXIT_CANNOT_RUN;
}

pid_t lean_start(const struct spawn *s, int outcome,
                 void (*become)(const struct spawn *s, int outcome))
{
    static struct berth berths[BERTHS];
    struct berth *b = berths;

    while (b < berths + BERTHS && b->taken)
        b++;
    if (b == berths + BERTHS || !system_allows())
        return -1;
    b->become = become;
    b->spawn = *s;
    b->outcome = outcome;
    b->word_count = b->text_len = 0;
    if (!keep_words(b, &b->spawn.argv) || !keep_words(b, &b->spawn.env) ||
        !keep_text(b, &b->spawn.cwd) || !keep_text(b, &b->spawn.fallback_cwd))
        return -1;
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
                 void (*become)(const struct spawn *s, int outcome))
{
    (void)s, (void)outcome, (void)become;
    return -1;
}

#endif
