/* Why a job waits, in plain words. */
#include <float.h>

#include "sched/view/common.h"

#define NAMES_IN_TEXT 3

/* Below these shares, a condition is worth pointing at. */
#define FEW_FIT 0.1
#define FEW_WILLING 0.5

struct explanation {
	struct core *core;
	struct job *job;
	struct forecast forecast;
	json_t *reasons;
};

json_t *view_reason(const char *cause, const char *format, va_list arguments)
{
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_pack("{ss ss}", "cause", cause, "text", valid);
}

G_GNUC_PRINTF(3, 4)
static void add_reason(struct explanation *why, const char *cause, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	json_array_append_new(why->reasons, view_reason(cause, format, arguments));
	va_end(arguments);
}

static const char *plural(double count)
{
	return count == 1 ? "" : "s";
}

/* Each clause takes a pass over the sample, and a long condition may have thousands. */
#define CLAUSES_WEIGHED 32

/* One of the things that a device must meet. */
struct requirement {
	char *text;
	double share;
};

static void weigh_requirement(const struct core *core, struct requirement *hardest,
                              const struct device_set *devices, char *text)
{
	double share = devices != NULL ? supply_estimate(core->fleet.supply, devices).share : 1;

	if (share < hardest->share) {
		g_free(hardest->text);
		*hardest = (struct requirement){text, share};
	} else {
		g_free(text);
	}
}

static struct requirement hardest_requirement(const struct core *core, const struct job *job)
{
	const struct condition *condition = job->record.spec->public_constraint;
	const struct job_rank *rank = job->rank;
	device_set_auto_t *with_runtime = device_set_all(rank->runtimes);
	struct requirement hardest = {NULL, 2};

	for (size_t i = 0; i < MIN(condition_clause_count(condition), CLAUSES_WEIGHED); i++) {
		const struct condition *clause = condition_clause(condition, i);
		device_set_auto_t *devices =
			condition_expand(clause, &core->model.settings.attributes, NULL);

		weigh_requirement(core, &hardest, devices,
		                  g_strdup_printf("The clause %s", condition_text(clause)));
	}
	weigh_requirement(core, &hardest, with_runtime,
	                  g_strdup_printf("The runtime %s", job->info.runtime));
	for (unsigned i = 0; i < rank->policy_count; i++) {
		const struct policy_result *result = &rank->results[i];

		if (result->narrowed != NULL)
			weigh_requirement(
				core, &hardest, result->narrowed,
				g_strdup_printf(
					"The limit %s, set by the policy %s,", result->narrowing,
					core->ranker.stack->policies[i].definition.hooks.name));
	}
	if (percent_share(job->record.spec->percent) < fmin(hardest.share, 1)) {
		g_free(hardest.text);
		hardest = (struct requirement){g_strdup("Its `percent`"),
		                               percent_share(job->record.spec->percent)};
	}
	return hardest;
}

static void explain_fit(struct explanation *why)
{
	const struct supply_estimate *supply = &why->forecast.supply;

	if (supply_estimate(why->core->fleet.supply, NULL).sampled == 0) {
		add_reason(why, "no_devices", "No device has checked in.");
		return;
	}
	if (supply->share >= FEW_FIT)
		return;

	struct requirement hardest = hardest_requirement(why->core, why->job);
	double excluded = 100 * (1 - hardest.share);

	if (supply->sampled == 0)
		add_reason(why, "no_device_fits",
		           "No device seen lately fits. %s excludes most: %.4g%% of the fleet.",
		           hardest.text, excluded);
	else
		add_reason(why, "few_devices_fit",
		           "Only %.2g%% of the fleet fits. %s excludes most: %.4g%% of the fleet.",
		           100 * supply->share, hardest.text, excluded);
	g_free(hardest.text);
}

static void explain_percent(struct explanation *why)
{
	const struct job *job = why->job;

	if (draw_range_is_whole(&job->rank->draws) || why->forecast.free >= job->info.free)
		return;

	double left_out = supply_estimate(why->core->fleet.supply, job->rank->devices).live -
	                  why->forecast.supply.live;

	if (left_out > 0) {
		add_reason(
			why, "percent",
			"It is for %.4g%% of the fleet, which leaves out about %.0f device%s that "
			"would fit.",
			100 * percent_share(job->record.spec->percent), left_out,
			plural(round(left_out)));
	}
}

static void explain_ahead(struct explanation *why)
{
	size_t count = why->forecast.jobs_ahead;
	g_autoptr(GString) names = g_string_new(NULL);

	for (size_t i = 0; i < MIN(count, NAMES_IN_TEXT); i++)
		g_string_append_printf(
			names, "%s%s", i > 0 ? ", " : "",
			json_string_value(json_array_get(why->forecast.names_ahead, i)));
	if (count > NAMES_IN_TEXT)
		g_string_append_printf(names, " and %zu more", count - NAMES_IN_TEXT);
	if (count > 0)
		add_reason(why, "jobs_ahead",
		           "Ranked ahead of it, and wanting about %.0f of the same devices: %s.",
		           ceil(why->forecast.seats_ahead), names->str);
}

static void explain_gang(struct explanation *why)
{
	const struct job *job = why->job;
	const struct round *round = job->open;
	int64_t now = why->core->model.now;

	if (timer_is_set(&round->hold))
		add_reason(why, "incomplete_gang",
		           "A gang has %u of its %u devices, and holds them for another %.0f s.",
		           round_partial(round) > 0 ? round_partial(round) : round->held,
		           job->info.gang_size, ceil(in_seconds(round->hold.due - now)));
	if (timer_is_set(&job->backoff))
		add_reason(why, "resting",
		           "A gang of %u did not come together in time, so it claims nothing for "
		           "another "
		           "%.0f s.",
		           job->info.gang_size, ceil(in_seconds(job->backoff.due - now)));
	if (round->gaps > 0)
		add_reason(why, "incomplete_gang",
		           "Gangs that run have lost %u member%s, to be replaced.", round->gaps,
		           plural(round->gaps));
}

static void explain_series(struct explanation *why)
{
	const struct model *model = &why->core->model;
	const struct job_spec *spec = why->job->record.spec;
	const struct forecast *forecast = &why->forecast;
	const double *barred = forecast->barred_by;

	if (!series_has_space(model, why->job->limits.series)) {
		g_autofree char *most = g_format_size_full(model->settings.series.max_memory,
		                                           G_FORMAT_SIZE_IEC_UNITS);

		add_reason(
			why, "series_full",
			"The history of series has reached series.max_memory, %s. Raise that, or "
			"delete a series.",
			most);
	}
	if (forecast->free >= why->job->info.free + forecast->seats_ahead)
		return;
	if (barred[BARRED_PARTICIPATION] > 0) {
		add_reason(
			why, "max_participation",
			"It leaves out about %.0f of the devices that fit, as each may serve the "
			"series %s only %u time%s.",
			ceil(barred[BARRED_PARTICIPATION]), job_spec_series(spec),
			spec->max_participation, plural(spec->max_participation));
	}
	if (barred[BARRED_SEPARATION] > 0)
		add_reason(why, "min_separation",
		           "It leaves out about %.0f of the devices that fit, as each sits out %u "
		           "round%s of the series %s after one that it served.",
		           ceil(barred[BARRED_SEPARATION]), spec->min_separation,
		           plural(spec->min_separation), job_spec_series(spec));
	if (barred[BARRED_EXCLUDED] > 0) {
		g_autofree char *names = g_strjoinv(", ", spec->exclude);

		add_reason(why, "exclude",
		           "It leaves out about %.0f of the devices that fit, for having served a "
		           "series that it excludes: %s.",
		           ceil(barred[BARRED_EXCLUDED]), names);
	}
}

static void explain_limits(struct explanation *why)
{
	const struct muster_job *info = &why->job->info;
	struct stack *stack = why->core->ranker.stack;
	uint32_t cap = stack_cap(stack, info);
	g_autofree char *quota = quota_explain(why->core, why->job);

	if (quota != NULL)
		add_reason(why, "quota", "%s", quota);
	if (info->free > 0 && info->concurrency > 0 &&
	    info->in_use - info->partial + info->gang_size > info->concurrency)
		add_reason(why, "concurrency",
		           "It has %u seat%s in use, and its concurrency is %u.", info->in_use,
		           plural(info->in_use), info->concurrency);
	if (info->free > 0 && info->in_use - info->partial + info->gang_size > cap)
		add_reason(why, "capped", "A policy caps it at %u seat%s.", cap, plural(cap));
	if (info->free > 0 && lease_capacity(&why->core->model) < info->gang_size)
		add_reason(why, "server_full",
		           "The server keeps %zu leases and tombstones, which is its limit.",
		           why->core->model.leases_max);
	for (unsigned i = 0; i < stack->count; i++) {
		struct policy *policy = &stack->policies[i];
		char text[512] = "";

		if (policy->definition.hooks.explain != NULL)
			policy->definition.hooks.explain(policy->state, &policy->host, info, text,
			                                 sizeof(text) - 1);
		if (text[0] != '\0')
			add_reason(why, "policy", "%s: %s", policy->definition.hooks.name, text);
	}
}

static void explain_drain(struct explanation *why)
{
	if (!shm_is_drained(why->core->model.shm))
		return;
	add_reason(why, "drained", "No offers are made until `musterctl undrain`.");
	why->forecast.wait = NAN;
}

static void explain_size(struct explanation *why)
{
	g_autofree char *warning = quota_warning(why->core, why->job);

	if (warning != NULL)
		add_reason(why, "quota", "%c%s.", g_ascii_toupper(warning[0]), warning + 1);
}

static const char *seats_it_is_sure_of(const struct job *job)
{
	if (job->constraint_hash != 0)
		return ": only those of jobs with every clause of its private constraint";
	return job->rank->runtimes != 0
	               ? ": only those of devices that are known to have its runtime"
	               : "";
}

static void explain_preemption(struct explanation *why)
{
	const struct job *job = why->job;
	const struct round *round = job->open;
	const struct model *model = &why->core->model;
	bool is_taker = round->shortage.tick != 0 && round->shortage.tick + 1 >= model->ticks;

	if (round->preempted > 0)
		add_reason(why, "preempted",
		           "Jobs that rank ahead have taken %u of its seats in this round, which "
		           "cost it no attempt.",
		           round->preempted);
	if (round_awaited_holder(round) != NULL)
		add_reason(why, "preempting",
		           "It has taken seats from preemptible jobs, and waits for %u holder%s to "
		           "ask and learn of that.",
		           round->awaited_holders, plural(round->awaited_holders));
	else if (is_taker && round_free(round) > 0)
		add_reason(why, "preempting",
		           "It ranks ahead of a preemptible job. Once no free device is due, it "
		           "takes those seats that it is sure to be able to use%s.",
		           seats_it_is_sure_of(job));
}

static void explain_rest(struct explanation *why)
{
	const struct forecast *forecast = &why->forecast;
	const double *barred = forecast->barred_by;
	double cooling = barred[BARRED_RESTING] - barred[BARRED_AFTER_LOSS];

	if (forecast->free >= why->job->info.free + forecast->seats_ahead &&
	    barred[BARRED_SEAT_KEPT] == 0)
		return;

	g_autofree char *rest = duration_format((int64_t)ceil(forecast->first_rested) * 1000);

	if (cooling > 0)
		add_reason(why, "cooldown",
		           "About %.0f of the devices that fit must rest under a cooldown. The "
		           "first may "
		           "serve again in %s.",
		           ceil(cooling), rest);
	if (barred[BARRED_AFTER_LOSS] > 0)
		add_reason(why, "lost_seats",
		           "About %.0f of the devices that fit must rest, having failed a task or "
		           "lost its "
		           "seat. The first may serve again in %s.",
		           ceil(barred[BARRED_AFTER_LOSS]), rest);
	if (barred[BARRED_SEAT_KEPT] > 0)
		add_reason(why, "lost_seats",
		           "About %.0f of the devices that fit lost their last seat, so one that "
		           "has used an "
		           "attempt is kept for others.",
		           ceil(barred[BARRED_SEAT_KEPT]));
}

static void explain_supply(struct explanation *why)
{
	const struct forecast *forecast = &why->forecast;
	const struct muster_job *info = &why->job->info;
	double rate = forecast->supply.rate;

	if (forecast->willing < FEW_WILLING)
		add_reason(why, "private_constraint",
		           "Few devices meet its private constraint %s: %.0f of %.0f offers were "
		           "taken.",
		           info->private_constraint, forecast->willing * forecast->offers,
		           forecast->offers);
	if (forecast->supply.sampled > 0 && forecast->free < info->free) {
		add_reason(why, "short_of_devices",
		           "It has %u free seat%s. Of the devices that fit, about %.0f are free, "
		           "%.0f may not serve it, and %.*g arrive a second.",
		           info->free, plural(info->free), forecast->free,
		           forecast->barred + forecast->barred_by[BARRED_RESTING],
		           rate < 10 ? 2 : DBL_DIG, rate < 10 ? rate : round(rate));
	}
	if (info->binding > info->partial && round_awaited_holder(why->job->open) == NULL)
		add_reason(why, "binding", "It waits for %u bound device%s to check in and accept.",
		           info->binding, plural(info->binding));
	if (json_array_size(why->reasons) == 0)
		add_reason(why, "filling",
		           "Nothing holds it back: its seats fill as devices check in.");
}

static void explain_pause(struct explanation *why)
{
	const struct job_record *record = &why->job->record;
	const struct job_spec *spec = record->spec;

	if (spec->max_failures > 0 && record->failures >= spec->max_failures) {
		add_reason(why, "max_failures",
		           "It is paused: %u device%s reported failure, and its max_failures "
		           "is %u. `musterctl job resume %s` starts the count again.",
		           record->failures, record->failures == 1 ? " has" : "s have",
		           spec->max_failures, spec->name);
	} else {
		add_reason(
			why, "paused",
			"It is paused, and takes no new devices until `musterctl job resume %s`.",
			spec->name);
	}
}

/* Returns whether there was such a reason. */
static bool explain_no_need(struct explanation *why)
{
	const struct round *round = why->job->open;

	if (job_is_finished(why->job))
		add_reason(why, "finished", "It has finished.");
	else if (job_is_paused(why->job))
		explain_pause(why);
	else if (round == NULL)
		add_reason(why, "no_round",
		           "It has no open round: open one, or give the job `auto: true`.");
	else if (round->record.sealed)
		add_reason(why, "sealed", "Its round is sealed, and takes no more devices.");
	else if (round_is_filled(round))
		add_reason(why, "filled",
		           "Every seat is taken: %u run, and %u of the %u results that it needs "
		           "count.",
		           round->running, round->counted, round->record.demand);
	return json_array_size(why->reasons) > 0;
}

json_t *view_obstacle(struct core *core, struct job *job)
{
	json_auto_t *reasons = json_array();
	struct explanation why = {.core = core, .job = job, .reasons = reasons};
	json_t *remark = NULL;
	json_t *reason;
	size_t index;

	if (explain_no_need(&why))
		return json_incref(json_array_get(reasons, 0));
	if (job_seats_wanted(&core->ranker, job) > 0 && !job_is_withheld(&core->model, job))
		return NULL;
	if (round_free(job->open) == 0)
		add_reason(&why, "filled", "Every seat is taken, or set aside for another device.");
	explain_series(&why);
	explain_limits(&why);
	explain_gang(&why);
	add_reason(&why, "policy", "A policy lets it take no more seats now.");
	/* What a policy has to say, and a gang that is forming, need not be what holds it back. */
	json_array_foreach(reasons, index, reason) {
		const char *cause = json_string_value(json_object_get(reason, "cause"));

		if (g_str_equal(cause, "policy"))
			remark = remark ?: reason;
		else if (!g_str_equal(cause, "incomplete_gang"))
			return json_incref(reason);
	}
	return json_incref(remark);
}

json_t *view_explanation(struct view_progress *progress, struct core *core, struct job *job)
{
	json_auto_t *reasons = json_array();
	struct explanation why = {.core = core, .job = job, .reasons = reasons};
	bool waits = !explain_no_need(&why);

	job_info(&core->model, job);
	if (waits) {
		const struct forecast *forecast = forecast_make(progress, core, job);

		if (forecast == NULL)
			return NULL;
		why.forecast = *forecast;
		explain_drain(&why);
		explain_fit(&why);
		explain_percent(&why);
		explain_ahead(&why);
		explain_gang(&why);
		explain_series(&why);
		explain_limits(&why);
		explain_size(&why);
		explain_preemption(&why);
		explain_rest(&why);
		explain_supply(&why);
	} else if (job->rank != NULL) {
		why.forecast.supply = job_supply(&core->fleet, job);
		why.forecast.wait = job_is_paused(job) ? NAN : 0;
	}
	return json_pack("{sI ss sb sO so so so}", "job", (json_int_t)job->record.id, "name",
	                 job->info.name, "waiting", waits, "reasons", reasons, "ahead",
	                 waits ? json_incref(why.forecast.names_ahead) : json_array(), "supply",
	                 view_estimate_of_supply(&why.forecast.supply), "expected_wait",
	                 view_seconds(why.forecast.wait));
}
