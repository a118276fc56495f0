/* Bad devices are listed, and honest ones are not: in small fleets by the protocol, and in one of a
 * million by telling the tally what happens. */
#include "tests/sched/core/rig.h"

#define MINUTE (60 * SECOND)
#define MILLION 1000000

#define ENDLESS "'name': 'a', 'demand': 100000, 'reuse': true"

/* Longer than a broken device rests at first. */
#define PAUSE (2 * MINUTE)

static struct device_id id_of(uint32_t number)
{
	struct device_id id = {0};

	memcpy(id.bytes, &number, sizeof(number));
	return id;
}

static uint32_t number_of(const struct offender *offender)
{
	uint32_t number;

	memcpy(&number, offender->id.bytes, sizeof(number));
	return number;
}

/* That just the devices from `first` on, so many, are listed, and as that kind. */
static void assert_listed(const struct rig *rig, enum offence kind, uint32_t first, uint32_t count)
{
	g_autoptr(GArray) all = offenders_list(rig->core->fleet.offenders, OFFENCES);

	for (guint i = 0; i < all->len; i++) {
		const struct offender *offender = &g_array_index(all, struct offender, i);

		assert_string_equal(offence_names[offender->kind], offence_names[kind]);
		assert_in_range(number_of(offender), first, first + count - 1);
	}
	assert_int_equal(all->len, count);
}

static void assert_nobody_listed(const struct rig *rig)
{
	assert_listed(rig, OFFENCE_LOOPING, 0, 0);
}

/* In the smallest slices. */
static json_t *view_of(const struct rig *rig, const char *kind, uint32_t limit)
{
	struct view_progress progress = {0};
	json_t *view = NULL;

	while (view == NULL) {
		progress.work_left = 1;
		view = view_offenders(&progress, rig->core, kind, limit);
	}
	view_progress_clear(&progress);
	return view;
}

static void assert_first_has(const struct rig *rig, const char *members)
{
	json_auto_t *view = view_of(rig, NULL, 1);
	json_auto_t *wanted = parse("{%s}", members);
	const json_t *first = json_array_get(json_object_get(view, "offenders"), 0);
	const char *key;
	json_t *value;

	json_object_foreach(wanted, key, value)
		if (!json_equal(json_object_get(first, key), value))
			fail_msg("%s differs in %s", key, json_dumps(view, 0));
}

/* Through the protocol. */

static struct rig *start_small(void **state, enum mode mode, const char *keys)
{
	struct rig *rig = *state;

	rig->settings.tick = SECOND;
	start(state, mode, "['fifo']");
	open_job(rig, ENDLESS "%s", keys);
	add_phones(rig, 8, 1, 1);
	return rig;
}

enum conduct {
	REPORTS,
	FAILS,
	VANISHES,
	OVERRUNS,
	LEAVES,
};

/* Each phone that can takes a seat. The first so many behave in that way, and the others report. */
static void serve(struct rig *rig, size_t odd, enum conduct conduct)
{
	gather(rig);
	for (size_t i = 0; i < rig->phones->len; i++) {
		struct phone *phone = phone_at(rig, i);

		if (phone->state != WORKING)
			continue;
		if (i >= odd || conduct == REPORTS)
			report(rig, phone);
		else if (conduct == FAILS)
			report_failure(rig, phone);
		else if (conduct == LEAVES)
			leave(rig, phone);
	}
	for (int64_t passed = 0; passed < PAUSE; passed += 5 * SECOND) {
		for (size_t i = 0; conduct == OVERRUNS && i < odd; i++)
			if (phone_at(rig, i)->state == WORKING)
				ping(rig, phone_at(rig, i));
		pass(rig, 5 * SECOND);
	}
}

static void serve_often(struct rig *rig, size_t odd, enum conduct conduct)
{
	for (int i = 0; i < 8; i++)
		serve(rig, odd, conduct);
}

static void check_failing(void **state, enum mode mode)
{
	struct rig *rig = start_small(state, mode, "");
	struct device_id id = id_of(0);

	phone_at(rig, 0)->host = 9;
	serve(rig, 1, FAILS);
	assert_nobody_listed(rig);
	serve_often(rig, 1, FAILS);
	assert_listed(rig, OFFENCE_FAILING, 0, 1);
	assert_first_has(rig, "'kind': 'failing', 'address': 'fd00::9', 'job': 'a', "
	                      "'revoked': false, 'rate': null");
	assert_int_equal(offenders_count(rig->core->fleet.offenders, OFFENCE_FAILING), 1);

	assert_true(core_revoke(rig->core, &id, NULL));
	assert_first_has(rig, "'revoked': true");
	assert_int_equal(offenders_count(rig->core->fleet.offenders, OFFENCE_FAILING), 0);
	core_reinstate(rig->core, &id);
	assert_first_has(rig, "'revoked': false");

	pass(rig, OFFENDER_KEEP_MS);
	assert_nobody_listed(rig);
}

static void a_failing_device_is_listed_for_an_hour_online(void **state)
{
	check_failing(state, MODE_ONLINE);
}

static void a_failing_device_is_listed_for_an_hour_offline(void **state)
{
	check_failing(state, MODE_OFFLINE);
}

static void a_device_that_stops_its_heartbeats_is_silent(void **state)
{
	struct rig *rig = start_small(state, MODE_ONLINE, ", 'heartbeat_timeout': 20");

	serve_often(rig, 1, VANISHES);
	assert_listed(rig, OFFENCE_SILENT, 0, 1);
}

static void without_heartbeats_one_that_never_reports_is_silent(void **state)
{
	struct rig *rig =
		start_small(state, MODE_ONLINE, ", 'heartbeat_timeout': null, 'exec_timeout': 30");

	serve_often(rig, 1, VANISHES);
	assert_listed(rig, OFFENCE_SILENT, 0, 1);
}

static void one_that_beats_and_never_reports_is_failing(void **state)
{
	struct rig *rig =
		start_small(state, MODE_ONLINE, ", 'heartbeat_timeout': 20, 'exec_timeout': 30");

	serve_often(rig, 1, OVERRUNS);
	assert_listed(rig, OFFENCE_FAILING, 0, 1);
}

static void to_leave_is_no_offence(void **state)
{
	struct rig *rig = start_small(state, MODE_ONLINE, "");

	serve_often(rig, 1, LEAVES);
	assert_nobody_listed(rig);
}

static void a_job_that_breaks_for_everybody_accuses_nobody(void **state)
{
	struct rig *rig = start_small(state, MODE_ONLINE, "");

	for (int outage = 0; outage < 2; outage++) {
		serve_often(rig, 8, FAILS);
		serve_often(rig, 8, REPORTS);
	}
	assert_nobody_listed(rig);
}

static void the_last_device_of_a_job_that_breaks_is_not_accused(void **state)
{
	struct rig *rig = start_small(state, MODE_ONLINE, "");

	serve(rig, 0, REPORTS);
	g_ptr_array_set_size(rig->phones, 1);
	serve_often(rig, 1, FAILS);
	assert_nobody_listed(rig);
}

static void a_device_that_fails_before_any_other_reports_is_listed(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 8, 1, 1);
	for (int i = 0; i < 8; i++) {
		struct job *job = open_job(rig, "'name': 'j%d', 'demand': 100", i);

		serve(rig, 1, FAILS);
		core_finish_job(rig->core, job);
	}
	assert_listed(rig, OFFENCE_FAILING, 0, 1);
}

/* Phone 0 sees each offer or binding and says nothing. Phone 1 sleeps through its bindings, and
 * phone 2 passes over its. */
static void check_ignoring(void **state, enum mode mode)
{
	struct rig *rig = start_small(state, mode, "");

	open_job(rig, "'name': 'b', 'demand': 100, 'public_constraint': {'ram': 8}, "
	              "'private_constraint': {'x': 1}");
	phone_at(rig, 2)->picky = true;
	phone_at(rig, 2)->values[RAM] = 8;
	for (int i = 0; i < 12; i++) {
		if (mode == MODE_OFFLINE)
			check_in(rig, phone_at(rig, 0));
		tick(rig);
		check_in(rig, phone_at(rig, 0));
		for (size_t each = 2; each < 8; each++) {
			visit(rig, phone_at(rig, each));
			if (phone_at(rig, each)->state == WORKING)
				report(rig, phone_at(rig, each));
		}
		pass(rig, PAUSE);
	}
	assert_listed(rig, OFFENCE_IGNORING, 0, 1);
}

static void a_device_that_ignores_its_offers_is_listed(void **state)
{
	check_ignoring(state, MODE_ONLINE);
}

/* Phone 0 asks every 10 ms. Phone 1 does too, with a task each time. */
static void check_looping(void **state, enum mode mode)
{
	struct rig *rig = start(state, mode, "['fifo']");

	add_phones(rig, 1, 1, 1);
	add_phones(rig, 1, 1, 8)->stay_ms = 0;
	open_job(rig, ENDLESS ", 'public_constraint': {'ram': 8}");
	for (int i = 0; i < 1000; i++) {
		check_in(rig, phone_at(rig, 0));
		visit(rig, phone_at(rig, 1));
		if (phone_at(rig, 1)->state == WORKING)
			report(rig, phone_at(rig, 1));
		pass(rig, 10);
	}
	assert_listed(rig, OFFENCE_LOOPING, 0, 1);
}

static void a_loop_is_listed_and_a_quick_worker_is_not_online(void **state)
{
	check_looping(state, MODE_ONLINE);
}

static void a_loop_is_listed_and_a_quick_worker_is_not_offline(void **state)
{
	check_looping(state, MODE_OFFLINE);
}

static void a_device_that_ignores_its_bindings_is_listed(void **state)
{
	check_ignoring(state, MODE_OFFLINE);
}

/* Each round is over before the binding could lapse. */
static void a_device_that_ignores_its_bindings_in_short_rounds_is_listed(void **state)
{
	struct rig *rig = start_small(state, MODE_OFFLINE, ", 'auto': true");
	struct job *job = core_find_job(rig->core, "a");

	for (int i = 0; i < 30; i++) {
		for (int again = 0; again < 2; again++) {
			check_in(rig, phone_at(rig, 0));
			for (size_t each = 1; each < 8; each++)
				visit(rig, phone_at(rig, each));
			tick(rig);
		}
		core_end_round(rig->core, job->open);
		tick(rig);
	}
	assert_listed(rig, OFFENCE_IGNORING, 0, 1);
}

static void a_device_that_ignores_its_private_bindings_is_listed(void **state)
{
	struct rig *rig = start_small(state, MODE_OFFLINE, ", 'private_constraint': {'x': 1}");

	phone_at(rig, 1)->picky = true;
	for (int i = 0; i < 12; i++) {
		check_in(rig, phone_at(rig, 0));
		tick(rig);
		check_in(rig, phone_at(rig, 0));
		/* The others find a free seat at first, and are bound once they have reported. */
		for (int again = 0; again < 2; again++) {
			for (size_t each = 1; each < 8; each++) {
				visit(rig, phone_at(rig, each));
				if (phone_at(rig, each)->state == WORKING)
					report(rig, phone_at(rig, each));
			}
			tick(rig);
		}
		pass(rig, PAUSE);
	}
	assert_listed(rig, OFFENCE_IGNORING, 0, 1);
}

/* Phone 0 hears no reply for some seconds, and so asks again and again. */
static void offers_that_are_lost_in_one_outage_are_one_fault(void **state)
{
	struct rig *rig = start_small(state, MODE_ONLINE, "");

	for (int i = 0; i < 9; i++) {
		check_in(rig, phone_at(rig, 0));
		for (size_t each = 1; each < 8; each++) {
			visit(rig, phone_at(rig, each));
			report(rig, phone_at(rig, each));
		}
		pass(rig, SECOND);
	}
	pass(rig, MINUTE);
	assert_nobody_listed(rig);
}

/* At scale. */

/* Has a copy of a real lease end in that way, for another device. */
static void end_task(struct rig *rig, const struct lease *real, uint32_t number, bool fails)
{
	struct lease lease = *real;

	lease.shared.device = id_of(number);
	if (fails)
		offenders_note_lost(rig->core->fleet.offenders, &lease, GONE_FAILED);
	else
		offenders_note_done(rig->core->fleet.offenders, &lease);
}

/* Each device serves about once an hour, so a bad one's faults lie far apart. */
static void a_few_failing_devices_are_found_among_a_million_that_fail_now_and_then(void **state)
{
	struct rig *rig = start_small(state, MODE_ONLINE, "");
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	const uint32_t bad = 20;

	seat_phone(rig, 0);

	const struct lease *lease = round_lease(core_find_job(rig->core, "a")->open, 0);

	for (int turn = 0; turn < 10; turn++) {
		for (uint32_t i = 0; i < MILLION; i++) {
			/* This spreads the bad ones among the others. */
			uint32_t number = (uint32_t)((uint64_t)i * 7919 % MILLION);

			if (i % 1000 == 0)
				core_set_time(rig->core, core_now(rig->core) + SECOND);
			end_task(rig, lease, number, number < bad || g_rand_double(random) < 0.03);
		}
	}
	assert_listed(rig, OFFENCE_FAILING, 0, bad);
}

static void spot_check(struct rig *rig, uint32_t number, uint32_t stands_for, uint32_t told_ms)
{
	struct sighting check = {id_of(number), .time = core_now(rig->core),
	                         .stands_for = stands_for, .told_ms = told_ms};

	core_sight(rig->core, &check);
}

/* The honest ask once a second, as they are told, and ten others a hundred times. */
static void a_few_loops_are_found_among_a_million(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	const int32_t looped = 10 * 100;
	const uint32_t stands_for = (MILLION + looped) / 1000;

	for (int64_t ms = 0; ms < 10 * MINUTE; ms++) {
		int32_t drawn = g_rand_int_range(random, 0, MILLION + looped);

		core_set_time(rig->core, core_now(rig->core) + 1);
		spot_check(rig, drawn < looped ? drawn % 10 : drawn, stands_for,
		           g_rand_int_range(random, 500, 1500));
	}
	assert_listed(rig, OFFENCE_LOOPING, 0, 10);

	json_auto_t *view = view_of(rig, "looping", 10);
	json_t *middle = json_array_get(json_object_get(view, "offenders"), 5);

	assert_in_range(json_number_value(json_object_get(middle, "rate")), 80, 125);
}

/* Among some thirty devices, the gap between two picks is often just one turn of them all. */
static void a_device_that_keeps_time_is_no_loop_for_a_few_picks_in_a_row(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	for (int i = 0; i < 5; i++) {
		spot_check(rig, 0, 31, 500);
		pass(rig, 500);
	}
	assert_nobody_listed(rig);
}

static void a_slow_timer_is_no_loop_whatever_it_is_told(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	for (int i = 0; i < 1000; i++) {
		core_set_time(rig->core, core_now(rig->core) + 5 * SECOND);
		spot_check(rig, 0, 1, 60 * MINUTE);
	}
	assert_nobody_listed(rig);
}

static void spot_checks_that_queued_during_a_stall_are_no_loop(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct sighting check = {.time = core_now(rig->core), .stands_for = 16, .told_ms = 500};

	core_set_time(rig->core, check.time + 2 * MINUTE);
	for (; check.time < core_now(rig->core); check.time += 8 * SECOND)
		core_sight(rig->core, &check);
	core_set_time(rig->core, check.time + SECOND);
	spot_check(rig, 0, 16, 500);
	assert_nobody_listed(rig);
}

static void claim(struct rig *rig, uint32_t number, int times)
{
	struct device_id id = id_of(number);

	for (int i = 0; i < times; i++)
		offenders_note_claim(rig->core->fleet.offenders, &id, &(struct device_address){0},
		                     "ram", 1e308);
}

static void a_full_list_keeps_the_worst_and_drops_the_revoked_first(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct device_id worst = id_of(0);

	claim(rig, 0, 100);
	for (uint32_t i = 1; i < 20 * OFFENDERS_MAX; i++)
		claim(rig, i, i < OFFENDERS_MAX ? 6 : 5);
	assert_listed(rig, OFFENCE_LYING, 0, OFFENDERS_MAX);
	assert_first_has(rig, "'count': 100, 'claim': 'ram', 'value': 1e308, 'job': null");
	assert_true(core_revoke(rig->core, &worst, NULL));
	claim(rig, OFFENDERS_MAX, 1);
	assert_listed(rig, OFFENCE_LYING, 1, OFFENDERS_MAX);
}

static void the_kinds_take_turns_and_the_recent_come_first(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	static const uint32_t order[] = {4, 2, 5, 1, 3};
	struct device_id revoked = id_of(3);

	claim(rig, 1, 20);
	core_set_time(rig->core, core_now(rig->core) + 30 * MINUTE);
	claim(rig, 2, 10);
	claim(rig, 3, 50);
	assert_true(core_revoke(rig->core, &revoked, NULL));
	for (int i = 0; i < 200; i++) {
		core_set_time(rig->core, core_now(rig->core) + 10);
		spot_check(rig, 4, 32, 500);
		spot_check(rig, 5, 16, 500);
	}

	g_autoptr(GArray) all = offenders_list(rig->core->fleet.offenders, OFFENCES);
	json_auto_t *view = view_of(rig, "lying", 2);

	assert_int_equal(all->len, G_N_ELEMENTS(order));
	for (guint i = 0; i < all->len; i++)
		assert_int_equal(number_of(&g_array_index(all, struct offender, i)), order[i]);
	assert_int_equal(json_array_size(json_object_get(view, "offenders")), 2);
	assert_int_equal(json_integer_value(json_object_get(view, "total")), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_failing_device_is_listed_for_an_hour_online),
		rig_test(a_failing_device_is_listed_for_an_hour_offline),
		rig_test(a_device_that_stops_its_heartbeats_is_silent),
		rig_test(without_heartbeats_one_that_never_reports_is_silent),
		rig_test(one_that_beats_and_never_reports_is_failing),
		rig_test(to_leave_is_no_offence),
		rig_test(a_job_that_breaks_for_everybody_accuses_nobody),
		rig_test(the_last_device_of_a_job_that_breaks_is_not_accused),
		rig_test(a_device_that_fails_before_any_other_reports_is_listed),
		rig_test(a_device_that_ignores_its_offers_is_listed),
		rig_test(a_loop_is_listed_and_a_quick_worker_is_not_online),
		rig_test(a_loop_is_listed_and_a_quick_worker_is_not_offline),
		rig_test(a_device_that_ignores_its_bindings_is_listed),
		rig_test(a_device_that_ignores_its_bindings_in_short_rounds_is_listed),
		rig_test(a_device_that_ignores_its_private_bindings_is_listed),
		rig_test(offers_that_are_lost_in_one_outage_are_one_fault),
		rig_test(a_few_failing_devices_are_found_among_a_million_that_fail_now_and_then),
		rig_test(a_few_loops_are_found_among_a_million),
		rig_test(a_device_that_keeps_time_is_no_loop_for_a_few_picks_in_a_row),
		rig_test(a_slow_timer_is_no_loop_whatever_it_is_told),
		rig_test(spot_checks_that_queued_during_a_stall_are_no_loop),
		rig_test(a_full_list_keeps_the_worst_and_drops_the_revoked_first),
		rig_test(the_kinds_take_turns_and_the_recent_come_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
