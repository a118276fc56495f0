#include "sched/core/settings.h"

#include "sched/spec/attributes.h"

#define SECOND INT64_C(1000)
#define HOUR (3600 * SECOND)

void settings_init(struct settings *settings)
{
	static const char *const attributes[] = {"cpu_f", "ram", "fp16_mem", "android_os"};

	*settings = (struct settings){
		.mode = MODE_ONLINE,
		.policies = json_pack("[{ss}{ss}]", "name", "priority", "name", "gang"),
		.tick = 100,
		.offer_ttl = 10 * SECOND,
		.offer_budget = true,
		.hold_timeout = 30 * SECOND,
		.waiting_room = {.capacity = 1000000, .ttl = 25 * SECOND},
		.pacing = {.wanted = 500, .idle = 5 * SECOND, .rate = 1000000},
		.keep = {.seats = 24 * HOUR, .jobs = 7 * 24 * HOUR},
	};
	attribute_list_init(&settings->attributes);
	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
		attribute_list_add(&settings->attributes, attributes[i], NULL);
}

void settings_clear(struct settings *settings)
{
	json_decref(settings->policies);
	settings->policies = NULL;
}
