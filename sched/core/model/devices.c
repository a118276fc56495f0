#include "sched/core/model/devices.h"

#include "sched/core/state.h"
#include "shm/device_hash.h"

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

struct device *device_find(const struct core *core, const struct device_id *id, uint64_t hash)
{
	const struct device key = {.id = *id, .hash = hash};

	return g_hash_table_lookup(core->devices, &key);
}

void device_touch(struct core *core, struct device *device)
{
	if (device != NULL && !device->unpublished) {
		device->unpublished = true;
		g_ptr_array_add(core->unpublished_devices, device);
	}
}

struct device *device_find_or_add(struct core *core, const struct device_id *id)
{
	uint64_t hash = device_hash(core->shm->hash_seed, id);
	struct device *device = device_find(core, id, hash);

	if (device == NULL) {
		device = g_new(struct device, 1);
		*device = (struct device){.id = *id, .hash = hash};
		g_hash_table_add(core->devices, device);
	}
	return device;
}

void device_attach(struct core *core, struct lease *lease)
{
	struct device *device = device_find_or_add(core, &lease->record.device);

	lease->device = device;
	lease->older = device->leases;
	device->leases = lease;
	device_touch(core, device);
}

/* A device with no lease left is freed as that is published. */
void device_detach(struct core *core, struct lease *lease)
{
	struct lease **place = &lease->device->leases;

	while (*place != lease)
		place = &(*place)->older;
	*place = lease->older;
	device_touch(core, lease->device);
	lease->device = NULL;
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

void lease_profile(const struct lease *lease, struct device_profile *profile)
{
	const struct lease_record *record = &lease->record;

	for (uint32_t i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		profile->values[i] = i < record->value_count ? record->values[i] : VALUE_MISSING;
	profile->values[DEVICE_SPEED] = record->speed > 0 ? record->speed : VALUE_MISSING;
	profile->runtimes = lease->runtimes;
}
