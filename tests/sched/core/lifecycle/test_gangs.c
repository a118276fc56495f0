/* Gangs. Each test runs in both modes, but for those that count cycles and bindings. */
#include "tests/sched/core/rig.h"

static enum mode mode;

static struct rig *with_phones(void **state, size_t count)
{
	struct rig *rig = start(state, mode, "['priority', 'gang']");

	add_phones(rig, count, 1, 1);
	return rig;
}

static void gather_for(struct rig *rig, int64_t ms)
{
	for (int64_t until = rig->now + ms; rig->now < until; pass(rig, SECOND / 2))
		gather(rig);
}

static void gangs_of_one_are_bound_in_one_cycle_and_once(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['gang']");

	for (int i = 0; i < 10; i++)
		check_in(rig, add_phones(rig, 1, 1, 1));
	open_job(rig, "'demand': 3");
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 3);
	assert_int_equal(rig->core->model.totals.cycles, 1);
	open_job(rig, "'demand': 1");
	pass(rig, 5 * SECOND);
	assert_int_equal(rig->core->model.bindings, 4);
	assert_int_equal(rig->core->model.totals.cycles, 2);
}

static void tasks_are_rounded_up_to_whole_gangs(void **state)
{
	struct rig *rig = with_phones(state, 20);
	struct job *one = open_job(rig, "'demand': 1, 'gang_size': 2");
	struct job *five = open_job(rig, "'demand': 5, 'gang_size': 2");

	gather_for(rig, 2 * SECOND);
	assert_int_equal(working_for(rig, one), 2);
	assert_int_equal(working_for(rig, five), 6);
	assert_int_equal(rig->core->model.leases + rig->core->model.bindings, 8);
}

static void members_hold_until_all_have_accepted(void **state)
{
	struct rig *rig = with_phones(state, 2);
	struct job *job = open_job(rig, "'demand': 3, 'gang_size': 3");
	unsigned ranks = 0;

	gather(rig);
	assert_int_equal(phone_at(rig, 0)->state, HOLDING);
	assert_int_equal(report(rig, phone_at(rig, 1)), WIRE_HOLD);
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, job), 3);
	for (size_t i = 0; i < 3; i++)
		ranks |= 1U << phone_at(rig, i)->seat.rank;
	assert_int_equal(ranks, 7);
}

static void a_node_that_is_behind_has_a_member_ask_again_in_time(void **state)
{
	struct rig *rig = *state;

	rig->settings.pacing.wanted = 5 * SECOND;
	with_phones(state, 1);
	open_job(rig, "'demand': 2, 'gang_size': 2, 'heartbeat_timeout': 1.2");
	gather(rig);
	rig->shm->unseen_serial = 0;
	assert_int_equal(ping(rig, phone_at(rig, 0)), WIRE_WAIT);
	assert_in_range(phone_at(rig, 0)->delay_ms, 1, 1200 / 3);
}

/* The lease may have ended, and the device would run its task again. */
static void a_node_that_is_behind_repeats_no_seat_for_an_old_ticket(void **state)
{
	struct rig *rig = with_phones(state, 1);

	open_job(rig, "'demand': 1");
	gather(rig);
	pass(rig, rig->settings.offer_ttl + SECOND);
	assert_int_equal(accept_offer(rig, phone_at(rig, 0)), WIRE_ASSIGN);
	rig->shm->unseen_serial = 0;
	assert_int_equal(accept_offer(rig, phone_at(rig, 0)), WIRE_WAIT);
}

static void a_round_that_grows_starts_another_gang(void **state)
{
	struct rig *rig = with_phones(state, 9);
	struct job *job = open_job(rig, "'demand': 2, 'gang_size': 2");

	gather(rig);
	assert_int_equal(working_for(rig, job), 2);
	assert_true(core_resize_round(rig->core, job->open, 4, NULL));
	gather(rig);
	assert_int_equal(working_for(rig, job), 4);
}

static void a_round_that_shrinks_frees_its_partial_gang(void **state)
{
	struct rig *rig = with_phones(state, 3);
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 2");

	gather(rig);
	assert_true(core_resize_round(rig->core, job->open, 2, NULL));
	gather(rig);
	assert_int_equal(working_for(rig, job), 2);
	assert_int_equal(rig->core->model.leases + rig->core->model.bindings, 2);
}

static void a_report_recruits_nobody(void **state)
{
	struct rig *rig = with_phones(state, 9);
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 2");

	gather(rig);
	report(rig, worker_of(rig, job));
	gather_for(rig, 2 * SECOND);
	assert_int_equal(rig->core->model.leases + rig->core->model.bindings, 3);
}

static void a_gang_counts_when_all_have_reported(void **state)
{
	struct rig *rig = with_phones(state, 2);
	struct job *job = open_job(rig, "'demand': 1, 'gang_size': 2");

	gather(rig);
	report(rig, worker_of(rig, job));
	assert_non_null(job->open);
	report(rig, worker_of(rig, job));
	assert_null(job->open);
}

static void a_partial_gang_is_freed_when_its_hold_times_out(void **state)
{
	struct rig *rig = with_phones(state, 10);
	struct job *job = open_job(rig, "'demand': 12, 'gang_size': 4");
	struct job *behind = open_job(rig, "'demand': 5");

	gather_for(rig, rig->settings.hold_timeout - 2 * SECOND);
	assert_int_equal(working_for(rig, job), 8);
	assert_int_equal(working_for(rig, behind), 0);
	gather_for(rig, 4 * SECOND);
	assert_int_equal(working_for(rig, job), 8);
	assert_int_equal(working_for(rig, behind), 2);
}

static void of_two_large_gangs_one_runs(void **state)
{
	struct rig *rig = with_phones(state, 100);
	struct job *first = open_job(rig, "'demand': 100, 'gang_size': 100");
	struct job *second = open_job(rig, "'demand': 100, 'gang_size': 100");

	gather(rig);
	assert_int_equal(working_for(rig, first), 100);
	assert_int_equal(round_in_use(second->open), 0);
}

static void a_gang_that_cannot_form_rests_and_then_holds_twice_as_long(void **state)
{
	struct rig *rig = with_phones(state, 9);
	struct job *job = open_job(rig, "'demand': 10, 'gang_size': 10");
	struct job *small = open_job(rig, "'demand': 2");
	int64_t hold = rig->settings.hold_timeout;

	gather_for(rig, hold + 2 * SECOND);
	assert_int_equal(round_in_use(job->open), 0);
	assert_int_equal(working_for(rig, small), 2);
	gather_for(rig, hold - 4 * SECOND);
	assert_int_equal(round_in_use(job->open), 0);
	gather_for(rig, 2 * hold);
	assert_int_equal(job->open->held, 7);
	gather_for(rig, 5 * SECOND);
	assert_int_equal(round_in_use(job->open), 0);
}

static void a_partial_gang_yields_to_a_job_ranked_ahead(void **state)
{
	struct rig *rig = with_phones(state, 3);
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 4");
	struct job *unrelated =
		open_job(rig, "'demand': 1, 'priority': 9, 'public_constraint': '@ram:[8 +inf]'");

	gather_for(rig, 2 * SECOND);
	assert_int_equal(rig->core->model.totals.assigned + rig->core->model.tombstones, 0);
	assert_int_equal(round_in_use(unrelated->open), 0);

	struct job *ahead = open_job(rig, "'demand': 2, 'gang_size': 2, 'priority': 1");

	gather_for(rig, 2 * SECOND);
	assert_int_equal(working_for(rig, ahead), 2);
	assert_int_equal(job->open->held, 1);
}

/* Each small job keeps its device for 100 s, which is longer than the first hold. */
static void a_large_gang_is_not_starved_by_small_jobs(void **state)
{
	struct rig *rig = with_phones(state, 10);
	struct job *large = NULL;
	int64_t busy_until[10] = {0};

	for (int second = 0; second < 1000 && (large == NULL || large->open->running == 0);
	     second++) {
		if (second % 5 == 0)
			open_job(rig, "'demand': 1, 'total_round': 1");
		if (second == 60)
			large = open_job(rig, "'demand': 10, 'gang_size': 10");
		gather(rig);
		for (size_t i = 0; i < 10; i++) {
			struct phone *phone = phone_at(rig, i);

			if (phone->state != WORKING)
				busy_until[i] = rig->now + 100 * SECOND;
			else if (rig->now > busy_until[i] && phone->seat.gang_size == 1)
				report(rig, phone);
		}
		pass(rig, SECOND - rig->now % SECOND);
	}
	assert_int_equal(large->open->running, 10);
	assert_true(rig->now < 500 * SECOND);
}

static void a_lost_member_is_replaced_at_its_rank(void **state)
{
	struct rig *rig = with_phones(state, 4);
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 4");

	gather(rig);

	uint32_t rank = phone_at(rig, 2)->seat.rank;
	struct phone *spare = add_phones(rig, 1, 1, 1);

	leave(rig, phone_at(rig, 2));
	gather(rig);
	assert_int_equal(working_for(rig, job), 4);
	assert_int_equal(spare->seat.rank, rank);
	assert_int_equal(spare->seat.attempt, 2);
}

static void a_gang_that_finds_no_replacement_is_released(void **state)
{
	struct rig *rig = with_phones(state, 4);
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 4");

	gather(rig);
	leave(rig, phone_at(rig, 2));
	pass(rig, rig->settings.hold_timeout);
	assert_int_equal(ping(rig, phone_at(rig, 0)), WIRE_GONE);
	assert_int_equal(phone_at(rig, 0)->reason, GONE_GANG_RELEASED);
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, job), 4);
}

static void concurrency_admits_whole_gangs(void **state)
{
	struct rig *rig = with_phones(state, 20);

	open_job(rig, "'demand': 12, 'gang_size': 4, 'concurrency': 10");
	gather_for(rig, 2 * SECOND);
	assert_int_equal(rig->core->model.leases + rig->core->model.bindings, 8);
}

static void a_hold_survives_a_restart(void **state)
{
	struct rig *rig = with_phones(state, 2);

	open_job(rig, "'demand': 3, 'gang_size': 3");
	gather(rig);
	restart(rig);
	assert_int_equal(ping(rig, phone_at(rig, 0)), WIRE_HOLD);
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, core_find_job(rig->core, "job1")), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(gangs_of_one_are_bound_in_one_cycle_and_once),
		rig_test(tasks_are_rounded_up_to_whole_gangs),
		rig_test(members_hold_until_all_have_accepted),
		rig_test(a_node_that_is_behind_has_a_member_ask_again_in_time),
		rig_test(a_node_that_is_behind_repeats_no_seat_for_an_old_ticket),
		rig_test(a_round_that_grows_starts_another_gang),
		rig_test(a_round_that_shrinks_frees_its_partial_gang),
		rig_test(a_report_recruits_nobody),
		rig_test(a_gang_counts_when_all_have_reported),
		rig_test(a_partial_gang_is_freed_when_its_hold_times_out),
		rig_test(of_two_large_gangs_one_runs),
		rig_test(a_gang_that_cannot_form_rests_and_then_holds_twice_as_long),
		rig_test(a_partial_gang_yields_to_a_job_ranked_ahead),
		rig_test(a_large_gang_is_not_starved_by_small_jobs),
		rig_test(a_lost_member_is_replaced_at_its_rank),
		rig_test(a_gang_that_finds_no_replacement_is_released),
		rig_test(concurrency_admits_whole_gangs),
		rig_test(a_hold_survives_a_restart),
	};
	int failed = 0;

	for (mode = MODE_ONLINE; mode <= MODE_OFFLINE; mode++)
		failed += cmocka_run_group_tests(tests, NULL, NULL);
	return failed;
}
