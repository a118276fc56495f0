/* The mmap() calls behind pages.h. */
#include "shm/base/pages.h"

#include <linux/mman.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PRIVATE_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS)
#define POOL_MEMORY (PRIVATE_MEMORY | MAP_HUGETLB | MAP_HUGE_2MB)
#define READ_WRITE (PROT_READ | PROT_WRITE)

void *pages_reserve(size_t size)
{
	size_t length = round_up(size, HUGE_PAGE);
	char *mapped =
		mmap(NULL, length + HUGE_PAGE, PROT_NONE, PRIVATE_MEMORY | MAP_NORESERVE, -1, 0);

	if (mapped == MAP_FAILED)
		return NULL;

	size_t lead = round_up((uintptr_t)mapped, HUGE_PAGE) - (uintptr_t)mapped;

	if (lead > 0)
		munmap(mapped, lead);
	munmap(mapped + lead + length, HUGE_PAGE - lead);
	return mapped + lead;
}

void pages_release(void *start, size_t size)
{
	munmap(start, round_up(size, HUGE_PAGE));
}

bool pages_commit(void *start, size_t size, bool huge)
{
	assert((uintptr_t)start % HUGE_PAGE == 0);
	if (mmap(start, size, READ_WRITE, PRIVATE_MEMORY | MAP_FIXED, -1, 0) == MAP_FAILED)
		return false;
	/* A kernel without transparent huge pages refuses this advice. Small pages then serve. */
	madvise(start, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return true;
}

bool pages_commit_from_pool(void *start, size_t size)
{
	assert((uintptr_t)start % HUGE_PAGE == 0 && size % HUGE_PAGE == 0);
	/* Try elsewhere first: a fixed mapping that fails can leave a hole in the reservation. */
	void *trial = mmap(NULL, size, READ_WRITE, POOL_MEMORY, -1, 0);

	if (trial == MAP_FAILED)
		return false;
	munmap(trial, size);
	if (mmap(start, size, READ_WRITE, POOL_MEMORY | MAP_FIXED, -1, 0) == MAP_FAILED)
		return false;
	/* A container's limit on the pool then shows as an error here, not as SIGBUS later. */
	return madvise(start, size, MADV_POPULATE_WRITE) == 0;
}

size_t pages_free_in_pool(void)
{
	FILE *file = fopen("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "re");
	char line[32];
	size_t pages = 0;

	if (file == NULL)
		return 0;
	if (fgets(line, sizeof(line), file) != NULL)
		pages = strtoul(line, NULL, 10);
	fclose(file);
	return pages * HUGE_PAGE;
}
