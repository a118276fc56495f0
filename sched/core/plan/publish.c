/* Shows the workers what was decided: the device table first, then the budgets and the plan. */
#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/place/quotas.h"
#include "sched/core/state.h"

static struct device_lease published_lease(const struct lease *lease)
{
	const struct lease_record *record = &lease->record;
	bool runs = record->state == LEASE_RUNNING;

	return (struct device_lease){
		.token = record->token,
		.job = record->job,
		.round = record->round,
		.seat = record->seat,
		.attempt = record->attempt,
		.turn = record->turn,
		.state = record->state,
		.reason = record->reason,
		.bars_round = lease_bars_round(lease),
		.speed = record->state == LEASE_REPORTED ? (float)record->speed : 0,
		.until = runs ? record->started + round_spec(lease->round)->exec_timeout
	                      : lease_rests_until(lease),
		.listing = lease_is_live(lease) ? lease->round->job->listing : NULL,
	};
}

static struct device_entry *entry_of_leases(struct device_table *table, const struct device *device)
{
	uint32_t count = 0;

	for (const struct lease *lease = device->leases; lease != NULL; lease = lease->older)
		count++;

	struct device_entry *entry = device_entry_create(table, count);

	if (entry == NULL)
		return NULL;
	entry->address = device->leases->record.address;
	count = 0;
	for (const struct lease *lease = device->leases; lease != NULL; lease = lease->older)
		entry->leases[count++] = published_lease(lease);
	return entry;
}

static struct device_entry *revoked_entry(struct device_table *table)
{
	struct device_entry *entry = device_entry_create(table, 1);

	if (entry != NULL) {
		entry->revoked = true;
		entry->leases[0].state = LEASE_ENDED;
	}
	return entry;
}

static bool publish_device(struct core *core, struct device *device)
{
	struct device_table *table = core->shm->devices;

	if (device->leases == NULL && !device->revoked) {
		device_table_remove(table, &device->id, device->hash);
		g_hash_table_remove(core->devices, device);
		return true;
	}

	struct device_entry *entry =
		device->revoked ? revoked_entry(table) : entry_of_leases(table, device);

	if (entry == NULL)
		return false;
	entry->id = device->id;
	device_table_put(table, entry, device->hash);
	device->unpublished = false;
	return true;
}

static bool publish_devices(struct core *core)
{
	GPtrArray *devices = core->unpublished_devices;
	guint done = 0;

	while (done < devices->len && publish_device(core, devices->pdata[done]))
		done++;
	if (done > 0)
		g_ptr_array_remove_range(devices, 0, done);
	return devices->len == 0;
}

/* Workers read these words all the time, so one that is right already is not written. */
static void set_entry(_Atomic uint64_t *set, const struct entry *entry, bool member)
{
	if (entry->start < entry->end &&
	    (set[entry->start / 64] >> entry->start % 64 & 1) != member)
		plan_set_terms(set, entry->start, entry->end, member);
}

static void publish_job(struct core *core, struct job *job)
{
	struct plan *plan = core->planner.plan;
	struct listing *listing = job->listing;
	uint32_t round = job->open != NULL ? job->open->record.number : 0;
	uint32_t seats = quota_allowance(core, job);
	bool funded = seats > 0;

	if (listing->round != round)
		listing->round = round;
	if (core->settings.offer_budget)
		funded = budget_renew(&job->budget, listing, seats, core->now,
		                      core->settings.offer_ttl);
	for (const struct entry *entry = job->entries; entry != NULL; entry = entry->next) {
		set_entry(plan->open, entry, round != 0 && !job->open->record.sealed);
		set_entry(plan->funded, entry, funded);
		if (entry->next == NULL && listing->general_term != entry->start)
			listing->general_term = entry->start;
	}
}

static void publish_pacing(const struct core *core, struct plan *plan)
{
	const struct settings *settings = &core->settings;
	double least = 1000 * supply_estimate(core->supply, NULL).live / settings->pacing.rate;

	plan->wanted_delay_ms =
		(uint32_t)fmin(fmax((double)settings->pacing.wanted, least), INT32_MAX);
	plan->idle_delay_ms = (uint32_t)fmin(fmax((double)settings->pacing.idle, least), INT32_MAX);
}

/* A new plan has its bits set before workers see it, so that no check-in finds it empty. */
static void publish_jobs(struct core *core)
{
	struct planner *planner = &core->planner;
	bool all = core->unpublished_tick || !planner->published;

	for (guint i = 0; i < core->unpublished_jobs->len; i++) {
		struct job *job = core->unpublished_jobs->pdata[i];

		job->unpublished = false;
		if (!all || job->open == NULL)
			publish_job(core, job);
	}
	g_ptr_array_set_size(core->unpublished_jobs, 0);
	core->unpublished_tick = false;
	if (!all)
		return;
	EACH_JOB(job, core, active)
		publish_job(core, job);
	if (planner->plan != NULL)
		publish_pacing(core, planner->plan);
	if (!planner->published && planner_fits_settings(core) &&
	    shm_publish_plan(core->shm, planner->plan)) {
		planner->published = true;
		core->totals.plans++;
	}
}

bool core_publish(struct core *core)
{
	uint64_t threshold = supply_threshold(core->supply);
	bool has_room = publish_devices(core);

	if (has_room)
		publish_jobs(core);
	if (core->shm->sample_threshold != threshold)
		core->shm->sample_threshold = threshold;
	region_flush(core->shm->region);
	return has_room;
}
