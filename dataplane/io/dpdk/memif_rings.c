#include "dataplane/io/dpdk/memif_rings.h"

#include <glib.h>
#include <stdint.h>

/* From the memif protocol: a ring is a header that starts with the cookie, and then a power of two
 * of descriptors. A client lays its rings end to end at the start of its first region. */
#define RING_COOKIE 0x3e31f20
#define RING_HEADER_SIZE 128
#define DESCRIPTOR_SIZE 16
#define DESCRIPTORS_MAX (1 << 14)

static size_t count_rings(const uint8_t *region, size_t size, size_t ring_size)
{
	size_t count = 0;

	while ((count + 1) * ring_size <= size &&
	       *(const uint32_t *)(region + count * ring_size) == RING_COOKIE)
		count++;
	return count;
}

static unsigned pairs_in_region(const uint8_t *region, size_t size)
{
	for (size_t descriptors = 1; descriptors <= DESCRIPTORS_MAX; descriptors *= 2) {
		size_t ring_size = RING_HEADER_SIZE + descriptors * DESCRIPTOR_SIZE;
		size_t rings = count_rings(region, size, ring_size);

		if (rings >= 2)
			return rings / 2;
	}
	return 0;
}

/* A line of /proc/self/maps starts with "START-END". */
static unsigned pairs_in_mapping(const char *line)
{
	char *rest;
	uintptr_t start = g_ascii_strtoull(line, &rest, 16);
	uintptr_t end = g_ascii_strtoull(rest + 1, NULL, 16);

	return pairs_in_region((const uint8_t *)start, end - start);
}

unsigned memif_queue_pairs(void)
{
	g_autofree char *maps = NULL;

	if (!g_file_get_contents("/proc/self/maps", &maps, NULL, NULL))
		return 0;

	g_auto(GStrv) lines = g_strsplit(maps, "\n", -1);
	unsigned pairs = 0;

	for (char **line = lines; *line != NULL && pairs == 0; line++)
		if (strstr(*line, "/memfd:memif") != NULL)
			pairs = pairs_in_mapping(*line);
	return pairs;
}
