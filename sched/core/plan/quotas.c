/*
 * Which jobs of a limited tenant are offered. job_seats_wanted() alone holds max_leases, but with
 * only that, every job would offer the tenant's last seat, and all but one ACCEPT would get GONE.
 * So the tenant's room is shared out in the order of the plan, and the other jobs are *withheld*.
 *
 * The first jobs may find no device. So the room is shared out several times over, and that *reach*
 * doubles in each tick that finds some of it neither used nor on offer. It halves when the room
 * has run out.
 */
#include "sched/core/plan/planner.h"

/* Between ticks, room that comes free goes to so many of the tenant's best jobs. */
#define LINE_MAX_JOBS 128

#define REACH_MAX (1U << 20)

/* Weighing a gang takes a pass over the sample, so a tick weighs no more than so many a tenant,
 * and they take turns. */
#define GANGS_WEIGHED 4
#define SAMPLE_WORK 20

/* A gang that has left its room unused for a hold_timeout gets none for so many more. That
 * doubles each time in a row, or several such gangs would keep the room by turns. */
#define HOLDS_WITHOUT_ROOM 3
#define LAPSE_DOUBLINGS_MAX 6

/* For the slicer. */
#define CHOICE_WORK 40

static struct sharing_of_room sharing_begin(const struct model *model, struct tenant *tenant)
{
	int64_t room = MAX(tenant_room(model, tenant), 0);

	return (struct sharing_of_room){.room = room, .left = room * tenant->reach};
}

/* How many of the job's offers that are out may be expected to come back as ACCEPTs. */
static double accepts_expected(const struct job *job)
{
	const struct budget *budget = &job->budget;
	double taken = (budget->all_taken + 1) / (budget->all_taken + budget->all_lost + 1);

	return (budget->fresh + budget->stale) * fmin(budget->share, taken);
}

/* For each of a tenant's jobs in turn, best first. */
static void share_with(struct planner *planner, struct sharing_of_room *sharing, struct job *job)
{
	uint32_t before = job->wanted;
	uint32_t wanted = planner_recount(planner, job);
	bool is_covered = sharing->coming >= (double)sharing->room;
	bool has_share = wanted > 0 && sharing->left > 0 && !is_covered;
	bool is_withheld = !has_share && job->counted.free > 0;

	if (is_withheld != job->is_withheld || wanted != before)
		job_mark_dirty(planner->model, job);
	job->is_withheld = is_withheld;
	sharing->fell_short |= wanted > 0 && !has_share && !is_covered;
	sharing->left -= has_share ? wanted : 0;
	sharing->coming += wanted > 0 ? accepts_expected(job) : 0;
}

static void begin_review(const struct model *model, struct tenant *tenant)
{
	if (tenant_room(model, tenant) <= 0 || tenant->review.has_refused)
		tenant->reach /= 2;
	else if (tenant->review.sharing.fell_short)
		tenant->reach *= 2;
	tenant->reach = CLAMP(tenant->reach, 1, REACH_MAX);

	unsigned next = tenant->review.first_weighed + GANGS_WEIGHED;

	tenant->review =
		(struct tenant_review){.tick = model->ticks,
	                               .sharing = sharing_begin(model, tenant),
	                               .first_weighed = next < tenant->review.gangs_met ? next : 0};
	if (tenant->line == NULL)
		tenant->line = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_array_set_size(tenant->line, 0);
}

static void weigh_gang(struct planner *planner, struct job *job)
{
	struct tenant_review *review = &job->tenant->review;
	unsigned place = review->gangs_met++;

	if (place < review->first_weighed || place >= review->first_weighed + GANGS_WEIGHED)
		return;
	slicer_count(&planner->model->slicer,
	             SAMPLE_WORK * supply_estimate(planner->fleet->supply, NULL).sampled);

	struct supply_estimate supply = job_supply(planner->fleet, job);

	job->gang_supply = supply.sampled > 0 ? CLAMP(llround(supply.live),
	                                              job->record.spec->gang_size, UINT32_MAX)
	                                      : 0;
}

/* The devices that fit a gang may have left, or fail its private constraint, or be barred. */
static bool has_lost_room(const struct model *model, struct job *job)
{
	int64_t hold = model->settings.hold_timeout;
	bool has_room = tenant_room(model, job->tenant) >= job->record.spec->gang_size;

	if (job->room_lapses != 0 && model->now >= job->room_lapses) {
		if (model->now < job->room_lapses + (HOLDS_WITHOUT_ROOM * hold << job->lapses))
			return true;
		job->lapses = MIN(job->lapses + 1, LAPSE_DOUBLINGS_MAX);
		job->room_lapses = 0;
	}
	job->room_lapses = has_room ? job->room_lapses ?: model->now + hold : 0;
	return false;
}

/* Leases end one at a time, and the jobs behind a gang would take each before it had room for all
 * its members. This says for how many leases in all they must leave it room. */
static uint32_t gang_share(struct planner *planner, struct job *job)
{
	const struct tenant_review *review = &job->tenant->review;
	uint32_t size = job->record.spec->gang_size;
	int64_t most = tenant_max_leases(planner->model, job->tenant) - review->spoken_for;

	if (size == 1 || most < size || job->counted.free == 0 || review->gang_waits)
		return 0;
	weigh_gang(planner, job);
	if (job->gang_supply == 0 || !stack_admits(planner->ranker->stack, &job->info, NULL, 1) ||
	    has_lost_room(planner->model, job))
		return 0;
	most = MIN(most, job->counted.leases + job_seats_allowed(planner->ranker, job));
	return (uint32_t)(MIN(most, job->gang_supply) / size * size);
}

static void review_job(struct planner *planner, struct job *job)
{
	struct model *model = planner->model;
	struct tenant *tenant = job->tenant;
	struct tenant_review *review = &tenant->review;

	if (!tenant_is_limited(model, tenant)) {
		if (job->is_withheld)
			job_mark_dirty(model, job);
		job->is_withheld = false;
		job->gang_ahead = 0;
		return;
	}
	model->dirty.quotas = true;
	if (review->tick != model->ticks)
		begin_review(model, tenant);
	job->gang_ahead = review->gang;
	job->gang_share = gang_share(planner, job);
	if (job->gang_share > 0) {
		review->gang = job->record.id;
		review->gang_waits = job->gang_share > job->counted.spoken_for;
	}
	review->spoken_for += job->counted.spoken_for;
	if (job->counted.free > 0 && tenant->line->len < LINE_MAX_JOBS)
		g_array_append_val(tenant->line, job->record.id);
	share_with(planner, &review->sharing, job);
	slicer_count(&model->slicer, JOB_WORK);
}

void quotas_review(struct planner *planner)
{
	struct model *model = planner->model;

	if (!model->dirty.quotas)
		return;
	model->dirty.quotas = false;
	for (guint i = 0; i < planner->choices->len; i++) {
		if (!slicer_pause(&model->slicer, CHOICE_WORK)) {
			model->dirty.quotas = true;
			return;
		}

		const struct choice *choice = &g_array_index(planner->choices, struct choice, i);

		if (choice == choice->job->choices && choice->job->open != NULL)
			review_job(planner, choice->job);
	}
}

void quotas_note_refusal(struct planner *planner, struct job *job)
{
	if (!job_is_held_by_quota(planner->ranker, job))
		return;
	job->tenant->review.has_refused = true;
	/* Another job may have taken the last room since this one was published. */
	job_mark_dirty(planner->model, job);
}

struct job *tenant_line_job(const struct model *model, const struct tenant *tenant, guint index)
{
	struct job *job = job_by_id(model, g_array_index(tenant->line, uint32_t, index));

	return job != NULL && job->open != NULL ? job : NULL;
}

static void share_again(struct planner *planner, struct tenant *tenant)
{
	struct sharing_of_room sharing = sharing_begin(planner->model, tenant);

	for (guint i = 0; i < tenant->line->len; i++) {
		struct job *job = tenant_line_job(planner->model, tenant, i);

		if (job != NULL)
			share_with(planner, &sharing, job);
	}
}

static void lift_limit(struct model *model, struct tenant *tenant)
{
	for (guint i = 0; i < tenant->line->len; i++) {
		struct job *job = tenant_line_job(model, tenant, i);

		if (job != NULL)
			job_mark_dirty(model, job);
	}
}

void quotas_follow_changes(struct planner *planner)
{
	const GPtrArray *jobs = planner->model->dirty.jobs;

	for (guint i = 0; planner->model->dirty.quotas && i < jobs->len; i++) {
		struct tenant *tenant = ((struct job *)jobs->pdata[i])->tenant;

		if (tenant == NULL || tenant->line == NULL || !tenant->has_changed)
			continue;
		tenant->has_changed = false;
		if (tenant_is_limited(planner->model, tenant))
			share_again(planner, tenant);
		else if (tenant->review.tick + 1 >= planner->model->ticks)
			lift_limit(planner->model, tenant);
	}
}
