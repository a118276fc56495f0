/* Shows the workers what was decided: the device table first, then the budgets and the plan. */
#include "sched/core/plan/planner.h"

/* Workers read these words all the time, so one that is right already is not written. */
static void set_choice(_Atomic uint64_t *set, const struct choice *choice, bool member)
{
	if (choice->start < choice->end &&
	    (set[choice->start / 64] >> choice->start % 64 & 1) != member)
		plan_set_boxes(set, choice->start, choice->end, member);
}

/* Bindings draw offers as free seats do. But their own devices are on the way, so unless a private
 * constraint explains why few offers are taken, each draws no more than this many at a time. */
#define OFFERS_PER_BINDING 4

static uint32_t seats_for_stand_ins(const struct model *model, const struct job *job)
{
	if (!has_stand_ins(model) || job->open == NULL || job->open->bindings.length == 0 ||
	    !round_takes_devices(job->open) || tenant_room(model, job->tenant) < 0)
		return 0;

	double part =
		job->constraint_hash != 0 ? 1 : fmin(OFFERS_PER_BINDING * job->budget.share, 1);

	assert(job->open->awaited_holders <= job->open->bindings.length);
	return (uint32_t)ceil((job->open->bindings.length - job->open->awaited_holders) * part);
}

static void publish_job(struct planner *planner, struct job *job)
{
	struct listing *listing = job->listing;
	bool lingers = job_lingers_until(planner->model, job) > planner->model->now;
	uint32_t round = job->open != NULL || lingers ? job->record.rounds_opened : 0;
	uint32_t wanted = planner_recount(planner, job);
	uint32_t seats = (job_is_withheld(planner->model, job) ? 0 : wanted) +
	                 seats_for_stand_ins(planner->model, job);
	uint8_t rejoining = rejoining_review(planner, job);

	series_note_space(planner->model, job);
	planner_check_place(planner, job);
	/* A job with no allotment gets a few offers: the sample misses rare devices, and those just
	 * freed. */
	if (seats > 0 && ranker_uses_allotments(planner->ranker))
		seats = MIN(seats, MAX(job->open->allotment, 1));
	if (job->open != NULL && listing->series_round != job->open->record.series_round)
		listing->series_round = job->open->record.series_round;
	if (listing->rejoining != rejoining)
		listing->rejoining = rejoining;
	if (listing->round != round)
		listing->round = round;

	job->shown_open = job->open != NULL ? round_takes_devices(job->open) : lingers;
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

/* Until a plan has the new listing, its job makes no offers rather than wrong ones. */
static void withdraw_listings(struct planner *planner)
{
	const GArray *all = planner->model->former_listings;

	for (; planner->listings_withdrawn < all->len; planner->listings_withdrawn++) {
		const struct former_listing *former =
			&g_array_index(all, struct former_listing, planner->listings_withdrawn);

		former->listing->round = 0;
		if (former->round == NULL)
			continue;

		struct job *job = former->round->job;

		former->round->listing.listing = job->listing;
		/* The next step knows the time, and comes after the ACCEPTs that have queued up. */
		if (job->oldest_offer == NEVER)
			timer_set(planner->model, &job->withdrawal, TIMER_WITHDRAWAL,
			          planner->model->now);
	}
}

static void retire_listings(struct planner *planner)
{
	GArray *all = planner->model->former_listings;

	assert(planner->listings_unplanned <= planner->listings_withdrawn);
	for (guint i = 0; i < planner->listings_unplanned; i++)
		region_retire(planner->model->shm->region, ARENA_PLANS,
		              g_array_index(all, struct former_listing, i).listing);
	g_array_remove_range(all, 0, planner->listings_unplanned);
	planner->listings_withdrawn -= planner->listings_unplanned;
	planner->listings_unplanned = 0;
}

static void publish_plan(struct planner *planner)
{
	struct model *model = planner->model;

	if (!shm_publish_plan(model->shm, planner->plan))
		return;
	model->dirty.plan_unseen = false;
	model->totals.plans++;
	retire_listings(planner);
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
	guint left = 0;

	for (guint i = 0; i < dirty->jobs->len; i++) {
		struct job *job = dirty->jobs->pdata[i];

		/* A round that has opened or closed since the seal must wait for its own commit. */
		job->is_dirty = journal_lists_job(planner->model, job);
		if (job->is_dirty)
			dirty->jobs->pdata[left++] = job;
		else
			publish_job(planner, job);
	}
	dirty->jobs->len = left;
	if (planner->plan != NULL && (dirty->pacing || dirty->plan_unseen))
		publish_pacing(planner);
	dirty->pacing = false;
	if (dirty->plan_unseen && planner_fits_settings(planner))
		publish_plan(planner);
}

void planner_publish(struct planner *planner)
{
	struct shm *shm = planner->model->shm;
	uint64_t threshold = supply_threshold(planner->fleet->supply);

	withdraw_listings(planner);
	journal_publish(planner->model);
	quotas_follow_changes(planner);
	publish_jobs(planner);
	if (shm->sample_threshold != threshold)
		shm->sample_threshold = threshold;
	region_flush(shm->region);
}
