/* The live part of the supply sample as JSON. Whoever records a trace keeps the history. */
#include "sched/core/model/devices.h"
#include "sched/core/state.h"
#include "sched/view/view.h"
#include "sched/view/values.h"

#define PAGE_DEVICES 1000

/* A key is the top of the hash, so that a double holds it. */
#define KEY_SHIFT 11

/* Workers pass on one of a device's check-ins in each such period. */
#define SIGHTING_PERIOD_MS 1000

static json_t *view_time(int64_t milliseconds)
{
	return view_seconds(in_seconds(milliseconds));
}

/* In the keys of the configuration. */
static json_t *view_scheduling(const struct settings *settings)
{
	json_t *attributes = json_array();

	for (uint32_t i = 0; i < settings->attributes.count; i++)
		json_array_append_new(attributes, json_string(settings->attributes.names[i]));
	return json_pack("{so ss so so so sb so s{sI so} s{so so sI}}", "attributes", attributes,
	                 "mode", settings->mode == MODE_ONLINE ? "online" : "offline", "policies",
	                 json_deep_copy(settings->policies), "tick", view_time(settings->tick),
	                 "offer_ttl", view_time(settings->offer_ttl), "offer_budget",
	                 settings->offer_budget, "hold_timeout", view_time(settings->hold_timeout),
	                 "waiting_room", "capacity", (json_int_t)settings->waiting_room.capacity,
	                 "ttl", view_time(settings->waiting_room.ttl), "pacing", "wanted",
	                 view_time(settings->pacing.wanted), "idle",
	                 view_time(settings->pacing.idle), "rate",
	                 (json_int_t)settings->pacing.rate);
}

/* The longest that a device which comes back when it is told to goes unseen. */
static int64_t longest_silence(const struct core *core)
{
	const struct plan *plan = core->planner.plan;
	int64_t mean = plan != NULL ? MAX(plan->idle_delay_ms, plan->wanted_delay_ms)
	                            : core->settings.pacing.idle;

	return MIN(mean * 3 / 2 + SIGHTING_PERIOD_MS, core->settings.waiting_room.ttl);
}

static json_t *view_sample(const struct core *core, const struct supply_sample *sample,
                           bool working)
{
	const double *values = sample->profile.values;
	json_t *list = json_array();

	for (uint32_t i = 0; i < core->settings.attributes.count; i++)
		json_array_append_new(list, view_number(values[i]));
	return json_pack("{sI so so sb so so}", "key", (json_int_t)(sample->hash >> KEY_SHIFT),
	                 "arrived", view_time(sample->arrived), "seen", view_time(sample->seen),
	                 "working", working, "speed", view_number(values[DEVICE_SPEED]), "values",
	                 list);
}

/* A page is a range of the hash's low half, which is even whatever the sample's threshold, and
 * stays put while devices come and go. */
json_t *view_trace(struct core *core, uint32_t from)
{
	const uint64_t all = (uint64_t)UINT32_MAX + 1;
	size_t count;
	const struct supply_sample *const *samples = supply_samples(core->supply, &count);
	uint64_t end = from + all * PAGE_DEVICES / MAX(count, 1);
	json_t *devices = json_array();

	for (size_t i = 0; i < count; i++) {
		const struct supply_sample *sample = samples[i];

		if ((uint32_t)sample->hash < from || (uint32_t)sample->hash >= end)
			continue;

		bool working = device_holding(device_find(core, &sample->id, sample->hash)) != NULL;

		if (working || core->now - sample->seen <= core->settings.waiting_room.ttl)
			json_array_append_new(devices, view_sample(core, sample, working));
	}
	return json_pack("{so so so so so so}", "now", view_time(core->now), "settings",
	                 view_scheduling(&core->settings), "silence",
	                 view_time(longest_silence(core)), "copies",
	                 view_number(supply_weight(core->supply)), "devices", devices, "next",
	                 end < all ? json_integer((json_int_t)end) : json_null());
}
