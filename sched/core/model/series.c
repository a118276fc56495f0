/*
 * Series, and who has served each. Their participants are in the series table, which workers read
 * too, and are stored a few to a record.
 */
#include "sched/core/model/model.h"

static guint hash_name(const void *key)
{
	const struct series_record *record = key;

	return g_str_hash(record->tenant) * 31 + g_str_hash(record->name);
}

static gboolean same_name(const void *a, const void *b)
{
	const struct series_record *first = a;
	const struct series_record *second = b;

	return g_str_equal(first->tenant, second->tenant) && g_str_equal(first->name, second->name);
}

void series_init(struct model *model)
{
	model->series = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	model->series_names = g_hash_table_new(hash_name, same_name);
}

void series_free(struct model *model)
{
	g_hash_table_unref(model->series_names);
	g_hash_table_unref(model->series);
	series_table_clear(model->shm->series);
}

struct series *series_by_id(const struct model *model, uint32_t id)
{
	struct series *series = g_hash_table_lookup(model->series, GUINT_TO_POINTER(id));

	return series != NULL && !series->record.deleted ? series : NULL;
}

static struct series_record record_named(const char *tenant, const char *name)
{
	struct series_record record = {0};

	g_strlcpy(record.tenant, tenant, sizeof(record.tenant));
	g_strlcpy(record.name, name, sizeof(record.name));
	return record;
}

struct series *series_by_name(const struct model *model, const char *tenant, const char *name)
{
	struct series_record key = record_named(tenant, name);

	if (strlen(tenant) > JOB_NAME_MAX || strlen(name) > JOB_NAME_MAX)
		return NULL;
	return g_hash_table_lookup(model->series_names, &key);
}

struct series *series_add(struct model *model, const struct series_record *record)
{
	struct series *series = g_new0(struct series, 1);

	series->record = *record;
	g_hash_table_insert(model->series, GUINT_TO_POINTER(record->id), series);
	if (record->deleted)
		timer_set(model, &series->erasing, TIMER_SERIES, model->now);
	else if (record->name[0] != '\0')
		g_hash_table_insert(model->series_names, &series->record, series);
	return series;
}

static void journal_series(struct model *model, struct series *series)
{
	journal_write(model, &series->mark, RECORD_SERIES, &series->record);
}

static bool may_have_had_devices(const struct job *job)
{
	return job->record.rounds_opened > (job->open != NULL) ||
	       (job->open != NULL && job->open->seats_made > 0);
}

static bool check_new_series(const struct model *model, const struct job *job,
                             const struct job_spec *spec, GError **error)
{
	const char *name = job_spec_series(spec);
	const struct job *namesake = job_by_name(model, name);

	if (g_hash_table_size(model->series) >= SERIES_MAX)
		return refuse(error, PROBLEM_LIMIT, "there are %d series already; delete some",
		              SERIES_MAX);
	/* Whoever names that job expects its devices to be in the series. */
	if (namesake != NULL && namesake != job && namesake->record.series == 0 &&
	    g_str_equal(namesake->record.spec->tenant, spec->tenant))
		return refuse(error, PROBLEM_CONFLICT,
		              "series: the job %s keeps no history, so a series of that name would "
		              "lack its devices; choose another name",
		              name);
	return true;
}

bool series_check(const struct model *model, const struct job *job, const struct job_spec *spec,
                  GError **error)
{
	const char *own = job_spec_series(spec);
	bool exists = series_by_name(model, spec->tenant, own) != NULL;

	if (job->record.series == 0 && job_spec_keeps_history(spec)) {
		if (may_have_had_devices(job))
			return refuse(
				error, PROBLEM_CONFLICT,
				"%s has run without a history, so nobody knows who has served "
				"it; submit a new job with that limit",
				spec->name);
		if (!exists && !check_new_series(model, job, spec, error))
			return false;
	}
	for (char **name = spec->exclude; name != NULL && *name != NULL; name++) {
		if (series_by_name(model, spec->tenant, *name) == NULL &&
		    !(job_spec_keeps_history(spec) && g_str_equal(*name, own)))
			return refuse(error, PROBLEM_INVALID,
			              "exclude: the tenant %s has no series %s; first submit a job "
			              "with \"series: %s\"",
			              spec->tenant, *name, *name);
	}
	return true;
}

void series_number_round(struct model *model, struct round *round)
{
	struct series *series = series_by_id(model, round->job->record.series);

	if (series == NULL)
		return;
	round->record.series_round = ++series->record.rounds;
	journal_series(model, series);
	journal_round(model, round);
}

/* A job without the keys of a series still joins one that has its name. */
void series_join(struct model *model, struct job *job)
{
	const struct job_spec *spec = job->record.spec;
	struct series_record record = record_named(spec->tenant, job_spec_series(spec));
	struct series *series = series_by_name(model, record.tenant, record.name);

	if (job->record.series != 0 || (series == NULL && !job_spec_keeps_history(spec)))
		return;
	record.id = job->record.id;
	if (series == NULL) {
		series = series_add(model, &record);
		journal_series(model, series);
	}
	job->record.series = series->record.id;
	journal_job(model, job);
	if (job->open != NULL)
		series_number_round(model, job->open);
}

static void count_users(struct model *model, const struct series_limits *limits, int sign)
{
	if (limits->series != 0)
		series_by_id(model, limits->series)->users += sign;
	for (uint32_t i = 0; i < limits->excluded_count; i++)
		series_by_id(model, limits->excluded[i])->users += sign;
}

void series_drop_limits(struct model *model, struct job *job)
{
	count_users(model, &job->limits, -1);
	job->limits = (struct series_limits){0};
}

bool series_set_limits(struct model *model, struct job *job)
{
	const struct job_spec *spec = job->record.spec;
	struct series_limits limits = {.series = job->record.series,
	                               .max_participation = spec->max_participation,
	                               .min_separation = spec->min_separation};

	if (limits.series != 0 ? series_by_id(model, limits.series) == NULL
	                       : job_spec_keeps_history(spec))
		return false;
	for (char **name = spec->exclude; name != NULL && *name != NULL; name++) {
		const struct series *excluded = series_by_name(model, spec->tenant, *name);

		if (excluded == NULL)
			return false;
		limits.excluded[limits.excluded_count++] = excluded->record.id;
	}
	series_drop_limits(model, job);
	job->limits = limits;
	count_users(model, &limits, +1);
	return true;
}

bool series_has_space(const struct model *model, uint32_t id)
{
	const struct series_table *table = model->shm->series;

	return id == 0 || series_table_bytes(table) + series_table_next_bytes(table, id) <=
	                          model->settings.series.max_memory;
}

void series_note_space(const struct model *model, struct job *job)
{
	bool is_stopped = job->open != NULL && !series_has_space(model, job->limits.series);

	if (is_stopped && !job->lacks_series_space)
		g_warning("job %s gets no more devices, since the history of series has reached "
		          "series.max_memory; raise that, or delete a series",
		          job->record.spec->name);
	job->lacks_series_space = is_stopped;
}

static bool put_participant(struct model *model, uint32_t id, const struct participant *participant)
{
	uint32_t position = series_table_put(model->shm->series, id, participant);

	if (position != NO_PARTICIPANT)
		journal_participant(model, id, position);
	return position != NO_PARTICIPANT;
}

bool series_enrol(struct model *model, const struct job *job, const struct device_id *device)
{
	uint32_t id = job->limits.series;

	if (id == 0 || series_table_find(model->shm->series, id, device) != NO_PARTICIPANT)
		return true;
	return series_has_space(model, id) &&
	       put_participant(model, id, &(struct participant){.device = *device});
}

void series_count_service(struct model *model, const struct lease *lease)
{
	const struct round *round = lease_round(lease);
	const struct series_table *table = model->shm->series;
	uint32_t id = round->job->limits.series;

	if (id == 0)
		return;

	uint32_t position = series_table_find(table, id, &lease->shared.device);
	struct participant participant = series_table_get(table, id, position);

	series_by_id(model, id)->served += participant.count == 0;
	participant.count += participant.count < UINT32_MAX;
	participant.round = MAX(participant.round, round->record.series_round);
	participant.job = round->record.job;
	participant.time = (uint32_t)MIN(model->now / 1000, UINT32_MAX);
	put_participant(model, id, &participant);
}

/* The devices that have failed a job are a series without a name. Other series have the ids of
 * jobs, so these count down from the top. */
static uint32_t failures_id(const struct job *job)
{
	return INT32_MAX - job->record.id;
}

void series_drop_failures(struct model *model, const struct job *job)
{
	struct series *series = series_by_id(model, failures_id(job));

	if (series != NULL)
		series_delete(model, series);
}

bool series_note_failure(struct model *model, const struct job *job, const struct device_id *device)
{
	const struct series_table *table = model->shm->series;
	uint32_t id = failures_id(job);
	uint32_t position = series_table_find(table, id, device);
	struct series *series =
		series_by_id(model, id) ?: series_add(model, &(struct series_record){.id = id});

	/* Each count from 0 is a round, so that resuming need erase nothing. */
	if (job->record.failures == 0 || series->record.rounds == 0) {
		series->record.rounds++;
		journal_series(model, series);
	}

	struct participant failed = {.device = *device, .count = 1, .round = series->record.rounds};

	if (position != NO_PARTICIPANT &&
	    series_table_get(table, id, position).round == failed.round)
		return false;
	if (position != NO_PARTICIPANT || series_has_space(model, id))
		put_participant(model, id, &failed);
	return true;
}

void series_delete(struct model *model, struct series *series)
{
	uint32_t count = series_table_count(model->shm->series, series->record.id);

	assert(series->users == 0 && !series->record.deleted);
	g_hash_table_remove(model->series_names, &series->record);
	series_table_remove(model->shm->series, series->record.id);
	series->record.deleted = true;
	series->records_left = (count + RECORD_PARTICIPANTS_MAX - 1) / RECORD_PARTICIPANTS_MAX;
	journal_series(model, series);
	timer_set(model, &series->erasing, TIMER_SERIES, model->now);
}

/* The last record goes first, so a restart finds how many are left. */
void series_erase(struct model *model, struct series *series)
{
	assert(series->record.deleted);
	while (series->records_left > 0 && slice_take(model))
		journal_erase_participants(model, series->record.id, --series->records_left);
	if (series->records_left > 0) {
		timer_set(model, &series->erasing, TIMER_SERIES, model->now);
		return;
	}
	journal_erase(model, &series->mark, RECORD_SERIES, &series->record);
	g_hash_table_remove(model->series, GUINT_TO_POINTER(series->record.id));
}

bool series_restore_participants(struct model *model, const struct participants_record *record)
{
	uint32_t id = record->key >> 32;
	uint32_t number = (uint32_t)record->key;
	struct series *series = g_hash_table_lookup(model->series, GUINT_TO_POINTER(id));
	uint64_t first = (uint64_t)number * RECORD_PARTICIPANTS_MAX;

	if (series == NULL)
		return false;
	if (series->record.deleted) {
		series->records_left = number + 1;
		return true;
	}
	for (uint32_t i = 0; i < record->count; i++) {
		if (series_table_put(model->shm->series, id, &record->each[i]) != first + i)
			return false;
		series->served += record->each[i].count > 0;
	}
	return true;
}
