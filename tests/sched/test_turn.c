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
	struct store full = {&(struct store_operations){.commit = fail_to_commit}};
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
	const struct device_entry *entry =
		device_find(&rig->core->model, &id, hash_of_device(&rig->core->model, &id));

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(nothing_is_published_or_answered_before_its_commit),
		rig_test(the_last_seats_are_shared_among_the_sources),
		rig_test(a_commit_holds_a_bounded_number_of_events_from_all_sources),
		rig_test(no_deadline_passes_a_report_that_waits_for_a_later_commit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
