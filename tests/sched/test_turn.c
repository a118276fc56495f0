/* The order of a turn, which every driver of the core relies on. */
#include "tests/sched/core/rig.h"

static enum commit_outcome fail_to_commit(struct store *store G_GNUC_UNUSED,
                                          const struct change *changes G_GNUC_UNUSED,
                                          size_t count G_GNUC_UNUSED, GError **error)
{
	refuse(error, PROBLEM_FAILED, "the disk is full");
	return COMMIT_NOT_STORED;
}

static void nothing_is_published_or_answered_before_its_commit(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct store full = {.operations = &(struct store_operations){.commit = fail_to_commit}};
	struct commit_counts commits = {0};
	struct phone *phone = add_phones(rig, 1, 1, 1);
	const struct ring *answers = rig->shm->channels[phone->worker].answers;

	open_job(rig, "'demand': 1");
	assert_int_equal(check_in(rig, phone), 1);
	send_accept(rig, phone);
	rig->turn.store = &full;
	rig->turn.commits = &commits;
	assert_true(turn_decide(&rig->turn));
	assert_int_equal(rig->core->model.leases, 1);

	const struct device_id id = {{0}};
	const struct device_entry *entry = shm_find_device(rig->shm, &id);

	assert_false(turn_settle(&rig->turn, &rig->error));
	assert_error(rig, "cannot commit: the disk is full");
	assert_null(shown_live_lease(entry));
	assert_int_equal(ring_count(answers), 0);

	rig->turn.store = &rig->store;
	assert_true(turn_settle(&rig->turn, NULL));
	assert_non_null(shown_live_lease(entry));
	assert_int_equal(ring_count(answers), 1);
	assert_true(commits.failed == 1 && commits.stored == 1);
}

/* Leaves an ACCEPT of each phone in a ring: half with the first worker, half with the second. */
static void accept_offers(struct rig *rig, size_t phones)
{
	for (size_t i = 0; i < phones; i++) {
		phone_at(rig, i)->worker = i * 2 / phones;
		assert_int_equal(check_in(rig, phone_at(rig, i)), 1);
		send_accept(rig, phone_at(rig, i));
	}
}

static void the_last_seats_are_shared_among_the_sources(void **state)
{
	((struct rig *)*state)->settings.offer_budget = false;

	struct rig *rig = start(state, MODE_ONLINE, "[]");
	unsigned seated[2] = {0};

	open_job(rig, "'demand': 256");
	add_phones(rig, 600, 1, 1);
	accept_offers(rig, 600);
	settle(rig);
	for (size_t i = 0; i < 600; i++)
		seated[i / 300] += phone_at(rig, i)->state == WORKING;
	assert_int_equal(seated[0], 128);
	assert_int_equal(seated[1], 128);
}

static size_t answers_in_rings(const struct rig *rig, unsigned worker)
{
	return ring_count(rig->shm->channels[worker].answers);
}

static void a_commit_holds_a_bounded_number_of_events_from_all_sources(void **state)
{
	((struct rig *)*state)->settings.offer_budget = false;

	struct rig *rig = start(state, MODE_ONLINE, "[]");
	size_t phones = 2 * COMMIT_EVENTS_MAX + 2;

	open_job(rig, "'demand': 10000");
	add_phones(rig, phones, 1, 1);
	accept_offers(rig, phones);
	for (size_t turns = 1; turns <= 3; turns++) {
		size_t each = MIN(turns * COMMIT_EVENTS_MAX, phones) / 2;

		assert_true(turn_decide(&rig->turn));
		assert_true(turn_settle(&rig->turn, NULL));
		assert_int_equal(answers_in_rings(rig, 0), each);
		assert_int_equal(answers_in_rings(rig, 1), each);
		assert_int_equal(rig->turn.is_behind, turns < 3);
	}
}

static void no_deadline_passes_a_report_that_waits_for_a_later_commit(void **state)
{
	((struct rig *)*state)->settings.offer_budget = false;

	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 10, 'exec_timeout': 1");

	add_phones(rig, 10, 1, 1);
	accept_offers(rig, 10);
	settle(rig);
	for (size_t i = 0; i < 10; i++)
		send_about_lease(rig, phone_at(rig, i), WIRE_REPORT, false);
	rig->turn.events_max = 3;
	rig->now += 2000;
	settle(rig);
	assert_int_equal(job->record.rounds_done, 1);
}

static bool is_shown_live(const struct rig *rig, uint32_t seat, const struct round *round)
{
	const struct lease *lease = round_lease(round, seat);

	assert(lease != NULL);
	return shown_live_lease(shm_find_device(rig->shm, &lease->shared.device)) != NULL;
}

/* The first phone's seat is sealed, and the second's is decided after that. */
static struct round *overlap_two_seats(struct rig *rig)
{
	struct round *round = open_job(rig, "'demand': 10")->open;

	add_phones(rig, 2, 1, 1);
	for (unsigned i = 0; i < 2; i++) {
		phone_at(rig, i)->worker = i;
		assert_int_equal(check_in(rig, phone_at(rig, i)), 1);
	}
	send_accept(rig, phone_at(rig, 0));
	turn_decide(&rig->turn);
	assert_true(turn_seal(&rig->turn));
	send_accept(rig, phone_at(rig, 1));
	assert_true(turn_drain(&rig->turn));
	assert_int_equal(round->running, 2);
	return round;
}

static void a_commit_neither_stores_shows_nor_answers_what_overlapped_it(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct round *round = overlap_two_seats(rig);

	assert_true(turn_settle(&rig->turn, NULL));
	assert_true(is_shown_live(rig, 0, round) && answers_in_rings(rig, 0) == 1);
	assert_true(!is_shown_live(rig, 1, round) && answers_in_rings(rig, 1) == 0);
	restart(rig);
	assert_int_equal(rig->core->model.leases, 1);
}

static void a_failed_commit_loses_nothing_that_overlapped_it(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct store full = {.operations = &(struct store_operations){.commit = fail_to_commit}};
	struct round *round = overlap_two_seats(rig);

	rig->turn.store = &full;
	assert_false(turn_settle(&rig->turn, NULL));
	assert_false(is_shown_live(rig, 0, round) || is_shown_live(rig, 1, round));
	assert_int_equal(answers_in_rings(rig, 0) + answers_in_rings(rig, 1), 0);
	rig->turn.store = &rig->store;
	assert_true(turn_settle(&rig->turn, NULL));
	settle(rig);
	assert_true(phone_at(rig, 0)->state == WORKING && phone_at(rig, 1)->state == WORKING);
	restart(rig);
	assert_int_equal(rig->core->model.leases, 2);
}

/* After a long stall, its tombstones are due before its end is stored. */
static void a_round_that_closed_in_an_overlap_is_shown_open_until_its_commit(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct round *round = open_job(rig, "'demand': 1, 'over_selection': 2")->open;

	add_phones(rig, 2, 1, 1);
	gather(rig);
	turn_decide(&rig->turn);
	turn_seal(&rig->turn);
	send_about_lease(rig, phone_at(rig, 0), WIRE_REPORT, false);
	turn_drain(&rig->turn);
	assert_true(turn_settle(&rig->turn, NULL) && round_is_closed(round));
	rig->now += 100 * SECOND;
	core_set_time(rig->core, rig->now);
	turn_decide(&rig->turn);
	assert_true(is_shown_live(rig, 0, round) && is_shown_live(rig, 1, round));
	settle(rig);
	assert_int_equal(phone_at(rig, 0)->reply, WIRE_OK);
	pass(rig, 100 * SECOND);
	assert_int_equal(device_table_count(rig->shm->devices), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(nothing_is_published_or_answered_before_its_commit),
		rig_test(the_last_seats_are_shared_among_the_sources),
		rig_test(a_commit_holds_a_bounded_number_of_events_from_all_sources),
		rig_test(no_deadline_passes_a_report_that_waits_for_a_later_commit),
		rig_test(a_commit_neither_stores_shows_nor_answers_what_overlapped_it),
		rig_test(a_failed_commit_loses_nothing_that_overlapped_it),
		rig_test(a_round_that_closed_in_an_overlap_is_shown_open_until_its_commit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
