/* Versions, text and tags in the core: matching, leases, policies, reloads and restarts. */
#include "sched/spec/attributes.h"
#include "shm/typed/typed_value.h"
#include "tests/sched/core/rig.h"

/* The number is not first, so its place differs between the list and what policies see. */
enum {
	COUNTRY,
	APP,
	GIGABYTES,
	ABIS
};

static void set_list(struct rig *rig, enum attribute_type country, enum attribute_type app)
{
	struct attribute_list *list = &rig->settings.attributes;

	attribute_list_init(list);
	assert_true(attribute_list_add_typed(list, "country", country, NULL));
	assert_true(attribute_list_add_typed(list, "app", app, NULL));
	assert_true(attribute_list_add(list, "ram", NULL));
	assert_true(attribute_list_add_typed(list, "abis", ATTRIBUTE_TAGS, NULL));
}

static struct rig *start_typed(void **state, enum mode mode, const char *policies)
{
	set_list(*state, ATTRIBUTE_TEXT, ATTRIBUTE_VERSION);
	return start(state, mode, policies);
}

static struct phone *add_phone(struct rig *rig, const char *country, const char *app,
                               const char *abis)
{
	struct phone *phone = add_phones(rig, 1, 0, 0);

	assert_int_equal(text_hash("country", country, strlen(country), &phone->values[COUNTRY]),
	                 0);
	assert_int_equal(version_parse(app, &phone->values[APP]), 0);
	phone->values[GIGABYTES] = 4;
	phone->values[ABIS] = NAN;
	phone->tag_count = tags_hash("abis", abis, phone->tags, DEVICE_TAGS_MAX);
	return phone;
}

static void assert_each_gets_its_own(struct rig *rig)
{
	struct job *newer =
		open_job(rig, "'name': 'a', 'demand': 9, 'public_constraint': {'app': '8.10'}");
	struct job *listed =
		open_job(rig, "'name': 'b', 'demand': 9, 'public_constraint': "
	                      "'@app:[0 8.9] (@country:{DE | FR} | @abis:{x86} -@abis:{mips})'");

	add_phone(rig, "US", "8.10", "");
	add_phone(rig, "DE", "8.10.2", "x86");
	add_phone(rig, "fr", "8.9", "");
	add_phone(rig, "US", "8.9", "arm,x86");
	add_phone(rig, "US", "8.9", "x86,mips");
	add_phone(rig, "US", "8.9", "arm");
	gather(rig);
	gather(rig);
	assert_int_equal(working_for(rig, newer), 2);
	assert_int_equal(working_for(rig, listed), 2);
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(phone_at(rig, i)->seat.job, (i < 2 ? newer : listed)->record.id);
}

static void test_every_policy_serves_typed_jobs_in_both_modes(G_GNUC_UNUSED void **state)
{
	static const char *const stacks[] = {"['fifo']", "['irs']", "['thrift']", "['tiers']",
	                                     "['drf']"};

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(stacks); i++) {
		void *rig = NULL;

		rig_setup(&rig);
		assert_each_gets_its_own(
			start_typed(&rig, i % 2 ? MODE_OFFLINE : MODE_ONLINE, stacks[i / 2]));
		rig_teardown(&rig);
	}
}

static void test_a_group_may_be_of_tags(void **state)
{
	struct rig *rig = start_typed(state, MODE_ONLINE, "['external', 'fifo']");
	struct job *first = open_job(rig, "'name': 'a', 'demand': 9");
	struct job *second = open_job(
		rig, "'name': 'b', 'demand': 9, 'public_constraint': '@country:{DE | FR}'");

	assert_true(try_instruct(
		rig, "{'groups': [{'condition': '@abis:{x86} -@country:{FR}', 'jobs': ['b']}]}"));
	tick(rig);
	assert_int_equal(check_in(rig, add_phone(rig, "DE", "1", "x86")), second->record.id);
	assert_int_equal(check_in(rig, add_phone(rig, "FR", "1", "x86")), first->record.id);
	assert_int_equal(check_in(rig, add_phone(rig, "DE", "1", "arm")), first->record.id);
}

static void test_policies_see_only_numbers(void **state)
{
	struct rig *rig =
		start_typed(state, MODE_ONLINE, "[{'name': 'drf', 'resources': ['ram']}]");
	struct job *job = open_job(rig, "'name': 'a', 'demand': 1, 'resources': {'ram': 3}");
	struct muster_host *host = &rig->core->ranker.stack->policies[0].host;

	add_phone(rig, "DE", "1", "x86");
	add_phone(rig, "FR", "2", "arm");
	gather(rig);
	pass(rig, SECOND);
	assert_int_equal(host->attribute_count, 1);
	assert_string_equal(host->attributes[0], "ram");
	assert_true(job->info.resources[0] == 3 && job->info.usage[0] == 4 &&
	            job->info.usage[1] == 0);
	assert_true(host->fleet(host)->totals[0] == 8 && host->fleet(host)->totals[1] == 0);
	assert_true(host->sample(host)->devices[0]->attributes[0] == 4);
	assert_true(host->supply(host, "@abis:{x86}")->share == 0.5);
	assert_true(host->supply(host, "@country:{FR} @app:[1.10 2]")->share == 0.5);
	assert_null(try_submit(rig, "'name': 'b', 'demand': 1, 'resources': {'app': 1}"));
	assert_error(rig, "app has the type version, and only a number can be charged");
	assert_false(try_reload(rig, "[{'name': 'drf', 'resources': ['app']}]"));
}

static struct device_profile holder_of(const struct rig *rig, const char *name)
{
	const struct job *job = core_find_job(rig->core, name);

	return lease_device(&rig->core->model, round_lease(job->open, 0)).profile;
}

/* A device that has just reported is bound by what its lease kept of it. */
static void test_a_lease_keeps_its_tags_and_loses_a_retyped_value(void **state)
{
	struct rig *rig = start_typed(state, MODE_OFFLINE, "['fifo']");
	struct phone *phone = add_phone(rig, "DE", "3.10", "arm,x86");

	open_job(rig, "'name': 'a', 'demand': 1");
	gather(rig);
	restart(rig);
	assert_true(holder_of(rig, "a").values[COUNTRY] == phone->values[COUNTRY]);
	set_list(rig, ATTRIBUTE_NUMBER, ATTRIBUTE_VERSION);
	assert_true(try_reload(rig, "['fifo']"));
	for (int restarts = 0; restarts < 2; restarts++) {
		struct device_profile kept = holder_of(rig, "a");
		const double *usage = core_find_job(rig->core, "a")->usage;

		assert_true(kept.values[COUNTRY] == VALUE_MISSING &&
		            kept.values[APP] == phone->values[APP]);
		assert_int_equal(kept.tag_count, 2);
		assert_memory_equal(kept.tags, phone->tags, 2 * sizeof(double));
		assert_true(usage[0] == 0 && usage[1] == 4);
		settle(rig);
		restart(rig);
	}

	struct job *next =
		open_job(rig, "'name': 'b', 'demand': 1, 'public_constraint': '@abis:{x86}'");

	assert_int_equal(report(rig, phone), WIRE_OK);
	tick(rig);
	assert_int_equal(round_binding(next->open), 1);
}

static void test_a_type_changes_only_if_every_job_fits_it(void **state)
{
	set_list(*state, ATTRIBUTE_TEXT, ATTRIBUTE_NUMBER);

	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *whole =
		open_job(rig, "'name': 'a', 'demand': 1, 'public_constraint': {'app': 9}");
	struct job *fraction = open_job(
		rig,
		"'name': 'b', 'demand': 1, 'public_constraint': '@app:[8.10 9] @country:{DE}'");

	assert_string_equal(fraction->info.public_constraint, "@app:[8.1 9] @country:{DE}");
	set_list(rig, ATTRIBUTE_NUMBER, ATTRIBUTE_NUMBER);
	assert_false(try_reload(rig, "['fifo']"));
	assert_error(rig, "\"DE\" is not a number");
	set_list(rig, ATTRIBUTE_TEXT, ATTRIBUTE_VERSION);
	assert_false(try_reload(rig, "['fifo']"));
	assert_error(rig, "@app:[8.1 9] was written for a number");
	core_finish_job(rig->core, fraction);
	assert_true(try_reload(rig, "['fifo']"));
	tick(rig);
	assert_int_equal(check_in(rig, add_phone(rig, "DE", "8.11", "")), 0);
	assert_int_equal(check_in(rig, add_phone(rig, "DE", "10.0.1", "")), whole->record.id);
	assert_ptr_equal(
		try_submit(rig, "'name': 'a', 'demand': 1, 'public_constraint': {'app': 9}"),
		whole);
}

static void test_an_update_is_read_by_type(void **state)
{
	struct rig *rig = start_typed(state, MODE_ONLINE, "['fifo']");
	struct job *job =
		open_job(rig, "'name': 'a', 'demand': 1, 'public_constraint': '@abis:{a | b | c}'");

	assert_false(try_update(rig, job, "'public_constraint': '@country:[1 2]'"));
	assert_int_equal(rig->core->ranker.hashes, 3);
	assert_true(try_update(rig, job, "'public_constraint': {'app': '3.10', 'country': 262}"));
	assert_string_equal(job->info.public_constraint, "@app:[v3.10 +inf] @country:{262}");
	assert_int_equal(rig->core->ranker.hashes, 1);
	tick(rig);
	assert_int_equal(check_in(rig, add_phone(rig, "262", "3.9", "a")), 0);
	assert_int_equal(check_in(rig, add_phone(rig, "262", "3.11", "")), job->record.id);
	rig->core->ranker.hashes = JOB_HASHES_MAX;
	assert_null(try_submit(rig, "'name': 'b', 'demand': 1, 'public_constraint': '@abis:{a}'"));
	assert_error(rig, "may have 2000000 texts and tags");
}

static void test_released_nodes_hold_types_back(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	core_keep_old_format(rig->core, true);
	assert_non_null(
		try_submit(rig, "'name': 'a', 'demand': 1, 'private_constraint': '@os:[8.10 9]'"));
	assert_null(try_submit(rig,
	                       "'name': 'b', 'demand': 1, 'private_constraint': '@os:[v8.10 v9]'"));
	assert_error(rig, "newer than release 0.1.0");
	set_list(rig, ATTRIBUTE_TEXT, ATTRIBUTE_VERSION);
	assert_false(try_reload(rig, "['fifo']"));
	assert_error(rig, "an attribute with a type needs every node");
	core_keep_old_format(rig->core, false);
	assert_true(try_reload(rig, "['fifo']"));
}

static void test_a_trace_shows_no_hash_as_a_number(void **state)
{
	struct rig *rig = start_typed(state, MODE_ONLINE, "['fifo']");
	struct phone *phone = add_phone(rig, "DE", "3.10", "x86");
	char country[HASH_TEXT_SIZE];
	char tag[HASH_TEXT_SIZE];

	gather(rig);

	json_auto_t *trace = view_trace(rig->core, 0);
	json_auto_t *expected = parse("{'values': [null, null, 4, null], 'tags': ['%s'], "
	                              "'typed': {'app': '3.10', 'country': '%s'}}",
	                              hash_format(phone->tags[0], tag),
	                              hash_format(phone->values[COUNTRY], country));
	const json_t *device = json_array_get(json_object_get(trace, "devices"), 0);
	const char *key;
	json_t *value;

	json_object_foreach(expected, key, value)
		assert_true(json_equal(json_object_get(device, key), value));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_policy_serves_typed_jobs_in_both_modes),
		rig_test(test_a_group_may_be_of_tags),
		rig_test(test_policies_see_only_numbers),
		rig_test(test_a_lease_keeps_its_tags_and_loses_a_retyped_value),
		rig_test(test_a_type_changes_only_if_every_job_fits_it),
		rig_test(test_an_update_is_read_by_type),
		rig_test(test_released_nodes_hold_types_back),
		rig_test(test_a_trace_shows_no_hash_as_a_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
