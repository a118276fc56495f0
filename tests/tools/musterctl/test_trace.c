/* What only a long recording meets. The rest is tested end to end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/musterctl/trace/jobs.h"

#define START 1000.0

/* With a ttl of 25 s, and a silence of 8 s. */
static json_t *page_at(double time, double copies)
{
	return json_pack("{sf s{s[s] s{si}} si sf s[]}", "now", START + time, "settings",
	                 "attributes", "ram", "waiting_room", "ttl", 25, "silence", 8, "copies",
	                 copies, "devices");
}

/* Device `number`, from 0 to 7, has that much ram and a key in that eighth of the range. */
static void show(json_t *page, int number, double arrived, double seen, bool working)
{
	json_array_append_new(json_object_get(page, "devices"),
	                      json_pack("{sI sf sf sb sn s[i]}", "key",
	                                ((json_int_t)number << 50) + 1, "arrived", START + arrived,
	                                "seen", START + seen, "working", working, "speed", "values",
	                                number));
}

static struct visits *begin(size_t most)
{
	json_auto_t *page = page_at(0, 1);

	return visits_create(page, most, NULL);
}

static void poll_one(struct visits *visits, double time, int number, double arrived, double seen,
                     bool working)
{
	json_auto_t *page = page_at(time, 1);

	show(page, number, arrived, seen, working);
	visits_add(visits, page);
}

static void poll_all(struct visits *visits, double time, double copies)
{
	json_auto_t *page = page_at(time, copies);

	for (int number = 0; number < 8 / copies; number++)
		show(page, number, time, time, false);
	visits_add(visits, page);
}

static void assert_rows(struct visits *visits, const char *rows)
{
	char text[1024] = "";
	FILE *file = fmemopen(text, sizeof(text), "w");

	visits_close(visits);
	visits_write(visits, file);
	fclose(file);
	visits_destroy(visits);
	assert_string_equal(strchr(text, '\n') + 1, rows);
}

static void keeps_only_devices_that_were_sampled_throughout(G_GNUC_UNUSED void **state)
{
	struct visits *visits = begin(100);

	poll_all(visits, 0, 1);
	poll_all(visits, 100, 4);
	poll_all(visits, 200, 2);
	assert_rows(visits, "0,0,4,0,\n0,0,4,1,\n100,0,4,0,\n100,0,4,1,\n200,0,4,0,\n200,0,4,1,\n");
}

static void halves_the_sample_when_it_has_too_many_visits(G_GNUC_UNUSED void **state)
{
	struct visits *visits = begin(20);

	for (int poll = 0; poll < 10; poll++) {
		poll_all(visits, 100 * poll, 1);
		assert_in_range(visits_count(visits), 8, 20);
		assert_int_equal(visits_count(visits) * (size_t)visits_copies(visits),
		                 8 * (poll + 1));
	}
	visits_destroy(visits);
}

static void ends_a_stay_at_the_last_check_in_unless_none_is_overdue(G_GNUC_UNUSED void **state)
{
	struct visits *visits = begin(100);

	poll_one(visits, 0, 1, -900, -1, false);
	poll_one(visits, 50, 2, 30, 41, false);
	poll_one(visits, 50, 3, 31, 43, false);
	assert_rows(visits, "-25,24,1,1,\n30,11,1,2,\n31,19,1,3,\n");
}

static void does_not_count_the_lease_of_a_device_that_vanished(G_GNUC_UNUSED void **state)
{
	struct visits *visits = begin(100);

	poll_one(visits, 600, 1, 1, 3, true);
	poll_one(visits, 600, 2, 2, 3, true);
	poll_one(visits, 700, 2, 605, 680, false);
	assert_rows(visits, "1,2,1,1,\n2,678,1,2,\n");
}

static void log_job(struct job_log *log, int id, const char *name, const char *state)
{
	json_auto_t *job = json_pack("{si ss ss si si sf s{si}}", "id", id, "name", name, "state",
	                             state, "demand", 1, "rounds_done", 1, "registered", START + id,
	                             "round", "demand", 1);

	job_log_add(log, job);
}

static void renames_a_job_whose_name_was_used_before(G_GNUC_UNUSED void **state)
{
	static const char *const names[] = {"nightly", "nightly.3", "nightly.4"};
	struct visits *visits = begin(100);
	struct job_log *log = job_log_create(START);
	json_auto_t *warnings = json_array();

	poll_all(visits, 0, 1);
	log_job(log, 1, "nightly", "finished");
	log_job(log, 2, "nightly.3", "active");
	log_job(log, 3, "nightly", "finished");
	assert_int_equal(job_log_first_unsettled(log), 2);

	json_auto_t *jobs = job_log_replay(log, visits, warnings, NULL);

	assert_int_equal(json_array_size(jobs), G_N_ELEMENTS(names));
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		assert_string_equal(
			json_string_value(json_object_get(json_array_get(jobs, i), "name")),
			names[i]);
	job_log_destroy(log);
	visits_destroy(visits);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_only_devices_that_were_sampled_throughout),
		cmocka_unit_test(halves_the_sample_when_it_has_too_many_visits),
		cmocka_unit_test(ends_a_stay_at_the_last_check_in_unless_none_is_overdue),
		cmocka_unit_test(does_not_count_the_lease_of_a_device_that_vanished),
		cmocka_unit_test(renames_a_job_whose_name_was_used_before),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
