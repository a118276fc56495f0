/* The counts, the supply and the revocations as JSON. */
#include "sched/view/common.h"

json_t *view_settings(const struct core *core)
{
	const struct settings *settings = &core->model.settings;
	json_t *attributes = json_array();

	for (uint32_t i = 0; i < settings->attributes.count; i++)
		json_array_append_new(attributes, json_string(settings->attributes.names[i]));
	return json_pack("{ss so so}", "mode", mode_name(settings->mode), "attributes", attributes,
	                 "attribute_types", attribute_types_to_json(&settings->attributes));
}

static json_t *view_job_counts(const struct core *core)
{
	json_t *object = json_object();

	view_put_count(object, "idle", core->model.unfinished.length - core->model.active.length);
	view_put_count(object, "active", core->model.active.length);
	view_put_count(object, "finished",
	               g_hash_table_size(core->model.job_names) - core->model.unfinished.length);
	return object;
}

json_t *view_longest_wait(struct view_progress *progress, const struct core *core)
{
	int64_t *longest = view_state(progress, sizeof(*longest), g_free);

	for (const struct job *job = walk_resume(progress, &core->model); job != NULL;
	     job = walk_on(progress, job, WALK_UNFINISHED))
		if (job->open != NULL && job->open->record.filled == 0 &&
		    round_takes_devices(job->open))
			*longest = MAX(*longest, core->model.now - job->open->record.opened);
	return progress->next == WALK_ENDED ? duration_to_json(*longest) : NULL;
}

size_t view_lease_count(const struct core *core)
{
	return core->model.leases;
}

const struct histogram *core_fill_times(const struct core *core)
{
	return &core->model.totals.fill_times;
}

json_t *view_stats(struct core *core)
{
	const struct totals *totals = &core->model.totals;
	const struct presence *presence = &core->fleet.presence;
	json_t *object = view_settings(core);
	json_t *rounds = json_object();
	json_t *seats = json_object();

	view_put_count(object, "waiting",
	               is_offline(&core->model)
	                       ? waiting_room_count(presence->room, core->model.now) +
	                                 presence->waiting_elsewhere
	                       : 0);
	view_put_count(object, "live_devices",
	               (uint64_t)llround(supply_estimate(core->fleet.supply, NULL).live));
	view_put_count(object, "leases", core->model.leases);
	view_put_count(object, "bindings", core->model.bindings);
	view_put_count(object, "tombstones", core->model.tombstones);
	view_put_count(object, "lease_limit", core->model.leases_max);
	view_put_count(object, "series", g_hash_table_size(core->model.series_names));
	view_put_count(object, "series_memory", series_table_bytes(core->model.shm->series));
	view_put_count(object, "series_memory_limit", core->model.settings.series.max_memory);
	view_put_count(object, "audit_memory", core->model.audit.bytes);
	view_put_count(object, "audit_dropped", core->model.audit.dropped);
	json_object_set_new(object, "offenders", view_offender_counts(core));
	json_object_set_new(object, "jobs", view_job_counts(core));
	view_put_count(rounds, "opened", totals->rounds[ROUND_OPEN]);
	view_put_count(rounds, "done", totals->rounds[ROUND_DONE]);
	view_put_count(rounds, "failed", totals->rounds[ROUND_FAILED]);
	view_put_count(rounds, "ended", totals->rounds[ROUND_ENDED]);
	json_object_set_new(object, "rounds", rounds);
	view_put_count(seats, "assigned", totals->assigned);
	view_put_count(seats, "reported", totals->reported);
	view_put_count(seats, "lost", totals->lost);
	view_put_count(seats, "preempted", totals->preempted);
	json_object_set_new(object, "seats", seats);
	view_put_count(object, "plans", totals->plans);
	view_put_count(object, "policy_errors", totals->policy_errors);
	return object;
}

json_t *view_supply(struct core *core, const char *condition, GError **error)
{
	device_set_auto_t *devices = devices_meeting(&core->model, condition, error);

	if (devices == NULL)
		return NULL;

	struct supply_estimate estimate = supply_estimate(core->fleet.supply, devices);
	json_t *object = json_pack("{ss}", "condition", condition);

	json_object_update_new(object, view_estimate_of_supply(&estimate));
	view_put_count(object, "sample", supply_estimate(core->fleet.supply, NULL).sampled);
	return object;
}

static json_t *describe_revocation(const struct device_id *id, bool revoked)
{
	return json_pack("{so sb}", "device", view_device(id), "revoked", revoked);
}

json_t *view_revocation(const struct core *core, const struct device_id *id)
{
	return describe_revocation(id, revocation_find(&core->model, id) != NULL);
}

json_t *view_revocations(const struct core *core, uint32_t from, uint32_t limit)
{
	GSequenceIter *next = g_sequence_get_iter_at_pos(core->model.revocations,
	                                                 (int)MIN(from, REVOCATIONS_MAX));
	json_t *page = json_array();

	for (; !g_sequence_iter_is_end(next) && json_array_size(page) < limit;
	     next = g_sequence_iter_next(next)) {
		const struct revocation *revocation = g_sequence_get(next);

		json_array_append_new(page, describe_revocation(&revocation->record.device, true));
	}
	return json_pack("{so so}", "revocations", page, "next",
	                 g_sequence_iter_is_end(next) ? json_null() : json_integer(from + limit));
}
