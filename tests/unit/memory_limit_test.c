/* What counts towards a task's limit on memory. */
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/util/memory_limit.h"
#include "tests/unit/unit.h"

enum {
    BLOCK = 16 << 20,
    PROCESSES = 4
};

static char *map_block(size_t size, int sharing)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Each process writes a byte to READY, and ends with the input of LEAVE. */
_Noreturn static void hold(int sharing, bool rewrites, int ready, int leave)
{
    char *block = memset(map_block(BLOCK, sharing), 1, BLOCK);
    char byte;

    setpgid(0, 0);
    map_block((size_t)BLOCK * 64, MAP_PRIVATE);
    for (int i = 1; i < PROCESSES && fork(); i++)
        continue;
    if (rewrites)
        memset(block, 2, BLOCK);
    _exit(write(ready, block, 1) != 1 || read(leave, &byte, 1));
}

START_TEST(a_page_counts_once_however_many_processes_have_it)
{
    static const struct {
        int sharing;
        bool rewrites;
        unsigned blocks;
    } cases[] = {{MAP_PRIVATE, false, 1}, {MAP_SHARED, true, 1}, {MAP_PRIVATE, true, PROCESSES}};
    uint64_t expected = (uint64_t)cases[_i].blocks * BLOCK;
    struct proc_state own;
    int ready[2];
    int leave[2];
    char byte;

    ck_assert(pipe(ready) == 0 && pipe(leave) == 0 && proc_state(getpid(), &own));

    pid_t pid = fork();
    if (!pid && close(leave[1]) == 0)
        hold(cases[_i].sharing, cases[_i].rewrites, ready[1], leave[0]);
    for (int i = 0; i < PROCESSES; i++)
        ck_assert_int_eq(read(ready[0], &byte, 1), 1);

    struct memory_use uses[] = {{.lineage.pid = pid, .limit = UINT64_MAX},
                                {.lineage.pid = pid, .limit = BLOCK / 2}};
    memory_limit_look(uses, COUNT_OF(uses));
    close(leave[1]);
    waitpid(pid, NULL, 0);
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        ck_assert_uint_ge(uses[i].peak, expected);
        ck_assert_uint_le(uses[i].peak, expected + own.held_bytes + BLOCK);
    }
}
END_TEST

SUITE(memory_limit)
{
    if (!UNDER_QEMU)
        tcase_add_loop_test(tc, a_page_counts_once_however_many_processes_have_it, 0, 3);
}
