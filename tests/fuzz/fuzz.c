/* libFuzzer's entry points. With $FUZZ_SEEDS, a target writes its seeds there and stops. */
#include "tests/fuzz/fuzz.h"

#include <glib.h>
#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fuzz_fail(const char *property, const char *file, int line)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
	abort();
}

void fuzz_seed(const void *data, size_t size)
{
	g_autofree char *name = g_compute_checksum_for_data(G_CHECKSUM_SHA1, data, size);
	g_autofree char *path = g_build_filename(getenv("FUZZ_SEEDS"), name, NULL);

	REQUIRE(g_file_set_contents_full(path, data, size, G_FILE_SET_CONTENTS_NONE, 0644, NULL));
}

void fuzz_seed_with(uint8_t choices, const void *data, size_t size)
{
	g_autoptr(GByteArray) seed = g_byte_array_new();

	g_byte_array_append(seed, &choices, 1);
	g_byte_array_append(seed, data, size);
	fuzz_seed(seed->data, seed->len);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc;
	(void)argv;
	/* GLib's complaints of misuse are findings too. */
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
	if (getenv("FUZZ_SEEDS") != NULL) {
		fuzz_write_seeds();
		exit(EXIT_SUCCESS);
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_try(data, size);
	return 0;
}
