#include "tools/musterctl/trace/jobs.h"

#include "sched/spec/job_spec.h"
#include "sched/spec/number.h"
#include "tools/musterctl/members.h"

/* A warning names this many jobs, and counts the rest. */
#define NAMES_SHOWN 5

struct logged_job {
	json_t *latest;
	/* As the recording began. */
	json_int_t rounds_before;
	json_int_t reported_before;
};

struct job_log {
	double start;
	GTree *jobs; /* by id */
	json_int_t first_unsettled;
};

enum shortfall {
	NO_DEVICE,
	NO_REPORT,
	PRIVATE_CONSTRAINT,
	RUNTIME,
	EXCLUDE,
	SHORTFALLS,
};

static const char *const shortfall_texts[SHORTFALLS] = {
	[NO_DEVICE] = "left out, since no recorded device fits",
	[NO_REPORT] = "saved without \"work\", since no task was reported",
	[PRIVATE_CONSTRAINT] = "saved without private_constraint, which only devices can check",
	[RUNTIME] = "replayed as if every device had the runtime",
	[EXCLUDE] = "saved without excluding a series that has no earlier job in the trace",
};

struct replay {
	const struct job_log *log;
	struct visits *visits;
	double slowness;
	GHashTable *names;
	GHashTable *series; /* that the jobs so far keep the history of, as "tenant/series" */
	GPtrArray *affected[SHORTFALLS]; /* jobs' names */
};

static int lower_id_first(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
	return (GPOINTER_TO_SIZE(a) > GPOINTER_TO_SIZE(b)) -
	       (GPOINTER_TO_SIZE(a) < GPOINTER_TO_SIZE(b));
}

static void free_logged(void *logged)
{
	json_decref(((struct logged_job *)logged)->latest);
	g_free(logged);
}

struct job_log *job_log_create(double start)
{
	struct job_log *log = g_new0(struct job_log, 1);

	log->start = start;
	log->jobs = g_tree_new_full(lower_id_first, NULL, NULL, free_logged);
	return log;
}

void job_log_destroy(struct job_log *log)
{
	if (log == NULL)
		return;
	g_tree_unref(log->jobs);
	g_free(log);
}

void job_log_add(struct job_log *log, json_t *job)
{
	void *id = GSIZE_TO_POINTER(count_at(job, "id"));
	struct logged_job *logged = g_tree_lookup(log->jobs, id);

	if (logged == NULL) {
		logged = g_new0(struct logged_job, 1);
		if (number_at(job, "registered") <= log->start) {
			logged->rounds_before = count_at(job, "rounds_done");
			if (has_state(job, "active"))
				logged->reported_before = count_at(job, "round.reported");
		}
		g_tree_insert(log->jobs, id, logged);
	}
	json_decref(logged->latest);
	logged->latest = json_incref(job);
}

json_int_t job_log_first_unsettled(struct job_log *log)
{
	GTreeNode *node = g_tree_lower_bound(log->jobs, GSIZE_TO_POINTER(log->first_unsettled));

	for (; node != NULL; node = g_tree_node_next(node)) {
		const json_t *job = ((struct logged_job *)g_tree_node_value(node))->latest;

		if (!has_state(job, "finished"))
			break;
		log->first_unsettled = count_at(job, "id") + 1;
	}
	return log->first_unsettled;
}

/* The rounds that were open at some time in the recording, but for those that failed. */
static json_int_t rounds_seen(const struct logged_job *logged)
{
	return count_at(logged->latest, "rounds_done") + has_state(logged->latest, "active") -
	       logged->rounds_before;
}

/* Cuts the spec down to what was left at the start. Returns how many rounds it is to run. */
static json_int_t cut_to_remainder(struct job_spec *spec, const struct logged_job *logged)
{
	json_int_t rounds = rounds_seen(logged);

	if (spec->total_round > 0) {
		spec->total_round -= logged->rounds_before;
		if (!has_state(logged->latest, "finished"))
			rounds = spec->total_round;
	}
	/* All of a job's rounds are replayed at one size, so only a lone one can have its own. */
	if (rounds == 1)
		spec->demand =
			MAX(count_at(logged->latest, "round.demand") - logged->reported_before, 1);
	return rounds;
}

/* A name is free again once its job is forgotten, but a job file has each once. */
static void make_name_unique(struct replay *replay, struct job_spec *spec, json_int_t id)
{
	g_autofree char *name = g_strdup(spec->name);

	while (!g_hash_table_add(replay->names, g_strdup(spec->name)))
		g_snprintf(spec->name, sizeof(spec->name), "%.40s.%" JSON_INTEGER_FORMAT, name,
		           id++);
}

/* Only the keys that bear on scheduling, and differ from their defaults. */
static json_t *brief_spec(const struct job_spec *spec)
{
	static const char *const left_out[] = {"endpoint",           "payload", "auto", "confirm",
	                                       "private_constraint", "paused",  NULL};
	json_auto_t *least = json_pack("{ss si}", "name", spec->name, "demand", 1);
	struct job_spec *plain = job_spec_from_json(least, NULL, NULL);
	json_auto_t *defaults = job_spec_to_json(plain);
	json_auto_t *whole = job_spec_to_json(spec);
	json_t *brief = json_copy(least);
	const char *key;
	json_t *value;

	json_object_foreach(whole, key, value)
		if (!g_strv_contains(left_out, key) &&
		    !json_equal(value, json_object_get(defaults, key)))
			json_object_set(brief, key, value);
	job_spec_free(plain);
	return brief;
}

static void note(struct replay *replay, enum shortfall shortfall, const struct job_spec *spec)
{
	g_ptr_array_add(replay->affected[shortfall], g_strdup(spec->name));
}

static void put_seconds(json_t *job, const char *key, double seconds, double least)
{
	json_object_set_new(job, key, number_to_json(fmax(round(seconds * 1000) / 1000, least)));
}

/* A replay starts with no series, and a job can exclude only one that exists. */
static void settle_series(struct replay *replay, struct job_spec *spec)
{
	size_t kept = 0;
	size_t count = spec->exclude != NULL ? g_strv_length(spec->exclude) : 0;

	if (job_spec_keeps_history(spec))
		g_hash_table_add(replay->series,
		                 g_strconcat(spec->tenant, "/", job_spec_series(spec), NULL));
	for (size_t i = 0; i < count; i++) {
		g_autofree char *name = g_steal_pointer(&spec->exclude[i]);
		g_autofree char *key = g_strconcat(spec->tenant, "/", name, NULL);

		if (g_hash_table_contains(replay->series, key))
			spec->exclude[kept++] = g_steal_pointer(&name);
	}
	if (kept < count)
		note(replay, EXCLUDE, spec);
	if (kept == 0) {
		g_clear_pointer(&spec->exclude, g_free);
	}
}

static json_t *replay_job(struct replay *replay, const struct logged_job *logged,
                          struct job_spec *spec)
{
	json_int_t rounds = cut_to_remainder(spec, logged);
	double task_time = number_at(logged->latest, "task_time");

	make_name_unique(replay, spec, count_at(logged->latest, "id"));
	settle_series(replay, spec);
	visits_learn_texts(replay->visits, spec->public_constraint);

	json_t *job = brief_spec(spec);

	put_seconds(job, "arrival", number_at(logged->latest, "registered") - replay->log->start,
	            0);
	if (task_time > 0)
		put_seconds(job, "work", task_time * replay->slowness, 0.001);
	else
		note(replay, NO_REPORT, spec);
	if (rounds != spec->total_round)
		json_object_set_new(job, "rounds", json_integer(rounds));
	if (!g_str_equal(condition_text(spec->private_constraint), "*"))
		note(replay, PRIVATE_CONSTRAINT, spec);
	if (spec->runtime != NULL)
		note(replay, RUNTIME, spec);
	return job;
}

static bool add_job(struct replay *replay, const struct logged_job *logged, json_t *jobs,
                    GError **error)
{
	g_autoptr(GPtrArray) progress_keys = g_ptr_array_new_with_free_func(g_free);
	struct spec_report report = {.ignored = progress_keys};
	struct job_spec *spec = job_spec_from_json(logged->latest, &report, error);

	if (spec == NULL) {
		g_prefix_error(error, "the server's job %" JSON_INTEGER_FORMAT ": ",
		               count_at(logged->latest, "id"));
		return false;
	}
	if (visits_any_meets(replay->visits, spec->public_constraint))
		json_array_append_new(jobs, replay_job(replay, logged, spec));
	else
		note(replay, NO_DEVICE, spec);
	job_spec_free(spec);
	return true;
}

static json_t *warning_of(const char *text, const GPtrArray *names)
{
	g_autoptr(GString) warning = g_string_new(text);

	for (guint i = 0; i < MIN(names->len, NAMES_SHOWN); i++)
		g_string_append_printf(warning, "%s%s", i == 0 ? ": " : ", ",
		                       (const char *)names->pdata[i]);
	if (names->len > NAMES_SHOWN)
		g_string_append_printf(warning, " and %u more", names->len - NAMES_SHOWN);
	return json_string(warning->str);
}

json_t *job_log_replay(const struct job_log *log, struct visits *visits, json_t *warnings,
                       GError **error)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct replay replay = {log, visits, visits_median_slowness(visits), names, series, {NULL}};
	json_auto_t *jobs = json_array();
	bool good = true;

	for (int i = 0; i < SHORTFALLS; i++)
		replay.affected[i] = g_ptr_array_new_with_free_func(g_free);
	for (GTreeNode *node = g_tree_node_first(log->jobs); good && node != NULL;
	     node = g_tree_node_next(node))
		if (rounds_seen(g_tree_node_value(node)) > 0)
			good = add_job(&replay, g_tree_node_value(node), jobs, error);
	for (int i = 0; i < SHORTFALLS; i++) {
		if (replay.affected[i]->len > 0)
			json_array_append_new(warnings,
			                      warning_of(shortfall_texts[i], replay.affected[i]));
		g_ptr_array_unref(replay.affected[i]);
	}
	return good ? json_incref(jobs) : NULL;
}
