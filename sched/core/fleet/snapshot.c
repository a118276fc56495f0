#include "sched/core/fleet/snapshot.h"

#include "sched/core/model/devices.h"
#include "sched/core/rank/groups.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/state.h"

/* A share is then good to 0.8 points, one sigma: enough to rank by, and quick to go over. */
#define SURVEY_MAX 4096

/* A survey is kept for a millisecond for every so many devices that were tested for it, which holds
 * its cost near a twentieth of the thread's time however many conditions policies ask about. */
#define TESTS_PER_MS 5000

/* A large fleet changes slowly. */
#define FULL_SURVEY_TICKS 64

/* Beyond one for each job. A policy may make up new conditions without end. */
#define SPARE_SELECTIONS 1024

struct surveyed {
	struct muster_fleet_device device;
	struct device_profile profile;
	struct device_address address;
	bool is_live;
};

void survey_init(struct survey *survey)
{
	*survey = (struct survey){
		.selections = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.fleet.totals = survey->totals,
	};
}

void survey_free(struct survey *survey)
{
	g_hash_table_unref(survey->selections);
	g_free(survey->copies);
	g_free(survey->devices);
}

void survey_discard(struct survey *survey)
{
	survey->is_current = survey->is_counted = false;
}

void survey_age(struct core *core)
{
	struct survey *survey = &core->survey;
	size_t selections = g_hash_table_size(survey->selections);
	int64_t life = (int64_t)(survey->sample.count * (selections + 1) / TESTS_PER_MS);
	bool is_ripe = survey->sample.count < SURVEY_MAX ||
	               core->ticks - survey->tick_taken >= FULL_SURVEY_TICKS;

	survey->is_counted = false;
	if (selections > core->unfinished.length + SPARE_SELECTIONS ||
	    (survey->supply_version != supply_version(core->supply) &&
	     core->now - survey->taken >= life && is_ripe))
		survey->is_current = false;
}

static bool is_live(const struct core *core, const struct supply_sample *sample)
{
	return core->now - sample->seen <= core->settings.waiting_room.ttl;
}

static void take_sample(struct core *core)
{
	struct survey *survey = &core->survey;
	size_t total;
	const struct supply_sample *const *samples = supply_samples(core->supply, &total);
	size_t count = MIN(total, SURVEY_MAX);
	double scale = count > 0 ? (double)total / (double)count : 1;

	survey->copies = g_renew(struct surveyed, survey->copies, count);
	survey->devices = g_renew(const struct muster_fleet_device *, survey->devices, count);
	for (size_t i = 0; i < count; i++) {
		struct surveyed *copy = &survey->copies[i];

		copy->profile = samples[i]->profile;
		copy->address = samples[i]->address;
		copy->is_live = is_live(core, samples[i]);
		copy->device = device_view(&copy->profile, &copy->address);
		copy->device.arrival_rate = samples[i]->arrival_rate * scale;
		survey->devices[i] = &copy->device;
	}
	survey->sample = (struct muster_sample){survey->sample.version + 1, count, survey->devices};
	survey->weight = supply_weight(core->supply) * scale;
	survey->supply_version = supply_version(core->supply);
	survey->taken = core->now;
	survey->tick_taken = core->ticks;
	survey->is_current = true;
	g_hash_table_remove_all(survey->selections);
}

const struct muster_sample *survey_sample(struct core *core)
{
	if (!core->survey.is_current)
		take_sample(core);
	return &core->survey.sample;
}

static struct selection *select_from(const struct survey *survey, const struct device_set *devices)
{
	size_t count = survey->sample.count;
	struct selection *selection =
		g_malloc0(sizeof(*selection) + (count / 64 + 1) * sizeof(uint64_t));
	size_t members = 0;

	for (size_t i = 0; i < count; i++) {
		const struct surveyed *copy = &survey->copies[i];

		if (!device_set_holds(devices, &copy->profile))
			continue;
		members++;
		selection->members[i / 64] |= UINT64_C(1) << i % 64;
		selection->supply.rate += copy->device.arrival_rate;
		selection->supply.devices += copy->is_live ? survey->weight : 0;
	}
	selection->supply.share = (double)members / (double)MAX(count, 1);
	return selection;
}

const struct selection *survey_select(struct core *core, const char *condition, GError **error)
{
	struct survey *survey = &core->survey;
	struct selection *selection;

	survey_sample(core);
	if (condition != NULL &&
	    (selection = g_hash_table_lookup(survey->selections, condition)) != NULL)
		return selection;

	g_autofree struct device_set *devices = devices_meeting(core, condition, error);

	if (devices == NULL)
		return NULL;
	selection = select_from(survey, devices);
	g_hash_table_insert(survey->selections, g_strdup(condition), selection);
	return selection;
}

GPtrArray *survey_free_devices(struct core *core, double *weight)
{
	GPtrArray *found = g_ptr_array_new();
	size_t total;
	const struct supply_sample *const *samples = supply_samples(core->supply, &total);
	size_t looked = 0;

	for (; looked < total && found->len < SURVEY_MAX; looked++) {
		const struct supply_sample *sample = samples[looked];

		if (is_live(core, sample) &&
		    device_holding(device_find(core, &sample->id, sample->hash)) == NULL)
			g_ptr_array_add(found, (void *)sample);
	}
	*weight = supply_weight(core->supply) * (double)total / (double)MAX(looked, 1);
	return found;
}

/* Holders are counted exactly, and the rest by the sample. */
static void count_fleet(struct core *core)
{
	struct survey *survey = &core->survey;
	uint32_t attributes = core->settings.attributes.count;
	double weight;
	g_autoptr(GPtrArray) others = survey_free_devices(core, &weight);

	survey->fleet.devices = (double)(core->leases + core->bindings) + others->len * weight;
	memset(survey->totals, 0, sizeof(survey->totals));
	EACH_JOB(job, core, active)
		for (uint32_t i = 0; i < attributes; i++)
			survey->totals[i] += job->usage[i];
	for (guint each = 0; each < others->len; each++) {
		const double *values =
			((const struct supply_sample *)others->pdata[each])->profile.values;

		for (uint32_t i = 0; i < attributes; i++)
			survey->totals[i] += values[i] != VALUE_MISSING ? values[i] * weight : 0;
	}
	survey->is_counted = true;
}

const struct muster_fleet *survey_fleet(struct core *core)
{
	if (!core->survey.is_counted)
		count_fleet(core);
	return &core->survey.fleet;
}
