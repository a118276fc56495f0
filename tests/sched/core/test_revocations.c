#include "tests/sched/core/rig.h"

static struct device_id id_of(const struct phone *phone)
{
	struct device_id id = {{0}};

	memcpy(id.bytes, &phone->number, sizeof(phone->number));
	return id;
}

static void set_revoked(struct rig *rig, const struct phone *phone, bool revoked)
{
	struct device_id id = id_of(phone);

	if (revoked)
		assert_true(core_revoke(rig->core, &id, NULL));
	else
		core_reinstate(rig->core, &id);
}

static void an_accept_that_was_on_its_way_takes_no_seat(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	open_job(rig, "'demand': 1");
	assert_int_not_equal(check_in(rig, phone), 0);
	send_accept(rig, phone);
	set_revoked(rig, phone, true);
	settle(rig);
	assert_int_equal(phone->reply, WIRE_GONE);
	assert_int_equal(rig->core->model.leases, 0);
}

static void a_binding_is_dropped_and_not_made_again(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	open_job(rig, "'demand': 1");
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 1);
	set_revoked(rig, phone, true);
	pass(rig, SECOND);
	assert_int_equal(rig->core->model.bindings, 0);
}

static void the_last_of_several_changes_in_one_commit_stands(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add_phones(rig, 2, 1, 1);
	for (int i = 0; i < 3; i++) {
		set_revoked(rig, phone_at(rig, 0), i % 2 == 0);
		set_revoked(rig, phone_at(rig, 1), i < 2);
	}
	settle(rig);
	restart(rig);
	assert_int_equal(leave(rig, phone_at(rig, 0)), WIRE_REFUSED);
	assert_int_equal(leave(rig, phone_at(rig, 1)), WIRE_OK);
}

static void a_revocation_outlasts_the_tombstone(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *job = open_job(rig, "'demand': 1");

	gather(rig);
	set_revoked(rig, phone, true);
	core_finish_job(rig->core, job);
	settle(rig);
	assert_int_equal(rig->core->model.tombstones, 1);
	pass(rig, 10 * rig->settings.offer_ttl);
	assert_int_equal(rig->core->model.tombstones, 0);
	assert_int_equal(ping(rig, phone), WIRE_REFUSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(an_accept_that_was_on_its_way_takes_no_seat),
		rig_test(a_binding_is_dropped_and_not_made_again),
		rig_test(the_last_of_several_changes_in_one_commit_stands),
		rig_test(a_revocation_outlasts_the_tombstone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
