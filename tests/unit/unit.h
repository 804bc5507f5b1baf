/* All Check suites link into one program. CK_RUN_SUITE=NAME runs one of them. */
#pragma once

#include <check.h>
#include <stdlib.h>

/* qemu-user runs vfork() as fork(), and has no subreapers. */
#define UNDER_QEMU (getenv("UNDER_QEMU") != NULL)

void unit_register(const char *name, void (*fill)(TCase *tc));

/* SUITE(name) { tcase_add_test(tc, ...); } defines a suite and adds it to the program. */
#define SUITE(name)                                                                                \
    static void fill_##name(TCase *tc);                                                            \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        unit_register(#name, fill_##name);                                                         \
    }                                                                                              \
    static void fill_##name(TCase *tc)
