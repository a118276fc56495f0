/* What jobs' seats are charged: the numbers of their devices, each within its ceiling. */
#include "sched/core/model/model.h"
#include "sched/spec/attributes.h"

void usage_reset(struct model *model)
{
	memset(model->held_claims, 0, sizeof(model->held_claims));
	for (int i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		model->ceilings[i] = CLAIM_MAX;
}

void usage_reorder(struct model *model, const int *sources, uint32_t count)
{
	usage_reset(model);
	EACH_JOB(job, model, active) {
		tally_reorder(&job->claims, sources, count);
		tally_add_to(job->claims, model->held_claims, +1);
	}
}

void job_drop_charges(struct model *model, struct job *job)
{
	tally_add_to(job->claims, model->held_claims, -1);
	g_clear_pointer(&job->claims, g_array_unref);
}

void job_promise(const struct model *model, struct job *job, const double *values, uint32_t count)
{
	const struct attribute_list *attributes = &model->settings.attributes;
	double space[DEVICE_ATTRIBUTES_MAX];
	const double *numbers = values_numbers(attributes, values, space);
	uint32_t before = job->open->promised;

	assert(count > 0);
	job->open->promised += count;
	for (uint32_t i = 0; i < attributes->number_count; i++)
		job->promised_usage[i] = (job->promised_usage[i] * before +
		                          claim_within(numbers[i], model->ceilings[i]) * count) /
		                         job->open->promised;
}

bool job_count_usage(const struct model *model, struct job *job)
{
	if (model->omits_charges)
		return false;

	double usage[DEVICE_ATTRIBUTES_MAX] = {0};
	bool has_changed = false;

	if (job->open != NULL) {
		for (uint32_t i = 0; i < model->settings.attributes.number_count; i++)
			usage[i] = job->promised_usage[i] * job->open->promised;
		tally_sum(job->claims, model->ceilings, usage);
	}
	for (int i = 0; i < DEVICE_ATTRIBUTES_MAX; i++) {
		has_changed |= usage[i] != job->usage[i];
		job->usage[i] = usage[i];
	}
	return has_changed;
}
