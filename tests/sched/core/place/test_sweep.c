/* Finding seats to take is done in slices. MUSTER_LONG=1 has a million leases and 10,000 jobs. */
#include "tests/sched/core/rig.h"

/* A step has a slice for its events, one for the tick, and one for publishing. */
#define STEP_WORK_MAX (3 * SLICE_WORK)

#define RARE_DEVICES 4

static bool is_long(void)
{
	return g_strcmp0(g_getenv("MUSTER_LONG"), "1") == 0;
}

/* Devices have 1 of `ram`, but for a few with 2 that lie far apart. */
static void seat_devices(struct rig *rig, const struct job *job, uint32_t count)
{
	for (uint32_t number = 0; number < count; number++) {
		struct event event = {.kind = EVENT_ACCEPT,
		                      .accept = {.job = job->record.id,
		                                 .round = 1,
		                                 .attribute_list = rig->settings.attributes.id}};
		struct answer answer;

		memcpy(event.device.bytes, &number, sizeof(number));
		event.accept.profile.values[RAM] = number % (count / RARE_DEVICES) == 0 ? 2 : 1;
		assert_true(core_handle(rig->core, &event, &answer));
		assert_int_equal(answer.outcome, OUTCOME_SEATED);
		if (number % 2048 == 0)
			settle(rig);
	}
	settle(rig);
}

/* Returns the work of that many ticks. */
static uint64_t run_ticks(struct rig *rig, unsigned count)
{
	const struct slicer *slicer = &rig->core->model.slicer;
	uint64_t first = slicer->work;

	for (unsigned i = 0; i < count; i++) {
		rig->now = rig->core->next_tick;
		do {
			uint64_t before = slicer->work;

			settle(rig);
			assert_in_range(slicer->work - before, 0, STEP_WORK_MAX);
		} while (core_next_due(rig->core) <= rig->now);
	}
	return slicer->work - first;
}

static void no_step_is_long_however_many_leases_and_takers(void **state)
{
	uint32_t leases = is_long() ? 1000000 : 80000;
	uint32_t jobs = is_long() ? 10000 : 2000;
	unsigned sweep_ticks = leases / 30000 + 3;
	struct rig *rig = start(state, MODE_ONLINE, "['priority', 'gang']");
	struct job *batch = open_job(rig, "'demand': %u, 'exec_timeout': '1d'", leases);
	const struct preemption *preemption = &rig->core->placer.preemption;

	seat_devices(rig, batch, leases);
	for (uint32_t i = 0; i < jobs; i++)
		assert_non_null(try_submit(rig,
		                           "'auto': true, 'demand': 1, 'priority': 1, "
		                           "'public_constraint': '@ram:[%u +inf]'",
		                           3 + i));
	tick(rig);

	/* Until a job is preemptible, not even the takers are looked for. */
	run_ticks(rig, 3);
	assert_int_equal(job_by_id(&rig->core->model, 2)->open->shortage.tick, 0);

	/* No holder suits any of them, and finding that out does not take leases times jobs. */
	change_job(rig, batch, "'preemptible': true");
	assert_in_range(run_ticks(rig, sweep_ticks), 0, (uint64_t)leases * 1000);
	assert_int_equal(preemption->sweeps, 1);
	assert_null(preemption->victims);

	/* A gang is put together from devices that different ticks have found. */
	struct job *rare = open_job(rig,
	                            "'demand': %d, 'gang_size': %d, 'priority': 2, "
	                            "'public_constraint': '@ram:[2 2]'",
	                            RARE_DEVICES, RARE_DEVICES);

	run_ticks(rig, sweep_ticks);
	assert_int_equal(rare->open->bindings.length, RARE_DEVICES);

	/* A job that ranks ahead of all these waits for none of them. */
	struct job *large = open_job(rig, "'demand': %u, 'priority': 3", leases / 10);

	run_ticks(rig, 3);
	assert_true(large->open->bindings.length > 0);
	run_ticks(rig, leases / 10 / 1000);
	assert_int_equal(large->open->bindings.length, leases / 10);
	assert_int_equal(batch->open->running, leases - leases / 10 - RARE_DEVICES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(no_step_is_long_however_many_leases_and_takers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
