/* A drained server makes no new offer or binding, and keeps every promise that it has made. */
#include "tests/sched/core/rig.h"

#define STACK "['priority', 'gang']"

#define IN_BOTH_MODES(name)                          \
	static void name##_in(struct rig *rig);      \
	static void name(void **state G_GNUC_UNUSED) \
	{                                            \
		run_in_both_modes(name##_in, STACK); \
	}                                            \
	static void name##_in(struct rig *rig)

IN_BOTH_MODES(no_device_is_offered_or_bound_until_the_drain_ends)
{
	add_phones(rig, 6, 1, 1)->stay_ms = 0;
	gather(rig);
	shm_set_drained(rig->shm, true);

	struct job *job = open_job(rig, "'demand': 6");

	tick(rig);
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 0);
	for (size_t i = 0; i < 6; i++) {
		assert_int_equal(check_in(rig, phone_at(rig, i)), 0);
		assert_int_equal(phone_at(rig, i)->wait_reason, WAIT_WANTED);
	}
	assert_int_equal(shm_count(rig->shm, COUNT_CHECKINS), 18);
	assert_true(isnan(assert_reason(rig, job, "drained", "undrain")));
	shm_set_drained(rig->shm, false);
	gather(rig);
	assert_int_equal(working_for(rig, job), 6);
}

IN_BOTH_MODES(an_earlier_offer_is_good_and_its_holder_is_served_on)
{
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);

	struct job *job = open_job(rig, "'demand': 2, 'reuse': true");

	tick(rig);
	assert_int_equal(check_in(rig, phone), job->record.id);
	shm_set_drained(rig->shm, true);
	/* As a late copy of its check-in would. */
	assert_int_equal(check_in(rig, phone), 0);
	settle(rig);
	assert_int_equal(rig->core->model.bindings, is_offline(&rig->core->model));
	assert_int_equal(accept_offer(rig, phone), WIRE_ASSIGN);
	assert_int_equal(ping(rig, phone), WIRE_ASSIGN);
	/* A holder that has lost its state finds its seat again. */
	assert_int_equal(check_in(rig, phone), job->record.id);
	assert_int_equal(accept_offer(rig, phone), WIRE_ASSIGN);
	assert_int_equal(report(rig, phone), WIRE_OK);
	assert_int_equal(job->open->counted, 1);
	assert_int_equal(rig->core->fleet.presence.idle->len, 0);
}

IN_BOTH_MODES(no_seat_is_preempted_for_an_offer_that_cannot_be_made)
{
	add_phones(rig, 1, 1, 1);
	open_job(rig, "'demand': 1, 'preemptible': true, 'exec_timeout': '2h'");
	seat_phone(rig, 0);
	shm_set_drained(rig->shm, true);
	open_job(rig, "'demand': 1, 'priority': 1");
	pass(rig, 20 * SECOND);
	assert_int_equal(rig->core->model.totals.preempted, 0);
	shm_set_drained(rig->shm, false);
	pass(rig, 2 * SECOND);
	assert_int_equal(rig->core->model.totals.preempted, 1);
}

static void a_binding_that_was_never_offered_is_given_back(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, STACK);
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	open_job(rig, "'demand': 1");
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 1);
	shm_set_drained(rig->shm, true);
	assert_int_equal(check_in(rig, phone), 0);
	settle(rig);
	assert_int_equal(rig->core->model.bindings, 0);
	assert_int_equal(waiting_room_count(rig->core->fleet.presence.room, rig->now), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_device_is_offered_or_bound_until_the_drain_ends),
		cmocka_unit_test(an_earlier_offer_is_good_and_its_holder_is_served_on),
		cmocka_unit_test(no_seat_is_preempted_for_an_offer_that_cannot_be_made),
		rig_test(a_binding_that_was_never_offered_is_given_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
