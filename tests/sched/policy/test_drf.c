/* Fair shares. Each test runs offline, where outcomes are exact, and online, within 10%. */
#include "tests/sched/core/rig.h"

#define ENDLESS "'demand': 100000, 'reuse': true"

static enum mode mode;

static void assert_share(const struct job *job, uint32_t exact)
{
	uint32_t slack = mode == MODE_ONLINE ? exact / 10 : 0;

	assert_in_range(round_in_use(job->open), exact - slack, exact + slack);
}

/* The fleet is known before the jobs come. */
static struct rig *with_fleet(void **state, const char *policies, size_t count, double cpu,
                              double ram)
{
	struct rig *rig = start(state, mode, policies);

	add_phones(rig, count, cpu, ram);
	gather(rig);
	return rig;
}

static void fill(struct rig *rig)
{
	tick(rig);
	for (int i = 0; i < 10; i++)
		gather(rig);
}

/* A tenth of the phones finish their tasks and come back. */
static void churn_step(struct rig *rig, size_t step)
{
	for (size_t i = step % 10; i < rig->phones->len; i += 10)
		if (phone_at(rig, i)->state == WORKING)
			report(rig, phone_at(rig, i));
	gather(rig);
}

static void churn(struct rig *rig, int64_t ms)
{
	for (int64_t until = rig->now + ms, step = 0; rig->now < until; step++)
		churn_step(rig, step);
	fill(rig);
}

/* Ghodsi et al., NSDI 2011, section 4.1. */
static void the_papers_example_comes_out(void **state)
{
	struct rig *rig = with_fleet(state, "['drf']", 9, 1, 2);
	struct job *a = open_job(rig, "'demand': 9, 'resources': {'cpu_f': 1, 'ram': 4}");
	struct job *b = open_job(rig, "'demand': 9, 'resources': {'cpu_f': 3, 'ram': 1}");

	fill(rig);
	assert_int_equal(working_for(rig, a), 3);
	assert_int_equal(working_for(rig, b), 2);
}

static void tenants_share_first_and_then_their_jobs(void **state)
{
	struct rig *rig = with_fleet(state, "[{'name': 'drf', 'weights': {'lab': 2}}]", 600, 1, 1);
	struct job *light = open_job(rig, ENDLESS ", 'tenant': 'lab'");
	struct job *heavy = open_job(rig, ENDLESS ", 'tenant': 'lab', 'weight': 3");
	struct job *other = open_job(rig, ENDLESS ", 'tenant': 'ads'");

	fill(rig);
	assert_share(light, 100);
	assert_share(heavy, 300);
	assert_share(other, 200);
}

static void a_seat_is_charged_its_devices_values(void **state)
{
	struct rig *rig = with_fleet(state, "[{'name': 'drf', 'resources': ['ram']}]", 300, 1, 2);

	add_phones(rig, 300, 1, 8);
	gather(rig);

	struct job *small =
		open_job(rig, ENDLESS ", 'public_constraint': '@ram:[0 2]', 'concurrency': 200");
	struct job *large = open_job(rig, ENDLESS ", 'public_constraint': '@ram:[8 8]'");
	struct job *rival =
		open_job(rig, ENDLESS ", 'public_constraint': '@ram:[8 8]', 'weight': 2");

	fill(rig);
	assert_share(large, 100);
	assert_share(rival, 200);
	assert_true(small->usage[RAM] == 400);
}

static void a_newcomer_gets_its_share_as_seats_come_free(void **state)
{
	struct rig *rig = with_fleet(state, "['drf']", 300, 1, 1);
	struct job *first = open_job(rig, ENDLESS);

	fill(rig);
	assert_share(first, 300);

	struct job *second = open_job(rig, ENDLESS ", 'weight': 2");

	churn(rig, 3 * SECOND);
	assert_share(first, 100);
	assert_share(second, 200);
}

static void shares_follow_the_live_fleet(void **state)
{
	((struct rig *)*state)->settings.waiting_room.ttl = 2 * SECOND;

	struct rig *rig = with_fleet(state, "['drf']", 360, 1, 2);
	struct job *a = open_job(rig, ENDLESS ", 'resources': {'cpu_f': 1, 'ram': 4}");
	struct job *b = open_job(rig, ENDLESS ", 'resources': {'cpu_f': 3, 'ram': 1}");

	fill(rig);
	assert_share(a, 120);
	assert_share(b, 80);
	for (size_t i = 180; i < 360; i++)
		leave(rig, phone_at(rig, i));
	g_ptr_array_set_size(rig->phones, 180);
	churn(rig, 6 * SECOND);
	for (size_t step = 0; step < 30; step++) {
		churn_step(rig, step);
		assert_share(a, 60);
		assert_share(b, 40);
	}
}

static void a_partial_gang_is_not_passed_back_and_forth(void **state)
{
	struct rig *rig = start(state, mode, "['drf', 'gang']");
	struct job *a = open_job(rig, "'demand': 8, 'gang_size': 4");
	struct job *b = open_job(rig, "'demand': 8, 'gang_size': 4");

	for (uint32_t arrived = 1; arrived <= 16; arrived++) {
		add_phones(rig, 1, 1, 1);
		gather(rig);
		pass(rig, SECOND / 2);
		assert_int_equal(a->open->running, (arrived + 4) / 8 * 4);
		assert_int_equal(b->open->running, arrived / 8 * 4);
	}
	assert_int_equal(rig->core->model.tombstones, 0);
}

/* The attribute MEM stands for GPUs, of which these phones have one each. */
#define ON_GPUS "'reuse': true, 'public_constraint': '@fp16_mem:[1 1]'"
#define OFF_GPUS ENDLESS ", 'public_constraint': '@fp16_mem:[0 0]'"
#define GPU_SEAT ", 'resources': {'fp16_mem': 1}"
#define CPU_SEAT ", 'resources': {'cpu_f': 1}"

static struct rig *with_gpus(void **state, const char *policies, size_t gpus)
{
	struct rig *rig = start(state, mode, policies);

	add_phones(rig, 300, 1, 1);
	for (size_t i = 0; i < gpus; i++)
		add_phones(rig, 1, 0, 0)->values[MEM] = 1;
	gather(rig);
	return rig;
}

static void a_resource_that_nobody_else_wants_costs_no_share(void **state)
{
	static const struct {
		const char *policies;
		int demand;
		const char *gpu_seat;
		const char *cpu_seat;
	} cases[] = {
		{"['drf']", 10, GPU_SEAT, CPU_SEAT},
		{"['drf']", 8, GPU_SEAT, CPU_SEAT},
		{"['drf']", 100000, GPU_SEAT, CPU_SEAT},
		{"[{'name': 'drf', 'resources': ['cpu_f', 'fp16_mem']}]", 10, "", ""},
		{"[{'name': 'drf', 'resources': ['cpu_f', 'fp16_mem']}]", 100000, "", ""},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		rig_teardown(state);
		rig_setup(state);

		struct rig *rig = with_gpus(state, cases[i].policies, 10);
		struct job *small = open_job(rig, ON_GPUS "%s, 'tenant': 'lab', 'demand': %d",
		                             cases[i].gpu_seat, cases[i].demand);

		fill(rig);

		struct job *sibling =
			open_job(rig, OFF_GPUS "%s, 'tenant': 'lab'", cases[i].cpu_seat);
		struct job *other =
			open_job(rig, OFF_GPUS "%s, 'tenant': 'ads'", cases[i].cpu_seat);

		fill(rig);
		assert_int_equal(working_for(rig, small), MIN(cases[i].demand, 10));
		assert_share(sibling, 150);
		assert_share(other, 150);
	}
}

/* Half of the GPUs is more than a third of the CPUs, but no more than the tenant's due. */
static void each_resource_is_shared_among_those_who_want_it(void **state)
{
	struct rig *rig = with_gpus(state, "['drf']", 60);
	struct job *first = open_job(rig, ON_GPUS GPU_SEAT ", 'demand': 100000, 'tenant': 'lab'");

	fill(rig);

	struct job *second = open_job(rig, ON_GPUS GPU_SEAT ", 'demand': 100000, 'tenant': 'art'");
	struct job *jobs[] = {open_job(rig, OFF_GPUS CPU_SEAT ", 'tenant': 'lab'"),
	                      open_job(rig, OFF_GPUS CPU_SEAT ", 'tenant': 'ads'"),
	                      open_job(rig, OFF_GPUS CPU_SEAT ", 'tenant': 'web'")};

	/* No GPU is to be had, so holding them all does not count. */
	fill(rig);
	assert_share(first, 60);
	for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
		assert_share(jobs[i], 100);
	churn(rig, 4 * SECOND);
	assert_in_range(working_for(rig, first), 28, 32);
	assert_in_range(working_for(rig, second), 28, 32);
	for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
		assert_in_range(working_for(rig, jobs[i]), 95, 105);
}

static void jobs_that_get_nothing_win_their_tenant_nothing(void **state)
{
	struct rig *rig = with_fleet(state, "['drf']", 300, 1, 1);
	struct job *rider = open_job(rig, ENDLESS ", 'tenant': 'lab', 'resources': {'ram': 1}");
	struct job *other = open_job(rig, ENDLESS CPU_SEAT ", 'tenant': 'ads'");

	open_job(rig, ENDLESS CPU_SEAT ", 'tenant': 'lab', 'public_constraint': '@ram:[9 9]'");
	fill(rig);
	assert_share(rider, 150);
	assert_share(other, 150);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_papers_example_comes_out),
		rig_test(tenants_share_first_and_then_their_jobs),
		rig_test(a_seat_is_charged_its_devices_values),
		rig_test(a_newcomer_gets_its_share_as_seats_come_free),
		rig_test(shares_follow_the_live_fleet),
		rig_test(a_partial_gang_is_not_passed_back_and_forth),
		rig_test(a_resource_that_nobody_else_wants_costs_no_share),
		rig_test(each_resource_is_shared_among_those_who_want_it),
		rig_test(jobs_that_get_nothing_win_their_tenant_nothing),
	};
	int failed = 0;

	for (mode = MODE_ONLINE; mode <= MODE_OFFLINE; mode++)
		failed += cmocka_run_group_tests(tests, NULL, NULL);
	return failed;
}
