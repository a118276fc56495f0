#include "sched/view/values.h"

#include "sched/core/rank/rank.h"
#include "sched/core/state.h"

json_t *view_number(double value)
{
	if (!isfinite(value))
		return json_null();
	if (value == floor(value) && fabs(value) < 0x1p53)
		return json_integer((json_int_t)value);
	return json_real(value);
}

json_t *view_seconds(double seconds)
{
	return view_number(round(seconds * 1000) / 1000);
}

void view_put_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

json_t *view_scores(struct core *core, struct job *job)
{
	json_t *scores = json_object();
	double first = NAN;

	/* Ticks pass over a job with no open round. */
	if (job->standing != NULL && job->open == NULL)
		stack_score_job(core->stack, job_view(core, job), job->standing->scores);
	for (unsigned i = 0; job->standing != NULL && i < core->stack->count; i++) {
		const struct muster_policy *hooks = &core->stack->policies[i].definition.hooks;

		if (hooks->score == NULL)
			continue;
		json_object_set_new(scores, hooks->name, view_number(job->standing->scores[i]));
		if (isnan(first))
			first = job->standing->scores[i];
	}
	return json_pack("{so so}", "score", view_number(first), "scores", scores);
}

json_t *view_estimate_of_supply(const struct supply_estimate *estimate)
{
	return json_pack("{sf sf so}", "share", estimate->share, "rate", estimate->rate, "devices",
	                 view_number(round(estimate->live)));
}
