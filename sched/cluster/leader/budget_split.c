#include "sched/cluster/leader/budget_split.h"

#include "sched/core/remote.h"

#define PROFILES_KEPT 128

/* Shares are worked out again this often, and sightings then count half as much as before. */
#define REVIEW_MS 1000

/* This much is divided equally, for the rare devices that a sample misses. */
#define EQUAL_PART 0.2

/* Some nominees will not do, and a node with none should not hold up a round. */
#define NOMINEES_PER_SEAT 2
#define NOMINEES_MIN 16

/* A deal looks at every job, so with many it is done less often. */
#define DEAL_MS_MIN 2
#define JOBS_PER_MS 500

struct supplier {
	bool is_admitted;
	double sightings;
	size_t seen;
	struct device_profile profiles[PROFILES_KEPT];
};

struct account {
	struct plan_term general; /* its last entry, which has the job's own condition */
	uint64_t plan;
	int64_t reviewed; /* 0: its shares are not known */
	uint32_t wanted;
	double shares[CLUSTER_NODES_MAX];
	uint64_t drawn[CLUSTER_NODES_MAX];
	struct ration sent[CLUSTER_NODES_MAX];
};

struct rations {
	const struct shm *shm;
	GHashTable *accounts; /* by job */
	uint64_t plans;
	int64_t next_deal;
	int64_t next_count; /* of the devices that jobs want */
	int64_t faded;
	struct supplier suppliers[CLUSTER_NODES_MAX];
};

struct rations *rations_create(const struct shm *shm)
{
	struct rations *rations = g_new0(struct rations, 1);

	rations->shm = shm;
	rations->accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return rations;
}

void rations_destroy(struct rations *rations)
{
	g_hash_table_unref(rations->accounts);
	g_free(rations);
}

static void reset_slot(void *job G_GNUC_UNUSED, void *value, void *slot)
{
	struct account *account = value;

	account->reviewed = 0;
	account->drawn[GPOINTER_TO_UINT(slot)] = 0;
	account->sent[GPOINTER_TO_UINT(slot)] = (struct ration){0};
}

void rations_dismiss(struct rations *rations, unsigned slot)
{
	rations->suppliers[slot] = (struct supplier){0};
	g_hash_table_foreach(rations->accounts, reset_slot, GUINT_TO_POINTER(slot));
	rations->next_deal = 0;
}

void rations_admit(struct rations *rations, unsigned slot)
{
	rations_dismiss(rations, slot);
	rations->suppliers[slot].is_admitted = true;
}

void rations_note_sighting(struct rations *rations, unsigned slot,
                           const struct device_profile *profile)
{
	struct supplier *supplier = &rations->suppliers[slot];

	supplier->profiles[supplier->seen++ % PROFILES_KEPT] = *profile;
	supplier->sightings++;
}

void rations_note_draw(struct rations *rations, unsigned slot, const struct draw *draw)
{
	struct account *account =
		g_hash_table_lookup(rations->accounts, GUINT_TO_POINTER(draw->job));

	if (account == NULL)
		return;

	struct listing *listing = account->general.listing;
	uint32_t left = listing->budget;

	listing->budget = left - MIN(draw->offers, left);
	account->drawn[slot] = draw->total;
}

static gboolean left_the_plan(void *job G_GNUC_UNUSED, void *account, void *rations)
{
	return ((struct account *)account)->plan != ((struct rations *)rations)->plans;
}

void rations_follow_plan(struct rations *rations)
{
	const struct plan *plan = plan_current(rations->shm);

	rations->plans++;
	for (uint32_t term = 0; term < plan->term_count; term = plan->terms[term].entry_end) {
		void *job = GUINT_TO_POINTER(plan->terms[term].listing->job);
		struct account *account = g_hash_table_lookup(rations->accounts, job);

		if (account == NULL) {
			account = g_new0(struct account, 1);
			g_hash_table_insert(rations->accounts, job, account);
		}
		account->general = plan->terms[term];
		account->plan = rations->plans;
	}
	g_hash_table_foreach_remove(rations->accounts, left_the_plan, rations);
	rations->next_deal = rations->next_count = 0;
}

static double supply_of(const struct supplier *supplier, const struct plan *plan,
                        const struct plan_term *entry)
{
	size_t kept = MIN(supplier->seen, PROFILES_KEPT);
	size_t fitting = 0;

	for (size_t i = 0; i < kept; i++)
		fitting += match_run_holds(plan->index, entry->entry_start, entry->entry_end,
		                           &supplier->profiles[i]);
	return kept > 0 ? supplier->sightings * (double)fitting / (double)kept : 0;
}

static void review_shares(const struct rations *rations, struct account *account)
{
	const struct plan *plan = plan_current(rations->shm);
	double total = 0;
	double nodes = 0;

	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++) {
		account->shares[slot] =
			supply_of(&rations->suppliers[slot], plan, &account->general);
		total += account->shares[slot];
		nodes += rations->suppliers[slot].is_admitted;
	}
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++)
		account->shares[slot] =
			total > 0 ? EQUAL_PART / nodes +
					    (1 - EQUAL_PART) * account->shares[slot] / total
				  : 1 / fmax(nodes, 1);
}

static bool has_term(const _Atomic uint64_t *set, uint32_t term)
{
	return (set[term / 64] >> term % 64 & 1) != 0;
}

static struct ration ration_of(const struct plan *plan, const struct account *account,
                               unsigned slot)
{
	const struct listing *listing = account->general.listing;
	double share = account->shares[slot];
	double wanted = account->wanted;

	return (struct ration){
		.job = listing->job,
		.round = listing->round,
		.open = has_term(plan->open, account->general.entry_start),
		.offers = plan->rules.offer_budget
	                          ? (uint32_t)ceil(listing->budget * share)
	                          : has_term(plan->funded, account->general.entry_start),
		.drawn = account->drawn[slot],
		.nominees = wanted > 0 ? (uint32_t)fmax(NOMINEES_PER_SEAT * wanted * share,
	                                                NOMINEES_MIN)
	                               : 0,
	};
}

static bool same_ration(const struct ration *a, const struct ration *b)
{
	return a->job == b->job && a->round == b->round && a->open == b->open &&
	       a->offers == b->offers && a->drawn == b->drawn && a->nominees == b->nominees;
}

static void deal_job(const struct rations *rations, struct account *account,
                     GByteArray *const *frames)
{
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++) {
		if (!rations->suppliers[slot].is_admitted)
			continue;

		struct ration ration = ration_of(plan_current(rations->shm), account, slot);

		if (same_ration(&ration, &account->sent[slot]))
			continue;

		struct codec codec = start_message(frames[slot], MESSAGE_RATION);

		code_ration(&codec, &ration);
		account->sent[slot] = ration;
	}
}

static void fade_sightings(struct rations *rations, int64_t now)
{
	if (now - rations->faded < REVIEW_MS)
		return;
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++)
		rations->suppliers[slot].sightings /= 2;
	rations->faded = now;
}

void rations_deal(struct rations *rations, struct core *core, GByteArray *const *frames)
{
	int64_t now = core_now(core);
	int64_t jobs = g_hash_table_size(rations->accounts);
	bool recounts = now >= rations->next_count;
	GHashTableIter each;
	void *job;
	void *value;

	if (now < rations->next_deal)
		return;
	fade_sightings(rations, now);
	g_hash_table_iter_init(&each, rations->accounts);
	while (g_hash_table_iter_next(&each, &job, &value)) {
		struct account *account = value;

		/* A review costs about as much as a hundred deals. */
		if (account->reviewed == 0 || now - account->reviewed >= REVIEW_MS + jobs) {
			review_shares(rations, account);
			account->reviewed = now;
		}
		if (recounts)
			account->wanted = core_devices_wanted(core, GPOINTER_TO_UINT(job));
		deal_job(rations, account, frames);
	}
	rations->next_deal = now + DEAL_MS_MIN + jobs / JOBS_PER_MS;
	if (recounts)
		rations->next_count = now + core_settings(core)->tick / 2;
}
