/*
 * A change of the attribute list rewrites no lease. The former list is kept instead, for as long as
 * any lease was made under it, and such a lease's values are reordered whenever they are read.
 */
#include "sched/spec/attributes.h"

#include "sched/core/model/model.h"

static void drop_if_unused(struct model *model, struct former_attributes *former)
{
	if (former->leases > 0)
		return;
	if (!model->keeps_old_format)
		journal_erase(model, &former->mark, RECORD_ATTRIBUTES, &former->record);
	g_ptr_array_remove(model->former_attributes, former);
}

void attributes_count(struct model *model, const struct lease *lease, int sign)
{
	struct former_attributes *former = lease_former_attributes(model, lease);
	size_t *count = former != NULL ? &former->leases : &model->present_leases;

	assert(sign > 0 || *count > 0);
	*count += sign;
	if (former != NULL)
		drop_if_unused(model, former);
}

/* Finds where `from` has each attribute of `to`. A value of another type is of no use: -1. */
static void find_sources(const struct attribute_list *to, const struct attribute_list *from,
                         int sources[DEVICE_ATTRIBUTES_MAX])
{
	for (uint32_t i = 0; i < to->count; i++) {
		int source = attribute_list_find(from, to->names[i]);

		sources[i] = source >= 0 && from->types[source] == to->types[i] ? source : -1;
	}
}

static struct former_attributes *add_former(struct model *model,
                                            const struct attributes_record *record)
{
	struct former_attributes *former = g_new0(struct former_attributes, 1);

	former->record = *record;
	former->value_count = record->attributes.count;
	find_sources(&model->server.attributes, &record->attributes, former->present);
	for (uint32_t i = 0; i < record->attributes.count; i++)
		former->stored[i] = (int)i;
	g_ptr_array_add(model->former_attributes, former);
	return former;
}

void attributes_restore(struct model *model, const struct attributes_record *record)
{
	add_former(model, record);
}

void attributes_store(struct model *model)
{
	for (guint i = 0; i < model->former_attributes->len; i++) {
		struct former_attributes *former = model->former_attributes->pdata[i];

		journal_write(model, &former->mark, RECORD_ATTRIBUTES, &former->record);
	}
}

static void retire_present(struct model *model)
{
	const GPtrArray *all = model->former_attributes;
	const struct former_attributes *latest = all->len > 0 ? all->pdata[all->len - 1] : NULL;

	add_former(model,
	           &(struct attributes_record){latest != NULL ? latest->record.number + 1 : 1,
	                                       model->server.next_lease, model->server.attributes})
		->leases = model->present_leases;
	model->present_leases = 0;
}

/* The old format has one order for all values, so every lease is written again. */
static void rewrite_leases(struct model *model)
{
	for (guint i = 0; i < model->former_attributes->len; i++) {
		struct former_attributes *former = model->former_attributes->pdata[i];

		former->record.attributes = model->server.attributes;
		memcpy(former->stored, former->present, sizeof(former->stored));
	}
	EACH_JOB(job, model, kept)
		EACH_ROUND(round, job)
			EACH_LEASE(lease, round)
				journal_lease(model, lease);
}

static void reorder_usage(struct model *model)
{
	const struct attribute_list to = attribute_list_numbers(&model->settings.attributes);
	const struct attribute_list from = attribute_list_numbers(&model->server.attributes);
	int sources[DEVICE_ATTRIBUTES_MAX] = {0};

	find_sources(&to, &from, sources);
	usage_reorder(model, sources, to.count);
}

void attributes_change(struct model *model)
{
	const struct attribute_list *attributes = &model->settings.attributes;
	int sources[DEVICE_ATTRIBUTES_MAX] = {0};

	/* A stored list may have been kept for bindings alone. */
	for (guint i = model->former_attributes->len; i-- > 0;)
		drop_if_unused(model, model->former_attributes->pdata[i]);
	if (attributes->id == model->server.attributes.id)
		return;
	if (model->present_leases > 0)
		retire_present(model);
	find_sources(attributes, &model->server.attributes, sources);
	for (guint each = 0; each < model->former_attributes->len; each++) {
		struct former_attributes *former = model->former_attributes->pdata[each];
		int present[DEVICE_ATTRIBUTES_MAX] = {0};

		for (uint32_t i = 0; i < attributes->count; i++)
			present[i] = sources[i] >= 0 ? former->present[sources[i]] : -1;
		memcpy(former->present, present, sizeof(present));
	}
	reorder_usage(model);
	model->server.attributes = *attributes;
	journal_server(model);
	if (model->keeps_old_format)
		rewrite_leases(model);
	else
		attributes_store(model);
}
