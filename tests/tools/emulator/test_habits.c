/* The flags of a fleet's habits, and how those are dealt out. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/emulator/habits.h"

static bool parse(struct habits *habits, const char *line, GError **error)
{
	g_autofree char *command = g_strconcat("test ", line, NULL);
	g_auto(GStrv) words = g_strsplit(command, " ", -1);
	struct flag flags[HABIT_FLAGS];

	habits_init(habits, flags);
	return flags_parse((struct flag *const[]){flags, NULL}, "", words, error) &&
	       habits_settle(habits, flags, 0, error);
}

static struct habits habits_of(const char *line)
{
	struct habits habits;

	assert_true(parse(&habits, line, NULL));
	return habits;
}

static void a_finite_fleet_has_exactly_so_many_of_each_kind(G_GNUC_UNUSED void **state)
{
	const struct habits habits =
		habits_of("--fleet 2000 --unruly timers=10%,loop=1,lie=0.5% --unruly vanish=3");
	const unsigned expected[] = {[CONDUCT_TIMERS] = 200,
	                             [CONDUCT_LOOP] = 1,
	                             [CONDUCT_LIE] = 10,
	                             [CONDUCT_VANISH] = 3,
	                             [CONDUCT_GOOD] = 1786};
	unsigned changed = 0;

	for (uint64_t seed = 0; seed < 5; seed++) {
		unsigned counts[CONDUCT_GOOD + 1] = {0};

		for (uint64_t device = 0; device < 2000; device++) {
			enum conduct conduct = habits_conduct(&habits, seed, device);

			counts[conduct]++;
			changed += conduct != habits_conduct(&habits, seed + 1, device);
		}
		assert_memory_equal(counts, expected, sizeof(counts));
	}
	assert_true(changed > 1000);
}

static void any_stretch_of_a_stream_has_its_share(G_GNUC_UNUSED void **state)
{
	const struct habits habits = habits_of("--unruly fail=2%");

	for (uint64_t first = 0; first < 3000000; first += 499999) {
		unsigned count = 0;

		for (uint64_t device = first; device < first + 1000; device++)
			count += habits_conduct(&habits, 1, device) == CONDUCT_FAIL;
		assert_in_range(count, 17, 23);
	}
}

static unsigned there_at(const struct habits *habits, int64_t time)
{
	unsigned count = 0;

	for (uint64_t device = 0; device < habits->fleet; device++) {
		struct hours hours = habits_hours(habits, 1, device);

		count += (time + habits->day - hours.start) % habits->day < hours.length;
	}
	return count;
}

static void the_fleet_swings_fourfold_around_its_presence(G_GNUC_UNUSED void **state)
{
	const struct habits habits = habits_of("--fleet 10000 --day 4s");
	unsigned busiest = there_at(&habits, 1000);
	unsigned quietest = there_at(&habits, 3000);

	assert_in_range(10 * busiest, 35 * quietest, 47 * quietest);
	assert_in_range((busiest + quietest) / 2, 3150, 3450);
	assert_in_range(there_at(&habits, 0), 3150, 3450);
}

static void at_full_presence_nobody_keeps_hours(G_GNUC_UNUSED void **state)
{
	const struct habits habits = habits_of("--fleet 10 --presence 100%");

	assert_int_equal(habits_hours(&habits, 1, 3).length, 0);
}

static void a_bad_flag_is_refused_with_its_cause(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"--unruly loop", "\"loop\" is not like loop=1%"},
		{"--unruly loop=1%,", "\"\" is not like loop=1%"},
		{"--unruly lop=1%", "\"loop\""},
		{"--unruly loop=0.01", "neither a share from 0% to 100% nor a count"},
		{"--unruly loop=101%", "neither a share"},
		{"--unruly loop=%", "neither a share"},
		{"--unruly loop=3", "a count needs --fleet"},
		{"--unruly loop=60%,lie=41%", "more than the whole fleet"},
		{"--fleet 5 --unruly loop=6", "more than the whole fleet"},
		{"--unruly loop=1% --timer 60s-30s", "a range like 30s-60s"},
		{"--timer 0", "--timer"},
		{"--timer 5s-", "--timer"},
		{"--loop-rate 0", "--loop-rate"},
		{"--absence 0", "--absence: it can't be 0"},
		{"--day 1h", "need --fleet"},
		{"--fleet 5 --presence 0.5", "not a share above 0%"},
		{"--fleet 5 --presence 0%", "not a share above 0%"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		struct habits habits;

		assert_false(parse(&habits, cases[i][0], &error));
		if (strstr(error->message, cases[i][1]) == NULL)
			fail_msg("%s: %s", cases[i][0], error->message);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_finite_fleet_has_exactly_so_many_of_each_kind),
		cmocka_unit_test(any_stretch_of_a_stream_has_its_share),
		cmocka_unit_test(the_fleet_swings_fourfold_around_its_presence),
		cmocka_unit_test(at_full_presence_nobody_keeps_hours),
		cmocka_unit_test(a_bad_flag_is_refused_with_its_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
