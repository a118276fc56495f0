/* `auth.encrypt: required` in a cluster that may still have nodes of release 0.1.0. */
#include "tests/sched/core/rig.h"

static bool is_required(const struct rig *rig)
{
	return plan_current(rig->shm)->rules.requires_encryption;
}

static void a_reload_is_refused_until_every_node_is_new(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	core_keep_old_format(rig->core, true);
	rig->settings.encryption = ENCRYPTION_REQUIRED;
	assert_false(try_reload(rig, "[]"));
	assert_non_null(strstr(rig->error->message, "auth: encrypt: required needs every node"));
	core_keep_old_format(rig->core, false);
	pass(rig, 1000);
	assert_false(is_required(rig));
	assert_true(try_reload(rig, "[]"));
	pass(rig, 1000);
	assert_true(is_required(rig));
}

static void a_leader_that_starts_with_it_waits_for_the_upgrade(void **state)
{
	((struct rig *)*state)->settings.encryption = ENCRYPTION_REQUIRED;

	struct rig *rig = start(state, MODE_ONLINE, "[]");

	core_keep_old_format(rig->core, true);
	assert_true(try_reload(rig, "[]"));
	pass(rig, 1000);
	assert_false(is_required(rig));
	core_keep_old_format(rig->core, false);
	pass(rig, 1000);
	assert_true(is_required(rig));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_reload_is_refused_until_every_node_is_new),
		rig_test(a_leader_that_starts_with_it_waits_for_the_upgrade),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
