/*
 * Why one job is or is not offered to one device. Whether it is follows from the tests that workers
 * make, in job_is_on_offer(). The rest only finds words for that, and begins with the causes that
 * last longest.
 */
#include "sched/view/device.h"

/* A clause may list a thousand texts. */
#define CLAUSE_CHARACTERS 120

struct verdict {
	const struct subject *subject;
	struct job *job;
	json_t *reason;
};

/* Returns true, so that finding a cause is one statement. */
G_GNUC_PRINTF(3, 4)
static bool say(struct verdict *verdict, const char *cause, const char *format, ...)
{
	va_list arguments;

	assert(verdict->reason == NULL);
	va_start(arguments, format);
	verdict->reason = view_reason(cause, format, arguments);
	va_end(arguments);
	return true;
}

static struct job *job_held(const struct subject *subject)
{
	return subject->holding != NULL ? lease_round(subject->holding)->job : NULL;
}

static bool is_planned(const struct subject *subject, const struct job *job)
{
	return job->choices != NULL && planner_fits_settings(&subject->core->planner);
}

bool job_comes_before(const struct subject *subject, const struct job *a, const struct job *b)
{
	const struct planner *planner = &subject->core->planner;

	return planner_choice_for(planner, a, &subject->profile)->start <
	       planner_choice_for(planner, b, &subject->profile)->start;
}

static bool workers_bar(const struct subject *subject, const struct job *job)
{
	const struct model *model = &subject->core->model;

	return shm_bars_device(model->shm, job->listing, job->listing->round, &subject->id,
	                       subject->hash, subject->entry, model->now);
}

static bool has_offers(const struct model *model, const struct job *job)
{
	return job->shown_funded && (!model->settings.offer_budget || job->listing->budget > 0);
}

/* Whether the device's binding leaves it free to stand in for the job. */
static bool may_leave_binding(const struct subject *subject, const struct job *job)
{
	const struct lease *binding = subject->holding;
	const struct job *own = job_held(subject);

	return lease_is_binding(binding) && has_stand_ins(&subject->core->model) &&
	       binding_may_yield(&binding->shared) && is_planned(subject, own) &&
	       job_fits(own, &subject->id, &subject->profile) &&
	       job_comes_before(subject, job, own);
}

bool job_is_on_offer(const struct subject *subject, const struct job *job)
{
	const struct model *model = &subject->core->model;

	return job->open != NULL && job->shown_open && has_offers(model, job) &&
	       is_planned(subject, job) && (!is_offline(model) || has_stand_ins(model)) &&
	       !shm_is_drained(model->shm) && !shown_as_revoked(subject->entry) &&
	       job_fits(job, &subject->id, &subject->profile) &&
	       (subject->holding == NULL || may_leave_binding(subject, job)) &&
	       !workers_bar(subject, job);
}

bool job_holds_back(const struct subject *subject, const struct job *job)
{
	const struct device_lease *tombstone =
		returner_tombstone(subject->entry, job->listing, job->listing->round);
	int64_t heard = tombstone != NULL ? tombstone->heard : 0;
	int64_t now = subject->core->model.now;

	/* One that has yet to be given a time is given one when it next asks. */
	return heard > 0 ? now - heard <= subject->core->planner.plan->idle_delay_ms : -heard > now;
}

static bool fails_clause(struct verdict *verdict, const struct condition *clause)
{
	const struct subject *subject = verdict->subject;
	const char *text = condition_text(clause);

	if (condition_holds(clause, &subject->core->model.settings.attributes, &subject->profile))
		return false;

	g_autofree char *values = subject_describe_values(subject, clause);
	g_autofree char *start = g_strndup(text, CLAUSE_CHARACTERS);
	g_autofree char *valid = g_utf8_make_valid(start, -1);

	return say(verdict, "condition", "The device fails %s%s: %s.", valid,
	           strlen(text) > CLAUSE_CHARACTERS ? "..." : "", values);
}

static bool does_not_fit(struct verdict *verdict)
{
	const struct subject *subject = verdict->subject;
	const struct job *job = verdict->job;
	const struct job_spec *spec = job->record.spec;
	const struct job_rank *rank = job->rank;

	if (!draw_range_has(&rank->draws, draw_hash(&subject->id)))
		return say(verdict, "percent",
		           "It is for %.4g%% of the fleet, and the device is not among those.",
		           100 * percent_share(spec->percent));
	if (job_fits(job, &subject->id, &subject->profile))
		return false;
	if (subject->source == NULL && !device_set_holds(rank->eligible, &subject->profile))
		return say(verdict, "unknown_attributes",
		           "It has a condition, and the device's attributes are not known.");
	for (size_t i = 0; i < condition_clause_count(spec->public_constraint); i++)
		if (fails_clause(verdict, condition_clause(spec->public_constraint, i)))
			return true;
	if ((rank->runtimes & ~subject->profile.runtimes) != 0)
		return say(verdict, "runtime", "It needs the runtime %s, which the device %s.",
		           job->info.runtime,
		           subject->has_given_runtimes ? "lacks" : "is not known to have");
	for (unsigned i = 0; i < rank->policy_count; i++) {
		const struct policy_result *result = &rank->results[i];

		if (result->narrowed != NULL &&
		    !device_set_holds(result->narrowed, &subject->profile))
			return say(verdict, "policy", "The policy %s limits it to %s.",
			           subject->core->ranker.stack->policies[i].definition.hooks.name,
			           result->narrowing);
	}
	return say(verdict, "policy", "A policy has narrowed it to other devices.");
}

static bool must_rest(struct verdict *verdict, const char *cause, const char *why)
{
	const struct subject *subject = verdict->subject;
	int64_t left = device_rest_left(&subject->core->model, verdict->job->open, &subject->id,
	                                subject->entry);
	g_autofree char *text = duration_format((left + 999) / 1000 * 1000);

	return say(verdict, cause, "The device rests for another %s, %s.", text, why);
}

static bool is_excluded(struct verdict *verdict)
{
	const struct subject *subject = verdict->subject;
	const struct model *model = &subject->core->model;
	const struct series_limits *limits = &verdict->job->limits;
	const struct series *series = NULL;

	for (uint32_t i = 0; i < limits->excluded_count && series == NULL; i++) {
		struct series_limits one = {.excluded_count = 1, .excluded = {limits->excluded[i]}};
		uint32_t last_job;

		if (series_table_bars(model->shm->series, &one, 0, &subject->id, subject->hash,
		                      &last_job) != BAR_NONE)
			series = series_by_id(model, limits->excluded[i]);
	}
	return say(verdict, "exclude", "The device has served the series %s, which it excludes.",
	           series != NULL ? series->record.name : "");
}

static bool is_barred(struct verdict *verdict)
{
	const struct subject *subject = verdict->subject;
	const struct job *job = verdict->job;
	const struct job_spec *spec = job->record.spec;
	enum device_bar bar =
		device_bar(&subject->core->model, job->open, &subject->id, subject->entry);

	/* Workers learn that a seat is no longer kept a moment after the core. */
	if (bar == BARRED_NOT && subject->holding == NULL && workers_bar(subject, job))
		bar = BARRED_SEAT_KEPT;
	switch (bar) {
	case BARRED_SERVED:
		return say(verdict, "served", "The device has served in this round.");
	case BARRED_RESTING:
		return must_rest(verdict, "cooldown", "under a cooldown");
	case BARRED_AFTER_LOSS:
		return must_rest(verdict, "lost_seat", "having failed a task or lost its seat");
	case BARRED_SEAT_KEPT:
		return say(verdict, "seat_kept",
		           "The device lost its last seat, so one that has used an attempt is kept "
		           "for others.");
	case BARRED_PARTICIPATION:
		return say(verdict, "max_participation",
		           "The device has served the series %s as often as max_participation "
		           "allows: %u.",
		           job_spec_series(spec), spec->max_participation);
	case BARRED_SEPARATION:
		return say(verdict, "min_separation",
		           "The device served the series %s lately, and its min_separation is %u.",
		           job_spec_series(spec), spec->min_separation);
	case BARRED_EXCLUDED:
		return is_excluded(verdict);
	case BARRED_REVOKED:
	case BARRED_NOT:
	case BARRED_KINDS:
		break;
	}
	return false;
}

static bool has_obstacle(struct verdict *verdict)
{
	verdict->reason = view_obstacle(verdict->subject->core, verdict->job);
	return verdict->reason != NULL;
}

static bool is_drained(struct verdict *verdict)
{
	return shm_is_drained(verdict->subject->core->model.shm) &&
	       say(verdict, "drained", "No offers are made until `musterctl undrain`.");
}

/* Whether a policy would refuse the device one of the seats that the job may take. */
static bool is_refused(const struct verdict *verdict)
{
	const struct subject *subject = verdict->subject;
	struct ranker *ranker = &subject->core->ranker;

	return job_seats_wanted(ranker, verdict->job) > 0 &&
	       !job_is_admitted(ranker, verdict->job, &subject->profile, &subject->address, 1);
}

static void explain_no_offer(struct verdict *verdict)
{
	const struct subject *subject = verdict->subject;
	const struct model *model = &subject->core->model;
	const struct job *held = job_held(subject);

	if (does_not_fit(verdict) || is_barred(verdict))
		return;
	if (held != NULL && held != verdict->job) {
		say(verdict, "other_seat", "The device %s %s.",
		    lease_is_binding(subject->holding) ? "is bound to" : "has a seat of",
		    held->record.spec->name);
		return;
	}
	if ((held == NULL && has_obstacle(verdict)) || is_drained(verdict))
		return;
	if (is_refused(verdict))
		say(verdict, "policy", "A policy lets it have no seat on such a device now.");
	else if (!is_planned(subject, verdict->job))
		say(verdict, "unpublished", "Workers learn of it at the next tick.");
	else if (!is_offline(model) || has_stand_ins(model))
		say(verdict, "budget",
		    "Its offers are all out with other devices. More are made as those are taken "
		    "or lapse.");
	else if (presence_has_refused(&subject->core->fleet, verdict->job, subject->hash))
		say(verdict, "declined",
		    "The device has lately passed over its private constraint.");
	else
		say(verdict, "unbound",
		    "It draws its devices from those that wait, and may draw this one.");
}

static void explain_offer(struct verdict *verdict, bool is_bound)
{
	struct core *core = verdict->subject->core;
	struct job *job = verdict->job;

	if (!is_bound && is_refused(verdict))
		say(verdict, "policy",
		    "It is offered, but a policy would refuse the device the seat.");
	else if (!is_bound && !is_offline(&core->model) &&
	         job_seats_wanted(&core->ranker, job) == 0)
		say(verdict, "stale_offer",
		    "It is offered until the next tick, but can take no more devices.");
	else if (job->constraint_hash != 0)
		say(verdict, "private_constraint",
		    "It is offered%s, with a private constraint that only the device can judge.",
		    is_bound ? " as a binding" : "");
	else if (is_bound)
		say(verdict, "bound",
		    "A seat is set aside for the device, until it checks in and accepts.");
	else
		say(verdict, "offered", "It is offered when the device is next due to check in.");
}

/* Returns whether the job is offered. */
static bool judge(struct verdict *verdict, const struct job *first)
{
	const struct subject *subject = verdict->subject;
	const struct job *job = verdict->job;
	bool is_own = job_held(subject) == job;

	if (entry_is_revoked(subject->entry))
		return !say(verdict, "revoked", "The device is revoked.");
	if (is_own && !lease_is_binding(subject->holding))
		return say(verdict, "holding", "The device has its seat %u.",
		           subject->holding->shared.seat);
	if (is_own ? shm_is_drained(subject->core->model.shm) ||
	                     !job_fits(job, &subject->id, &subject->profile)
	           : !job_is_on_offer(subject, job)) {
		explain_no_offer(verdict);
		return false;
	}

	bool is_behind =
		first != NULL && first != job && (is_own || job_comes_before(subject, first, job));

	if (job_holds_back(subject, is_behind ? first : job))
		return !say(verdict, "fair_draw",
		            "The device has just served %s, and waits a moment so that others have "
		            "their chance.",
		            (is_behind ? first : job)->record.spec->name);
	if (is_behind)
		return !say(verdict, "job_ahead", "%s ranks ahead of it, and is offered instead.",
		            first->record.spec->name);
	explain_offer(verdict, is_own);
	return true;
}

json_t *view_verdict(const struct subject *subject, struct job *job, const struct job *first)
{
	struct verdict verdict = {subject, job, NULL};
	const struct job_spec *spec = job->record.spec;

	job_info(&subject->core->model, job);

	bool is_offered = judge(&verdict, first);
	json_t *object = json_pack("{sI ss ss sI sb}", "job", (json_int_t)job->record.id, "name",
	                           spec->name, "tenant", spec->tenant, "round",
	                           (json_int_t)job->open->record.number, "offered", is_offered);

	json_object_update_new(object, verdict.reason);
	return object;
}
