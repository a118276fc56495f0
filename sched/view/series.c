/* A series and its participants as JSON. */
#include "sched/view/common.h"

json_t *view_series(const struct core *core, const struct series *series)
{
	const struct series_record *record = &series->record;
	json_t *object = json_pack("{ss ss}", "name", record->name, "tenant", record->tenant);

	view_put_count(object, "rounds", record->rounds);
	view_put_count(object, "participants", series->served);
	view_put_count(object, "memory",
	               series_table_bytes_of(core->model.shm->series, record->id));
	json_object_set_new(object, "in_use", json_boolean(series->users > 0));
	json_object_set_new(object, "full",
	                    json_boolean(!series_has_space(&core->model, record->id)));
	return object;
}

const struct series *job_series(const struct core *core, const struct job *job)
{
	return series_by_id(&core->model, job->record.series);
}

static json_t *view_participant(const struct core *core, struct participant participant)
{
	json_t *object = json_pack("{so}", "device", view_device(&participant.device));

	view_put_count(object, "count", participant.count);
	view_put_count(object, "last_job", participant.job);
	view_put_count(object, "last_round", participant.round);
	view_put_count(object, "last_served", participant.time);
	view_put_count(object, "ago", MAX(core->model.now / 1000 - participant.time, 0));
	return object;
}

json_t *view_participation(const struct core *core, const struct series *series,
                           const struct device_id *id)
{
	const struct series_table *table = core->model.shm->series;
	const struct series_record *record = &series->record;
	uint32_t position = series_table_find(table, record->id, id);

	if (position == NO_PARTICIPANT || series_table_get(table, record->id, position).count == 0)
		return NULL;

	json_t *object = json_pack("{ss ss}", "name", record->name, "tenant", record->tenant);

	json_object_update_new(
		object, view_participant(core, series_table_get(table, record->id, position)));
	json_object_del(object, "device");
	return object;
}

json_t *view_participants(const struct core *core, const struct series *series, uint32_t from,
                          uint32_t limit)
{
	const struct series_table *table = core->model.shm->series;
	uint32_t count = series_table_count(table, series->record.id);
	uint32_t end = (uint32_t)MIN((uint64_t)from + limit, count);
	json_t *page = json_array();

	for (uint32_t position = from; position < end; position++) {
		struct participant each = series_table_get(table, series->record.id, position);

		if (each.count > 0)
			json_array_append_new(page, view_participant(core, each));
	}
	return json_pack("{so so}", "participants", page, "next",
	                 end < count ? json_integer(end) : json_null());
}
