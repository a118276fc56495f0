/* The live part of the supply sample as JSON. Whoever records a trace keeps the history. */
#include "sched/view/common.h"
#include "shm/typed/typed_value.h"

#define PAGE_DEVICES 1000

/* A key is the top of the hash, so that a double holds it. */
#define KEY_SHIFT 11

/* The server never learns a text or a tag, so it can show only their hashes. */
static void add_typed_values(json_t *device, const struct attribute_list *attributes,
                             const struct device_profile *profile)
{
	char text[MAX(VERSION_TEXT_SIZE, HASH_TEXT_SIZE)];
	json_t *typed = json_object();
	json_t *tags = json_array();

	for (uint32_t i = 0; i < attributes->count; i++) {
		enum attribute_type type = attributes->types[i];
		double value = profile->values[i];

		if (type == ATTRIBUTE_TEXT && value != VALUE_MISSING)
			json_object_set_new(typed, attributes->names[i],
			                    json_string(hash_format(value, text)));
		if (type == ATTRIBUTE_VERSION && version_format(value, text))
			json_object_set_new(typed, attributes->names[i], json_string(text));
	}
	for (size_t i = 0; i < profile->tag_count; i++)
		json_array_append_new(tags, json_string(hash_format(profile->tags[i], text)));
	json_object_set_new(device, "typed", typed);
	json_object_set_new(device, "tags", tags);
}

static json_t *view_sample(const struct core *core, const struct supply_sample *sample,
                           bool working)
{
	const struct attribute_list *attributes = &core->model.settings.attributes;
	const double *values = sample->profile.values;
	json_t *list = json_array();

	for (uint32_t i = 0; i < attributes->count; i++)
		json_array_append_new(list, attributes->types[i] == ATTRIBUTE_NUMBER
		                                    ? view_number(values[i])
		                                    : json_null());

	json_t *device = json_pack(
		"{sI so so sb so so}", "key", (json_int_t)(sample->hash >> KEY_SHIFT), "arrived",
		duration_to_json(sample->arrived), "seen", duration_to_json(sample->seen),
		"working", working, "speed", view_number(values[DEVICE_SPEED]), "values", list);

	if (attribute_list_is_typed(attributes))
		add_typed_values(device, attributes, &sample->profile);
	return device;
}

/* A page is a range of the hash's low half, which is even whatever the sample's threshold, and
 * stays put while devices come and go. */
json_t *view_trace(struct core *core, uint32_t from)
{
	const uint64_t all = (uint64_t)UINT32_MAX + 1;
	size_t count;
	const struct supply_sample *const *samples = supply_samples(core->fleet.supply, &count);
	uint64_t end = from + all * PAGE_DEVICES / MAX(count, 1);
	json_t *devices = json_array();

	for (size_t i = 0; i < count; i++) {
		const struct supply_sample *sample = samples[i];

		if ((uint32_t)sample->hash < from || (uint32_t)sample->hash >= end)
			continue;

		bool working = device_holding(device_find(&core->model, &sample->id,
		                                          sample->hash)) != NULL;

		if (working || fleet_is_live(&core->fleet, sample))
			json_array_append_new(devices, view_sample(core, sample, working));
	}
	return json_pack("{so so so so so so so}", "now", duration_to_json(core->model.now),
	                 "settings", settings_to_json(&core->model.settings), "attribute_types",
	                 attribute_types_to_json(&core->model.settings.attributes), "silence",
	                 duration_to_json(planner_longest_silence(&core->planner)), "copies",
	                 view_number(supply_weight(core->fleet.supply)), "devices", devices, "next",
	                 end < all ? json_integer((json_int_t)end) : json_null());
}
