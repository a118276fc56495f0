/* Offline mode: who is bound, and who is not. */
#include "shm/base/device_hash.h"
#include "tests/sched/core/rig.h"

/* The job that the phone is bound to or works for, or 0. */
static uint32_t claimed_by(const struct rig *rig, const struct phone *phone)
{
	struct device_id id = {{0}};

	memcpy(id.bytes, &phone->number, sizeof(phone->number));

	const struct lease *lease = device_holding(shm_find_device(rig->shm, &id));

	return lease != NULL ? lease->shared.round->job : 0;
}

static void instruct(struct rig *rig, const char *text)
{
	assert_true(try_instruct(rig, text));
}

static void a_group_binds_only_what_meets_both_conditions(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['external']");
	struct job *other = open_job(rig, "'demand': 9");
	struct job *job = open_job(rig, "'demand': 9, 'public_constraint': '@ram:[8 +inf]'");

	instruct(rig, "{'groups': [{'condition': '@cpu_f:[5 +inf]', 'jobs': ['job2']}]}");
	add_phones(rig, 1, 5, 8);
	add_phones(rig, 1, 5, 4);
	add_phones(rig, 1, 1, 8);
	gather(rig);
	assert_int_equal(claimed_by(rig, phone_at(rig, 0)), job->record.id);
	assert_int_equal(claimed_by(rig, phone_at(rig, 1)), other->record.id);
	assert_int_equal(claimed_by(rig, phone_at(rig, 2)), other->record.id);
}

static void a_device_is_not_bound_after_its_ttl_or_its_leave(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *left = add_phones(rig, 1, 1, 1);

	check_in(rig, add_phones(rig, 1, 1, 1));
	pass(rig, rig->settings.waiting_room.ttl);
	check_in(rig, left);
	leave(rig, left);
	open_job(rig, "'demand': 2");
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 0);
}

static void a_device_that_reported_and_went_is_not_bound(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	open_job(rig, "'demand': 1, 'auto': true");
	gather(rig);
	phone->stay_ms = 0;
	assert_int_equal(report(rig, phone), WIRE_OK);
	pass(rig, SECOND);
	assert_int_equal(rig->core->model.bindings, 0);
}

static void a_binding_lapses_and_another_device_takes_its_place(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");
	struct phone *absent = add_phones(rig, 1, 1, 1);
	struct phone *patient = add_phones(rig, 1, 1, 1);

	check_in(rig, absent);
	tick(rig);
	assert_int_equal(claimed_by(rig, absent), job->record.id);
	while (rig->now < rig->settings.waiting_room.ttl + 2 * SECOND) {
		visit(rig, patient);
		pass(rig, SECOND);
	}
	assert_int_equal(claimed_by(rig, absent), 0);
	assert_int_equal(patient->state, WORKING);
}

static void offer_ttl_runs_from_when_the_binding_is_seen(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	pass(rig, 12 * SECOND);
	assert_int_equal(check_in(rig, phone), job->record.id);
	pass(rig, rig->settings.offer_ttl - 1);
	assert_int_equal(claimed_by(rig, phone), job->record.id);
	pass(rig, SECOND);
	assert_int_equal(claimed_by(rig, phone), 0);
}

static void an_unwilling_device_is_asked_once(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'private_constraint': {'photos': 9}");

	add_phones(rig, 1, 1, 1)->picky = true;
	for (int i = 0; i < 20; i++)
		gather(rig);
	assert_int_equal(job->bindings_declined, 1);
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, job), 1);
}

static void a_device_known_to_two_workers_is_bound_once(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	for (phone->worker = 0; phone->worker < 2; phone->worker++)
		check_in(rig, phone);
	open_job(rig, "'demand': 5");
	open_job(rig, "'demand': 5");
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 1);
}

static void a_device_that_cannot_stay_still_gets_work(void **state)
{
	((struct rig *)*state)->settings.tick = SECOND;

	struct rig *rig = start(state, MODE_OFFLINE, "['irs']");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	phone->stay_ms = 0;
	visit(rig, phone);

	struct job *job = open_job(rig, "'demand': 1");

	pass(rig, 900 * SECOND);
	visit(rig, phone);
	assert_int_equal(working_for(rig, job), 1);
}

/* Straight into the room, which is quicker than checking in. One in `rarity` has much memory. */
static void crowd_room(struct rig *rig, uint32_t count, uint32_t rarity)
{
	struct waiting_device device = {.seen = rig->now, .expires = rig->now + 25 * SECOND};

	for (uint32_t i = 0; i < count; i++) {
		memcpy(device.id.bytes, &i, sizeof(i));
		device.profile.values[RAM] = i % rarity == 0 ? 64 : 4;
		waiting_room_put(rig->core->fleet.presence.room, i % RIG_WORKERS,
		                 device_hash(rig->shm->hash_seed, &device.id), &device);
	}
}

static void a_hundred_in_ten_million_are_found_by_short_ticks(void **state)
{
	((struct rig *)*state)->settings.waiting_room.capacity = 10000000;

	struct rig *rig = start(state, MODE_OFFLINE, "[]");

	crowd_room(rig, 10000000, 100000);

	struct job *rare = open_job(rig, "'demand': 200, 'public_constraint': '@ram:[64 +inf]'");
	struct job *hopeless = open_job(rig, "'demand': 1, 'public_constraint': '@ram:[99 +inf]'");
	uint64_t position = 0;

	do {
		tick(rig);
		assert_in_range(rig->core->placer.walk.position - position, 1, PROBES_PER_TICK);
		position = rig->core->placer.walk.position;
	} while (!room_walk_done(&rig->core->placer.walk));
	assert_int_equal(rare->open->bindings.length, 100);
	assert_int_equal(hopeless->open->bindings.length, 0);
}

static void a_long_tick_yields_to_commits(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 40000");

	crowd_room(rig, 50000, 1);
	rig->now = rig->core->next_tick;
	settle(rig);
	assert_in_range(job->open->bindings.length, 1, 20000);
	pass(rig, 0);
	assert_int_equal(job->open->bindings.length, 40000);
}

static void the_newest_attributes_count(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 8);

	check_in(rig, phone);
	pass(rig, 1);
	phone->values[RAM] = 2;
	phone->worker = 1;
	check_in(rig, phone);

	struct job *large = open_job(rig, "'demand': 1, 'public_constraint': '@ram:[8 +inf]'");
	struct job *small = open_job(rig, "'demand': 1, 'public_constraint': '@ram:[0 4]'");

	tick(rig);
	assert_int_equal(claimed_by(rig, phone), small->record.id);
	phone->values[RAM] = 8;
	gather(rig);
	assert_int_equal(working_for(rig, large), 1);
	assert_int_equal(small->open->bindings.length, 0);
}

static void a_finished_job_is_dropped_from_its_group(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['external']");
	struct job *jobs[3];

	for (int i = 0; i < 3; i++)
		jobs[i] = open_job(rig, "'demand': 1");
	instruct(rig, "{'groups': [{'jobs': ['job3', 'job2', 'job1']}]}");
	core_finish_job(rig->core, jobs[2]);
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, jobs[1]), 1);

	struct view_progress progress = {.work_left = INT64_MAX};
	json_t *plan = view_plan(&progress, rig->core, WHOLE_LIST);
	json_t *groups = parse(
		"[{'index': 0, 'condition': '*', 'jobs': [2, 1], 'names': ['job2', 'job1']}]");

	assert_true(json_equal(json_object_get(plan, "groups"), groups));
	json_decref(groups);
	json_decref(plan);
	view_progress_clear(&progress);
}

static void a_full_room_evicts_and_spares_leases(void **state)
{
	((struct rig *)*state)->settings.waiting_room.capacity = 256;

	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *first = open_job(rig, "'demand': 10");

	add_phones(rig, 10, 1, 1);
	gather(rig);
	add_phones(rig, 2000, 1, 1);
	gather(rig);

	struct job *second = open_job(rig, "'demand': 10, 'public_constraint': '@ram:[8 +inf]'");

	add_phones(rig, 10, 1, 8);
	gather(rig);
	assert_true(shm_count(rig->shm, COUNT_EVICTIONS) > 1000);
	assert_int_equal(working_for(rig, first), 10);
	assert_int_equal(working_for(rig, second), 10);
}

#define FLEET 400
#define SEATS 40
#define DRAWS 500

/* In standard deviations: how far the phones that `belongs` picks are from their fair share. */
static double over_share(const uint32_t *chosen, bool (*belongs)(size_t))
{
	double members = 0;
	double seats = 0;

	for (size_t i = 0; i < FLEET; i++) {
		members += belongs(i);
		seats += belongs(i) ? chosen[i] : 0;
	}

	double share = members / FLEET;

	return fabs(seats - share * SEATS * DRAWS) / sqrt(share * (1 - share) * SEATS * DRAWS);
}

static bool came_early(size_t phone)
{
	return phone < FLEET / 4;
}

static bool has_odd_id(size_t phone)
{
	return phone % 2 == 1;
}

static bool is_on_the_quiet_worker(size_t phone)
{
	return phone % 10 == 0;
}

static bool uses_two_workers(size_t phone)
{
	return phone % 7 == 0;
}

static void being_chosen_depends_on_nothing(void **state)
{
	((struct rig *)*state)->settings.waiting_room.ttl = 1000 * SECOND;
	((struct rig *)*state)->settings.pacing.idle = 500 * SECOND;

	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = try_submit(rig, "'demand': %d", SEATS);
	uint32_t chosen[FLEET] = {0};
	double mean = (double)SEATS * DRAWS / FLEET;
	double chi_square = 0;

	for (size_t i = 0; i < FLEET; i++) {
		struct phone *phone = add_phones(rig, 1, 1, 1);

		phone->worker = is_on_the_quiet_worker(i) ? 0 : 1;
		check_in(rig, phone);
		phone->worker = 2;
		if (uses_two_workers(i))
			check_in(rig, phone);
	}
	for (int draw = 0; draw < DRAWS; draw++) {
		struct round *round = open_round(rig, job);

		tick(rig);
		assert_int_equal(round->bindings.length, SEATS);
		for (size_t i = 0; i < FLEET; i++)
			chosen[i] += claimed_by(rig, phone_at(rig, i)) != 0;
		core_end_round(rig->core, round);
	}
	for (size_t i = 0; i < FLEET; i++)
		chi_square += pow(chosen[i] - mean, 2) / (mean * (1 - (double)SEATS / FLEET));
	/* 399 degrees of freedom: a mean of 399, and a deviation of 28. */
	assert_in_range(chi_square, 399 - 4 * 28, 399 + 4 * 28);
	assert_true(over_share(chosen, came_early) < 4);
	assert_true(over_share(chosen, has_odd_id) < 4);
	assert_true(over_share(chosen, is_on_the_quiet_worker) < 4);
	assert_true(over_share(chosen, uses_two_workers) < 4);
}

static void the_mode_changes_with_no_lease_lost(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 9");

	for (uint32_t seated = 2; seated <= 8; seated += 2) {
		add_phones(rig, 2, 1, 1);
		gather(rig);
		assert_int_equal(working_for(rig, job), seated);
		rig->settings.mode = rig->settings.mode == MODE_ONLINE ? MODE_OFFLINE : MODE_ONLINE;
		assert_true(try_reload(rig, "[]"));
		assert_int_equal(plan_current(rig->shm)->rules.room != NULL,
		                 rig->settings.mode == MODE_OFFLINE);
	}
}

static uint64_t work_of_a_tick(struct rig *rig)
{
	uint64_t before = rig->core->model.slicer.work;

	tick(rig);
	return rig->core->model.slicer.work - before;
}

static void a_room_whose_devices_have_all_gone_is_not_walked(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'public_constraint': '@ram:[8 +inf]'");

	add_phones(rig, 5000, 1, 1);
	gather(rig);
	pass(rig, rig->settings.waiting_room.ttl - SECOND);

	uint64_t walking = work_of_a_tick(rig);

	pass(rig, 2 * SECOND);
	assert_in_range(work_of_a_tick(rig), 0, walking / 100);
	check_in(rig, add_phones(rig, 1, 1, 8));
	tick(rig);
	assert_int_equal(job->open->bindings.length, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_room_whose_devices_have_all_gone_is_not_walked),
		rig_test(a_group_binds_only_what_meets_both_conditions),
		rig_test(a_device_is_not_bound_after_its_ttl_or_its_leave),
		rig_test(a_device_that_reported_and_went_is_not_bound),
		rig_test(a_binding_lapses_and_another_device_takes_its_place),
		rig_test(offer_ttl_runs_from_when_the_binding_is_seen),
		rig_test(an_unwilling_device_is_asked_once),
		rig_test(a_device_known_to_two_workers_is_bound_once),
		rig_test(a_device_that_cannot_stay_still_gets_work),
		rig_test(a_hundred_in_ten_million_are_found_by_short_ticks),
		rig_test(a_long_tick_yields_to_commits),
		rig_test(the_newest_attributes_count),
		rig_test(a_finished_job_is_dropped_from_its_group),
		rig_test(a_full_room_evicts_and_spares_leases),
		rig_test(being_chosen_depends_on_nothing),
		rig_test(the_mode_changes_with_no_lease_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
