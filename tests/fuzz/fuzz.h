/* A fuzz target is a file that defines this function and aborts when a rule is broken. Linked with
 * libFuzzer it searches; linked with replay.c it runs the files kept in inputs/NAME/. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : abort())
