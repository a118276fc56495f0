/* Each device's list of leases, what its tombstones keep it from, and whether it is revoked. */
#include "sched/core/model/model.h"

static guint hash_of(const void *device)
{
	return (guint)((const struct device *)device)->hash;
}

static gboolean same_id(const void *a, const void *b)
{
	return device_id_equal(&((const struct device *)a)->id, &((const struct device *)b)->id);
}

GHashTable *devices_create(void)
{
	return g_hash_table_new_full(hash_of, same_id, g_free, NULL);
}

struct device *device_find(const struct model *model, const struct device_id *id, uint64_t hash)
{
	const struct device key = {.id = *id, .hash = hash};

	return g_hash_table_lookup(model->devices, &key);
}

/* A device that is left with nothing is freed as that is published. */
void device_mark_dirty(struct model *model, struct device *device)
{
	if (device != NULL && !device->is_dirty) {
		device->is_dirty = true;
		g_ptr_array_add(model->dirty.devices, device);
	}
}

/* Finds the device or adds it, and marks it dirty. */
static struct device *device_to_change(struct model *model, const struct device_id *id)
{
	uint64_t hash = hash_of_device(model, id);
	struct device *device = device_find(model, id, hash);

	if (device == NULL) {
		device = g_new(struct device, 1);
		*device = (struct device){.id = *id, .hash = hash};
		g_hash_table_add(model->devices, device);
	}
	device_mark_dirty(model, device);
	return device;
}

static GQueue *list_of(const struct lease *lease)
{
	return lease_is_binding(lease) ? &lease->round->bindings : &lease->round->leases;
}

struct lease *lease_add(struct model *model, struct round *round, const struct lease_record *record)
{
	struct device *device = device_to_change(model, &record->device);
	struct lease *lease = g_new(struct lease, 1);

	/* A device has one seat at a time. */
	assert(device_holding(device) == NULL);
	*lease = (struct lease){.record = *record,
	                        .round = round,
	                        .device = device,
	                        .older = device->leases,
	                        .node.data = lease};
	lease->record.values = g_memdup2(record->values, record->value_count * sizeof(double));
	device->leases = lease;
	g_queue_push_tail_link(list_of(lease), &lease->node);
	return lease;
}

void lease_detach(struct model *model, struct lease *lease)
{
	struct lease **pointer = &lease->device->leases;

	assert(lease_is_binding(lease) || !lease_is_live(lease));
	assert(!timer_is_set(&lease->timer));
	while (*pointer != lease)
		pointer = &(*pointer)->older;
	*pointer = lease->older;
	device_mark_dirty(model, lease->device);
	lease->device = NULL;
}

void lease_remove(struct lease *lease)
{
	g_queue_unlink(list_of(lease), &lease->node);
	g_free(lease->record.values);
	g_free(lease);
}

static struct lease *newest(const struct device *device)
{
	return device != NULL ? device->leases : NULL;
}

struct lease *device_holding(const struct device *device)
{
	struct lease *lease = newest(device);

	return lease != NULL && lease_is_live(lease) ? lease : NULL;
}

struct lease *device_lease_by_serial(const struct device *device, uint64_t serial)
{
	struct lease *lease = newest(device);

	while (lease != NULL && lease->record.token.serial != serial)
		lease = lease->older;
	return lease;
}

uint16_t device_turn(const struct device *device, const struct round *round)
{
	for (const struct lease *lease = newest(device); lease != NULL; lease = lease->older)
		if (lease->round == round && !lease_is_live(lease))
			return lease->record.turn + 1;
	return 0;
}

/* A device whose gang was released is not to blame, and one that never ran has not served. */
static bool has_served(const struct lease *lease)
{
	return !lease_is_live(lease) && lease->record.started != 0 &&
	       lease->record.reason != GONE_GANG_RELEASED;
}

bool lease_bars_round(const struct lease *lease)
{
	return has_served(lease) && !round_spec(lease->round)->reuse;
}

int64_t lease_rests_until(const struct lease *lease)
{
	int64_t cooldown = round_spec(lease->round)->cooldown;

	return has_served(lease) && cooldown > 0 ? lease->record.ended + cooldown : 0;
}

bool device_is_barred(const struct device *device, const struct round *round, int64_t now)
{
	if (device != NULL && device->revoked)
		return true;
	for (const struct lease *lease = newest(device); lease != NULL; lease = lease->older) {
		if (lease->round->job != round->job)
			continue;
		if ((lease->round == round && lease_bars_round(lease)) ||
		    lease_rests_until(lease) > now)
			return true;
	}
	return false;
}

struct waiting_device lease_device(const struct lease *lease)
{
	const struct lease_record *record = &lease->record;
	struct waiting_device device = {.id = record->device,
	                                .address = record->address,
	                                .profile.runtimes = lease->runtimes};
	double *values = device.profile.values;

	for (uint32_t i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		values[i] = i < record->value_count ? record->values[i] : VALUE_MISSING;
	values[DEVICE_SPEED] = record->speed > 0 ? record->speed : VALUE_MISSING;
	return device;
}

static int by_device(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	const struct revocation *first = a;
	const struct revocation *second = b;

	return memcmp(&first->record.device, &second->record.device, sizeof(struct device_id));
}

GSequenceIter *revocation_find(const struct model *model, const struct device_id *id)
{
	struct revocation key = {.record.device = *id};

	return g_sequence_lookup(model->revocations, &key, by_device, NULL);
}

struct revocation *revocation_add(struct model *model, const struct device_id *id)
{
	struct revocation *revocation = g_new0(struct revocation, 1);

	revocation->record.device = *id;
	g_sequence_insert_sorted(model->revocations, revocation, by_device, NULL);
	device_to_change(model, id)->revoked = true;
	return revocation;
}

void revocation_remove(struct model *model, GSequenceIter *position)
{
	const struct revocation *revocation = g_sequence_get(position);

	device_to_change(model, &revocation->record.device)->revoked = false;
	g_sequence_remove(position);
}
