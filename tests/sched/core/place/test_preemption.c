/* A job that ranks ahead and finds no free device takes the seats of a preemptible one. */
#include "sched/spec/attributes.h"
#include "tests/sched/core/rig.h"

#define STACK "['priority', 'gang']"
#define LONG "'exec_timeout': '2h'"
#define BATCH "'preemptible': true, " LONG

/* Longer than a free device is waited for, and shorter than a holder is. */
#define A_WHILE (20 * SECOND)

/* Defines the test, whose body follows and is run in each mode. */
#define IN_BOTH_MODES(name, policies)                     \
	static void name##_in(struct rig *rig);           \
	static void name(void **state G_GNUC_UNUSED)      \
	{                                                 \
		run_in_both_modes(name##_in, (policies)); \
	}                                                 \
	static void name##_in(struct rig *rig)

static uint64_t taken(const struct rig *rig)
{
	return rig->core->model.totals.preempted;
}

static void soon(struct rig *rig)
{
	tick(rig);
	tick(rig);
}

/* Opens a job that seats every free phone that it can. */
#define occupy(rig, ...) occupy_with(rig, open_job(rig, __VA_ARGS__))

static struct job *occupy_with(struct rig *rig, struct job *job)
{
	gather(rig);
	gather(rig);
	assert_int_equal(working_for(rig, job), job->open->seats);
	return job;
}

IN_BOTH_MODES(the_seat_is_taken_at_once_and_its_holder_is_offered_the_urgent_job, STACK)
{
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *batch = occupy(rig, "'demand': 1, 'max_attempts': 1, 'max_failures': 1, "
	                                "'cooldown': '1h', " BATCH);
	struct job *urgent = open_job(rig, "'demand': 1, 'priority': 1, 'total_round': 1");

	soon(rig);
	assert_seat(batch->open, 0, "'state': 'free', 'reason': 'preempted', 'attempt': 0");
	assert_reason(rig, batch, "preempted", "taken 1 of its seats");
	assert_in_range(assert_reason(rig, urgent, "preempting", "waits for 1 holder"), 25, 35);
	assert_int_equal(ping(rig, phone), WIRE_GONE);
	assert_int_equal(phone->reason, GONE_PREEMPTED);
	assert_int_equal(check_in(rig, phone), urgent->record.id);
	assert_int_equal(accept_offer(rig, phone), WIRE_ASSIGN);
	assert_int_equal(report(rig, phone), WIRE_OK);

	/* Neither the seat nor the device is held to have failed, or to have had its turn. */
	restart(rig);
	batch = core_find_job(rig->core, "job1");
	gather(rig);
	assert_int_equal(working_for(rig, batch), 1);
	assert_int_equal(phone->seat.round, 1);
	assert_int_equal(phone->seat.attempt, 1);
	assert_int_equal(batch->record.failures, 0);
	assert_int_equal(report(rig, phone), WIRE_OK);
	assert_int_equal(batch->record.rounds_done, 1);
}

IN_BOTH_MODES(only_a_preemptible_job_that_a_policy_ranks_behind_loses_seats, STACK)
{
	struct job *older = try_submit(rig, "'demand': 2");

	add_phones(rig, 2, 1, 1);

	struct job *batch = occupy(rig, "'demand': 2, " BATCH);

	open_round(rig, older);
	pass(rig, A_WHILE);
	change_job(rig, batch, "'preemptible': false");
	change_job(rig, older, "'priority': 1");
	pass(rig, A_WHILE);
	assert_int_equal(taken(rig), 0);
	change_job(rig, batch, "'preemptible': true");
	soon(rig);
	assert_int_equal(taken(rig), 2);
}

IN_BOTH_MODES(free_devices_come_first, STACK)
{
	add_phones(rig, 6, 1, 1);

	struct job *batch = occupy(rig, "'demand': 4, " BATCH);
	struct job *urgent = open_job(rig, "'demand': 3, 'priority': 1");

	pass(rig, 3 * SECOND);
	assert_int_equal(taken(rig), 1);
	gather(rig);
	pass(rig, A_WHILE);
	assert_int_equal(working_for(rig, urgent), 3);
	assert_int_equal(batch->open->running, 3);
}

static void a_free_device_that_never_accepts_is_not_waited_for(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	add_phones(rig, 1, 1, 1);
	occupy(rig, "'demand': 1, " BATCH);

	struct phone *looping = add_phones(rig, 1, 1, 1);

	check_in(rig, looping);
	open_job(rig, "'demand': 1, 'priority': 1");
	for (int second = 0; second < 10; second++) {
		assert_int_equal(taken(rig) > 0, second == 9);
		check_in(rig, looping);
		pass(rig, SECOND);
	}
}

IN_BOTH_MODES(no_more_are_taken_while_holders_have_yet_to_ask, STACK)
{
	add_phones(rig, 8, 1, 1);
	occupy(rig, "'demand': 8, " BATCH);

	struct job *urgent = open_job(rig, "'demand': 3, 'priority': 1");

	pass(rig, 15 * SECOND);
	/* Each of these drops the bindings. */
	change_job(rig, urgent, "'payload': 'new'");
	pass(rig, 15 * SECOND);
	restart(rig);
	pass(rig, 15 * SECOND);
	rig->settings.mode = !rig->settings.mode;
	assert_true(try_reload(rig, STACK));
	pass(rig, 15 * SECOND);
	assert_int_equal(core_find_job(rig->core, "job1")->open->running, 5);
	gather(rig);
	assert_int_equal(working_for(rig, core_find_job(rig->core, "job2")), 3);
	assert_int_equal(working_for(rig, core_find_job(rig->core, "job1")), 5);
}

IN_BOTH_MODES(after_a_restart_free_devices_have_time_to_check_in, STACK)
{
	add_phones(rig, 3, 1, 1);
	occupy(rig, "'demand': 2, " BATCH);
	restart(rig);

	struct job *urgent = open_job(rig, "'demand': 2, 'priority': 1");

	pass(rig, 5 * SECOND);
	gather(rig);
	pass(rig, 5 * SECOND);
	gather(rig);
	assert_int_equal(working_for(rig, urgent), 2);
	assert_int_equal(taken(rig), 1);
}

IN_BOTH_MODES(a_device_that_comes_later_does_not_send_the_holder_back, STACK)
{
	struct phone *holder = add_phones(rig, 1, 1, 1);

	occupy(rig, "'demand': 1, 'public_constraint': '@ram:[1 1]', " BATCH);

	struct job *urgent = open_job(rig, "'demand': 1, 'priority': 1");

	soon(rig);
	add_phones(rig, 1, 1, 2);
	for (int second = 0; second < 10; second++) {
		visit(rig, phone_at(rig, 1));
		pass(rig, SECOND);
	}
	visit(rig, holder);
	assert_int_equal(working_for(rig, urgent), 1);
	assert_ptr_equal(worker_of(rig, urgent), holder);
}

IN_BOTH_MODES(a_holder_that_never_comes_is_replaced, STACK)
{
	add_phones(rig, 2, 1, 1);
	occupy(rig, "'demand': 2, " BATCH);

	struct job *urgent = open_job(rig, "'demand': 1, 'priority': 1");

	pass(rig, 65 * SECOND);
	assert_int_equal(taken(rig), 1);
	pass(rig, 10 * SECOND);
	assert_int_equal(taken(rig), 2);
	gather(rig);
	assert_int_equal(working_for(rig, urgent), 1);
}

IN_BOTH_MODES(the_last_ranked_job_loses_its_newest_seat, STACK)
{
	struct job *low = open_job(rig, "'demand': 3, " BATCH);

	for (int i = 0; i < 4; i++) {
		add_phones(rig, 1, 1, 1);
		/* The fourth replaces the first, in the lowest seat. */
		if (i == 3)
			report_failure(rig, phone_at(rig, 0));
		seat_phone(rig, i);
		pass(rig, SECOND);
	}
	occupy(rig, "'demand': 1, 'priority': 1, " BATCH);
	assert_int_equal(taken(rig), 0);
	open_job(rig, "'demand': 1, 'priority': 2");
	soon(rig);
	assert_seat(low->open, 0, "'reason': 'preempted'");
	assert_int_equal(taken(rig), 1);
}

IN_BOTH_MODES(a_holder_that_has_gone_quiet_is_taken_last, STACK)
{
	struct phone *steady = add_phones(rig, 1, 1, 1);

	open_job(rig, "'demand': 2, " BATCH);
	seat_phone(rig, 0);
	add_phones(rig, 1, 1, 1);
	seat_phone(rig, 1);
	pass(rig, 90 * SECOND);
	ping(rig, steady);
	open_job(rig, "'demand': 1, 'priority': 1");
	soon(rig);
	assert_int_equal(ping(rig, steady), WIRE_GONE);
}

/* Expects a job with these keys to take so many seats, and to have every one of those devices. */
static void assert_takes(struct rig *rig, uint64_t count, const char *keys)
{
	uint64_t before = taken(rig);
	struct job *urgent = open_job(rig, "'priority': 1, %s", keys);

	pass(rig, A_WHILE);
	assert_int_equal(taken(rig) - before, count);
	gather(rig);
	assert_int_equal(working_for(rig, urgent), count);
	core_finish_job(rig->core, urgent);
	gather(rig);
	gather(rig);
}

IN_BOTH_MODES(only_what_the_taker_can_use_is_taken, STACK)
{
	add_phones(rig, 2, 1, 8);
	add_phones(rig, 6, 1, 1);
	occupy(rig, "'demand': 8, 'series': 'trained', " BATCH);
	assert_takes(rig, 2, "'demand': 8, 'public_constraint': '@ram:[8 +inf]'");
	assert_takes(rig, 3, "'demand': 8, 'concurrency': 3");
	assert_takes(rig, 0, "'demand': 8, 'paused': true");
	assert_takes(rig, 0, "'demand': 8, 'exclude': ['trained']");
	assert_takes(rig, 0, "'demand': 8, 'runtime': 'wasm'");
	assert_takes(rig, 5, "'demand': 5, 'series': 'once'");
	assert_takes(rig, 3, "'demand': 8, 'series': 'once', 'max_participation': 1");
	assert_takes(rig, 6, "'demand': 6, 'series': 'rested', 'cooldown': '1h'");
	assert_takes(rig, 2, "'demand': 8, 'series': 'rested'");

	uint64_t before = taken(rig);
	struct job *half = open_job(rig, "'demand': 8, 'priority': 1, 'percent': 50");

	pass(rig, A_WHILE);
	gather(rig);
	assert_in_range(working_for(rig, half), 1, 7);
	assert_int_equal(taken(rig) - before, working_for(rig, half));
}

IN_BOTH_MODES(a_runtime_is_known_also_after_a_restart, STACK)
{
	add_phones(rig, 2, 1, 1)->runtime = runtime_code("wasm");
	occupy(rig, "'demand': 1, 'runtime': 'wasm', " BATCH);
	occupy(rig, "'demand': 1, " BATCH);
	assert_takes(rig, 1, "'demand': 2, 'runtime': 'wasm'");
	restart(rig);
	assert_takes(rig, 1, "'demand': 2, 'runtime': 'wasm'");
}

#define HAS_DATA "'private_constraint': '@data:[100 +inf]'"

IN_BOTH_MODES(a_private_constraint_takes_only_devices_that_have_met_it, STACK)
{
	add_phones(rig, 3, 1, 1)->picky = true;
	occupy(rig,
	       "'demand': 2, 'private_constraint': '@data:[100 +inf] @battery:[50 +inf]', " BATCH);

	struct job *plain = occupy(rig, "'demand': 1, " BATCH);

	assert_takes(rig, 2, "'demand': 3, " HAS_DATA);
	assert_takes(rig, 0, "'demand': 3, 'private_constraint': '@data:[200 +inf]'");
	/* Its holder was never asked about this. */
	change_job(rig, plain, HAS_DATA);
	assert_takes(rig, 2, "'demand': 3, " HAS_DATA);

	struct job *urgent =
		open_job(rig, "'demand': 3, 'priority': 1, 'private_constraint': '@x:[1 1]'");

	soon(rig);
	assert_reason(rig, urgent, "preempting", "private constraint");
}

IN_BOTH_MODES(a_restart_does_not_forget_which_holders_met_a_private_constraint, STACK)
{
	add_phones(rig, 1, 1, 1)->picky = true;

	struct job *batch = occupy(rig, "'demand': 1, " BATCH);

	change_job(rig, batch, "'demand': 2, " HAS_DATA);
	add_phones(rig, 1, 1, 1);
	occupy_with(rig, batch);
	restart(rig);
	assert_takes(rig, 1, "'demand': 2, " HAS_DATA);
}

IN_BOTH_MODES(nor_does_it_vouch_for_a_device_that_had_lost_its_seat, STACK)
{
	add_phones(rig, 1, 1, 1)->picky = true;

	struct job *batch = occupy(rig, "'demand': 1, " BATCH);
	struct job *first = open_job(rig, "'demand': 1, 'priority': 1");

	soon(rig);
	assert_int_equal(taken(rig), 1);
	core_finish_job(rig->core, first);
	change_job(rig, batch, HAS_DATA);
	restart(rig);

	struct job *urgent = open_job(rig, "'demand': 1, 'priority': 1, " HAS_DATA);

	pass(rig, A_WHILE);
	assert_int_equal(urgent->open->bindings.length, 0);
}

IN_BOTH_MODES(a_holder_is_not_taken_to_have_a_runtime_that_its_job_named_later, STACK)
{
	add_phones(rig, 2, 1, 1);

	struct job *first = occupy(rig, "'demand': 1, " BATCH);

	occupy(rig, "'demand': 1, " BATCH);
	change_job(rig, first, "'runtime': 'wasm'");
	restart(rig);
	change_job(rig, core_find_job(rig->core, "job2"), "'runtime': 'wasm'");
	assert_takes(rig, 0, "'demand': 2, 'runtime': 'wasm'");
}

IN_BOTH_MODES(an_attribute_that_is_newer_than_a_lease_is_not_taken_for_missing, STACK)
{
	struct attribute_list *attributes = &rig->settings.attributes;

	add_phones(rig, 1, 1, 1)->values[attributes->count] = 5;
	occupy(rig, "'demand': 1, " BATCH);
	attribute_list_add(attributes, "heat", NULL);
	assert_true(try_reload(rig, STACK));
	assert_takes(rig, 0, "'demand': 1, 'public_constraint': '-@heat:[3 +inf]'");
	assert_takes(rig, 1, "'demand': 1, 'public_constraint': '-@heat:[3 +inf] | @ram:[1 1]'");
}

static void a_seat_that_waits_for_its_holder_is_offered_to_no_other(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, STACK);

	add_phones(rig, 1, 1, 1);

	struct job *batch = occupy(rig, "'demand': 1, " BATCH);

	open_job(rig, "'demand': 1, 'priority': 1");
	soon(rig);
	assert_int_equal(taken(rig), 1);

	struct phone *passer_by = add_phones(rig, 1, 1, 1);

	passer_by->stay_ms = 0;
	assert_int_equal(check_in(rig, passer_by), batch->record.id);
}

IN_BOTH_MODES(a_device_that_does_not_come_is_not_taken_again, STACK)
{
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *batch = occupy(rig, "'demand': 1, " BATCH);

	open_job(rig, "'demand': 1, 'priority': 1, 'public_constraint': '@ram:[1 +inf]'");
	soon(rig);
	/* It checks in with too little for the taker, and accepts with enough. */
	phone->values[RAM] = 0;
	ping(rig, phone);
	while (check_in(rig, phone) == 0)
		tick(rig);
	phone->values[RAM] = 1;
	accept_offer(rig, phone);
	pass(rig, A_WHILE);
	assert_int_equal(batch->open->running, 1);
	assert_int_equal(taken(rig), 1);
}

IN_BOTH_MODES(a_device_that_refuses_is_left_alone, STACK)
{
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *batch = occupy(rig, "'demand': 1, " HAS_DATA ", " BATCH);
	struct job *urgent = open_job(rig, "'demand': 1, 'priority': 1, " HAS_DATA);

	soon(rig);
	phone->picky = true;
	gather(rig);
	core_end_round(rig->core, urgent->open);
	change_job(rig, batch, "'private_constraint': '@data:[100 +inf] @battery:[50 +inf]'");
	phone->picky = false;
	occupy_with(rig, batch);
	open_round(rig, urgent);
	pass(rig, A_WHILE);
	assert_int_equal(taken(rig), 1);
}

IN_BOTH_MODES(a_gang_goes_whole_and_its_other_devices_serve_the_next_taker, STACK)
{
	add_phones(rig, 6, 1, 1);

	struct job *batch = occupy(rig, "'demand': 6, 'gang_size': 3, " BATCH);
	struct job *first = open_job(rig, "'demand': 1, 'priority': 1");

	pass(rig, A_WHILE);
	assert_int_equal(batch->open->running, 3);
	assert_int_equal(batch->open->gaps, 0);

	struct job *second = open_job(rig, "'demand': 2, 'priority': 1");

	pass(rig, A_WHILE);
	gather(rig);
	assert_int_equal(working_for(rig, first), 1);
	assert_int_equal(working_for(rig, second), 2);
	assert_int_equal(working_for(rig, batch), 3);
}

IN_BOTH_MODES(a_gang_loses_the_members_that_have_reported_too, STACK)
{
	add_phones(rig, 2, 1, 1);

	struct job *batch = occupy(rig, "'demand': 2, 'gang_size': 2, " BATCH);
	struct phone *done = phone_at(rig, 0);

	done->stay_ms = 0;
	report(rig, done);
	open_job(rig, "'demand': 1, 'priority': 1");
	pass(rig, A_WHILE);
	assert_seat(batch->open, done->seat.seat, "'state': 'free', 'reason': 'gang_released'");
	assert_seat(batch->open, !done->seat.seat, "'state': 'free', 'reason': 'preempted'");
}

IN_BOTH_MODES(a_taker_takes_whole_gangs_or_nothing, STACK)
{
	add_phones(rig, 7, 1, 1);
	occupy(rig, "'demand': 7, " BATCH);
	assert_takes(rig, 0, "'demand': 8, 'gang_size': 8");
	assert_takes(rig, 4, "'demand': 8, 'gang_size': 4");

	/* A free device makes up the number. */
	add_phones(rig, 1, 1, 1);

	struct job *urgent = open_job(rig, "'demand': 8, 'gang_size': 8, 'priority': 1");

	gather(rig);
	pass(rig, 2 * SECOND);
	gather(rig);
	assert_int_equal(working_for(rig, urgent), 8);
}

IN_BOTH_MODES(a_takers_gang_waits_for_its_slowest_holder, STACK)
{
	add_phones(rig, 2, 1, 1);
	occupy(rig, "'demand': 2, " BATCH);

	struct job *urgent = open_job(rig, "'demand': 2, 'gang_size': 2, 'priority': 1");

	soon(rig);
	visit(rig, phone_at(rig, 0));
	assert_int_equal(phone_at(rig, 0)->state, HOLDING);
	pass(rig, rig->settings.hold_timeout + A_WHILE);
	visit(rig, phone_at(rig, 1));
	assert_int_equal(urgent->open->running, 2);
}

static void live_on(struct rig *rig, int seconds)
{
	for (int second = 0; second < seconds; second++) {
		pass(rig, SECOND);
		gather(rig);
	}
}

IN_BOTH_MODES(fair_shares_are_reached_with_the_fewest_moves, "['drf']")
{
	add_phones(rig, 20, 1, 1);

	struct job *jobs[] = {occupy(rig, "'demand': 20, 'tenant': 'a', " BATCH),
	                      open_job(rig, "'demand': 20, 'tenant': 'b', " BATCH), NULL};

	live_on(rig, 10);
	assert_int_equal(working_for(rig, jobs[1]), 10);
	assert_int_equal(taken(rig), 10);
	jobs[2] = open_job(rig, "'demand': 20, 'tenant': 'c', " BATCH);
	live_on(rig, 10);
	assert_int_equal(working_for(rig, jobs[0]), 7);
	assert_int_equal(working_for(rig, jobs[1]), 7);
	assert_int_equal(working_for(rig, jobs[2]), 6);
	assert_int_equal(taken(rig), 16);
}

IN_BOTH_MODES(a_seat_is_taken_only_if_the_policies_would_admit_the_taker, "['priority', 'drf']")
{
	add_phones(rig, 4, 1, 2);
	occupy(rig, "'demand': 4, 'resources': {'ram': 2}, " BATCH);
	assert_takes(rig, 0, "'demand': 1, 'resources': {'ram': 9}");
	assert_takes(rig, 2, "'demand': 2, 'resources': {'ram': 2}");
}

IN_BOTH_MODES(a_device_is_not_taken_back_when_ranks_turn, "['external']")
{
	add_phones(rig, 1, 1, 1);
	occupy(rig, "'demand': 1, " BATCH);
	open_job(rig, "'demand': 1, " BATCH);
	assert_true(try_instruct(rig, "{'scores': {'job2': 1}}"));
	live_on(rig, 2);
	assert_int_equal(phone_at(rig, 0)->seat.job, 2);
	restart(rig);
	assert_true(try_instruct(rig, "{'scores': {'job1': 1}}"));
	live_on(rig, 20);
	assert_int_equal(taken(rig), 0);

	/* A third job may still have it. */
	struct job *third = open_job(rig, "'demand': 1");

	assert_true(try_instruct(rig, "{'scores': {'job1': 2, 'job3': 1}}"));
	live_on(rig, 2);
	assert_int_equal(working_for(rig, third), 1);
}

static void a_victim_whose_gang_keeps_failing_to_form_still_takes_nothing_back(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	add_phones(rig, 2, 1, 1);

	struct job *batch = occupy(rig, "'demand': 2, 'gang_size': 2, " BATCH);
	struct job *urgent = open_job(rig, "'demand': 1, 'priority': 1, " BATCH);

	soon(rig);

	/* The other device is held for the victim more often than a job keeps tombstones. */
	struct phone *spare = phone_at(rig, 0);
	struct phone *other = phone_at(rig, 1);

	gather(rig);
	if (spare->state == WORKING) {
		spare = other;
		other = phone_at(rig, 0);
	}
	for (int i = 0; i < 6; i++) {
		visit(rig, spare);
		assert_int_equal(spare->state, HOLDING);
		leave(rig, spare);
		pass(rig, SECOND);
	}
	change_job(rig, urgent, "'demand': 2, 'reuse': true");
	visit(rig, spare);
	assert_int_equal(working_for(rig, urgent), 2);
	report(rig, other);
	change_job(rig, batch, "'priority': 2");
	visit(rig, other);
	assert_int_equal(other->state, HOLDING);
	pass(rig, A_WHILE);
	assert_int_equal(urgent->open->running, 1);
}

IN_BOTH_MODES(a_group_ranks_a_job_ahead_for_its_devices_alone, "['external']")
{
	add_phones(rig, 2, 1, 8);
	add_phones(rig, 2, 1, 1);
	occupy(rig, "'demand': 4, " BATCH);

	struct job *listed = open_job(rig, "'demand': 4");

	assert_true(try_instruct(
		rig, "{'groups': [{'condition': '@ram:[8 +inf]', 'jobs': ['job2', 'job1']}]}"));
	live_on(rig, 2);
	assert_int_equal(taken(rig), 2);
	assert_int_equal(working_for(rig, listed), 2);
	assert_int_equal(phone_at(rig, 0)->seat.job, listed->record.id);
}

static void a_cluster_with_released_nodes_refuses_the_key(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);

	core_keep_old_format(rig->core, true);
	assert_null(try_submit(rig, "'demand': 1, 'preemptible': true"));
	assert_error(rig, "preemptible");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_seat_is_taken_at_once_and_its_holder_is_offered_the_urgent_job),
		cmocka_unit_test(only_a_preemptible_job_that_a_policy_ranks_behind_loses_seats),
		cmocka_unit_test(free_devices_come_first),
		rig_test(a_free_device_that_never_accepts_is_not_waited_for),
		cmocka_unit_test(no_more_are_taken_while_holders_have_yet_to_ask),
		cmocka_unit_test(after_a_restart_free_devices_have_time_to_check_in),
		cmocka_unit_test(a_device_that_comes_later_does_not_send_the_holder_back),
		cmocka_unit_test(a_holder_that_never_comes_is_replaced),
		cmocka_unit_test(the_last_ranked_job_loses_its_newest_seat),
		cmocka_unit_test(a_holder_that_has_gone_quiet_is_taken_last),
		cmocka_unit_test(only_what_the_taker_can_use_is_taken),
		cmocka_unit_test(a_runtime_is_known_also_after_a_restart),
		cmocka_unit_test(a_private_constraint_takes_only_devices_that_have_met_it),
		cmocka_unit_test(a_restart_does_not_forget_which_holders_met_a_private_constraint),
		cmocka_unit_test(nor_does_it_vouch_for_a_device_that_had_lost_its_seat),
		cmocka_unit_test(a_holder_is_not_taken_to_have_a_runtime_that_its_job_named_later),
		cmocka_unit_test(an_attribute_that_is_newer_than_a_lease_is_not_taken_for_missing),
		rig_test(a_seat_that_waits_for_its_holder_is_offered_to_no_other),
		cmocka_unit_test(a_device_that_does_not_come_is_not_taken_again),
		cmocka_unit_test(a_device_that_refuses_is_left_alone),
		cmocka_unit_test(a_gang_goes_whole_and_its_other_devices_serve_the_next_taker),
		cmocka_unit_test(a_gang_loses_the_members_that_have_reported_too),
		cmocka_unit_test(a_taker_takes_whole_gangs_or_nothing),
		cmocka_unit_test(a_takers_gang_waits_for_its_slowest_holder),
		cmocka_unit_test(fair_shares_are_reached_with_the_fewest_moves),
		cmocka_unit_test(a_seat_is_taken_only_if_the_policies_would_admit_the_taker),
		cmocka_unit_test(a_device_is_not_taken_back_when_ranks_turn),
		rig_test(a_victim_whose_gang_keeps_failing_to_form_still_takes_nothing_back),
		cmocka_unit_test(a_group_ranks_a_job_ahead_for_its_devices_alone),
		rig_test(a_cluster_with_released_nodes_refuses_the_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
