/* Seats and leases, under requests that are lost, repeated and late. */
#include "tests/sched/core/rig.h"

static struct phone *seated_phone(struct rig *rig)
{
	struct phone *phone = add_phones(rig, 1, 1, 1);

	visit(rig, phone);
	assert_int_equal(phone->state, WORKING);
	return phone;
}

static void a_device_is_offered_the_job_that_it_fits(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *a = open_job(rig, "'demand': 1, 'public_constraint': '@ram:[8 +inf]'");
	struct job *b = open_job(rig, "'demand': 1");

	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 4)), b->record.id);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 8)), a->record.id);
}

static void the_last_of_ten_thousand_jobs_is_found(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	for (int i = 1; i <= 10000; i++)
		assert_non_null(try_submit(
			rig, "'demand': 1, 'auto': true, 'public_constraint': '@ram:[%d +inf]'",
			10001 - i));
	tick(rig);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 1)), 10000);
}

static void over_selection_is_exact(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 100, 'over_selection': 1.1");

	add_phones(rig, 120, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, job), 110);
}

static void the_last_seat_goes_to_one_of_several_workers(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");
	int gone = 0;

	add_phones(rig, RIG_WORKERS, 1, 1);
	for (int i = 0; i < RIG_WORKERS; i++) {
		phone_at(rig, i)->worker = i;
		assert_int_equal(check_in(rig, phone_at(rig, i)), job->record.id);
		send_accept(rig, phone_at(rig, i));
	}
	settle(rig);
	for (int i = 0; i < RIG_WORKERS; i++)
		gone += phone_at(rig, i)->reply == WIRE_GONE &&
		        phone_at(rig, i)->reason == GONE_FULL;
	assert_int_equal(working_for(rig, job), 1);
	assert_int_equal(gone, RIG_WORKERS - 1);
}

static void a_repeated_accept_gets_the_same_lease(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 5, 'reuse': true");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);

	struct phone twin = *phone;

	twin.worker = 1;
	send_accept(rig, phone);
	assert_int_equal(accept_offer(rig, &twin), WIRE_ASSIGN);
	assert_memory_equal(&twin.lease, &phone->lease, sizeof(twin.lease));
	twin.worker = 2;
	assert_int_equal(accept_offer(rig, &twin), WIRE_ASSIGN);
	assert_memory_equal(&twin.lease, &phone->lease, sizeof(twin.lease));
	assert_int_equal(job->open->running, 1);
}

static void an_unheard_assign_expires_and_is_filled_once(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'exec_timeout': 5");
	struct phone *deaf = seated_phone(rig);

	pass(rig, 5 * SECOND - 1);
	assert_int_equal(job->open->running, 1);
	pass(rig, 1);
	add_phones(rig, 3, 1, 1);
	gather(rig);
	assert_int_equal(deaf->reason, GONE_EXPIRED);
	assert_int_equal(working_for(rig, job), 1);
	assert_int_equal(worker_of(rig, job)->seat.seat, 0);
	assert_int_equal(worker_of(rig, job)->seat.attempt, 2);
}

static void a_repeated_report_or_opening_counts_once(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2");
	struct phone *phone = seated_phone(rig);
	bool created;

	send_about_lease(rig, phone, WIRE_REPORT, false);
	assert_int_equal(report(rig, phone), WIRE_OK);
	assert_int_equal(report(rig, phone), WIRE_OK);
	assert_ptr_equal(core_open_round(rig->core, job, 1, 0, NULL, &created, NULL), job->open);
	assert_false(created);
	assert_int_equal(job->open->reported, 1);
	assert_int_equal(job->record.rounds_opened, 1);
}

static void a_report_for_an_earlier_round_does_not_count(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'over_selection': 2, 'auto': true");
	struct phone *late = seated_phone(rig);
	struct phone *quick = seated_phone(rig);

	assert_int_equal(report(rig, quick), WIRE_OK);
	assert_int_equal(job->open->record.number, 2);
	assert_int_equal(report(rig, quick), WIRE_OK);
	assert_int_equal(report(rig, late), WIRE_GONE);
	assert_int_equal(job->open->record.number, 2);
	assert_int_equal(job->open->reported, 0);
	visit(rig, late);
	assert_int_equal(late->state, WORKING);
	assert_int_equal(late->seat.round, 2);
}

static void a_lease_stays_dead_after_leave(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2, 'reuse': true");
	struct phone *phone = seated_phone(rig);
	struct phone past = *phone;

	assert_int_equal(leave(rig, phone), WIRE_OK);
	assert_int_equal(ping(rig, &past), WIRE_GONE);
	assert_int_equal(accept_offer(rig, &past), WIRE_GONE);
	assert_int_equal(job->open->running, 0);

	pass(rig, FIRST_REST_MS);
	visit(rig, phone);
	assert_int_equal(leave(rig, &past), WIRE_OK);
	assert_int_equal(ping(rig, phone), WIRE_ASSIGN);
	assert_int_equal(job->open->running, 1);
}

static void a_holder_that_moves_gets_its_lease_back(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");
	struct phone *phone = seated_phone(rig);
	struct phone reborn = {.number = phone->number, .host = 9, .worker = 1};

	visit(rig, &reborn);
	assert_int_equal(reborn.state, WORKING);
	assert_memory_equal(&reborn.lease, &phone->lease, sizeof(reborn.lease));
	assert_int_equal(job->open->running, 1);
}

static void a_device_that_has_served_is_offered_the_next_job(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	open_job(rig, "'demand': 2");

	struct job *next = open_job(rig, "'demand': 2");
	struct phone *phone = seated_phone(rig);

	report(rig, phone);
	assert_int_equal(check_in(rig, phone), next->record.id);
}

static void two_tickets_give_one_lease(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['priority']");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	open_job(rig, "'demand': 1");
	check_in(rig, phone);

	struct phone twin = *phone;

	open_job(rig, "'demand': 1, 'priority': 1");
	assert_int_not_equal(check_in(rig, &twin), phone->offer.job);
	send_accept(rig, phone);
	assert_int_equal(accept_offer(rig, &twin), WIRE_GONE);
	assert_int_equal(twin.reason, GONE_OTHER_LEASE);
	assert_int_equal(rig->core->model.leases, 1);
}

static void jobs_fill_behind_private_constraints(struct rig *rig)
{
	for (int i = 0; i < 30; i++)
		open_job(rig,
		         "'demand': 5, 'private_constraint': '@photos:[%d +inf] @videos:[1 9]'", i);

	struct job *job = open_job(rig, "'demand': 5");

	for (int i = 0; i < 5; i++)
		add_phones(rig, 1, 1, 1)->picky = true;
	for (int i = 0; i < 32; i++)
		gather(rig);
	assert_int_equal(working_for(rig, job), 5);
}

static void jobs_fill_behind_private_constraints_online(void **state)
{
	jobs_fill_behind_private_constraints(start(state, MODE_ONLINE, "['fifo']"));
}

static void jobs_fill_behind_private_constraints_offline(void **state)
{
	jobs_fill_behind_private_constraints(start(state, MODE_OFFLINE, "['fifo']"));
}

/* 100 devices check in every 10 ms, and each accepts `delay` later. */
static void flood(struct rig *rig, int64_t delay, int steps)
{
	size_t lag = delay / 10 * 100;
	size_t first = rig->phones->len;

	for (int step = 0; step < steps; step++) {
		for (int i = 0; i < 100; i++) {
			struct phone *phone = add_phones(rig, 1, 1, 1);

			check_in(rig, phone);
			if (phone->number >= first + lag &&
			    phone_at(rig, phone->number - lag)->offer.job != 0)
				send_accept(rig, phone_at(rig, phone->number - lag));
		}
		pass(rig, 10);
	}
}

static void a_flood_draws_few_accepts(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 100");

	flood(rig, SECOND, 400);
	assert_int_equal(job->open->running, 100);
	assert_in_range(shm_count(rig->shm, COUNT_ACCEPTS), 100, 300);
}

static void lost_offers_do_not_stall_a_round(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 100");

	while (check_in(rig, add_phones(rig, 1, 1, 1)) != 0)
		continue;
	flood(rig, 10, rig->settings.offer_ttl / 2 / 10);
	assert_int_equal(job->open->running, 100);
}

static void a_silent_holder_loses_its_seat_and_one_that_pings_does_not(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	open_job(rig, "'demand': 2, 'heartbeat_timeout': 3");

	struct phone *silent = seated_phone(rig);
	struct phone *lively = seated_phone(rig);

	for (int i = 0; i < 5; i++) {
		pass(rig, 2 * SECOND);
		assert_int_equal(ping(rig, lively), WIRE_ASSIGN);
	}
	assert_int_equal(ping(rig, silent), WIRE_GONE);
	assert_int_equal(silent->reason, GONE_SILENT);
}

static void a_device_rests_for_the_cooldown(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'auto': true, 'cooldown': 120");
	struct phone *phone = seated_phone(rig);

	report(rig, phone);
	pass(rig, 119 * SECOND);
	assert_int_equal(check_in(rig, phone), 0);
	pass(rig, SECOND);
	assert_int_equal(check_in(rig, phone), job->record.id);
}

static void a_reused_device_works_through_a_round(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 20, 'reuse': true, 'total_round': 1");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	for (int i = 0; i < 20; i++) {
		visit(rig, phone);
		assert_int_equal(phone->seat.seat, i);
		assert_int_equal(report(rig, phone), WIRE_OK);
	}
	assert_int_not_equal(job->record.finished, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_device_is_offered_the_job_that_it_fits),
		rig_test(the_last_of_ten_thousand_jobs_is_found),
		rig_test(over_selection_is_exact),
		rig_test(the_last_seat_goes_to_one_of_several_workers),
		rig_test(a_repeated_accept_gets_the_same_lease),
		rig_test(an_unheard_assign_expires_and_is_filled_once),
		rig_test(a_repeated_report_or_opening_counts_once),
		rig_test(a_report_for_an_earlier_round_does_not_count),
		rig_test(a_lease_stays_dead_after_leave),
		rig_test(a_holder_that_moves_gets_its_lease_back),
		rig_test(a_device_that_has_served_is_offered_the_next_job),
		rig_test(two_tickets_give_one_lease),
		rig_test(jobs_fill_behind_private_constraints_online),
		rig_test(jobs_fill_behind_private_constraints_offline),
		rig_test(a_flood_draws_few_accepts),
		rig_test(lost_offers_do_not_stall_a_round),
		rig_test(a_silent_holder_loses_its_seat_and_one_that_pings_does_not),
		rig_test(a_device_rests_for_the_cooldown),
		rig_test(a_reused_device_works_through_a_round),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
