/* What the libFuzzer targets share. Each defines fuzz_try() and fuzz_write_seeds(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Hands each starting input to fuzz_seed(). */
void fuzz_write_seeds(void);

/* An input must not depend on those before it, or a finding would not replay. */
void fuzz_try(const uint8_t *data, size_t size);

void fuzz_seed(const void *data, size_t size);

/* For targets whose first byte chooses how the rest is used. */
void fuzz_seed_with(uint8_t choices, const void *data, size_t size);

_Noreturn void fuzz_fail(const char *property, const char *file, int line);

#define REQUIRE(property) ((property) ? (void)0 : fuzz_fail(#property, __FILE__, __LINE__))
