/* The policy `external` with `strict`: a group's devices wait for the jobs that it lists. */
#include "tests/sched/core/rig.h"

#define STRICT "[{'name': 'external', 'strict': true, 'ttl': 10}]"
#define LARGE_FOR_JOB1 "{'groups': [{'condition': '@ram:[8 +inf]', 'jobs': ['job1']}]}"

/* job1 has no round yet, and job2 could use all of three large and two small devices. */
static struct job *reserve_large_devices(struct rig *rig)
{
	assert_non_null(try_submit(rig, "'demand': 2"));

	struct job *other = open_job(rig, "'demand': 9");

	add_phones(rig, 3, 1, 8);
	add_phones(rig, 2, 1, 2);
	assert_true(try_instruct(rig, LARGE_FOR_JOB1));
	gather(rig);
	return other;
}

static void others_get_them(struct rig *rig)
{
	assert_int_equal(working_for(rig, reserve_large_devices(rig)), 5);
}

static void by_default_other_jobs_get_a_groups_devices(void **state)
{
	(void)state;
	run_in_both_modes(others_get_them, "['external']");
	run_in_both_modes(others_get_them, "[{'name': 'external', 'strict': 'no'}]");
}

static void they_wait(struct rig *rig)
{
	struct job *other = reserve_large_devices(rig);
	struct job *listed = core_find_job(rig->core, "job1");

	assert_int_equal(working_for(rig, other), 2);
	assert_reason(rig, other, "policy",
	              "external: Groups are strict, and the devices that meet @ram:[8 +inf] "
	              "wait for job1.");

	/* Neither a new job nor an update is a way in. */
	struct job *late = open_job(rig, "'demand': 9");

	change_job(rig, other, "'priority': 1");
	open_round(rig, listed);
	gather(rig);
	assert_int_equal(working_for(rig, listed), 2);
	assert_int_equal(working_for(rig, other), 2);
	assert_int_equal(working_for(rig, late), 0);

	pass(rig, 10 * SECOND);
	gather(rig);
	assert_int_equal(working_for(rig, other), 3);
}

static void they_wait_for_its_jobs_until_the_plan_lapses(void **state)
{
	(void)state;
	run_in_both_modes(they_wait, STRICT);
}

static void later_groups_count(struct rig *rig)
{
	struct job *other = reserve_large_devices(rig);

	phone_at(rig, 0)->values[CPU] = 5;
	assert_true(try_instruct(rig, "{'groups': [{'condition': '@ram:[8 +inf]', 'jobs': []}, "
	                              "{'condition': '@cpu_f:[5 +inf]', 'jobs': ['job2']}]}"));
	gather(rig);
	assert_int_equal(working_for(rig, other), 3);
	assert_reason(rig, other, "policy", "@ram:[8 +inf] go to no job");
	assert_true(try_instruct(rig, "{}"));
	gather(rig);
	assert_int_equal(working_for(rig, other), 5);
}

static void a_device_may_go_to_any_group_that_it_meets(void **state)
{
	(void)state;
	run_in_both_modes(later_groups_count, STRICT);
}

static void an_earlier_offer_is_not_honoured(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STRICT);
	struct phone *phone = add_phones(rig, 1, 1, 8);

	assert_non_null(try_submit(rig, "'demand': 1"));
	open_job(rig, "'demand': 1");
	assert_int_equal(check_in(rig, phone), 2);
	assert_true(try_instruct(rig, "{'groups': [{'jobs': ['job1']}]}"));
	assert_int_equal(accept_offer(rig, phone), WIRE_GONE);
	assert_int_equal(check_in(rig, phone), 0);
}

static void a_refused_plan_leaves_the_last_in_force(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STRICT);
	struct job *other = reserve_large_devices(rig);
	g_autoptr(GString) plan =
		g_string_new("{'groups': [{'jobs': [], 'condition': '@ram:[0 0]'}");

	for (int i = 1; i <= 40; i++)
		g_string_append_printf(plan,
		                       ", {'jobs': [], 'condition': '@ram:[%d %d] @cpu_f:[%d %d]'}",
		                       i, i, i, i);
	assert_false(try_instruct(rig, g_string_append(plan, "]}")->str));
	assert_error(rig, "too complex");
	assert_false(try_instruct(rig, "{'groups': [{'jobs': [], 'condition': '*) | (*'}]}"));
	gather(rig);
	assert_int_equal(working_for(rig, other), 2);
	assert_false(try_reload(rig, "[{'name': 'external', 'strict': 'very'}]"));
	assert_error(rig, "strict must be true or false, not very");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(by_default_other_jobs_get_a_groups_devices),
		cmocka_unit_test(they_wait_for_its_jobs_until_the_plan_lapses),
		cmocka_unit_test(a_device_may_go_to_any_group_that_it_meets),
		rig_test(an_earlier_offer_is_not_honoured),
		rig_test(a_refused_plan_leaves_the_last_in_force),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
