/* Tenants' quotas. Jobs are the tenant `lab`'s unless they say otherwise. */
#include "tests/sched/core/rig.h"

#define STACK "['priority', 'gang']"
#define LAB "'tenant': 'lab', 'exec_timeout': 3600, "

static void set_quotas(struct rig *rig, const char *tenants)
{
	json_auto_t *policies = json_incref(rig->settings.policies);
	g_autofree char *stack = json_dumps(policies, 0);

	json_decref(rig->settings.tenants);
	rig->settings.tenants = parse("%s", tenants);
	assert_true(try_reload(rig, stack));
}

static json_int_t figure(const struct rig *rig, const char *tenant, const char *key)
{
	json_auto_t *tenants = view_tenants(rig->core, NULL);
	json_t *value = json_object_get(json_object_get(tenants, tenant), key);

	assert_true(json_is_integer(value));
	return json_integer_value(value);
}

static uint32_t in_use(const struct job *job)
{
	return round_in_use(job->open);
}

static void gather_often(struct rig *rig, int times)
{
	while (times-- > 0)
		gather(rig);
}

static void a_flood_of_jobs_of_priority_1000_is_refused_by_name(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	set_quotas(rig, "{'lab': {'max_jobs': 100, 'max_priority': 5}}");

	json_auto_t *urgent = parse("{" LAB "'name': 'urgent', 'demand': 1, 'priority': 1000}");

	for (int i = 0; i < 2000; i++) {
		bool created;

		g_clear_error(&rig->error);
		assert_null(core_submit(rig->core, job_spec_from_json(urgent, NULL, NULL), &created,
		                        &rig->error));
	}
	assert_error(
		rig,
		"priority: 1000 is above the quota of the tenant lab, whose max_priority is 5");
	for (int i = 0; i < 150; i++)
		assert_int_equal(
			try_submit(rig, LAB "'name': 'j%d', 'demand': 1, 'priority': 5", i) != NULL,
			i < 100);
	assert_error(rig,
	             "the tenant lab has 100 unfinished jobs, and its quota's max_jobs is 100");
	assert_int_equal(figure(rig, "lab", "refusals"), 2050);
	assert_int_equal(rig->core->model.kept.length, 100);

	/* A repeat is no new job, another tenant is not affected, and a finished job makes room. */
	assert_non_null(try_submit(rig, LAB "'name': 'j0', 'demand': 1, 'priority': 5"));
	assert_non_null(try_submit(rig, "'demand': 1, 'priority': 1000"));
	settle(rig);
	restart(rig);
	assert_null(try_submit(rig, LAB "'name': 'more', 'demand': 1"));
	core_finish_job(rig->core, core_find_job(rig->core, "j0"));
	assert_non_null(try_submit(rig, LAB "'name': 'more', 'demand': 1"));
}

static void the_default_is_for_each_tenant_that_is_not_listed(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	set_quotas(rig, "{'default': {'max_jobs': 1}, 'lab': {'max_priority': 1}}");
	for (int i = 0; i < 2; i++) {
		assert_non_null(try_submit(rig, LAB "'demand': 1"));
		assert_int_equal(try_submit(rig, "'demand': 1") != NULL, i == 0);
		assert_int_equal(try_submit(rig, "'tenant': 'a', 'demand': 1") != NULL, i == 0);
	}
}

static void an_update_cannot_raise_priority_past_the_quota(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);
	struct job *job = open_job(rig, LAB "'demand': 1, 'priority': 9");

	set_quotas(rig, "{'lab': {'max_priority': 5, 'max_jobs': 0}}");
	assert_false(try_update(rig, job, "'priority': 10"));
	assert_error(rig,
	             "priority: 10 is above the quota of the tenant lab, whose max_priority is 5");
	change_job(rig, job, "'demand': 2");
	change_job(rig, job, "'priority': 4");
	assert_false(try_update(rig, job, "'priority': 6"));
	assert_int_equal(job->record.spec->priority, 4);
}

static void what_is_too_large_is_told_so(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	set_quotas(rig, "{'lab': {'max_leases': 4}}");
	assert_null(try_submit(rig, LAB "'demand': 5, 'gang_size': 5"));
	assert_error(rig, "could never start: it needs 5 leases at once, and the quota of the "
	                  "tenant lab has a max_leases of 4");

	struct job *gang = open_job(rig, LAB "'demand': 4, 'gang_size': 4");
	struct job *large = open_job(rig, LAB "'demand': 9");
	json_auto_t *fits = view_job(rig->core, gang);
	json_auto_t *view = view_job(rig->core, large);

	assert_true(json_is_null(json_object_get(fits, "warning")));
	assert_non_null(strstr(json_string_value(json_object_get(view, "warning")),
	                       "9 seats can never all run at once"));
	assert_reason(rig, large, "quota", "fills only as tasks end");
	set_quotas(rig, "{'lab': {'max_leases': 3}}");
	assert_true(isnan(assert_reason(rig, gang, "quota", "It can never start")));
}

static void holds_exactly(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 5}}");

	struct job *first = open_job(rig, LAB "'name': 'first', 'demand': 3, 'priority': 9");
	struct job *second = open_job(rig, LAB "'name': 'second', 'demand': 9, 'priority': 8");
	struct job *other = open_job(rig, "'demand': 20, 'exec_timeout': 3600");

	add_phones(rig, 40, 1, 1);
	gather_often(rig, 3);
	assert_int_equal(working_for(rig, first), 3);
	assert_int_equal(working_for(rig, second), 2);
	assert_int_equal(working_for(rig, other), 20);
	assert_reason(rig, second, "quota",
	              "The tenant lab has 5 leases, and its quota's max_leases is 5.");

	restart(rig);
	second = core_find_job(rig->core, "second");
	gather_often(rig, 2);
	assert_int_equal(in_use(second), 2);
	report(rig, worker_of(rig, core_find_job(rig->core, "first")));
	gather_often(rig, 2);
	assert_int_equal(in_use(second), 3);

	/* Lowering takes nothing away, and gives nothing more until the tenant is below it. */
	set_quotas(rig, "{'lab': {'max_leases': 3}}");
	for (json_int_t leases = 5; leases >= 2; leases--) {
		gather_often(rig, 2);
		assert_int_equal(figure(rig, "lab", "leases"), MAX(leases, 3));
		report(rig, worker_of(rig, second));
	}
	set_quotas(rig, "{}");
	gather_often(rig, 2);
	assert_int_equal(round_free(second->open), 0);
}

static void max_leases_holds_exactly_through_restarts_and_reloads(void **state)
{
	(void)state;
	run_in_both_modes(holds_exactly, STACK);
	run_in_both_modes(holds_exactly, "['drf', 'priority']");
}

/* Every free phone checks in before any accepts. Returns how many ACCEPTs got GONE. */
static unsigned rush(struct rig *rig)
{
	g_autoptr(GPtrArray) offered = g_ptr_array_new();
	unsigned gone = 0;

	for (size_t i = 0; i < rig->phones->len; i++)
		if (phone_at(rig, i)->state == UNSEATED && check_in(rig, phone_at(rig, i)) != 0)
			g_ptr_array_add(offered, phone_at(rig, i));
	for (guint i = 0; i < offered->len; i++)
		gone += accept_offer(rig, offered->pdata[i]) == WIRE_GONE;
	return gone;
}

static void offers_are_few(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 4}}");
	for (int i = 0; i < 200; i++)
		open_job(rig, LAB "'name': 'j%d', 'demand': 50", i);
	add_phones(rig, 600, 1, 1);
	tick(rig);

	struct job *first = core_find_job(rig->core, "j0");

	assert_int_equal(rush(rig), 0);
	assert_int_equal(in_use(first), 4);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(rush(rig), 0);
		pass(rig, 2 * SECOND);
	}
	report(rig, worker_of(rig, first));
	assert_int_equal(rush(rig), 0);
	assert_int_equal(in_use(first), 4);
}

static void a_tenant_with_many_jobs_offers_only_its_room(void **state)
{
	(void)state;
	run_in_both_modes(offers_are_few, STACK);
}

static void without_budgets_a_full_tenant_makes_no_offers(void **state)
{
	((struct rig *)*state)->settings.offer_budget = false;

	struct rig *rig = start(state, MODE_ONLINE, STACK);

	set_quotas(rig, "{'lab': {'max_leases': 2}}");
	for (int i = 0; i < 200; i++)
		open_job(rig, LAB "'demand': 5");
	pass(rig, 2 * SECOND);
	add_phones(rig, 10, 1, 1);
	gather(rig);
	assert_int_equal(figure(rig, "lab", "leases"), 2);
	assert_int_equal(check_in(rig, phone_at(rig, 9)), 0);
}

static void unfit_jobs_keep_nothing(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 2}}");
	for (int i = 0; i < 150; i++)
		open_job(rig,
		         LAB "'demand': 4, 'gang_size': %d, 'priority': 1, 'public_constraint': "
		             "'@ram:[9 9]'",
		         1 + i % 2);
	open_job(rig, LAB "'demand': 4, 'priority': 1, 'private_constraint': '@data:[1 1]'");

	struct job *job = open_job(rig, LAB "'demand': 4");

	tick(rig);
	assert_reason(rig, job, "quota", "offered first to its jobs that rank ahead");
	add_phones(rig, 8, 1, 1);
	for (size_t i = 0; i < 8; i++)
		phone_at(rig, i)->picky = true;
	gather_often(rig, 15);
	assert_int_equal(working_for(rig, job), 2);
}

static void jobs_that_find_no_device_keep_no_room_from_others(void **state)
{
	(void)state;
	run_in_both_modes(unfit_jobs_keep_nothing, STACK);
}

/* The tenant has room for one, and no phone meets their private constraint. */
static void open_hopeless_gangs(struct rig *rig, int count)
{
	set_quotas(rig, "{'lab': {'max_leases': 2}}");
	while (count-- > 0)
		open_job(rig, LAB "'demand': 2, 'gang_size': 2, 'priority': 1, "
		                  "'private_constraint': '@data:[1 1]'");
	add_phones(rig, 8, 1, 1);
	for (size_t i = 0; i < 8; i++)
		phone_at(rig, i)->picky = true;
}

static void gang_finds_nobody(struct rig *rig)
{
	open_hopeless_gangs(rig, 1);
	gather_often(rig, 2);

	struct job *job = open_job(rig, LAB "'demand': 4");

	tick(rig);
	gather_often(rig, 2);
	assert_int_equal(working_for(rig, job), 0);
	pass(rig, rig->settings.hold_timeout);
	gather_often(rig, 15);
	assert_int_equal(working_for(rig, job), 2);
}

static void gangs_find_nobody(struct rig *rig)
{
	open_hopeless_gangs(rig, 5);
	gather_often(rig, 3);

	struct job *job = open_job(rig, LAB "'demand': 4");

	tick(rig);
	for (int64_t until = rig->now + 16 * rig->settings.hold_timeout; rig->now < until;
	     pass(rig, SECOND))
		gather(rig);
	assert_int_equal(working_for(rig, job), 2);
}

static void a_gang_that_leaves_its_room_unused_gives_it_up(void **state)
{
	(void)state;
	run_in_both_modes(gang_finds_nobody, STACK);
	run_in_both_modes(gangs_find_nobody, STACK);
}

static void room_goes_by_rank(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 4}}");

	struct job *low = open_job(rig, LAB "'demand': 100, 'reuse': true");

	add_phones(rig, 12, 1, 1);
	gather_often(rig, 2);

	struct job *gang =
		open_job(rig, LAB "'name': 'g', 'demand': 3, 'gang_size': 3, 'priority': 2");
	struct job *high = open_job(rig, LAB "'demand': 1, 'priority': 3");

	gather(rig);
	report(rig, worker_of(rig, low));
	gather_often(rig, 2);
	assert_int_equal(working_for(rig, high), 1);
	for (uint32_t left = 3; left > 0; left--) {
		assert_int_equal(in_use(low), left);
		assert_int_equal(in_use(gang), 0);
		if (left == 1)
			assert_reason(rig, low, "quota", "Room for 3 is kept for a gang of g");
		report(rig, worker_of(rig, low));
		gather_often(rig, 2);
	}
	assert_int_equal(working_for(rig, gang), 3);
}

static void room_that_comes_free_goes_to_the_best_job_even_a_gang(void **state)
{
	(void)state;
	run_in_both_modes(room_goes_by_rank, STACK);
}

static void unfit_gangs_come_first(struct rig *rig)
{
	for (int i = 0; i < 5; i++)
		open_job(rig, LAB "'demand': 2, 'gang_size': 2, 'priority': 5, "
		                  "'public_constraint': '@ram:[9 9]'");
	set_quotas(rig, "{'lab': {'max_leases': 2}}");

	struct job *low = open_job(rig, LAB "'demand': 100, 'reuse': true");

	add_phones(rig, 12, 1, 1);
	gather_often(rig, 8);
	assert_int_equal(working_for(rig, low), 2);

	struct job *gang = open_job(rig, LAB "'demand': 2, 'gang_size': 2, 'priority': 2");

	gather_often(rig, 3);
	for (int i = 0; i < 2; i++) {
		report(rig, worker_of(rig, low));
		gather_often(rig, 8);
	}
	assert_int_equal(working_for(rig, gang), 2);
}

static void gangs_that_no_device_fits_do_not_hide_one_behind_them(void **state)
{
	(void)state;
	run_in_both_modes(unfit_gangs_come_first, STACK);
}

static void gangs_are_whole(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 6}}");

	struct job *gang = open_job(rig, LAB "'demand': 12, 'gang_size': 4, 'priority': 1");
	struct job *single = open_job(rig, LAB "'demand': 9");

	add_phones(rig, 20, 1, 1);
	gather_often(rig, 4);
	assert_int_equal(in_use(gang), 4);
	assert_int_equal(working_for(rig, gang), 4);
	assert_int_equal(working_for(rig, single), 2);

	/* A lost member's place is not given away, even to a job ahead. */
	change_job(rig, single, "'priority': 2");
	leave(rig, worker_of(rig, gang));
	gather_often(rig, 3);
	assert_int_equal(working_for(rig, gang), 4);
	assert_int_equal(in_use(single), 2);
}

static void a_gang_counts_whole_from_its_first_member(void **state)
{
	(void)state;
	run_in_both_modes(gangs_are_whole, STACK);
}

static void partial_gang_gives_way(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 4}}");

	struct job *gang = open_job(rig, LAB "'demand': 4, 'gang_size': 4");

	add_phones(rig, 2, 1, 1);
	gather_often(rig, 2);
	assert_int_equal(in_use(gang), 2);

	struct job *high = open_job(rig, LAB "'demand': 2, 'priority': 1");

	gather_often(rig, 6);
	assert_int_equal(working_for(rig, high), 2);
}

static void a_partial_gang_keeps_no_room_from_a_job_ahead(void **state)
{
	(void)state;
	run_in_both_modes(partial_gang_gives_way, STACK);
}

static void preempts_within(struct rig *rig)
{
	set_quotas(rig, "{'lab': {'max_leases': 4}}");

	struct job *other = open_job(
		rig, "'demand': 4, 'exec_timeout': 3600, 'preemptible': true, 'priority': -1");
	struct job *own = open_job(rig, LAB "'demand': 3, 'preemptible': true");

	add_phones(rig, 7, 1, 1);
	gather_often(rig, 3);

	struct job *urgent = open_job(rig, LAB "'demand': 9, 'priority': 5");

	for (int i = 0; i < 20; i++) {
		pass(rig, SECOND / 2);
		gather(rig);
		assert_in_range(in_use(own) + in_use(urgent), 3, 4);
	}
	assert_int_equal(working_for(rig, urgent), 4);
	assert_int_equal(working_for(rig, other), 3);
}

static void a_full_tenant_preempts_only_its_own_jobs(void **state)
{
	(void)state;
	run_in_both_modes(preempts_within, STACK);
}

static void the_default_tenant_can_be_listed(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	set_quotas(rig, "{'default': {}}");
	for (int i = 0; i < UNLISTED_TOTALS_MAX; i++)
		open_job(rig, "'tenant': 't%d', 'demand': 1", i);
	open_job(rig, "'demand': 1");
	assert_int_equal(figure(rig, "default", "jobs"), 1);
}

static void the_tenants_that_are_shown_are_bounded_and_add_up(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	for (int i = 0; i < 500; i++)
		open_job(rig, "'tenant': 't%d', 'demand': 2, 'priority': %d", i, i);
	add_phones(rig, 3, 1, 1);
	gather(rig);
	core_finish_job(rig->core, core_job_by_id(rig->core, 1));
	open_job(rig, "'tenant': 'late', 'demand': 2");
	set_quotas(rig, "{'t499': {'max_leases': 7}}");

	json_auto_t *all = view_tenants(rig->core, NULL);
	json_auto_t *own = view_tenants(rig->core, "t498");

	assert_int_equal(json_object_size(all), UNLISTED_TOTALS_MAX + 2);
	assert_int_equal(figure(rig, "t0", "jobs"), 0);
	assert_int_equal(figure(rig, "t499", "leases"), 2);
	assert_int_equal(figure(rig, "t499", "max_leases"), 7);
	assert_int_equal(figure(rig, "(other)", "jobs"), 500 - UNLISTED_TOTALS_MAX);
	assert_int_equal(figure(rig, "(other)", "leases"), 1);
	assert_int_equal(figure(rig, "(other)", "free_seats"), 2 * (500 - UNLISTED_TOTALS_MAX) - 1);
	assert_int_equal(json_object_size(own), 1);
	assert_int_equal(
		json_integer_value(json_object_get(json_object_get(own, "t498"), "leases")), 1);

	for (int i = 0; i < 1000; i++) {
		g_autofree char *name = g_strdup_printf("listed%d", i);

		json_object_set_new(rig->settings.tenants, name, json_object());
	}
	assert_true(try_reload(rig, STACK));

	json_auto_t *more = view_tenants(rig->core, NULL);

	assert_int_equal(json_object_size(more), LISTED_TOTALS_MAX + UNLISTED_TOTALS_MAX + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_flood_of_jobs_of_priority_1000_is_refused_by_name),
		rig_test(the_default_is_for_each_tenant_that_is_not_listed),
		rig_test(an_update_cannot_raise_priority_past_the_quota),
		rig_test(what_is_too_large_is_told_so),
		cmocka_unit_test(max_leases_holds_exactly_through_restarts_and_reloads),
		cmocka_unit_test(a_tenant_with_many_jobs_offers_only_its_room),
		rig_test(without_budgets_a_full_tenant_makes_no_offers),
		cmocka_unit_test(jobs_that_find_no_device_keep_no_room_from_others),
		cmocka_unit_test(a_gang_that_leaves_its_room_unused_gives_it_up),
		cmocka_unit_test(gangs_that_no_device_fits_do_not_hide_one_behind_them),
		cmocka_unit_test(room_that_comes_free_goes_to_the_best_job_even_a_gang),
		cmocka_unit_test(a_gang_counts_whole_from_its_first_member),
		cmocka_unit_test(a_partial_gang_keeps_no_room_from_a_job_ahead),
		cmocka_unit_test(a_full_tenant_preempts_only_its_own_jobs),
		rig_test(the_default_tenant_can_be_listed),
		rig_test(the_tenants_that_are_shown_are_bounded_and_add_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
