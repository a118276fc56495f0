/* Devices that lie about their values, their speeds and their tasks' times. */
#include "tests/sched/core/rig.h"

#define ENDLESS "'demand': 100000, 'reuse': true"
#define BY_RAM "[{'name': 'drf', 'resources': ['ram']}]"
#define TENANTS 3

static enum mode mode;

static void fill(struct rig *rig)
{
	tick(rig);
	for (int i = 0; i < 5; i++)
		gather(rig);
}

/* Each phone in turn finishes its task and comes back. */
static void churn(struct rig *rig)
{
	for (size_t step = 0; step < 10; step++) {
		for (size_t i = step; i < rig->phones->len; i += 10)
			if (phone_at(rig, i)->state == WORKING)
				report(rig, phone_at(rig, i));
		gather(rig);
	}
	fill(rig);
}

static void open_tenants(struct rig *rig)
{
	for (int i = 0; i < TENANTS; i++)
		open_job(rig, ENDLESS ", 'name': 'job%d', 'tenant': 'tenant%d'", i, i);
}

static struct job *job_of(const struct rig *rig, int tenant)
{
	return core_find_job(rig->core, (char[]){'j', 'o', 'b', (char)('0' + tenant), 0});
}

static void assert_equal_shares(const struct rig *rig)
{
	for (int i = 0; i < TENANTS; i++)
		assert_in_range(round_in_use(job_of(rig, i)->open), 96, 104);
}

static double fleet_total(struct rig *rig, int attribute)
{
	return fleet_totals(&rig->core->fleet)->totals[attribute];
}

static void three_liars_leave_three_tenants_their_shares(void **state)
{
	static const double lies[] = {1e308, 1e6, 12, 8, 1e-308, 0, -1e6, -1e308, NAN};

	for (size_t i = 0; i < G_N_ELEMENTS(lies); i++) {
		rig_teardown(state);
		rig_setup(state);

		struct rig *rig = start(state, mode, BY_RAM);

		add_phones(rig, 3, 1, lies[i]);
		add_phones(rig, 297, 1, 4);
		gather(rig);
		open_tenants(rig);
		fill(rig);
		assert_equal_shares(rig);
		assert_in_range(fleet_total(rig, RAM), 297 * 4, 303 * 4);
	}
}

static void an_infinite_value_is_not_taken(void **state)
{
	struct rig *rig = start(state, mode, BY_RAM);

	add_phones(rig, 1, 1, INFINITY);
	add_phones(rig, 1, 1, -INFINITY);
	add_phones(rig, 300, 1, 4);
	gather(rig);
	open_tenants(rig);
	fill(rig);
	assert_equal_shares(rig);
	assert_true(fleet_total(rig, RAM) == 1200);
}

/* Alone they are the fleet, and are believed. No rounding is left of that. */
static void liars_that_come_first_count_for_no_more_later(void **state)
{
	struct rig *rig = start(state, mode, BY_RAM);

	open_tenants(rig);
	add_phones(rig, 3, 1, 1e308);
	fill(rig);
	add_phones(rig, 297, 1, 4);
	fill(rig);
	assert_equal_shares(rig);
	for (size_t i = 0; i < 3; i++) {
		leave(rig, phone_at(rig, i));
		phone_at(rig, i)->values[RAM] = 4;
	}
	churn(rig);
	assert_equal_shares(rig);
	assert_true(fleet_total(rig, RAM) == 1200);
	for (int i = 0; i < TENANTS; i++) {
		const struct job *job = job_of(rig, i);

		assert_true(job->usage[RAM] == 4 * job->info.in_use);
		assert_float_equal(job->tenant->scores[0], -job->usage[RAM] / 1200, 1e-6);
	}
}

/* Offline they stand in as they come, with no step to count the fleet again. */
static void a_liar_is_found_out_though_the_rest_come_in_one_turn(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, BY_RAM);

	open_tenants(rig);
	add_phones(rig, 1, 1, 1e308);
	fill(rig);
	add_phones(rig, 299, 1, 4);
	for (size_t i = 1; i < rig->phones->len; i++)
		if (check_in(rig, phone_at(rig, i)) != 0)
			send_accept(rig, phone_at(rig, i));
	settle(rig);
	fill(rig);
	assert_equal_shares(rig);
}

/* A cluster's new leader starts in the same way, from the leases alone. */
static void a_restart_believes_the_liars_no_more(void **state)
{
	struct rig *rig = start(state, mode, BY_RAM);

	add_phones(rig, 3, 1, 1e308);
	add_phones(rig, 297, 1, 4);
	gather(rig);
	open_tenants(rig);
	fill(rig);
	restart(rig);
	for (int i = 0; i < TENANTS; i++)
		assert_true(job_of(rig, i)->usage[RAM] == 4 * job_of(rig, i)->info.in_use);
	churn(rig);
	assert_equal_shares(rig);
}

static void liars_add_nothing_for_jobs_with_resources_of_their_own(void **state)
{
	struct rig *rig = start(state, mode, "['drf']");

	add_phones(rig, 3, 1e308, 1e308);
	add_phones(rig, 297, 1, 4);
	gather(rig);

	struct job *job = open_job(rig, ENDLESS ", 'resources': {'ram': 8}");

	fill(rig);
	assert_in_range(round_in_use(job->open), 150, 152);
}

static void a_wide_spread_counts_in_full(void **state)
{
	struct rig *rig = start(state, mode, BY_RAM);

	add_phones(rig, 280, 0, 3);
	add_phones(rig, 15, 0, 256);
	/* Only these have the first attribute. */
	for (int gpus = 1; gpus <= 16; gpus *= 2)
		add_phones(rig, 1, gpus, 500);
	fill(rig);
	assert_true(fleet_total(rig, RAM) == 280 * 3 + 15 * 256 + 5 * 500);
	assert_true(fleet_total(rig, CPU) == 31);
	add_phones(rig, 6, 1e308, 0);
	fill(rig);
	assert_true(fleet_total(rig, CPU) == 31 + 6 * 16);
}

/* They are too few to tell from liars, but an owner asks for that much. */
static void a_few_large_machines_serve_the_jobs_that_need_them(void **state)
{
	struct rig *rig = start(state, mode, "['drf']");

	add_phones(rig, 60, 1, 2);
	add_phones(rig, 4, 1, 512);
	gather(rig);

	const char *large =
		ENDLESS ", 'resources': {'ram': 400}, 'public_constraint': {'ram': 400}";
	struct job *a = open_job(rig, "%s, 'tenant': 'a'", large);
	struct job *b = open_job(rig, "%s, 'tenant': 'b'", large);

	fill(rig);
	assert_int_equal(working_for(rig, a), 2);
	assert_int_equal(working_for(rig, b), 2);
}

#define TASK (10 * SECOND)

static double task_time(struct rig *rig, struct job *job)
{
	json_auto_t *view = view_job(rig->core, job);

	return json_number_value(json_object_get(view, "task_time"));
}

/* The first `liars` report first, and every task takes the same time. */
static void assert_round_is_typical(struct rig *rig, struct job *job, size_t liars, float speed,
                                    uint32_t took_ms)
{
	open_round(rig, job);
	for (size_t i = 0; i < liars; i++) {
		phone_at(rig, i)->speed = speed;
		phone_at(rig, i)->took_ms = took_ms;
	}
	fill(rig);
	pass(rig, TASK);
	for (size_t i = 0; i < rig->phones->len; i++) {
		assert_int_equal(report(rig, phone_at(rig, i)), WIRE_OK);
		if (i >= liars)
			assert_float_equal(phone_at(rig, i)->speed, 1, 0.05);
		if (i >= liars || i == 0)
			assert_float_equal(task_time(rig, job), 10.3, 0.5);
	}
}

static void task_time_and_speeds_follow_no_liar(void **state)
{
	static const struct {
		float speed;
		uint32_t took_ms;
	} lies[] = {{0, 1},      {0, UINT32_MAX}, {0, 60 * SECOND},   {1e30F, 0},
	            {1e-30F, 0}, {1e30F, 1},      {1e30F, UINT32_MAX}};
	struct rig *rig = start(state, mode, "[]");

	add_phones(rig, 20, 1, 1);
	for (size_t i = 0; i < G_N_ELEMENTS(lies); i++) {
		struct job *job = try_submit(rig, "'demand': 20, 'name': 'job%zu'", i);

		assert_round_is_typical(rig, job, 3, lies[i].speed, lies[i].took_ms);
		assert_round_is_typical(rig, job, 3, lies[i].speed, lies[i].took_ms);
	}
	restart(rig);
	EACH_JOB(job, &rig->core->model, kept)
		assert_float_equal(task_time(rig, job), 10.3, 0.5);
}

/* It does no work, so the server's clock bears it out. */
static void report_at_once(struct rig *rig, size_t index, int times)
{
	for (int i = 0; i < times; i++) {
		struct phone *phone = phone_at(rig, index);

		pass(rig, 1);
		for (int tries = 0; tries < 100 && phone->state != WORKING; tries++) {
			visit(rig, phone);
			if (phone->state != WORKING)
				tick(rig);
		}
		assert_int_equal(report(rig, phone), WIRE_OK);
	}
}

static void a_device_that_sends_most_reports_has_one_voice(void **state)
{
	struct rig *rig = start(state, mode, "[]");
	struct job *job = open_job(rig, ENDLESS ", 'exec_timeout': '1h'");

	add_phones(rig, 20, 1, 1);
	fill(rig);
	report_at_once(rig, 0, 100);
	pass(rig, TASK);

	double ran = in_seconds(rig->now);

	for (size_t i = 1; i < 20; i++) {
		report(rig, phone_at(rig, i));
		assert_float_equal(phone_at(rig, i)->speed, 1, 0.05);
		phone_at(rig, i)->stay_ms = 0;
		leave(rig, phone_at(rig, i));
	}
	report_at_once(rig, 0, 100);
	assert_float_equal(task_time(rig, job) / ran, 1, 0.05);
}

static void absurd_claims_are_listed_and_large_ones_are_not(void **state)
{
	struct rig *rig = start(state, mode, "[]");

	add_phones(rig, 100, 1, 4);
	add_phones(rig, 2, 1000, 4096)->speed = 500;
	fill(rig);
	add_phones(rig, 1, 1, 1e6);
	add_phones(rig, 1, -1e308, 4);
	add_phones(rig, 1, 1, 4)->took_ms = UINT32_MAX;
	add_phones(rig, 1, 1, 4);
	open_job(rig, ENDLESS);
	for (int task = 0; task < 4; task++) {
		phone_at(rig, 104)->speed = 1;
		phone_at(rig, 105)->speed = 1e30F;
		fill(rig);
		pass(rig, 5 * SECOND);
		for (size_t i = 0; i < rig->phones->len; i++)
			report(rig, phone_at(rig, i));
	}

	g_autoptr(GArray) liars = offenders_list(rig->core->fleet.offenders, OFFENCE_LYING);

	assert_int_equal(liars->len, 4);
	for (guint i = 0; i < liars->len; i++)
		assert_in_range(g_array_index(liars, struct offender, i).id.bytes[0], 102, 105);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(three_liars_leave_three_tenants_their_shares),
		rig_test(an_infinite_value_is_not_taken),
		rig_test(liars_that_come_first_count_for_no_more_later),
		rig_test(a_liar_is_found_out_though_the_rest_come_in_one_turn),
		rig_test(a_restart_believes_the_liars_no_more),
		rig_test(liars_add_nothing_for_jobs_with_resources_of_their_own),
		rig_test(a_wide_spread_counts_in_full),
		rig_test(a_few_large_machines_serve_the_jobs_that_need_them),
		rig_test(task_time_and_speeds_follow_no_liar),
		rig_test(a_device_that_sends_most_reports_has_one_voice),
		rig_test(absurd_claims_are_listed_and_large_ones_are_not),
	};
	int failed = 0;

	for (mode = MODE_ONLINE; mode <= MODE_OFFLINE; mode++)
		failed += cmocka_run_group_tests(tests, NULL, NULL);
	return failed;
}
