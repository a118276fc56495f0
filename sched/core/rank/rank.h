/*
 * The core's side of the policies: what they see of jobs and the fleet, what they say, and so how
 * jobs rank and how many seats each may take.
 */
#pragma once

#include "sched/core/fleet/fleet.h"

/* The most boxes that all unfinished jobs' own conditions may have, so that a plan always fits. */
#define JOB_BOXES_MAX 262144

/* The same for the texts and tags in those boxes. */
#define JOB_HASHES_MAX 2000000

#define NO_GROUP UINT32_MAX

/* For the slicer: looking at a job, and asking the policies about it. */
#define JOB_WORK 200
#define POLICY_WORK 600

/* What one policy keeps for one job. */
struct policy_result {
	void *data;
	char *narrowing; /* the condition behind `narrowed` */
	struct device_set *narrowed;
};

/* A job under the present settings. A reload makes another, and keeps that if all goes well. */
struct job_rank {
	double scores[STACK_MAX];
	struct device_set *eligible; /* by its own condition */
	/* And by every policy's, with the runtimes that it needs. Without any, this is `eligible`.
	 */
	struct device_set *devices;
	uint64_t runtimes;
	struct draw_range draws; /* by its `percent` */
	double resources[DEVICE_ATTRIBUTES_MAX];
	unsigned policy_count;
	struct policy_result results[];
};

/* An ordered list of jobs for the devices that meet a condition. */
struct group {
	char *condition;
	struct device_set *devices;
	GArray *jobs; /* ids */
};

/* One item of the plan's order: a job in a group, or a job for any device that it can use. */
struct choice {
	struct job *job;
	unsigned owner; /* the index in the stack of the policy whose groups count, or STACK_MAX */
	uint32_t group;
	uint32_t position; /* in the group */
	uint32_t start;    /* its boxes in the plan are those from `start` up to `end` */
	uint32_t end;
	uint32_t resting; /* these two are the job's, so that a tick need not look at that */
	struct listing *listing;
	struct choice *next; /* the same job's */
};

/* The runtimes that jobs ask for. The index of each is its bit in a device's profile. */
struct runtimes {
	uint32_t count;
	uint32_t codes[PLAN_RUNTIMES_MAX];
};

/*
 * The jobs that a tick goes over. job_changed() adds a job that belongs on a list, and only a tick
 * takes it off, some time after it has ceased to. No job is freed while it is on one, so a tick may
 * pause in the middle of a list.
 */
enum job_list {
	LIST_OPEN,    /* it has an open round */
	LIST_PARTIAL, /* it has a partial gang */
	JOB_LISTS,
};

struct ranker {
	struct model *model;
	struct fleet *fleet;
	struct stack *stack;
	const char *attribute_names[DEVICE_ATTRIBUTES_MAX];
	struct runtimes runtimes;
	uint32_t boxes; /* of the unfinished jobs' own conditions */
	size_t hashes;  /* in those */
	GRand *random;  /* for policies alone, so that they draw the same in either mode */
	char *error;    /* a policy's latest, until a while passes without one */
	int64_t error_time;
	GPtrArray *lists[JOB_LISTS];
	GPtrArray *former_ranks; /* these two are a replaced stack's, for the next tick to free */
	GPtrArray *former_groups;
	uint64_t charges_due; /* the tick from which charges_renew() starts afresh */
	guint stale_charges; /* the open jobs before this index may be charged by former ceilings */
	bool needs_scores;   /* the next tick scores every open job */
	bool has_new_scores; /* since the planner last checked the order */
	bool may_pause;      /* the policies' ticks are running, so one of them may pause */
};

/* ranker.c: the stack's life. */

/* The ranker is to be freed even if this fails. */
bool ranker_init(struct ranker *ranker, struct fleet *fleet, GError **error);
void ranker_free(struct ranker *ranker);

/* Registers every unfinished job with the stack. An error names the job. */
bool ranker_register_jobs(struct ranker *ranker, GError **error);

/* Follows a change of the model's settings from `former`. If the new stack cannot serve every job,
 * this puts `former` and the old stack back. */
bool ranker_configure(struct ranker *ranker, const struct settings *former, GError **error);

/* Runs the policies' ticks, and scores the open jobs if their scores may have changed. */
void ranker_tick(struct ranker *ranker);

/* charges.c: the ceilings on devices' numbers, and what seats are charged under them. */

/* For every step. False if the slice was spent before all jobs were up to date. */
bool charges_renew(struct ranker *ranker);

/* host.c: the services that policies call. A stack that uses them has the ranker for its owner. */

struct muster_host host_services(struct ranker *ranker);

/* groups.c: the job groups that policies publish. */

/* Replaces the policy's groups, or fails and keeps them. An abandoned tick sets no error. */
bool groups_replace(struct ranker *ranker, struct policy *policy, const struct muster_group *given,
                    size_t count, GError **error);

/* An empty list, which frees the groups that it is given. */
GPtrArray *groups_create(void);

/* The first policy of the stack that has groups, or NULL. */
const struct policy *groups_owner(const struct ranker *ranker);

/* job_info.c: what policies see of a job. */

void job_info_init(struct job *job);

/* Fills in the part that follows from its spec. */
void job_info_describe(struct job *job);

/* Takes `last_wait` and `last_response` from the round, if it is one that counts. */
void job_info_note_round(struct job *job, const struct round *round);

/* Brings the rest up to the present. */
const struct muster_job *job_info(const struct model *model, struct job *job);

/* job_rank.c: what policies say of a job. */

/* Fails if the settings or a policy refuse the job. It is to be unregistered even then. */
bool job_register(struct ranker *ranker, struct job *job, GError **error);
void job_unregister(struct ranker *ranker, struct job *job);
void job_rank_free(struct job_rank *rank);

/* Gives the job another spec, which the policies see as the job finishing and registering again.
 * If that is refused, it registers once more with its own. The caller frees the one left over. */
bool job_reregister(struct ranker *ranker, struct job *job, struct job_spec *spec, GError **error);

/* Logs and counts a policy's failure, where there is no command to refuse for it. */
void ranker_log_failure(struct ranker *ranker);

void job_notify(struct ranker *ranker, struct job *job, enum job_news news);
void job_rescore(struct ranker *ranker, struct job *job);

/* Tells the policies that the job has changed, and scores it. By itself, this is for a change that
 * is undone before anything is published. */
void job_reassess(struct ranker *ranker, struct job *job);

/* After any change to the job's round or seats: tells the policies, and marks the job dirty. */
void job_changed(struct ranker *ranker, struct job *job);

/* Has the job published again. */
void job_mark_dirty(struct model *model, struct job *job);

/* Puts the list's last job in the place of this one, so a walk that drops jobs goes backward. */
void job_list_drop(struct ranker *ranker, enum job_list list, guint index);

/* Works out `rank->devices` again. Fails, changing nothing, if that takes too many boxes. */
bool job_narrow(struct ranker *ranker, struct job *job, GError **error);

/* The job for whose next gang this one leaves `*kept` of its limited tenant's room, or NULL. */
struct job *job_gang_ahead(const struct model *model, const struct job *job, uint32_t *kept);

/* The most seats that the job may have in use, beside its tenant's other jobs. */
uint32_t job_quota_cap(const struct model *model, const struct job *job);

/* How many more seats the job may take now, by its round, its concurrency, its tenant's quota and
 * every policy. */
uint32_t job_seats_wanted(struct ranker *ranker, struct job *job);

/* The same, whatever the quota and the policies' `admits` say. */
uint32_t job_seats_allowed(struct ranker *ranker, struct job *job);

/* Whether it would take a seat now, but for its tenant's max_leases. */
bool job_is_held_by_quota(struct ranker *ranker, struct job *job);

/* The key points to the scores of the job, which has not finished, and of its tenant. */
static inline struct rank_key choice_key(const struct choice *choice)
{
	const struct job *job = choice->job;

	debug_assert(job->rank != NULL);
	return (struct rank_key){
		.tenant_scores = job->tenant->scores,
		.scores = job->rank->scores,
		.job = job->record.id,
		.group = choice->group,
		.position = choice->position,
		.owner = (uint8_t)choice->owner,
		.policy_count = (uint8_t)job->rank->policy_count,
	};
}

/* Points the key at copies of its scores, which hold still while a tick pauses. */
static inline void key_copy_scores(struct rank_key *key, double *tenant_scores, double *scores)
{
	for (unsigned i = 0; i < key->policy_count; i++) {
		tenant_scores[i] = key->tenant_scores[i];
		scores[i] = key->scores[i];
	}
	key->tenant_scores = tenant_scores;
	key->scores = scores;
}

static inline bool key_ranks_before(const struct rank_key *a, const struct rank_key *b)
{
	for (unsigned i = 0; i < a->policy_count; i++) {
		if (i == a->owner && a->group != b->group)
			return a->group < b->group;
		if (i == a->owner && a->position != b->position)
			return a->position < b->position;
		if (a->tenant_scores[i] != b->tenant_scores[i])
			return a->tenant_scores[i] > b->tenant_scores[i];
		if (a->scores[i] != b->scores[i])
			return a->scores[i] > b->scores[i];
	}
	/* Ids are given in order of registration, so this last tie-break is also `fifo`. */
	return a->job < b->job;
}

/* Whether `a` goes before `b`, by the scores as they stand. Neither job has finished. */
bool choice_ranks_before(const struct choice *a, const struct choice *b);

/* The same, leaving groups aside. */
bool job_ranks_before(const struct job *a, const struct job *b);

/* Whether the device is within the job's `percent`, and meets its conditions and the policies'. */
static inline bool job_fits(const struct job *job, const struct device_id *id,
                            const struct device_profile *profile)
{
	return draw_range_has(&job->rank->draws, draw_hash(id)) &&
	       device_set_holds(job->rank->devices, profile);
}

/* The devices that fit the job. */
static inline struct supply_estimate job_supply(const struct fleet *fleet, const struct job *job)
{
	return supply_estimate_within(fleet->supply, job->rank->devices, &job->rank->draws);
}

/* Whether every policy lets the job have `count` more seats on such a device. */
static inline bool job_is_admitted(struct ranker *ranker, const struct job *job,
                                   const struct device_profile *profile,
                                   const struct device_address *address, uint32_t count)
{
	double space[DEVICE_ATTRIBUTES_MAX];
	struct muster_fleet_device device = device_info(ranker->model, profile, address, space);

	return stack_admits(ranker->stack, &job->info, &device, count);
}

static inline bool job_has_seat_for(struct ranker *ranker, struct job *job,
                                    const struct device_profile *profile,
                                    const struct device_address *address)
{
	return job_seats_wanted(ranker, job) > 0 &&
	       job_is_admitted(ranker, job, profile, address, 1);
}

/* slicer_pause(), on behalf of a policy. */
static inline bool ranker_pause(struct ranker *ranker, uint64_t work)
{
	slicer_count(&ranker->model->slicer, work);
	return !ranker->may_pause || slicer_pause(&ranker->model->slicer, 0);
}

/* Whether the stack shares the fleet out online, which takes allotments. See place/allotments.c. */
static inline bool ranker_uses_allotments(const struct ranker *ranker)
{
	return ranker->stack->shares && !is_offline(ranker->model);
}
