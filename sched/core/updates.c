/* An owner changes a job that exists: updates, pauses or deletes it. */
#include "sched/core/state.h"

static const char *changed_fixed_key(const struct job_spec *own, const struct job_spec *spec)
{
	if (strcmp(own->name, spec->name) != 0)
		return "name";
	if (strcmp(own->tenant, spec->tenant) != 0)
		return "tenant";
	if (strcmp(job_spec_series(own), job_spec_series(spec)) != 0)
		return "series";
	return own->gang_size != spec->gang_size ? "gang_size" : NULL;
}

static bool check_can_change(const struct model *model, const struct job *job, GError **error)
{
	const char *name = job->record.spec->name;

	if (job_is_finished(job))
		return refuse(error, PROBLEM_CONFLICT,
		              "%s has finished; to run it again, delete it and submit it anew",
		              name);
	return model_check_upgraded(model, "changing a job", error);
}

static bool check_update(const struct job *job, const struct job_spec *spec, GError **error)
{
	const struct job_spec *own = job->record.spec;
	const char *fixed = changed_fixed_key(own, spec);
	uint32_t demand = job->open != NULL ? round_demand_under(job->open, own, spec) : 0;

	if (fixed != NULL)
		return refuse(error, PROBLEM_CONFLICT,
		              "%s: it cannot change; delete the job %s, and submit it anew", fixed,
		              own->name);
	if (job->open == NULL)
		return true;
	if (!job->open->record.has_payloads && job_spec_seats(spec, demand) > ROUND_SEATS_MAX)
		return refuse(
			error, PROBLEM_INVALID,
			"over_selection: the open round has a demand of %u, and would need more "
			"than the %d seats that a round may have",
			demand, ROUND_SEATS_MAX);
	return briefings_check_space(job->open, spec, error);
}

/* If it succeeds, `*spec` is the one that the job had. */
static bool replace_spec(struct core *core, struct job *job, struct job_spec **spec, bool paused,
                         GError **error)
{
	struct model *model = &core->model;
	struct job_spec *former = job->record.spec;
	struct listing *listing = job_make_listing(model, job, *spec, error);

	if (listing == NULL)
		return false;
	if (!job_reregister(&core->ranker, job, *spec, error)) {
		region_free(model->shm->region, ARENA_PLANS, listing);
		return false;
	}
	*spec = former;
	job_follow_update(&core->life, job, former, listing, paused);
	return true;
}

static bool update(struct core *core, struct job *job, struct job_spec **spec, GError **error)
{
	bool paused = (*spec)->paused;

	(*spec)->paused = false;
	if (!job_spec_settle(*spec, &core->model.settings.attributes, error))
		return false;

	bool is_same = job_spec_equal(job->record.spec, *spec);

	if (is_same && paused == job_is_paused(job))
		return true;
	if (!check_can_change(&core->model, job, error) || !check_update(job, *spec, error) ||
	    !tenant_admits(&core->model, *spec, job->record.spec, error) ||
	    !series_check(&core->model, job, *spec, error))
		return false;
	core->model.dirty.owner_waits = true;
	if (!is_same)
		return replace_spec(core, job, spec, paused, error);
	job_set_paused(&core->life, job, paused);
	return true;
}

bool core_update_job(struct core *core, struct job *job, struct job_spec *spec, GError **error)
{
	/* A sealed record points to the spec that is about to be freed. */
	assert(core->model.sealed.changes->len == 0);

	bool is_done = update(core, job, &spec, error);

	job_spec_free(spec);
	return is_done;
}

bool core_replace_job_key(struct core *core, struct job *job, const uint8_t key[JOB_KEY_SIZE],
                          GError **error)
{
	struct model *model = &core->model;
	uint8_t former[JOB_KEY_SIZE];

	if (memcmp(job->record.key, key, JOB_KEY_SIZE) == 0)
		return true;
	if (!check_can_change(model, job, error))
		return false;
	memcpy(former, job->record.key, JOB_KEY_SIZE);
	memcpy(job->record.key, key, JOB_KEY_SIZE);

	struct listing *listing = job_make_listing(model, job, job->record.spec, error);

	if (listing == NULL) {
		memcpy(job->record.key, former, JOB_KEY_SIZE);
		return false;
	}
	listing_set_limits(listing, &job->limits);
	job_replace_listing(model, job, listing);
	journal_job(model, job);
	model->dirty.owner_waits = true;
	return true;
}

bool core_delete_job(struct core *core, struct job *job, GError **error)
{
	struct model *model = &core->model;

	if (job->record.deleted)
		return true;
	if (!model_check_upgraded(model, "deleting a job", error))
		return false;
	core_finish_job(core, job);
	job_drop_name(model, job);
	journal_job(model, job);
	job_schedule_pruning(&core->life, job);
	return true;
}
