/* All that the core knows of one device, and what each open job makes of it. */
#include "sched/view/device.h"

/* A device may have a tombstone for each task of the last while, and a place in every series. */
#define LEASES_LISTED 100
#define SERIES_LISTED 1000

#define SUBJECT_WORK 20000
#define SERIES_ID_WORK 100
#define SERIES_VIEW_WORK 3000
#define MATCH_WORK 400
#define VERDICT_WORK 6000
#define CONDITION_BYTE_WORK 10

struct device_progress {
	enum {
		READING_HISTORY,
		FINDING_FIRST,
		JUDGING,
	} stage;
	json_t *series;
	uint32_t first;       /* the id of view_verdict()'s `first`, or 0 */
	bool has_constrained; /* a job with a private constraint is on offer */
};

static void free_progress(void *state)
{
	json_decref(((struct device_progress *)state)->series);
	g_free(state);
}

/* Rounded up to a second. */
static json_t *view_time_left(const struct model *model, int64_t until)
{
	return until > model->now ? duration_to_json((until - model->now + 999) / 1000 * 1000)
	                          : json_null();
}

static json_t *view_lease(const struct model *model, const struct lease *lease)
{
	const struct round *round = lease_round(lease);
	struct lease_status status = lease_to_show(lease);
	bool has_ended = status.state >= LEASE_REPORTED;
	int64_t changed = has_ended ? lease_record(lease).ended : lease->accepted;

	return json_pack("{sI ss sI so ss ss? so so}", "job", (json_int_t)round->record.job, "name",
	                 round_spec(round)->name, "round", (json_int_t)round->record.number, "seat",
	                 lease_is_binding(lease) ? json_null() : json_integer(lease->shared.seat),
	                 "state", lease_state_name(status.state), "reason",
	                 seat_loss_name(status.reason), "ago",
	                 changed != 0 ? duration_to_json(model->now - changed) : json_null(),
	                 "rest_time", view_time_left(model, has_ended ? status.until : 0));
}

static json_t *view_leases(const struct subject *subject)
{
	json_t *leases = json_array();

	EACH_DEVICE_LEASE(lease, subject->entry, 0) {
		if (json_array_size(leases) == LEASES_LISTED)
			return leases;
		json_array_append_new(leases,
		                      view_lease(&subject->core->model, (struct lease *)lease));
	}
	return leases;
}

/* A series has the id of the job that began it. Each of these stages returns whether it is done. */
static bool read_history(struct view_progress *progress, const struct subject *subject,
                         json_t *list)
{
	const struct model *model = &subject->core->model;

	for (; progress->next < model->server.next_job && json_array_size(list) < SERIES_LISTED &&
	       g_hash_table_size(model->series_names) > 0;
	     progress->next++) {
		if (progress->work_left <= 0)
			return false;
		progress->work_left -= SERIES_ID_WORK;

		const struct series *series = series_by_id(model, progress->next);
		json_t *line = series != NULL && series->record.name[0] != '\0'
		                       ? view_participation(subject->core, series, &subject->id)
		                       : NULL;

		if (line != NULL) {
			json_array_append_new(list, line);
			view_count_items(progress, 1, SERIES_VIEW_WORK);
		}
	}
	return true;
}

static int64_t condition_work(const struct job *job)
{
	return CONDITION_BYTE_WORK *
	       (int64_t)strlen(condition_text(job->record.spec->public_constraint));
}

/* NULL if there was none, or it has ceased to be on offer since an earlier slice. */
static const struct job *first_job(const struct subject *subject,
                                   const struct device_progress *state)
{
	const struct job *job = job_by_id(&subject->core->model, state->first);

	return job != NULL && job_is_on_offer(subject, job) ? job : NULL;
}

static bool find_first(struct view_progress *progress, const struct subject *subject,
                       struct device_progress *state)
{
	const struct job *first = first_job(subject, state);

	for (const struct job *job = walk_resume(progress, &subject->core->model); job != NULL;
	     job = walk_on(progress, job, WALK_UNFINISHED)) {
		if (job->open == NULL)
			continue;
		progress->work_left -= MATCH_WORK * (int64_t)(1 + job->rank->devices->count);
		if (!job_is_on_offer(subject, job))
			continue;
		if (job->constraint_hash != 0 && !job_holds_back(subject, job))
			state->has_constrained = true;
		else if (first == NULL || job_comes_before(subject, job, first))
			first = job;
	}
	state->first = first != NULL ? first->record.id : 0;
	return progress->next == WALK_ENDED;
}

/* It leaves `next` at the job that the next page begins with. */
static bool judge_jobs(struct view_progress *progress, const struct subject *subject,
                       const struct job *first, uint32_t limit)
{
	for (struct job *job = walk_resume(progress, &subject->core->model); job != NULL;
	     job = walk_on(progress, job, WALK_UNFINISHED)) {
		if (job->open == NULL)
			continue;
		if (json_array_size(progress->items) == limit)
			return true;
		json_array_append_new(view_items(progress), view_verdict(subject, job, first));
		view_count_items(progress, 1, VERDICT_WORK);
		progress->work_left -= condition_work(job);
	}
	return progress->next == WALK_ENDED;
}

static json_t *summarize(const struct subject *subject, const struct device_progress *state)
{
	const struct model *model = &subject->core->model;
	const struct lease *holding = subject->holding;
	const struct job *first = first_job(subject, state);

	if (entry_is_revoked(subject->entry))
		return json_string(
			"It is revoked, and gets no work until `musterctl key reinstate`.");
	if (holding != NULL)
		return json_sprintf("It %s %s.",
		                    lease_is_binding(holding) ? "is bound to" : "has a seat of",
		                    round_spec(lease_round(holding))->name);
	if (shm_is_drained(model->shm))
		return json_sprintf("It gets no work: %s is drained.",
		                    model->shm->drained_nodes > 0 ? "every node" : "the server");
	if (model->active.length == 0)
		return json_string("It gets no work: no job has an open round.");
	if (shown_as_resting(subject->entry, model->now))
		return json_string("It gets no work for now: it rests from every job, having lost "
		                   "seats of several.");
	if (first != NULL)
		return json_sprintf(
			"It is offered the job %s when it %s.", first->record.spec->name,
			job_holds_back(subject, first) ? "has waited its turn" : "checks in");
	if (state->has_constrained)
		return json_string(
			"It is offered only jobs whose private constraint it must meet.");
	if (subject->source == NULL)
		return json_string("Its attributes are not known, and without them no open job is "
		                   "offered to it.");
	return json_string("It gets no work now: no open job is offered to it.");
}

static json_t *finish(struct view_progress *progress, const struct subject *subject,
                      struct device_progress *state)
{
	const struct model *model = &subject->core->model;
	const struct lease *newest = (struct lease *)entry_newest(subject->entry);
	bool rests = shown_as_resting(subject->entry, model->now);

	return json_pack("{so so sb so si so so so so so so}", "device", view_device(&subject->id),
	                 "summary", summarize(subject, state), "revoked",
	                 entry_is_revoked(subject->entry), "rest_time",
	                 view_time_left(model, rests ? lease_to_show(newest).until : 0),
	                 "drained_nodes", (int)model->shm->drained_nodes, "attributes",
	                 view_subject_profile(subject), "leases", view_leases(subject), "offences",
	                 view_offences(subject->core, &subject->id), "series",
	                 g_steal_pointer(&state->series), "jobs", view_take_items(progress), "next",
	                 progress->next != WALK_ENDED ? json_integer((json_int_t)progress->next)
	                                              : json_null());
}

json_t *view_device_standing(struct view_progress *progress, struct core *core,
                             const struct device_question *question, struct page page,
                             GError **error)
{
	struct device_progress *state = view_state(progress, sizeof(*state), free_progress);
	struct subject subject = {.core = core,
	                          .id = question->id,
	                          .hash = hash_of_device(&core->model, &question->id)};

	subject.entry = device_find(&core->model, &subject.id, subject.hash);
	subject.holding = device_holding(subject.entry);
	if (!subject_find_profile(&subject, question, error))
		return NULL;
	if (state->series == NULL) {
		state->series = json_array();
		progress->work_left -= SUBJECT_WORK;
	}
	if (state->stage == READING_HISTORY && read_history(progress, &subject, state->series)) {
		state->stage = FINDING_FIRST;
		progress->next = 0;
	}
	if (state->stage == FINDING_FIRST && find_first(progress, &subject, state)) {
		state->stage = JUDGING;
		progress->next = page.from;
	}
	if (state->stage == JUDGING &&
	    judge_jobs(progress, &subject, first_job(&subject, state), page.limit))
		return finish(progress, &subject, state);
	return NULL;
}
