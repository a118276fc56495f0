/* The view of one device: each cause in its words, and every verdict against the real reply. */
#include "sched/spec/attributes.h"
#include "shm/typed/typed_value.h"
#include "tests/sched/core/rig.h"

#define STACK "['priority', 'gang']"

static unsigned slices;

static json_t *try_show(struct rig *rig, uint32_t number, json_t *attributes, const char *runtimes,
                        struct page page)
{
	struct device_question question = {.attributes = attributes, .runtimes = runtimes};
	struct view_progress progress = {0};
	json_t *view = NULL;

	memcpy(question.id.bytes, &number, sizeof(number));
	g_clear_error(&rig->error);
	for (slices = 0; view == NULL && rig->error == NULL; slices++) {
		progress.work_left = VIEW_SLICE_WORK;
		view = view_device_standing(&progress, rig->core, &question, page, &rig->error);
	}
	view_progress_clear(&progress);
	json_decref(attributes);
	return view;
}

static json_t *show(struct rig *rig, const struct phone *phone)
{
	return try_show(rig, phone->number, NULL, NULL, WHOLE_LIST);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static const json_t *verdict_on(const json_t *view, uint32_t job)
{
	size_t index;
	json_t *verdict;

	json_array_foreach(json_object_get(view, "jobs"), index, verdict)
		if (json_integer_value(json_object_get(verdict, "job")) == job)
			return verdict;
	return NULL;
}

/* Takes over the view. */
static void assert_says(json_t *view, const struct job *job, const char *cause, const char *words)
{
	const json_t *verdict = verdict_on(view, job->record.id);

	if (strcmp(text_at(verdict, "cause"), cause) != 0 ||
	    strstr(text_at(verdict, "text"), words) == NULL)
		fail_msg("no %s with \"%s\", but %s: %s", cause, words, text_at(verdict, "cause"),
		         text_at(verdict, "text"));
	json_decref(view);
}

static void assert_source(struct rig *rig, const struct phone *phone, const char *source,
                          double ram)
{
	json_auto_t *view = show(rig, phone);
	const json_t *attributes = json_object_get(view, "attributes");

	assert_string_equal(text_at(attributes, "source"), source);
	assert_true(json_number_value(
			    json_object_get(json_object_get(attributes, "values"), "ram")) == ram);
}

static void the_newest_attributes_are_used_and_their_source_is_named(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, STACK);
	struct phone *phone = add_phones(rig, 1, 1, 2);
	struct job *job =
		open_job(rig, "'demand': 2, 'public_constraint': '@cpu_f:[1 2] @ram:[4 +inf]'");

	assert_source(rig, phone, "", 0);
	assert_says(show(rig, phone), job, "unknown_attributes", "not known");
	phone->stay_ms = 0;
	check_in(rig, phone);
	tick(rig);
	assert_source(rig, phone, "sample", 2);
	assert_says(show(rig, phone), job, "condition", "fails @ram:[4 +inf]: ram is 2.");
	assert_says(try_show(rig, 0, parse("{'RAM': '8'}"), NULL, WHOLE_LIST), job, "condition",
	            "cpu_f is missing");
	phone->stay_ms = STAY_UNLIMITED;
	phone->values[RAM] = 3;
	check_in(rig, phone);
	assert_source(rig, phone, "waiting_room", 3);
	phone->values[RAM] = 5;
	seat_phone(rig, 0);
	restart(rig);
	assert_source(rig, phone, "lease", 5);
	assert_says(show(rig, phone), core_job_by_id(rig->core, 1), "holding", "seat 0");
}

static void typed_attributes_are_read_and_named(void **state)
{
	struct attribute_list *list = &((struct rig *)*state)->settings.attributes;

	attribute_list_init(list);
	assert_true(attribute_list_add_typed(list, "country", ATTRIBUTE_TEXT, NULL));
	assert_true(attribute_list_add_typed(list, "app", ATTRIBUTE_VERSION, NULL));
	assert_true(attribute_list_add_typed(list, "abis", ATTRIBUTE_TAGS, NULL));

	struct rig *rig = start(state, MODE_ONLINE, STACK);
	struct phone *phone = add_phones(rig, 1, 0, 0);
	struct job *either = open_job(rig, "'name': 'a', 'demand': 1, 'public_constraint': "
	                                   "'@country:{DE} | @app:[8.10 +inf]'");
	struct job *neither = open_job(
		rig, "'name': 'b', 'demand': 1, 'public_constraint': '-@abis:{mips | x86}'");

	assert_int_equal(text_hash("country", "US", 2, &phone->values[0]), 0);
	assert_int_equal(version_parse("8.9", &phone->values[1]), 0);
	phone->tag_count = tags_hash("abis", "arm,x86", phone->tags, DEVICE_TAGS_MAX);
	assert_int_equal(check_in(rig, phone), 0);
	tick(rig);
	assert_says(show(rig, phone), either, "condition", "country is another text, app is 8.9.");
	assert_says(show(rig, phone), neither, "condition", "abis has \"x86\"");
	assert_says(try_show(rig, 0, parse("{'country': 'U\\nS'}"), NULL, WHOLE_LIST), either,
	            "condition", "country is \"U\\nS\", app is missing.");
	assert_says(try_show(rig, 0, parse("{'country': ' de'}"), NULL, WHOLE_LIST), either,
	            "offered", "");
	assert_says(try_show(rig, 0, parse("{'app': '8.10', 'abis': 'arm'}"), NULL, WHOLE_LIST),
	            neither, "job_ahead", "a ranks ahead");
	assert_null(try_show(rig, 0, parse("{'app': 8.10}"), NULL, WHOLE_LIST));
	assert_error(rig, "app: give it as a string");
	assert_null(try_show(rig, 0, parse("{'app': 'new'}"), NULL, WHOLE_LIST));
	assert_error(rig, "app: \"new\"");
	assert_null(try_show(rig, 0, parse("{'contry': 'DE'}"), NULL, WHOLE_LIST));
	assert_error(rig, "country");
}

static void a_devices_history_is_shown_and_blamed(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *once = open_job(
		rig, "'name': 'once', 'demand': 2, 'max_participation': 1, 'cooldown': '1h'");

	report(rig, seat_phone(rig, 0));

	struct job *other = open_job(rig, "'name': 'other', 'demand': 1, 'exclude': ['once']");
	struct job *wasm = open_job(rig, "'name': 'wasm', 'demand': 1, 'runtime': 'wasm'");
	json_auto_t *view = show(rig, phone);
	const json_t *lease = json_array_get(json_object_get(view, "leases"), 0);

	assert_string_equal(text_at(lease, "state"), "reported");
	assert_in_range(json_number_value(json_object_get(lease, "rest_time")), 3590, 3600);
	assert_string_equal(text_at(json_array_get(json_object_get(view, "series"), 0), "name"),
	                    "once");
	assert_says(show(rig, phone), once, "max_participation", "allows: 1");
	assert_says(show(rig, phone), other, "exclude", "series once");
	assert_says(show(rig, phone), wasm, "runtime", "is not known to have");
	tick(rig);
	assert_says(try_show(rig, 0, NULL, "jvm,wasm", WHOLE_LIST), wasm, "offered", "");
}

static void ten_thousand_jobs_take_slices_and_come_in_pages(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);
	struct job *best = NULL;
	size_t listed = 0;

	for (int i = 0; i < 10000; i++) {
		best = try_submit(rig, "'name': 'j%d', 'demand': 1, 'auto': true, 'priority': %d",
		                  i, i == 9999);
		assert_non_null(best);
	}
	pass(rig, SECOND);
	for (json_int_t from = 0, pages = 0; pages < 3; pages++) {
		json_auto_t *page = try_show(rig, 0, NULL, NULL, (struct page){from, 4000});
		const json_t *jobs = json_object_get(page, "jobs");

		assert_true(slices >= 5);
		assert_int_equal(
			json_integer_value(json_object_get(json_array_get(jobs, 0), "job")),
			listed + 1);
		assert_string_equal(text_at(json_array_get(jobs, 0), "text"),
		                    "j9999 ranks ahead of it, and is offered instead.");
		assert_int_equal(json_is_null(json_object_get(page, "next")), pages == 2);
		listed += json_array_size(jobs);
		from = json_integer_value(json_object_get(page, "next"));
	}
	assert_int_equal(listed, 10000);
}

/* A world of random jobs and phones, in which each check-in is foretold.
 * MUSTER_SEEDS=FIRST-LAST runs other seeds. */

#define JOBS 7
#define PHONES 30
#define STEPS 500

struct world {
	struct rig *rig;
	GRand *random;
	uint32_t jobs[JOBS];
	unsigned made;
	GHashTable *causes; /* that have come up */
};

static bool chance(struct world *world, double share)
{
	return g_rand_double(world->random) < share;
}

static uint32_t make_job(struct world *world)
{
	static const char *const traits[] = {
		"'public_constraint': '@ram:[3 +inf] -@cpu_f:[2 2]'",
		"'private_constraint': '@x:[1 2]'",
		"'percent': 50",
		"'cooldown': '20s'",
		"'reuse': true",
		"'max_participation': 1",
		"'min_separation': 1",
		"'concurrency': 2",
		"'runtime': 'wasm'",
		"'gang_size': 2",
		"'max_attempts': 3",
		"'preemptible': true",
		"'tenant': 'small'",
		"'exclude': ['j0']",
	};
	g_autoptr(GString) keys = g_string_new(world->made == 0 ? ", 'series': 'j0'" : "");

	for (size_t i = 0; i < G_N_ELEMENTS(traits) && world->made > 0; i++)
		if (chance(world, 0.17))
			g_string_append_printf(keys, ", %s", traits[i]);

	int demand = 2 * g_rand_int_range(world->random, 1, 4);
	struct job *job = try_submit(
		world->rig, "'name': 'j%u', 'auto': true, 'demand': %d, 'priority': %d%s",
		world->made++, demand, g_rand_int_range(world->random, 0, 3), keys->str);

	return job != NULL ? job->record.id : make_job(world);
}

static void disturb(struct world *world, const struct phone *phone)
{
	struct rig *rig = world->rig;
	uint32_t *id = &world->jobs[g_rand_int_range(world->random, 0, JOBS)];
	struct job *job = core_job_by_id(rig->core, *id);
	struct device_id device = {0};

	memcpy(device.bytes, &phone->number, sizeof(phone->number));
	if (job == NULL || job_is_finished(job) || chance(world, 0.02)) {
		if (job != NULL)
			core_finish_job(rig->core, job);
		*id = make_job(world);
	} else if (chance(world, job_is_paused(job) ? 0.5 : 0.02)) {
		change_job(rig, job, "'paused': %s", job_is_paused(job) ? "false" : "true");
	}
	if (chance(world, 0.01))
		assert_true(core_revoke(rig->core, &device, NULL));
	else
		core_reinstate(rig->core, &device);
	shm_set_drained(rig->shm, chance(world, 0.03));
	settle(rig);
}

/* A phone that meets every private constraint takes some job that is said to be offered. One that
 * meets none takes the only one of those that has none. */
static void check_reply(struct world *world, struct phone *phone, const json_t *view)
{
	struct rig *rig = world->rig;
	uint32_t taken = check_in(rig, phone);
	g_autoptr(GString) said = g_string_new(NULL);
	unsigned open_to_it = 0;
	size_t index;
	json_t *verdict;

	json_array_foreach(json_object_get(view, "jobs"), index, verdict) {
		const char *cause = text_at(verdict, "cause");

		g_hash_table_add(world->causes, g_strdup(cause));
		g_string_append_printf(said, " %s=%s", text_at(verdict, "name"), cause);
		const struct job *job = core_job_by_id(
			rig->core, json_integer_value(json_object_get(verdict, "job")));

		open_to_it += json_is_true(json_object_get(verdict, "offered")) &&
		              !(phone->picky && job->constraint_hash != 0 &&
		                !g_str_equal(cause, "holding"));
	}
	if (taken == 0 ? open_to_it > 0
	               : !json_is_true(json_object_get(verdict_on(view, taken), "offered")) ||
	                         (phone->picky && open_to_it > 1))
		fail_msg("phone %u took job %u, against %s", phone->number, taken, said->str);
	if (taken == 0 || chance(world, 0.2))
		return;

	const char *cause = text_at(verdict_on(view, taken), "cause");
	bool is_refused = accept_offer(rig, phone) == WIRE_GONE;

	/* Offline, a device that stands in is weighed against others when it accepts. */
	if (!is_offline(&rig->core->model) && is_refused != g_str_equal(cause, "stale_offer"))
		fail_msg("phone %u got reply %d from job %u, for %s", phone->number, phone->reply,
		         taken, cause);
}

static void run_world(struct world *world, int64_t *due)
{
	struct rig *rig = world->rig;

	for (int i = 0; i < PHONES; i++) {
		double cpu = g_rand_int_range(world->random, 1, 4);
		struct phone *phone =
			add_phones(rig, 1, cpu, g_rand_int_range(world->random, 1, 6));

		phone->picky = chance(world, 0.4);
		phone->runtime = chance(world, 0.5) ? runtime_code("wasm") : 0;
	}
	for (int step = 0; step < STEPS; step++) {
		struct phone *phone = phone_at(rig, 0);

		for (size_t i = 0; i < PHONES; i++)
			phone = due[i] < due[phone->number] ? phone_at(rig, i) : phone;
		pass(rig, MAX(due[phone->number] - rig->now, 1));
		disturb(world, phone);

		if (phone->state != UNSEATED)
			ping(rig, phone);

		bool is_back = phone->reply == WIRE_WAIT;
		json_auto_t *view = try_show(
			rig, phone->number,
			parse("{'cpu_f': %g, 'ram': %g}", phone->values[CPU], phone->values[RAM]),
			phone->runtime != 0 ? "wasm" : NULL, WHOLE_LIST);

		phone->delay_ms = 1000;
		if (phone->state != UNSEATED && chance(world, 0.5))
			(chance(world, 0.25) ? report_failure : report)(rig, phone);
		/* The first check-in after a task draws a random delay, which no verdict can know.
		 */
		else if (phone->state != UNSEATED || is_back)
			check_reply(world, phone, view);
		else
			visit(rig, phone);
		/* Some come early online, though not so often that they are taken for loopers. */
		if (!is_offline(&rig->core->model) && chance(world, 0.3))
			phone->delay_ms = MIN(phone->delay_ms, 200);
		due[phone->number] = rig->now + phone->delay_ms;
	}
}

static void verdicts_agree_with_the_replies_to_check_ins(void **state G_GNUC_UNUSED)
{
	static const char *const expected[] = {"offered",
	                                       "private_constraint",
	                                       "bound",
	                                       "holding",
	                                       "other_seat",
	                                       "job_ahead",
	                                       "revoked",
	                                       "drained",
	                                       "condition",
	                                       "percent",
	                                       "runtime",
	                                       "served",
	                                       "cooldown",
	                                       "lost_seat",
	                                       "max_participation",
	                                       "min_separation",
	                                       "exclude",
	                                       "paused",
	                                       "filled",
	                                       "concurrency",
	                                       "quota",
	                                       "fair_draw",
	                                       "unbound"};
	g_autoptr(GHashTable) causes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_auto(GStrv) range = g_strsplit(g_getenv("MUSTER_SEEDS") ?: "0-7", "-", 2);

	for (guint32 seed = g_ascii_strtoull(range[0], NULL, 10);
	     seed <= g_ascii_strtoull(range[1] ?: range[0], NULL, 10); seed++) {
		void *own;
		int64_t due[PHONES] = {0};

		rig_setup(&own);
		((struct rig *)own)->settings.offer_budget = seed % 4 < 2;
		json_decref(((struct rig *)own)->settings.tenants);
		((struct rig *)own)->settings.tenants = parse("{'small': {'max_leases': 2}}");

		struct world world = {start(&own, seed % 2 ? MODE_OFFLINE : MODE_ONLINE, STACK),
		                      g_rand_new_with_seed(seed), .causes = causes};

		print_message("seed %u\n", seed);
		run_world(&world, due);
		g_rand_free(world.random);
		rig_teardown(&own);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
		if (!g_hash_table_contains(causes, expected[i]))
			fail_msg("no verdict had the cause %s", expected[i]);
}

static void a_job_whose_offers_are_all_out_says_so(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, STACK);
	struct job *job = open_job(rig, "'demand': 1");
	struct phone *phone;

	tick(rig);
	do
		phone = add_phones(rig, 1, 1, 1);
	while (check_in(rig, phone) != 0);
	assert_says(show(rig, phone), job, "budget", "all out");
}

static void a_job_that_waits_for_its_tenants_room_says_so(void **state)
{
	((struct rig *)*state)->settings.tenants = parse("{'lab': {'max_leases': 2}}");

	struct rig *rig = start(state, MODE_ONLINE, STACK);
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	open_job(rig,
	         "'tenant': 'lab', 'demand': 4, 'priority': 1, 'public_constraint': '@ram:[9 9]'");

	struct job *job = open_job(rig, "'tenant': 'lab', 'demand': 4");

	tick(rig);
	assert_says(show(rig, phone), job, "quota", "offered first");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_newest_attributes_are_used_and_their_source_is_named),
		rig_test(typed_attributes_are_read_and_named),
		rig_test(a_devices_history_is_shown_and_blamed),
		rig_test(a_job_whose_offers_are_all_out_says_so),
		rig_test(a_job_that_waits_for_its_tenants_room_says_so),
		rig_test(ten_thousand_jobs_take_slices_and_come_in_pages),
		cmocka_unit_test(verdicts_agree_with_the_replies_to_check_ins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
