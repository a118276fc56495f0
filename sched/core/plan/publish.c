/* Shows the workers what was decided: the device table first, then the budgets and the plan. */
#include "sched/core/plan/planner.h"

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
		.until = runs ? lease_deadline(lease) : lease_rests_until(lease),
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

static bool publish_device(struct model *model, struct device *device)
{
	struct device_table *table = model->shm->devices;

	if (device->leases == NULL && !device->revoked) {
		device_table_remove(table, &device->id, device->hash);
		g_hash_table_remove(model->devices, device);
		return true;
	}

	struct device_entry *entry =
		device->revoked ? revoked_entry(table) : entry_of_leases(table, device);

	if (entry == NULL)
		return false;
	entry->id = device->id;
	device_table_put(table, entry, device->hash);
	device->is_dirty = false;
	return true;
}

static bool publish_devices(struct model *model)
{
	GPtrArray *devices = model->dirty.devices;
	guint done = 0;

	while (done < devices->len && publish_device(model, devices->pdata[done]))
		done++;
	if (done > 0)
		g_ptr_array_remove_range(devices, 0, done);
	return devices->len == 0;
}

/* Workers read these words all the time, so one that is right already is not written. */
static void set_choice(_Atomic uint64_t *set, const struct choice *choice, bool member)
{
	if (choice->start < choice->end &&
	    (set[choice->start / 64] >> choice->start % 64 & 1) != member)
		plan_set_boxes(set, choice->start, choice->end, member);
}

static void publish_job(struct planner *planner, struct job *job)
{
	struct listing *listing = job->listing;
	uint32_t round = job->open != NULL ? job->open->record.number : 0;
	uint32_t seats = planner_recount(planner, job);

	/* A job with no quota gets a few offers: the sample misses rare devices, and those just
	 * freed. */
	if (seats > 0 && ranker_uses_quotas(planner->ranker))
		seats = MIN(seats, MAX(job->open->quota, 1));
	if (listing->round != round)
		listing->round = round;

	job->shown_open = round != 0 && !job->open->record.sealed;
	job->shown_funded = planner->model->settings.offer_budget
	                            ? budget_renew(planner->model, job, seats)
	                            : seats > 0;
	budget_note_rest(planner->model, job);
	for (const struct choice *choice = job->choices; choice != NULL; choice = choice->next) {
		set_choice(planner->plan->open, choice, job->shown_open);
		set_choice(planner->plan->funded, choice, job->shown_funded);
	}
}

static void publish_pacing(const struct planner *planner)
{
	const struct settings *settings = &planner->model->settings;
	double live = supply_estimate(planner->fleet->supply, NULL).live;
	double least = 1000 * live / settings->pacing.rate;

	planner->plan->wanted_delay_ms =
		(uint32_t)fmin(fmax((double)settings->pacing.wanted, least), INT32_MAX);
	planner->plan->idle_delay_ms =
		(uint32_t)fmin(fmax((double)settings->pacing.idle, least), INT32_MAX);
}

static void publish_plan(struct planner *planner)
{
	struct model *model = planner->model;

	if (!shm_publish_plan(model->shm, planner->plan))
		return;
	model->dirty.plan_unseen = false;
	model->totals.plans++;
	for (guint i = 0; i < planner->choices->len; i++) {
		const struct choice *choice = &g_array_index(planner->choices, struct choice, i);

		if (choice->next == NULL && choice->listing->general_box != choice->start)
			atomic_store_explicit(&choice->listing->general_box, choice->start,
			                      memory_order_relaxed);
	}
}

static void publish_jobs(struct planner *planner)
{
	struct dirty *dirty = &planner->model->dirty;

	for (guint i = 0; i < dirty->jobs->len; i++) {
		struct job *job = dirty->jobs->pdata[i];

		job->is_dirty = false;
		publish_job(planner, job);
	}
	g_ptr_array_set_size(dirty->jobs, 0);
	if (planner->plan != NULL && (dirty->pacing || dirty->plan_unseen))
		publish_pacing(planner);
	dirty->pacing = false;
	if (dirty->plan_unseen && planner_fits_settings(planner))
		publish_plan(planner);
}

bool planner_publish(struct planner *planner)
{
	struct shm *shm = planner->model->shm;
	uint64_t threshold = supply_threshold(planner->fleet->supply);

	/* Nothing is published before its commit. */
	assert(planner->model->journal->len == 0);

	bool fits = publish_devices(planner->model);

	if (fits)
		publish_jobs(planner);
	if (shm->sample_threshold != threshold)
		shm->sample_threshold = threshold;
	region_flush(shm->region);
	return fits;
}
