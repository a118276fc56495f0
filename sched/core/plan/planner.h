/* What workers are shown: the plan, the offer budgets and the device table. */
#pragma once

#include "sched/core/rank/rank.h"

/* Workers pass on one of a device's check-ins in each such period. */
#define SIGHTING_PERIOD_MS 1000

struct planner {
	struct model *model;
	struct fleet *fleet;
	struct ranker *ranker;
	/* The latest plan that was built, or NULL. Once it is published, shm frees it. */
	struct plan *plan;
	GArray *choices;       /* its struct choice, best first */
	GArray *boxes;         /* its struct box, in the same order */
	GPtrArray *tests;      /* a reference to each of those boxes' tests */
	uint32_t *box_choices; /* the index of each box's choice */
	guint preemptible_end; /* no choice from this index on is a preemptible job's */
	bool is_failing;       /* the last plan could not be built, and the log has said so */
	bool is_out_of_order;  /* a job may have passed its neighbour since the last update */
	bool renews_all;       /* the settings are new, so no job's budget may rest */
	/* So many of the model's former listings make no more offers; and are not in `plan`. */
	guint listings_withdrawn;
	guint listings_unplanned;

	/* The boxes of the plan's jobs that want more seats, and the sum of those seats. */
	_Atomic uint64_t *recruiting;
	uint64_t seats_wanted;

	struct expiring_set refusals; /* by device and job: when an ACCEPT last got no seat */

	/* How many samples rejoining.c has looked at since that tick. */
	size_t samples_seen;
	uint64_t sampling_tick;
};

/* planner.c: the order, and building a plan from it. */

void planner_init(struct planner *planner, struct ranker *ranker);
void planner_free(struct planner *planner);

/* Whether an owner waits for a plan that is small enough to build before the tick. */
bool planner_is_urgent(const struct planner *planner);

/* Builds a plan if the latest is dirty or out of order. If it cannot, the old one serves on. */
void planner_update(struct planner *planner);

/* Sets `is_out_of_order` if the job's scores no longer fit its places in the plan. */
void planner_check_place(struct planner *planner, const struct job *job);

/* Marks dirty the open jobs whose budgets or seats may have changed with no event. */
void planner_review_jobs(struct planner *planner);

/* Counts again how many seats the job wants, and returns that. */
uint32_t planner_recount(struct planner *planner, struct job *job);

/* The same for every dirty job. Publication keeps the others' counts. */
void planner_recount_dirty(struct planner *planner);

/* An empty set of the latest plan's boxes, which the caller free()s. */
void *box_set_create(const struct planner *planner);

/* Whether the latest plan reads devices as the present settings do. */
bool planner_fits_settings(const struct planner *planner);

/* The longest that a device which comes back when it is told to goes unseen by the sample. */
int64_t planner_longest_silence(const struct planner *planner);

/* The first of the job's choices that holds the device, or else its last. */
const struct choice *planner_choice_for(const struct planner *planner, const struct job *job,
                                        const struct device_profile *profile);

static inline const struct choice *planner_choice(const struct planner *planner, uint32_t box)
{
	debug_assert(box < planner->boxes->len);
	return &g_array_index(planner->choices, struct choice, planner->box_choices[box]);
}

/* budget.c: how many offers workers may make for a job. */

/* An ACCEPT came, whether or not it gets a seat. If it gets none, its repeats do not count. */
void budget_note_accept(struct planner *planner, struct job *job, const struct event *accept);
void budget_note_refusal(struct planner *planner, const struct event *accept);

/* Sets the listing's budget for `seats` free seats. Returns whether any offer can be made. */
bool budget_renew(const struct model *model, struct job *job, uint32_t seats);

/* After publishing: notes whether ticks may leave the job alone until an offer is made. */
void budget_note_rest(const struct model *model, struct job *job);

/* quotas.c: which jobs of a limited tenant are offered. */

/* For the tick. It may pause. */
void quotas_review(struct planner *planner);

/* Shares out again the room of each limited tenant whose use has changed. */
void quotas_follow_changes(struct planner *planner);

/* An ACCEPT for the job got no seat. */
void quotas_note_refusal(struct planner *planner, struct job *job);

/* The job at that place in the tenant's `line`, or NULL if it has no open round any more. */
struct job *tenant_line_job(const struct model *model, const struct tenant *tenant, guint index);

/* Whether the job makes no offers, since its tenant's room has gone to jobs ahead of it. */
static inline bool job_is_withheld(const struct model *model, const struct job *job)
{
	return job->is_withheld && job->open != NULL && tenant_is_limited(model, job->tenant) &&
	       job->counted.spoken_for == job->counted.leases;
}

/* rejoining.c */

/* Whether more devices could take the open round's seats than it has, so that there is a draw. */
bool round_is_contested(struct planner *planner, struct round *round);

/* A job whose owner is quick to open rounds *lingers* in between: workers see its last round as
 * open and full. Otherwise the devices that ask just then would be sent away for long, and those
 * that have just served would not. Returns a time in the past for a job that does not. */
int64_t job_lingers_until(const struct model *model, const struct job *job);

/* Returns the bits of enum rejoining for the job's listing, and sets its `review`. */
uint8_t rejoining_review(struct planner *planner, struct job *job);

/* publish.c */

/* Publishes what was sealed, and the jobs that are dirty. */
void planner_publish(struct planner *planner);
