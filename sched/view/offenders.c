/* The devices that misbehave, as JSON. */
#include "sched/view/common.h"

#define OFFENDER_VIEW_WORK 6000
#define SORT_WORK 300

static json_t *view_job_name(const struct model *model, uint32_t id)
{
	const struct job *job = job_by_id(model, id);

	return job != NULL ? json_string(job->record.spec->name) : json_null();
}

static json_t *describe(const struct model *model, const struct offender *offender)
{
	bool loops = offender->kind == OFFENCE_LOOPING;
	bool lies = offender->kind == OFFENCE_LYING;
	json_t *object = json_pack("{so so ss sb}", "device", view_device(&offender->id), "address",
	                           view_address(&offender->address), "kind",
	                           offence_names[offender->kind], "revoked", offender->is_revoked);

	view_put_count(object, "count", (uint64_t)offender->count);
	view_put_count(object, "lasted", (offender->last - offender->first) / 1000);
	view_put_count(object, "ago", (model->now - offender->last) / 1000);
	json_object_set_new(object, "out_of",
	                    view_number(loops || lies ? NAN : offender->count + offender->passes));
	json_object_set_new(object, "job", view_job_name(model, offender->job));
	json_object_set_new(object, "rate",
	                    view_number(loops ? round(10 * offender->rate) / 10 : NAN));
	json_object_set_new(object, "told",
	                    loops ? duration_to_json(offender->told_ms) : json_null());
	json_object_set_new(object, "claim", lies ? json_string(offender->claim) : json_null());
	json_object_set_new(object, "value", view_number(lies ? offender->value : NAN));
	return object;
}

json_t *view_offenders(struct view_progress *progress, const struct core *core, const char *kind,
                       uint32_t limit)
{
	if (progress->state == NULL) {
		enum offence wanted = 0;

		while (wanted < OFFENCES && g_strcmp0(offence_names[wanted], kind) != 0)
			wanted++;

		GArray *listed = offenders_list(core->fleet.offenders, wanted);

		progress->state = listed;
		progress->free_state = (GDestroyNotify)g_array_unref;
		progress->work_left -= (int64_t)listed->len * SORT_WORK;
	}

	const GArray *all = progress->state;

	while (progress->next < MIN(all->len, limit)) {
		json_array_append_new(view_items(progress),
		                      describe(&core->model, &g_array_index(all, struct offender,
		                                                            progress->next++)));
		view_count_items(progress, 1, OFFENDER_VIEW_WORK);
		if (progress->work_left <= 0)
			return NULL;
	}
	return json_pack("{so si}", "offenders", view_take_items(progress), "total", (int)all->len);
}

json_t *view_offences(const struct core *core, const struct device_id *id)
{
	json_t *offences = json_array();

	for (enum offence kind = 0; kind < OFFENCES; kind++) {
		const struct offender *offender = offenders_find(core->fleet.offenders, kind, id);

		if (offender != NULL)
			json_array_append_new(offences, describe(&core->model, offender));
	}
	return offences;
}

json_t *view_offender_counts(const struct core *core)
{
	json_t *counts = json_object();

	for (enum offence kind = 0; kind < OFFENCES; kind++)
		view_put_count(counts, offence_names[kind],
		               offenders_count(core->fleet.offenders, kind));
	return counts;
}
