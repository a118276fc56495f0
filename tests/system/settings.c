/* The settings that a server starts with, and those that a reload changes. */
#include "sched/spec/attributes.h"
#include "tests/system/world.h"

static json_t *draw_stack(struct world *world)
{
	static const char *const names[] = {"priority", "fifo",   "random",   "srsf", "drf", "irs",
	                                    "tiers",    "thrift", "external", "srtf", "las"};
	json_t *stack = json_array();
	int first = draw(world, G_N_ELEMENTS(names));

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const char *name = names[(first + i) % G_N_ELEMENTS(names)];

		if (draw(world, 5) == 0 && json_array_size(stack) < 4)
			json_array_append_new(stack, json_pack("{ss}", "name", name));
	}
	if (world->gangs)
		json_array_append_new(stack, json_pack("{ss}", "name", "gang"));
	return stack;
}

void settings_draw(struct world *world)
{
	static const char *const lists[][4] = {
		{"cpu_f", "ram"}, {"ram", "cpu_f"}, {"android_os", "ram", "cpu_f"}};
	struct settings *settings = &world->server.settings;

	attribute_list_init(&settings->attributes);
	for (const char *const *name = DRAW_FROM(world, lists); *name != NULL; name++)
		require(attribute_list_add(&settings->attributes, *name, NULL));
	settings->mode = draw(world, 2) == 0 ? MODE_ONLINE : MODE_OFFLINE;
	settings->offer_budget = draw(world, 4) > 0;
	json_decref(settings->policies);
	settings->policies = draw_stack(world);

	g_autofree char *stack = json_dumps(settings->policies, JSON_COMPACT);

	tell(world, "settings: %s, %s, %s", settings->mode == MODE_ONLINE ? "online" : "offline",
	     settings->offer_budget ? "budgets" : "no budgets", stack);
}

void settings_begin(struct world *world)
{
	struct settings *settings = &world->server.settings;

	settings_init(settings);
	settings->fleet_keys = world->fleet_keys;
	settings->offer_ttl = 1500;
	settings->hold_timeout = 1500;
	settings->waiting_room.capacity = 1024;
	settings->waiting_room.ttl = 3 * SECOND;
	settings->pacing.wanted = 300;
	settings->pacing.idle = SECOND;
	settings->keep.seats = 70 * SECOND;
	settings->keep.jobs = 90 * SECOND;
	settings->keep.audit = 20 * SECOND;
	if (draw(world, 2) == 0)
		settings->keep.finished_jobs = 1;
	settings_draw(world);
}
