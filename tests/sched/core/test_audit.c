/* How the core keeps the audit trail: for how long, in how much memory, and at whose expense. */
#include "sched/view/audit.h"
#include "tests/sched/core/rig.h"

#define HOUR (3600 * SECOND)

static struct audit_record record_of(const char *tenant, enum audit_actor actor, bool is_routine)
{
	return (struct audit_record){.actor = actor,
	                             .is_routine = is_routine,
	                             .action = {"some.action", 11},
	                             .tenant = {tenant, strlen(tenant)},
	                             .details = {"{}", 2}};
}

static void add(struct rig *rig, int count, const char *tenant, enum audit_actor actor,
                bool is_routine)
{
	struct audit_record record = record_of(tenant, actor, is_routine);

	for (int i = 0; i < count; i++)
		core_audit(rig->core, &record, NULL);
	settle(rig);
}

static bool has(const struct rig *rig, uint64_t id)
{
	return g_tree_lookup(rig->core->model.audit.entries, &id) != NULL;
}

/* The same in memory and in the store. */
static size_t count_kept(struct rig *rig)
{
	size_t count = g_tree_nnodes(rig->core->model.audit.entries);

	assert_int_equal(count_stored(rig, RECORD_AUDIT), count);
	return count;
}

static void wait_for(struct rig *rig, int64_t time)
{
	rig->now += time;
	settle(rig);
}

static void entries_last_for_keep_audit_and_no_id_comes_twice(void **state)
{
	((struct rig *)*state)->settings.keep.audit = 10 * HOUR;

	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add(rig, 2, "a", AUDIT_BY_TENANT, false);
	wait_for(rig, 6 * HOUR);
	add(rig, 1, "", AUDIT_BY_SERVER, false);
	restart(rig);
	wait_for(rig, 4 * HOUR - SECOND);
	assert_int_equal(count_kept(rig), 3);
	wait_for(rig, SECOND);
	assert_true(count_kept(rig) == 1 && has(rig, 3));
	wait_for(rig, 6 * HOUR);
	assert_int_equal(count_kept(rig) + rig->core->model.audit.bytes, 0);
	restart(rig);
	add(rig, 1, "a", AUDIT_BY_TENANT, false);
	assert_true(has(rig, 4));
}

static void pruning_follows_a_reload_in_slices(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add(rig, 3 * SLICE_ITEMS, "a", AUDIT_BY_TENANT, true);
	wait_for(rig, 2 * HOUR);
	rig->settings.keep.audit = HOUR;
	assert_true(core_configure(rig->core, &rig->settings, NULL));
	for (size_t left = count_kept(rig); left > 0; left = count_kept(rig)) {
		turn_take(&rig->turn);
		assert_in_range(left - count_kept(rig), 1, SLICE_ITEMS);
	}
}

static void a_flood_pushes_out_only_its_own_kind(void **state)
{
	((struct rig *)*state)->settings.keep.audit_memory = 256 << 10;

	struct rig *rig = start(state, MODE_ONLINE, "[]");
	const struct audit_trail *trail = &rig->core->model.audit;

	add(rig, 50, "quiet", AUDIT_BY_TENANT, true);
	add(rig, 1, "loud", AUDIT_BY_ADMIN, false);
	add(rig, 1, "loud", AUDIT_BY_ADMIN, true);
	add(rig, 1, "", AUDIT_BY_SERVER, false);
	add(rig, 1, "loud", AUDIT_BY_TENANT, false);
	for (int i = 0; i < 10; i++)
		add(rig, 1000, "loud", AUDIT_BY_TENANT, true);
	assert_true(has(rig, 54) && !has(rig, 55) && has(rig, 10054));
	for (int i = 0; i < 10; i++)
		add(rig, 1000, "loud", AUDIT_BY_TENANT, false);
	for (uint64_t id = 1; id <= 53; id++)
		assert_true(has(rig, id));
	assert_in_range(trail->bytes, 64 << 10, 80 << 10);
	assert_int_equal(count_kept(rig) + trail->dropped, 20054);
}

static void many_tenants_together_stay_within_the_limit(void **state)
{
	((struct rig *)*state)->settings.keep.audit_memory = 256 << 10;

	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add(rig, 5, "quiet", AUDIT_BY_TENANT, false);
	for (int i = 0; i < 40; i++) {
		g_autofree char *tenant = g_strdup_printf("t%d", i);

		add(rig, 200, tenant, AUDIT_BY_TENANT, true);
	}
	assert_in_range(rig->core->model.audit.bytes, 255 << 10, 256 << 10);
	assert_true(has(rig, 1));
}

static struct job *stage_large_input(struct rig *rig, const char *name)
{
	struct job *job = try_submit(rig, "'name': '%s', 'demand': 1", name);
	struct audit_record record = record_of("a", AUDIT_BY_ADMIN, true);
	g_autofree char *payload = g_strnfill(200, 'x');
	json_auto_t *body = parse("{'payloads': []}");
	struct round_input *input;
	bool created;

	for (int i = 0; i < 4000; i++)
		json_array_append_new(json_object_get(body, "payloads"), json_string(payload));
	assert_true(round_input_from_json(body, &input, NULL));
	assert_null(core_open_round(rig->core, job, 1, 0, input, &created, NULL));
	core_audit(rig->core, &record, job);
	return job;
}

static void a_large_rounds_entry_is_committed_as_it_opens(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = stage_large_input(rig, "opens");

	while (job->open == NULL) {
		assert_int_equal(count_kept(rig), 0);
		turn_take(&rig->turn);
	}
	assert_int_equal(count_kept(rig), 1);

	core_finish_job(rig->core, stage_large_input(rig, "finishes-first"));
	pass(rig, SECOND);
	assert_int_equal(count_kept(rig), 1);
}

static void an_entry_that_a_node_sends_again_is_recognised(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct audit_record record = record_of("", AUDIT_BY_ADMIN, false);

	record.time = 5;
	assert_false(audit_has_lately(rig->core, &record));
	core_audit(rig->core, &record, NULL);
	add(rig, 100, "a", AUDIT_BY_TENANT, true);
	restart(rig);
	assert_true(audit_has_lately(rig->core, &record));
	record.subject = (struct blob){"b", 1};
	assert_false(audit_has_lately(rig->core, &record));
}

static void the_old_format_has_no_trail(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	core_keep_old_format(rig->core, true);
	add(rig, 1, "a", AUDIT_BY_ADMIN, false);
	assert_int_equal(count_kept(rig) + rig->core->model.server.last_audit, 0);
	assert_false(core_check_audit(rig->core, &rig->error));
	assert_error(rig, "the audit trail needs every node");
}

static void a_damaged_entry_is_refused(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct model *model = &rig->core->model;
	g_autofree char *long_name = g_strnfill(JOB_NAME_MAX + 1, 'x');
	struct audit_record good = record_of("a", AUDIT_BY_ADMIN, false);

	good.id = model->server.last_audit = 1;

	struct audit_record bad[] = {good, good, good, good};

	bad[0].id = 2;
	bad[1].clock = model->now + 1;
	bad[2].tenant = (struct blob){long_name, strlen(long_name)};
	bad[3].token = (struct blob){"\xff", 1};
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		assert_false(audit_restore(model, &bad[i]));
	assert_true(audit_restore(model, &good));
	assert_false(audit_restore(model, &good));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(entries_last_for_keep_audit_and_no_id_comes_twice),
		rig_test(pruning_follows_a_reload_in_slices),
		rig_test(a_flood_pushes_out_only_its_own_kind),
		rig_test(many_tenants_together_stay_within_the_limit),
		rig_test(a_large_rounds_entry_is_committed_as_it_opens),
		rig_test(an_entry_that_a_node_sends_again_is_recognised),
		rig_test(the_old_format_has_no_trail),
		rig_test(a_damaged_entry_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
