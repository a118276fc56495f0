#include "sched/core/revocations.h"

#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/state.h"
#include "sched/spec/device_id.h"

struct revocation {
	struct revocation_record record;
	struct journal_mark mark;
};

static int by_device(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	const struct revocation *first = a;
	const struct revocation *second = b;

	return memcmp(&first->record.device, &second->record.device, sizeof(struct device_id));
}

static GSequenceIter *find(const struct core *core, const struct device_id *id)
{
	struct revocation key = {.record.device = *id};

	return g_sequence_lookup(core->revocations, &key, by_device, NULL);
}

static struct device *mark_device(struct core *core, const struct device_id *id, bool revoked)
{
	struct device *device = device_find_or_add(core, id);

	device->revoked = revoked;
	device_touch(core, device);
	return device;
}

static struct revocation *list(struct core *core, const struct device_id *id)
{
	struct revocation *revocation = g_new0(struct revocation, 1);

	revocation->record.device = *id;
	g_sequence_insert_sorted(core->revocations, revocation, by_device, NULL);
	return revocation;
}

static void take_seat_away(struct core *core, struct lease *lease)
{
	struct round *round = lease->round;

	if (lease->record.state == LEASE_BINDING)
		binding_drop(core, lease);
	else
		lease_end(core, lease, GONE_REVOKED);
	round_review(core, round);
}

bool core_revoke(struct core *core, const struct device_id *id, GError **error)
{
	if (find(core, id) != NULL)
		return true;
	if (g_sequence_get_length(core->revocations) >= REVOCATIONS_MAX)
		return refuse(
			error, PROBLEM_LIMIT,
			"%d devices are revoked, which is the limit; rotate the fleet key, and "
			"then reinstate those that only had the old one",
			REVOCATIONS_MAX);

	struct revocation *revocation = list(core, id);
	struct lease *holding = device_holding(mark_device(core, id, true));

	journal_write(&core->journal, &revocation->mark, RECORD_REVOCATION, &revocation->record);
	if (holding != NULL)
		take_seat_away(core, holding);
	return true;
}

void core_reinstate(struct core *core, const struct device_id *id)
{
	GSequenceIter *place = find(core, id);

	if (place == NULL)
		return;

	struct revocation *revocation = g_sequence_get(place);

	mark_device(core, id, false);
	journal_erase(&core->journal, &revocation->mark, RECORD_REVOCATION, &revocation->record);
	g_sequence_remove(place);
}

void revocation_restore(struct core *core, const struct revocation_record *record)
{
	list(core, &record->device);
	mark_device(core, &record->device, true);
}

static json_t *describe(const struct device_id *id, bool revoked)
{
	char text[DEVICE_ID_TEXT_SIZE];

	return json_pack("{ss sb}", "device", device_id_format(id, text), "revoked", revoked);
}

json_t *view_revocation(const struct core *core, const struct device_id *id)
{
	return describe(id, find(core, id) != NULL);
}

json_t *view_revocations(const struct core *core, uint32_t from, uint32_t limit)
{
	GSequenceIter *place =
		g_sequence_get_iter_at_pos(core->revocations, (int)MIN(from, REVOCATIONS_MAX));
	json_t *page = json_array();

	for (; !g_sequence_iter_is_end(place) && json_array_size(page) < limit;
	     place = g_sequence_iter_next(place)) {
		const struct revocation *revocation = g_sequence_get(place);

		json_array_append_new(page, describe(&revocation->record.device, true));
	}
	return json_pack("{so so}", "revocations", page, "next",
	                 g_sequence_iter_is_end(place) ? json_null() : json_integer(from + limit));
}
