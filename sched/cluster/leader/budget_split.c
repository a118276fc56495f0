/* Estimates each node's supply of devices for each job, and sends the shares that follow. */
#include "sched/cluster/leader/budget_split.h"

#include "sched/core/core.h"
#include "shm/base/invariant.h"

#define PROFILES_KEPT 128

/* Weights are worked out again this often. */
#define REVIEW_MS 1000

/* A sighting fades by half in the time until a node passes its device on again. */
#define HALF_LIVES_PER_TTL 4

/* Every node is credited with this much of a fitting device, for the rare ones that a sample
 * misses. An equal part of the budget would favour the devices of small nodes. */
#define UNSEEN_DEVICE 0.5

/* Nodes may send more nominees than their share: some will not do, and a node that has none should
 * not hold up a round. */
#define NOMINEES_PER_SEAT 2
#define NOMINEES_MIN 16

/* Jobs take turns at being looked at, so many at a time and so many a millisecond. */
#define JOBS_PER_SEND 4096
#define JOBS_PER_MS 500
#define SEND_MS_MIN 2

/* A review costs about as much as looking at a hundred jobs. */
#define REVIEWS_PER_SEND 64

struct node_supply {
	bool is_present;
	bool is_drained;  /* it gets no share */
	double sightings; /* a count that fades */
	size_t seen;
	struct device_profile profiles[PROFILES_KEPT]; /* a ring of the latest that were seen */
};

struct job_split {
	GList node;                        /* in `turns` */
	struct plan_choice general;        /* its last choice, which has the job's own condition */
	uint64_t plan;                     /* the number of the latest that had it */
	int64_t reviewed;                  /* 0: its weights are not known, and count as equal */
	int64_t next_count;                /* of `wanted` */
	uint32_t wanted;                   /* offline: the devices that the binder would take */
	double weights[CLUSTER_NODES_MAX]; /* each node's supply of devices that fit */
	uint64_t offers_made[CLUSTER_NODES_MAX];
	struct budget_share sent[CLUSTER_NODES_MAX];
};

struct budget_split {
	const struct shm *shm;
	GHashTable *jobs; /* struct job_split, by id */
	GQueue turns;     /* the same jobs, in the order in which they will be looked at */
	uint64_t plans;
	int64_t next_send;
	int64_t faded;
	struct node_supply supplies[CLUSTER_NODES_MAX];
};

struct budget_split *budget_split_create(const struct shm *shm)
{
	struct budget_split *split = g_new0(struct budget_split, 1);

	split->shm = shm;
	split->jobs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return split;
}

void budget_split_destroy(struct budget_split *split)
{
	g_hash_table_unref(split->jobs);
	g_free(split);
}

static void reset_node(void *id G_GNUC_UNUSED, void *value, void *node)
{
	struct job_split *job = value;

	job->reviewed = 0;
	job->offers_made[GPOINTER_TO_UINT(node)] = 0;
	job->sent[GPOINTER_TO_UINT(node)] = (struct budget_share){0};
}

void budget_split_remove_node(struct budget_split *split, unsigned node)
{
	assert(node < CLUSTER_NODES_MAX);
	split->supplies[node] = (struct node_supply){0};
	g_hash_table_foreach(split->jobs, reset_node, GUINT_TO_POINTER(node));
	split->next_send = 0;
}

void budget_split_add_node(struct budget_split *split, unsigned node)
{
	assert(!split->supplies[node].is_present);
	budget_split_remove_node(split, node);
	split->supplies[node].is_present = true;
}

void budget_split_set_drained(struct budget_split *split, unsigned node, bool is_drained)
{
	split->supplies[node].is_drained = is_drained;
}

void budget_split_note_sighting(struct budget_split *split, unsigned node,
                                const struct device_profile *profile)
{
	struct node_supply *supply = &split->supplies[node];

	supply->profiles[supply->seen++ % PROFILES_KEPT] = *profile;
	supply->sightings++;
}

void budget_split_note_offers(struct budget_split *split, unsigned node,
                              const struct offer_count *count)
{
	struct job_split *job = g_hash_table_lookup(split->jobs, GUINT_TO_POINTER(count->job));

	if (job == NULL)
		return;

	struct listing *listing = job->general.listing;
	uint32_t left = listing->budget;

	listing->budget = left - MIN(count->offers, left);
	job->offers_made[node] = count->total;
}

static gboolean left_the_plan(void *id G_GNUC_UNUSED, void *value, void *context)
{
	struct budget_split *split = context;
	struct job_split *job = value;

	if (job->plan != split->plans)
		g_queue_unlink(&split->turns, &job->node);
	return job->plan != split->plans;
}

void budget_split_follow_plan(struct budget_split *split)
{
	const struct plan *plan = plan_current(split->shm);

	split->plans++;
	for (uint32_t box = 0; box < plan->box_count; box = plan->choice_of[box].end_box) {
		void *id = GUINT_TO_POINTER(plan->choice_of[box].listing->job);
		struct job_split *job = g_hash_table_lookup(split->jobs, id);

		if (job == NULL) {
			job = g_new0(struct job_split, 1);
			job->node.data = job;
			g_hash_table_insert(split->jobs, id, job);
			g_queue_push_head_link(&split->turns, &job->node);
		}
		job->general = plan->choice_of[box];
		job->plan = split->plans;
		job->next_count = 0;
	}
	g_hash_table_foreach_remove(split->jobs, left_the_plan, split);
	split->next_send = 0;
}

static double supply_of(const struct node_supply *supply, const struct plan *plan,
                        const struct plan_choice *choice)
{
	size_t kept = MIN(supply->seen, PROFILES_KEPT);
	size_t fitting = 0;

	for (size_t i = 0; i < kept; i++)
		fitting += match_run_holds(plan->index, choice->first_box, choice->end_box,
		                           &supply->profiles[i]);
	return (supply->sightings + UNSEEN_DEVICE) * ((double)fitting + UNSEEN_DEVICE) /
	       ((double)kept + UNSEEN_DEVICE);
}

static void review_weights(const struct budget_split *split, struct job_split *job)
{
	const struct plan *plan = plan_current(split->shm);

	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++) {
		const struct node_supply *supply = &split->supplies[node];

		job->weights[node] =
			supply->is_present ? supply_of(supply, plan, &job->general) : 0;
	}
}

static double weight_of(const struct budget_split *split, const struct job_split *job,
                        unsigned node)
{
	const struct node_supply *supply = &split->supplies[node];

	if (!supply->is_present || supply->is_drained)
		return 0;
	return job->reviewed != 0 ? job->weights[node] : 1;
}

static bool has_box(const _Atomic uint64_t *set, uint32_t box)
{
	return (set[box / 64] >> box % 64 & 1) != 0;
}

static struct budget_share share_of(const struct budget_split *split, const struct job_split *job,
                                    unsigned node, double fraction)
{
	const struct plan *plan = plan_current(split->shm);
	const struct listing *listing = job->general.listing;
	double wanted = fraction > 0 ? job->wanted : 0;

	return (struct budget_share){
		.job = listing->job,
		.round = listing->round,
		.open = has_box(plan->open, job->general.first_box),
		.offers = plan->rules.offer_budget ? (uint32_t)ceil(listing->budget * fraction)
	                                           : has_box(plan->funded, job->general.first_box),
		.offers_made = job->offers_made[node],
		.nominees = wanted > 0 ? (uint32_t)fmax(NOMINEES_PER_SEAT * wanted * fraction,
	                                                NOMINEES_MIN)
	                               : 0,
		.series_round = listing->series_round,
		.rejoining = listing->rejoining,
	};
}

static bool same_share(const struct budget_share *a, const struct budget_share *b)
{
	return a->job == b->job && a->round == b->round && a->open == b->open &&
	       a->offers == b->offers && a->offers_made == b->offers_made &&
	       a->nominees == b->nominees && a->series_round == b->series_round &&
	       a->rejoining == b->rejoining;
}

static void send_shares(const struct budget_split *split, struct job_split *job,
                        GByteArray *const *frames)
{
	double total = 0;

	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		total += weight_of(split, job, node);
	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++) {
		if (!split->supplies[node].is_present)
			continue;

		assert(frames[node] != NULL && job->plan == split->plans);

		struct budget_share share = share_of(
			split, job, node, total > 0 ? weight_of(split, job, node) / total : 0);

		if (same_share(&share, &job->sent[node]))
			continue;
		if (share.series_round != 0) {
			struct codec codec = start_message(frames[node], MESSAGE_SERIES_ROUND);

			CODE(&codec, share.job);
			CODE(&codec, share.series_round);
		}
		if (share.rejoining != 0)
			code_number(NEW_MESSAGE(frames[node], MESSAGE_REJOINING), share.rejoining,
			            UINT8_MAX);
		code_budget_share(NEW_MESSAGE(frames[node], MESSAGE_BUDGET_SHARE), &share);
		job->sent[node] = share;
	}
}

static void fade_sightings(struct budget_split *split, int64_t now, int64_t ttl)
{
	double left = exp2((double)(split->faded - now) * HALF_LIVES_PER_TTL / (double)ttl);

	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		split->supplies[node].sightings *= left;
	split->faded = now;
}

void budget_split_send(struct budget_split *split, struct core *core, GByteArray *const *frames)
{
	int64_t now = core_now(core);
	int64_t jobs = split->turns.length;
	int64_t count = MIN(jobs, JOBS_PER_SEND);
	int reviews = 0;

	if (now < split->next_send)
		return;
	fade_sightings(split, now, core_settings(core)->waiting_room.ttl);
	for (int64_t i = 0; i < count; i++) {
		struct job_split *job = g_queue_pop_head_link(&split->turns)->data;

		g_queue_push_tail_link(&split->turns, &job->node);
		if (reviews < REVIEWS_PER_SEND &&
		    (job->reviewed == 0 || now - job->reviewed >= REVIEW_MS + jobs)) {
			review_weights(split, job);
			job->reviewed = now;
			reviews++;
		}
		if (now >= job->next_count) {
			job->wanted = core_devices_wanted(core, job->general.listing->job);
			job->next_count = now + core_settings(core)->tick / 2;
		}
		send_shares(split, job, frames);
	}
	split->next_send = now + SEND_MS_MIN + count / JOBS_PER_MS;
}
