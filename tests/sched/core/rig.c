/* The server's side of the rig. */
#include "tests/sched/core/rig.h"

#include "tests/sched/core/memory_store.h"
#include "tests/sched/core/rig_phones.h"

static bool load(struct store *store, store_visitor *visitor, void *context, GError **error)
{
	return memory_store_load(CONTAINER_OF(store, struct rig, store)->rows, visitor, context,
	                         error);
}

static enum commit_outcome commit(struct store *store, const struct change *changes, size_t count,
                                  GError **error G_GNUC_UNUSED)
{
	memory_store_commit(CONTAINER_OF(store, struct rig, store)->rows, changes, count);
	return COMMIT_STORED;
}

int rig_setup(void **state)
{
	static const struct store_operations operations = {.load = load, .commit = commit};
	struct rig *rig = g_new0(struct rig, 1);

	settings_init(&rig->settings);
	rig->settings.waiting_room.capacity = 65536;
	rig->store.operations = &operations;
	rig->turn.store = &rig->store;
	rig->rows = memory_store_create();
	rig->phones = g_ptr_array_new_with_free_func(g_free);
	*state = rig;
	return 0;
}

static void stop(struct rig *rig)
{
	for (int i = 0; i < RIG_WORKERS; i++)
		answerer_destroy(g_steal_pointer(&rig->answerers[i]));
	turn_free(&rig->turn);
	shm_destroy(rig->shm);
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	stop(rig);
	settings_clear(&rig->settings);
	g_tree_unref(rig->rows);
	g_ptr_array_unref(rig->phones);
	g_clear_error(&rig->error);
	g_free(rig);
	return 0;
}

static json_t *parse_text(char *text)
{
	json_t *value = json_loads(g_strdelimit(text, "'", '"'), 0, NULL);

	assert_non_null(value);
	g_free(text);
	return value;
}

json_t *parse(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return parse_text(text);
}

static void set_policies(struct rig *rig, const char *policies)
{
	json_t *list = parse("%s", policies);

	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_is_string(json_array_get(list, i)))
			json_array_set_new(list, i,
			                   json_pack("{sO}", "name", json_array_get(list, i)));
	json_decref(rig->settings.policies);
	rig->settings.policies = list;
}

static void assert_no_error(const struct rig *rig)
{
	if (rig->error != NULL)
		fail_msg("%s", rig->error->message);
}

static void boot(struct rig *rig)
{
	const uint8_t seed[CORE_SEED_SIZE] = {rig->seed++};

	g_clear_error(&rig->error);
	rig->shm = shm_create(&(struct shm_options){
		.workers = RIG_WORKERS, .hash_seed = seed[0], .single_threaded = true});
	assert_non_null(rig->shm);
	if (turn_init(&rig->turn, rig->shm, &rig->settings, seed, &rig->error))
		turn_start(&rig->turn, &rig->error);
	assert_no_error(rig);
	rig->core = rig->turn.core;
	rig->now = core_now(rig->core);
	for (int i = 0; i < RIG_WORKERS; i++)
		rig->answerers[i] = answerer_create(rig->shm, i, i + 1);
}

struct rig *start(void **state, enum mode mode, const char *policies)
{
	struct rig *rig = *state;

	rig->settings.mode = mode;
	set_policies(rig, policies);
	boot(rig);
	return rig;
}

bool try_reload(struct rig *rig, const char *policies)
{
	set_policies(rig, policies);
	g_clear_error(&rig->error);

	bool taken = core_configure(rig->core, &rig->settings, &rig->error);

	settle(rig);
	return taken;
}

void restart(struct rig *rig)
{
	stop(rig);
	boot(rig);
}

void run_in_both_modes(void (*test)(struct rig *rig), const char *policies)
{
	for (enum mode mode = MODE_ONLINE; mode <= MODE_OFFLINE; mode++) {
		void *state;

		rig_setup(&state);
		test(start(&state, mode, policies));
		rig_teardown(&state);
	}
}

void settle(struct rig *rig)
{
	core_set_time(rig->core, rig->now);
	turn_take(&rig->turn);
	deliver_answers(rig);
}

void pass(struct rig *rig, int64_t ms)
{
	int64_t until = rig->now + ms;

	do {
		int64_t due = core_next_due(rig->core);

		rig->now = CLAMP(due, rig->now, until);
		settle(rig);
	} while (rig->now < until || core_next_due(rig->core) <= until);
}

void tick(struct rig *rig)
{
	pass(rig, rig->core->next_tick - rig->now);
}

static struct job *submit_keys(struct rig *rig, const char *format, va_list arguments)
	G_GNUC_PRINTF(2, 0);

static struct job *submit_keys(struct rig *rig, const char *format, va_list arguments)
{
	g_autofree char *keys = g_strdup_vprintf(format, arguments);
	json_t *object = parse("{'name': 'job%u', %s}", rig->core->model.server.next_job, keys);
	bool created;

	g_clear_error(&rig->error);

	struct job_spec *spec = job_spec_from_json(object, NULL, &rig->error);

	json_decref(object);
	assert_no_error(rig);
	return core_submit(rig->core, spec, &created, &rig->error);
}

struct job *try_submit(struct rig *rig, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct job *job = submit_keys(rig, format, arguments);
	va_end(arguments);
	return job;
}

struct job *open_job(struct rig *rig, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct job *job = submit_keys(rig, format, arguments);
	va_end(arguments);
	assert_no_error(rig);
	if (job->open == NULL)
		open_round(rig, job);
	settle(rig);
	return job;
}

struct round *open_round(struct rig *rig, struct job *job)
{
	bool created;

	g_clear_error(&rig->error);

	struct round *round = core_open_round(rig->core, job, job->record.rounds_opened + 1, 0,
	                                      NULL, &created, &rig->error);

	assert_no_error(rig);
	settle(rig);
	return round;
}

bool try_update(struct rig *rig, struct job *job, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *keys = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	json_auto_t *changes = parse("{%s}", keys);
	struct job_spec own = *job->record.spec;

	own.paused = job_is_paused(job);
	g_clear_error(&rig->error);

	struct job_spec *spec = job_spec_with_changes(&own, changes, &rig->error);

	assert_no_error(rig);
	return core_update_job(rig->core, job, spec, &rig->error);
}

struct round *try_open(struct rig *rig, struct job *job, uint32_t number, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *keys = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	json_auto_t *body = parse("{%s}", keys);
	struct round_input *input;
	bool created;

	g_clear_error(&rig->error);
	if (!round_input_from_json(body, &input, &rig->error))
		return NULL;

	struct round *round;

	do {
		round = core_open_round(rig->core, job, number,
		                        json_integer_value(json_object_get(body, "demand")),
		                        round_input_ref(input), &created, &rig->error);
		settle(rig);
	} while (round == NULL && rig->error == NULL);
	round_input_unref(input);
	return round;
}

bool try_instruct(struct rig *rig, const char *document)
{
	g_autofree char *json = g_strdelimit(g_strdup(document), "'", '"');

	g_clear_error(&rig->error);

	bool taken = core_instruct(rig->core, json, &rig->error);

	settle(rig);
	return taken;
}

void assert_error(const struct rig *rig, const char *words)
{
	if (rig->error == NULL || strstr(rig->error->message, words) == NULL)
		fail_msg("expected \"%s\" in: %s", words,
		         rig->error != NULL ? rig->error->message : "no error");
}

void assert_seat(const struct round *round, uint32_t seat, const char *members)
{
	json_auto_t *wanted = parse("{%s}", members);
	json_auto_t *page = view_seats(round, seat, 1);
	json_t *shown = json_array_get(json_object_get(page, "seats"), 0);
	const char *key;
	json_t *value;

	json_object_foreach(wanted, key, value)
		if (!json_equal(json_object_get(shown, key), value))
			fail_msg("expected %s in: %s", members, json_dumps(page, 0));
}

double assert_reason(struct rig *rig, struct job *job, const char *cause, const char *words)
{
	struct view_progress progress = {.work_left = INT64_MAX};
	json_t *view = view_explanation(&progress, rig->core, job);
	json_t *wait = json_object_get(view, "expected_wait");
	double seconds = json_is_null(wait) ? NAN : json_number_value(wait);
	bool found = false;
	json_t *reason;
	size_t i;

	json_array_foreach(json_object_get(view, "reasons"), i, reason)
		found |= strcmp(json_string_value(json_object_get(reason, "cause")), cause) == 0 &&
		         strstr(json_string_value(json_object_get(reason, "text")), words) != NULL;
	if (!found)
		fail_msg("no %s with \"%s\" in %s", cause, words, json_dumps(view, 0));
	json_decref(view);
	view_progress_clear(&progress);
	return seconds;
}

size_t count_stored(struct rig *rig, enum record_kind kind)
{
	return memory_store_count(rig->rows, kind);
}
