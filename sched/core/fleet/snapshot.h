/* The fleet as policies see it: a copy of the supply's sample, and the live fleet's totals. */
#pragma once

#include "sched/core/model/objects.h"
#include "sched/core/fleet/supply.h"

/* The devices of the sample that meet one condition. */
struct selection {
	struct muster_supply supply;
	uint64_t members[];
};

struct survey {
	struct muster_sample sample;
	struct surveyed *copies;
	const struct muster_fleet_device **devices;
	double weight;          /* how many of the fleet's devices each stands for */
	GHashTable *selections; /* by the condition's text */
	uint64_t supply_version;
	int64_t taken;
	uint64_t tick_taken;
	bool is_current;

	struct muster_fleet fleet;
	double totals[DEVICE_ATTRIBUTES_MAX];
	bool is_counted;
};

void survey_init(struct survey *survey);
void survey_free(struct survey *survey);

/* At a tick: what is out of date is worked out again when it is next asked for. */
void survey_age(struct core *core);
void survey_discard(struct survey *survey);

const struct muster_sample *survey_sample(struct core *core);
const struct selection *survey_select(struct core *core, const char *condition, GError **error);
const struct muster_fleet *survey_fleet(struct core *core);

/* A fair sample of the live devices that hold nothing, each standing for `weight`. The caller frees
 * the array, whose supply_samples are good until the supply next changes. */
GPtrArray *survey_free_devices(struct core *core, double *weight);

static inline struct muster_fleet_device device_view(const struct device_profile *profile,
                                                     const struct device_address *address)
{
	double speed = profile->values[DEVICE_SPEED];

	return (struct muster_fleet_device){profile->values, address->bytes,
	                                    speed > 0 ? speed : NAN, 0};
}
