/* Which cache lines do two workers both change? Found by comparing all of the process's writable
 * memory, but for the stack and the fixture, before and after each worker's check-ins. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/base/pages.h"
#include "tests/dataplane/answer/fixture.h"

#define MAPPINGS_MAX 512
#define DEVICES 4000

struct mapping {
	uint8_t *start;
	size_t size;
	uint8_t *copy;
	uint8_t *resident; /* by page */
	uint8_t *writers;  /* by line, a bit for each worker */
};

struct watch {
	struct mapping mappings[MAPPINGS_MAX];
	size_t count;
};

static uint8_t *map_zeros(size_t size)
{
	void *zeros = mmap(NULL, size, PROT_READ | PROT_WRITE,
	                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	assert_true(zeros != MAP_FAILED);
	return zeros;
}

/* The copies are mapped once the list is whole, and so are not in it. */
static void watch_start(struct watch *watch)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[4096];

	assert_non_null(maps);
	watch->count = 0;
	while (fgets(line, sizeof(line), maps) != NULL) {
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16);
		uintptr_t end = strtoull(rest + 1, &rest, 16);

		assert_true(watch->count < MAPPINGS_MAX);
		if (strncmp(rest, " rw", 3) == 0 && strstr(rest, "[stack]") == NULL)
			watch->mappings[watch->count++] =
				(struct mapping){.start = (uint8_t *)start, .size = end - start};
	}
	fclose(maps);
	for (struct mapping *each = watch->mappings; each < watch->mappings + watch->count;
	     each++) {
		each->copy = map_zeros(each->size);
		each->resident = map_zeros(each->size);
		each->writers = map_zeros(each->size);
	}
}

static void watch_end(const struct watch *watch)
{
	for (size_t i = 0; i < watch->count; i++) {
		munmap(watch->mappings[i].copy, watch->mappings[i].size);
		munmap(watch->mappings[i].resident, watch->mappings[i].size);
		munmap(watch->mappings[i].writers, watch->mappings[i].size);
	}
}

/* Puts down to `writers` whatever has changed since the last call. */
static void note_changes(const struct watch *watch, uint8_t writers)
{
	size_t page = getpagesize();

	for (size_t i = 0; i < watch->count; i++) {
		const struct mapping *each = &watch->mappings[i];

		assert_int_equal(mincore(each->start, each->size, each->resident), 0);
		for (size_t at = 0; at < each->size; at += CACHE_LINE) {
			if ((each->resident[at / page] & 1) == 0 ||
			    memcmp(each->copy + at, each->start + at, CACHE_LINE) == 0)
				continue;
			memcpy(each->copy + at, each->start + at, CACHE_LINE);
			each->writers[at / CACHE_LINE] |= writers;
		}
	}
}

static bool overlaps(const uint8_t *line, const void *start, size_t size)
{
	return (uintptr_t)line + CACHE_LINE > (uintptr_t)start &&
	       (uintptr_t)line < (uintptr_t)start + size;
}

/* Workers 0 and 1 each answer the same devices. Returns how many lines both changed, and insists
 * that those lie within `allowed`. */
static size_t shared_lines(struct fixture *fixture, int reply, const void *allowed, size_t size)
{
	struct watch watch;
	size_t shared = 0;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	skip(); /* A sanitizer maps terabytes, and writes to them on every worker's behalf. */
#endif
	fixture->shm->sample_threshold = UINT64_MAX;
	watch_start(&watch);
	note_changes(&watch, 0);
	for (fixture->worker = 0; fixture->worker < 2; fixture->worker++) {
		for (uint32_t device = 1; device <= DEVICES; device++)
			assert_int_equal(check_in(fixture, device), reply);
		note_changes(&watch, 1 << fixture->worker);
	}
	for (size_t i = 0; i < watch.count; i++) {
		const struct mapping *each = &watch.mappings[i];

		for (size_t at = 0; at < each->size; at += CACHE_LINE) {
			if (each->writers[at / CACHE_LINE] != 3 ||
			    overlaps(each->start + at, fixture, sizeof(*fixture)))
				continue;
			assert_true(overlaps(each->start + at, allowed, size));
			shared++;
		}
	}
	watch_end(&watch);
	return shared;
}

static void waits_share_no_line(void **state)
{
	assert_int_equal(shared_lines(*state, WIRE_WAIT, NULL, 0), 0);
}

static void offers_share_no_line(void **state)
{
	struct fixture *fixture = *state;

	fixture->rules.offer_budget = false;
	add_job(fixture, (struct job_setup){0});
	assert_int_equal(shared_lines(fixture, WIRE_OFFER, NULL, 0), 0);
}

static void the_waiting_room_shares_no_line(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, (size_t)16 * DEVICES);
	add_job(fixture, (struct job_setup){0});
	assert_int_equal(shared_lines(fixture, WIRE_WAIT, NULL, 0), 0);
}

static void a_budget_is_one_shared_line(void **state)
{
	struct fixture *fixture = *state;
	const struct listing *listing = fixture->listings[add_job(fixture, (struct job_setup){0})];

	assert_int_equal(shared_lines(fixture, WIRE_OFFER, (const void *)&listing->budget, 1), 1);
}

/* By chance, about 15 of each worker's 4,000 lines among a million are the other's too. */
static void authentication_shares_only_the_replay_filter_and_seldom(void **state)
{
	struct fixture *fixture = *state;
	const struct replay_filter *filter = fixture->shm->replays;

	add_fleet_key(fixture, 1);
	assert_in_range(shared_lines(fixture, WIRE_WAIT, filter, sizeof(*filter)), 1,
	                DEVICES / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(waits_share_no_line),
		fixture_test(offers_share_no_line),
		fixture_test(the_waiting_room_shares_no_line),
		fixture_test(a_budget_is_one_shared_line),
		fixture_test(authentication_shares_only_the_replay_filter_and_seldom),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
