/* Jobs that are updated, paused or deleted while they run, in both modes and across restarts. */
#include "tests/sched/core/rig.h"

#define PRIVATE "'private_constraint': {'dataset_size': 100}"
#define SLICE 4

static struct job *job_now(const struct rig *rig, uint32_t id)
{
	return job_by_id(&rig->core->model, id);
}

static void an_updated_job_keeps_its_rounds_and_its_place(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['priority']");
	struct job *first = open_job(rig, "'demand': 3");
	struct job *second = open_job(rig, "'demand': 3, 'payload': 'a'");
	struct job *third = open_job(rig, "'demand': 3");
	const struct round *round = second->open;

	change_job(rig, second, "'priority': 1");
	visit(rig, add_phones(rig, 1, 1, 1));
	assert_int_equal(working_for(rig, second), 1);

	change_job(rig, second, "'priority': null, 'payload': 'b'");
	assert_ptr_equal(second->open, round);
	assert_int_equal(ping(rig, phone_at(rig, 0)), WIRE_ASSIGN);
	add_phones(rig, 5, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, first), 3);
	assert_int_equal(working_for(rig, second), 3);
	assert_int_equal(working_for(rig, third), 0);

	restart(rig);
	assert_string_equal(core_find_job(rig->core, "job2")->record.spec->payload, "b");
}

static void scores_that_were_drawn_or_given_are_kept(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['external', 'random']");
	struct job *job = open_job(rig, "'demand': 3");
	double drawn = job->rank->scores[1];

	assert_true(try_instruct(rig, "{'scores': {'job1': 7}}"));
	change_job(rig, job, "'payload': 'b'");
	assert_true(job->rank->scores[0] == 7 && job->rank->scores[1] == drawn);
}

static void a_refused_update_changes_nothing(void **state)
{
	static const char *const refusals[][2] = {
		{"'name': 'other'", "name: it cannot change"},
		{"'tenant': 'other'", "tenant: it cannot change"},
		{"'series': 'other'", "series: it cannot change"},
		{"'gang_size': 2", "gang_size: it cannot change"},
		{"'public_constraint': '@colour:[1 2]'", "colour"},
		{"'resources': {'colour': 2}", "colour"},
		{"'over_selection': 20", "the open round has a demand of 1000000"},
		{"'runtime': 'one-more'", "64 different runtimes"},
	};
	struct rig *rig = start(state, MODE_ONLINE, "['drf', 'gang']");
	struct job *job = open_job(rig, "'demand': 3, 'resources': {'ram': 1}");
	const struct job_spec *spec = job->record.spec;

	for (int i = 0; i < PLAN_RUNTIMES_MAX; i++)
		assert_non_null(try_submit(rig, "'demand': 1, 'runtime': 'r%d'", i));
	assert_true(core_resize_round(rig->core, job->open, 1000000, NULL));
	add_phones(rig, 2, 1, 4);
	gather(rig);
	tick(rig);

	double score = job->rank->scores[0];
	uint32_t boxes = rig->core->ranker.boxes;

	assert_true(score < 0);
	for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
		assert_false(
			try_update(rig, job, "'paused': true, " PRIVATE ", %s", refusals[i][0]));
		assert_error(rig, refusals[i][1]);
		assert_ptr_equal(job->record.spec, spec);
		assert_false(job_is_paused(job));
		assert_int_equal(job->listing->constraint_size, 0);
		assert_int_equal(rig->core->ranker.boxes, boxes);
		assert_true(job->rank->scores[0] == score && job->usage[RAM] == 8);
	}
	visit(rig, add_phones(rig, 1, 1, 4));
	assert_int_equal(working_for(rig, job), 3);

	core_finish_job(rig->core, job);
	assert_true(try_update(rig, job, "'demand': 3"));
	assert_false(try_update(rig, job, "'demand': 4"));
	assert_error(rig, "has finished");
}

static void seats_in_use_are_charged_anew(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['drf']");
	struct job *job = open_job(rig, "'demand': 2, 'resources': {'ram': 1}");

	add_phones(rig, 4, 1, 4);
	gather(rig);
	tick(rig);
	assert_float_equal(job->tenant->scores[0], -2.0 / 16, 1e-6);
	change_job(rig, job, "'resources': {'ram': 3}");
	assert_float_equal(job->tenant->scores[0], -6.0 / 16, 1e-6);
	assert_float_equal(fleet_totals(&rig->core->fleet)->totals[RAM], 16, 0);
}

static void new_seats_follow_new_conditions(void **state, enum mode mode)
{
	struct rig *rig = start(state, mode, "[]");
	struct job *job = open_job(rig, "'demand': 9");
	struct phone *picky = add_phones(rig, 1, 1, 8);
	struct phone *small = add_phones(rig, 1, 1, 1);
	struct phone *fit = add_phones(rig, 1, 1, 8);

	picky->picky = true;
	check_in(rig, picky);
	tick(rig);
	assert_int_equal(check_in(rig, picky), job->record.id);
	pass(rig, 1);
	change_job(rig, job, "'public_constraint': '@ram:[4 +inf]', " PRIVATE);
	assert_int_equal(accept_offer(rig, picky), WIRE_GONE);
	gather(rig);
	gather(rig);
	assert_true(picky->state == UNSEATED && small->state == UNSEATED && fit->state == WORKING);

	change_job(rig, job, "'public_constraint': null, 'private_constraint': null");
	gather(rig);
	assert_int_equal(working_for(rig, job), 3);
	assert_int_equal(rig->core->model.former_listings->len, 0);
}

static void new_seats_follow_new_conditions_online(void **state)
{
	new_seats_follow_new_conditions(state, MODE_ONLINE);
}

static void new_seats_follow_new_conditions_offline(void **state)
{
	new_seats_follow_new_conditions(state, MODE_OFFLINE);
}

static void workers_see_nothing_before_the_commit(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 9");
	struct phone *picky = add_phones(rig, 1, 1, 1);

	picky->picky = true;
	assert_true(try_update(rig, job, PRIVATE));
	turn_decide(&rig->turn);
	turn_seal(&rig->turn);
	assert_int_equal(check_in(rig, picky), job->record.id);
	assert_true(turn_settle(&rig->turn, NULL));
	assert_int_equal(check_in(rig, picky), 0);
}

/* Every step of the tick has an update before it, and the plan still comes. */
static void updates_come_while_the_tick_pauses(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[{'name': 'thrift', 'max_slowdown': 2}]");
	const struct model *model = &rig->core->model;
	struct job *job = open_job(rig, "'demand': 1000, 'total_round': 1");
	unsigned updates = 0;

	for (int i = 0; i < 30; i++)
		open_job(rig, "'demand': 1, 'public_constraint': '@ram:[%d +inf]'", i + 50);
	add_phones(rig, 5, 1, 1);
	gather(rig);
	rig->core->model.slicer.slice = 1000;
	for (uint64_t end = model->ticks + 3; model->ticks < end; updates++) {
		if (model->slicer.state == SLICER_IDLE)
			rig->now = rig->core->next_tick;
		change_job(rig, job, "'private_constraint': {'n': %u}", updates);

		const struct plan *plan = plan_current(rig->shm);

		for (uint32_t box = 0; box < plan->box_count; box++)
			assert_true(
				plan->choice_of[box].listing->round == 0 ||
				plan->choice_of[box].listing ==
					job_now(rig, plan->choice_of[box].listing->job)->listing);
		assert_ptr_equal(job->open->listing.listing, job->listing);
	}
	assert_true(updates > 20 && model->former_listings->len < updates / 2);
	pass(rig, SECOND);
	assert_int_equal(model->former_listings->len, 0);
}

static void the_open_round_follows_the_job(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2, 'auto': true");

	core_end_round(rig->core, job->open);
	change_job(rig, job, "'demand': 10, 'over_selection': 1.5, 'quorum': 0.5");
	for (int life = 0; life < 2; life++) {
		assert_int_equal(job_find_round(job, 1)->seats, 2);
		assert_true(job->open->seats == 15 && job->open->quorum == 5);
		restart(rig);
		job = job_now(rig, 1);
	}
	assert_true(core_resize_round(rig->core, job->open, 4, NULL));
	change_job(rig, job, "'demand': 20");
	assert_int_equal(job->open->record.demand, 4);

	pass(rig, 10 * SECOND);
	change_job(rig, job, "'sched_timeout': 5, 'auto': false");
	assert_int_equal(job_find_round(job, 2)->record.failure, FAILURE_SCHED_TIMEOUT);
	assert_null(job->open);
	change_job(rig, job, "'auto': true");
	assert_int_equal(job->open->record.demand, 20);

	change_job(rig, job, "'total_round': 1");
	assert_false(job_is_finished(job));
	pass(rig, 5 * SECOND);
	assert_true(job_is_finished(job));
}

static void an_idle_job_that_has_done_its_rounds_finishes(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2");

	core_end_round(rig->core, job->open);
	change_job(rig, job, "'total_round': 1, 'auto': true");
	assert_true(job_is_finished(job) && job->record.rounds_opened == 1);
}

static void reports_count_as_confirm_says_now(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['gang']");
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 2");
	const struct round *round = job->open;

	add_phones(rig, 4, 1, 1);
	gather(rig);
	for (int i = 0; i < 3; i++)
		report(rig, phone_at(rig, i));
	assert_int_equal(round->counted, 2);
	change_job(rig, job, "'confirm': 'owner'");
	assert_int_equal(round->counted, 0);
	report(rig, phone_at(rig, 3));
	assert_false(round_is_closed(round));
	change_job(rig, job, "'confirm': 'device'");
	assert_int_equal(round->record.state, ROUND_DONE);
}

static void a_lower_max_attempts_waits_for_the_next_loss(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'reuse': true");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	visit(rig, phone);
	report_failure(rig, phone);
	change_job(rig, job, "'max_attempts': 1");
	pass(rig, FIRST_REST_MS);
	visit(rig, phone);
	assert_int_equal(phone->seat.attempt, 2);
	report_failure(rig, phone);
	assert_int_equal(job_find_round(job, 1)->record.failure, FAILURE_MAX_ATTEMPTS);
}

static unsigned count_barred(struct rig *rig, const struct job *job)
{
	unsigned barred = 0;

	for (uint32_t i = 0; i < rig->phones->len; i++) {
		struct device_id id = {0};

		memcpy(id.bytes, &i, sizeof(i));

		const struct device_entry *entry = shm_find_device(rig->shm, &id);
		bool is_barred = device_bar(&rig->core->model, job->open, &id, entry) != BARRED_NOT;

		assert_int_equal(
			shown_as_barred(entry, job->record.id, job->open->record.number, rig->now),
			is_barred);
		barred += is_barred;
	}
	return barred;
}

static void assert_barred(struct rig *rig, const char *keys, unsigned expected)
{
	rig->core->model.slice = 1;
	assert_true(try_update(rig, job_now(rig, 1), "%s", keys));
	settle(rig);
	assert_true(timer_is_set(&job_now(rig, 1)->reshowing.timer));
	pass(rig, 0);
	assert_int_equal(count_barred(rig, job_now(rig, 1)), expected);
	restart(rig);
	assert_int_equal(count_barred(rig, job_now(rig, 1)), expected);
}

static void devices_that_have_served_follow_cooldown_and_reuse(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 50, 'auto': true");

	/* The first round cuts ten devices off. In the second, ten lose one seat, and ten report.
	 */
	add_phones(rig, 10, 1, 1);
	gather(rig);
	core_end_round(rig->core, job->open);
	settle(rig);
	for (int i = 0; i < 20; i++) {
		struct phone *phone = add_phones(rig, 1, 1, 1);

		visit(rig, phone);
		assert_int_equal(i < 10 ? report_failure(rig, phone) : report(rig, phone), WIRE_OK);
	}
	pass(rig, FIRST_REST_MS);
	assert_int_equal(count_barred(rig, job), 20);
	assert_barred(rig, "'reuse': true", 0);
	assert_barred(rig, "'cooldown': '1h'", 30);
	pass(rig, 100 * SECOND);
	assert_int_equal(count_barred(rig, job_now(rig, 1)), 30);
	assert_barred(rig, "'cooldown': 10", 0);
	/* The first round's tombstones have gone by now. */
	assert_barred(rig, "'cooldown': '1h'", 20);
}

static void a_paused_job_takes_no_devices(void **state, enum mode mode)
{
	struct rig *rig = start(state, mode, "[]");
	struct job *job = open_job(rig, "'demand': 9");
	struct phone *worker = add_phones(rig, 1, 1, 1);

	gather(rig);

	struct phone *late = add_phones(rig, 1, 1, 1);

	check_in(rig, late);
	tick(rig);
	assert_int_equal(check_in(rig, late), job->record.id);
	change_job(rig, job, "'paused': true");
	assert_int_equal(rig->core->model.bindings, 0);
	assert_int_equal(accept_offer(rig, late), WIRE_GONE);
	for (int life = 0; life < 2; life++) {
		gather(rig);
		assert_true(late->state == UNSEATED && worker->state == WORKING);
		assert_int_equal(plan_current(rig->shm)->open[0], 0);
		restart(rig);
	}
	assert_int_equal(report(rig, worker), WIRE_OK);
	change_job(rig, job_now(rig, 1), "'paused': false");
	gather(rig);
	assert_int_equal(late->state, WORKING);
}

static void a_paused_job_takes_no_devices_online(void **state)
{
	a_paused_job_takes_no_devices(state, MODE_ONLINE);
}

static void a_paused_job_takes_no_devices_offline(void **state)
{
	a_paused_job_takes_no_devices(state, MODE_OFFLINE);
}

static void pause_for_long(struct rig *rig)
{
	change_job(rig, job_now(rig, 1), "'paused': true");
	pass(rig, 50 * SECOND);
	core_store_clock(rig->core);
	settle(rig);
	restart(rig);
	pass(rig, 50 * SECOND);
	change_job(rig, job_now(rig, 1), "'paused': false");
	restart(rig);
}

static void timeouts_stand_still_in_a_pause(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	open_job(rig, "'demand': 1, 'sched_timeout': 10, 'deadline': 20, 'auto': true");
	pass(rig, 4 * SECOND);
	pause_for_long(rig);
	pass(rig, 6 * SECOND - 1);
	assert_int_equal(job_now(rig, 1)->record.rounds_opened, 1);
	pass(rig, 1);
	assert_int_equal(job_find_round(job_now(rig, 1), 1)->record.failure, FAILURE_SCHED_TIMEOUT);

	pause_for_long(rig);
	visit(rig, add_phones(rig, 1, 1, 1));
	pass(rig, 5 * SECOND);
	pause_for_long(rig);
	pass(rig, 15 * SECOND - 1);
	assert_int_equal(job_now(rig, 1)->record.rounds_opened, 2);
	pass(rig, 1);
	assert_int_equal(job_find_round(job_now(rig, 1), 2)->record.failure, FAILURE_DEADLINE);
}

static void a_job_may_begin_paused_and_submitting_does_not_resume_it(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['gang']");
	const char *keys = "'name': 'a', 'demand': 2, 'gang_size': 2, 'auto': true";
	struct job *job = try_submit(rig, "%s, 'paused': true", keys);
	struct phone *phone = add_phones(rig, 1, 1, 1);

	assert_ptr_equal(try_submit(rig, "%s", keys), job);
	gather(rig);
	assert_int_equal(phone->state, UNSEATED);
	change_job(rig, job, "'paused': false");
	visit(rig, phone);
	assert_int_equal(phone->state, HOLDING);
	change_job(rig, job, "'paused': true");
	assert_int_equal(ping(rig, phone), WIRE_GONE);
}

/* Returns how many failed. */
static unsigned fail_for_a_while(struct rig *rig, unsigned most)
{
	unsigned failures = 0;

	for (unsigned i = 0; i < most; i++) {
		struct phone *phone = add_phones(rig, 1, 1, 1);

		phone->stay_ms = 0;
		visit(rig, phone);
		failures += phone->state == WORKING && report_failure(rig, phone) == WIRE_OK;
		/* A repeat is not counted. */
		report_failure(rig, phone);
	}
	return failures;
}

static void max_failures_stops_a_job_that_always_fails(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	open_job(rig, "'demand': 2, 'auto': true, 'max_attempts': 1, 'max_failures': 5");
	assert_int_equal(fail_for_a_while(rig, 3), 3);
	restart(rig);
	assert_int_equal(fail_for_a_while(rig, 20), 2);
	restart(rig);
	assert_int_equal(fail_for_a_while(rig, 20), 0);

	change_job(rig, job_now(rig, 1), "'paused': false");
	assert_int_equal(fail_for_a_while(rig, 3), 3);
	change_job(rig, job_now(rig, 1), "'max_failures': 3");
	assert_true(job_is_paused(job_now(rig, 1)));
}

static void max_failures_drops_the_bindings(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 9, 'max_failures': 1");
	struct phone *failing = add_phones(rig, 1, 1, 1);

	gather(rig);
	check_in(rig, add_phones(rig, 1, 1, 1));
	tick(rig);
	assert_int_equal(job->open->bindings.length, 1);
	report_failure(rig, failing);
	assert_int_equal(job->open->bindings.length, 0);
}

static void a_deleted_job_frees_its_name_and_is_cleared_in_slices(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'name': 'a', 'demand': 40, 'cooldown': 100");
	struct phone *phone = add_phones(rig, 40, 1, 1);

	gather(rig);
	assert_true(core_delete_job(rig->core, job, NULL));
	assert_null(core_find_job(rig->core, "a"));
	open_job(rig, "'name': 'a', 'demand': 7");
	restart(rig);
	assert_int_equal(core_find_job(rig->core, "a")->record.id, 2);
	assert_int_equal(ping(rig, phone), WIRE_GONE);
	assert_int_equal(phone->reason, GONE_ROUND_CLOSED);

	pass(rig, 100 * SECOND - 1);
	assert_int_equal(rig->core->model.tombstones, 40);
	rig->core->model.slice = SLICE;
	rig->now++;
	for (int step = 0; job_now(rig, 1) != NULL; step++) {
		int rows = g_tree_nnodes(rig->rows);

		settle(rig);
		assert_true(step < 100 && rows - g_tree_nnodes(rig->rows) <= SLICE + 2);
	}
	/* The server, and the new job with its round. */
	assert_int_equal(g_tree_nnodes(rig->rows), 3);
	assert_non_null(core_find_job(rig->core, "a"));
}

static void released_nodes_keep_jobs_from_changing(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");

	rig->core->model.keeps_old_format = true;
	assert_false(try_update(rig, job, "'paused': true"));
	assert_error(rig, "every node");
	assert_false(core_delete_job(rig->core, job, NULL));
	assert_false(job_is_finished(job));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(an_updated_job_keeps_its_rounds_and_its_place),
		rig_test(scores_that_were_drawn_or_given_are_kept),
		rig_test(a_refused_update_changes_nothing),
		rig_test(seats_in_use_are_charged_anew),
		rig_test(new_seats_follow_new_conditions_online),
		rig_test(new_seats_follow_new_conditions_offline),
		rig_test(workers_see_nothing_before_the_commit),
		rig_test(updates_come_while_the_tick_pauses),
		rig_test(the_open_round_follows_the_job),
		rig_test(an_idle_job_that_has_done_its_rounds_finishes),
		rig_test(reports_count_as_confirm_says_now),
		rig_test(a_lower_max_attempts_waits_for_the_next_loss),
		rig_test(devices_that_have_served_follow_cooldown_and_reuse),
		rig_test(a_paused_job_takes_no_devices_online),
		rig_test(a_paused_job_takes_no_devices_offline),
		rig_test(timeouts_stand_still_in_a_pause),
		rig_test(a_job_may_begin_paused_and_submitting_does_not_resume_it),
		rig_test(max_failures_stops_a_job_that_always_fails),
		rig_test(max_failures_drops_the_bindings),
		rig_test(a_deleted_job_frees_its_name_and_is_cleared_in_slices),
		rig_test(released_nodes_keep_jobs_from_changing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
