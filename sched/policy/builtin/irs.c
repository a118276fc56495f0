/*
 * Intersection resource scheduling, from Venn (arXiv 2312.08298). Jobs with one condition form a
 * class, smallest need first, and scarce devices are kept for the classes that depend on them.
 */
#include <assert.h>

#include "sched/policy/builtin/pass.h"
#include "sched/policy/builtin/remaining.h"

/* Keeps a job that is new, or that nothing fits, from outweighing all others without end. */
#define SERVICE_BOUND 1e6

/* Each taking lists the taker's jobs once more in the plan. This bounds what a crowd of
 * overlapping conditions can add to it. */
#define RELISTED_JOBS_MAX 16384

struct irs {
	enum scope scope;
	double fairness;
	unsigned jobs; /* unfinished, at the last ranking under `fairness` */
	bool changed;  /* a job has, since the groups were published */
	uint64_t sample_version;
};

struct account {
	double rate; /* of the job's devices, when last asked for */
};

struct ranked_job {
	double score;
	double weight; /* in its class's queue */
	uint32_t id;
	uint32_t condition;
};

/* The unfinished jobs that have one condition. */
struct job_class {
	const char *condition;
	uint32_t *jobs; /* ids, best first */
	uint32_t job_count;
	double queue;          /* how many they are, or their weight under `fairness` */
	double rate;           /* arrivals a second that meet the condition */
	const uint64_t *meets; /* as the host's select() has it */
	GSList *takers;        /* the classes that get the devices they share with it, last first */
	uint64_t *claimed;   /* the sample's devices that are kept for it; NULL if none ever was */
	double claimed_rate; /* their arrivals a second */
};

/* One working out of the groups. It has copies, since jobs may finish while the tick pauses. */
struct pass {
	struct muster_host *host;
	const struct muster_sample *sample;
	size_t words; /* in a set of its devices */
	struct conditions conditions;
	GArray *ranked;
	struct job_class *classes; /* by the number of the condition */
	GArray *by_scarcity;       /* pointers to the same classes */
	GPtrArray *holders;        /* those that claimed a device, so no more than the sample has */
	uint32_t *ids;             /* holds the classes' `jobs` */
	size_t relisted;
};

static void create(void *state, struct muster_host *host)
{
	struct irs *irs = state;

	irs->scope = scope_option(host);
	irs->fairness = host->option_number(host, "fairness", 0);
	if (irs->fairness < 0 || irs->fairness > 1)
		host->fail(host, "fairness must be from 0 to 1");
}

static void note_change(void *state, struct muster_host *host, const struct muster_job *job)
{
	struct irs *irs = state;

	irs->changed = true;
}

/* The time that the job's devices would have taken to arrive, over its equal part of the time since
 * it registered. Above 1, it has had more than its fair share. */
static double service(const struct irs *irs, struct muster_host *host, const struct muster_job *job)
{
	struct account *account = host->job_data(host, job);

	/* The server has checked a job's own condition, so the call cannot fail. */
	if (host->afford(host, 0))
		account->rate = host->supply(host, job->public_constraint)->rate;

	double seats = (double)job->allocated_total + job->allocated + job->binding - job->partial;
	double had = (seats + 1) / (account->rate > 0 ? account->rate : 1);
	double due = (job->age + 1) / MAX(irs->jobs, 1);

	return CLAMP(had / due, 1 / SERVICE_BOUND, SERVICE_BOUND);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct irs *irs = state;
	double need = remaining_need(job, irs->scope);

	if (irs->fairness == 0)
		return -need;
	return -pow(need, 1 - irs->fairness) * pow(service(irs, host, job), irs->fairness);
}

static int better_first(const void *a, const void *b)
{
	const struct ranked_job *first = a;
	const struct ranked_job *second = b;

	return (first->score < second->score) - (first->score > second->score);
}

/* Each stage of a pass returns false if the tick is abandoned. */
static bool rank_jobs(struct irs *irs, struct pass *pass)
{
	struct muster_host *host = pass->host;
	const struct muster_job *job;
	unsigned jobs = 0;

	if (irs->fairness > 0) {
		for (uint32_t id = 0; host->walk_jobs(host, &id) != NULL;)
			jobs++;
		irs->jobs = jobs;
	}
	for (uint32_t id = 0; (job = host->walk_jobs(host, &id)) != NULL;) {
		struct ranked_job ranked = {
			.score = score(irs, host, job),
			.weight = irs->fairness == 0 ? 1
		                                     : pow(service(irs, host, job), -irs->fairness),
			.id = id,
			.condition = condition_number(&pass->conditions, job->public_constraint),
		};

		g_array_append_val(pass->ranked, ranked);
	}
	/* Ties stay in order of registration. */
	return sort_pausing(host, pass->ranked, better_first);
}

static int scarcer_first(const void *a, const void *b)
{
	const struct job_class *first = *(struct job_class *const *)a;
	const struct job_class *second = *(struct job_class *const *)b;

	return (first->rate > second->rate) - (first->rate < second->rate);
}

static bool classify(struct pass *pass)
{
	struct muster_host *host = pass->host;
	const struct ranked_job *ranked = (const void *)pass->ranked->data;
	struct job_class *classes = pass->classes =
		g_new0(struct job_class, pass->conditions.by_number->len);
	uint32_t *unused = pass->ids = g_new(uint32_t, pass->ranked->len);

	for (guint i = 0; i < pass->ranked->len && host->pause(host, ITEM_WORK); i++)
		classes[ranked[i].condition].job_count++;
	for (guint i = 0; i < pass->ranked->len && host->pause(host, ITEM_WORK); i++) {
		struct job_class *class = &classes[ranked[i].condition];

		if (class->condition == NULL) {
			class->condition = pass->conditions.by_number->pdata[ranked[i].condition];
			class->rate = host->supply(host, class->condition)->rate;
			class->meets = host->select(host, class->condition);
			class->jobs = unused;
			unused += class->job_count;
			class->job_count = 0;
			g_array_append_val(pass->by_scarcity, class);
		}
		class->jobs[class->job_count++] = ranked[i].id;
		class->queue += ranked[i].weight;
	}
	return sort_pausing(host, pass->by_scarcity, scarcer_first);
}

static struct job_class *class_at(const struct pass *pass, size_t index)
{
	return g_array_index(pass->by_scarcity, struct job_class *, index);
}

static bool can_use_any(const struct pass *pass, const struct job_class *class,
                        const uint64_t *devices)
{
	for (size_t word = 0; word < pass->words; word++)
		if ((devices[word] & class->meets[word]) != 0)
			return true;
	return false;
}

/* Moves to `to` those of `from`'s devices that it can use. */
static void take_devices(const struct pass *pass, struct job_class *to, struct job_class *from)
{
	bool emptied = true;

	assert(to != from);
	for (size_t word = 0; word < pass->words; word++) {
		uint64_t moved = from->claimed[word] & to->meets[word];

		from->claimed[word] &= ~moved;
		if (to->claimed != NULL)
			to->claimed[word] |= moved;
		emptied &= from->claimed[word] == 0;
		for (; moved != 0; moved &= moved - 1) {
			double rate = pass->sample->devices[word * 64 + __builtin_ctzll(moved)]
			                      ->arrival_rate;

			to->claimed_rate += rate;
			from->claimed_rate -= rate;
		}
	}
	/* Rounding must not leave a rate to a class that has no device. */
	if (emptied)
		from->claimed_rate = 0;
}

/* The first `scarcer` of the holders are scarcer than the taker. Returns the work that it took. */
static uint64_t take_from_scarcer(struct pass *pass, struct job_class *taker, size_t scarcer)
{
	double queue = taker->queue;
	uint64_t work = 0;

	while (scarcer-- > 0 && pass->relisted < RELISTED_JOBS_MAX) {
		struct job_class *other = pass->holders->pdata[scarcer];

		work += other->claimed_rate > 0 ? pass->words : 2;
		if (other->claimed_rate <= 0 || !can_use_any(pass, taker, other->claimed))
			continue;
		/* Queue over supply, multiplied through, since a claim may be empty. */
		if (queue * other->claimed_rate <= other->queue * taker->claimed_rate)
			break;
		take_devices(pass, taker, other);
		queue += other->queue;
		other->takers = g_slist_prepend(other->takers, taker);
		pass->relisted += taker->job_count;
		work += ITEM_WORK;
	}
	return work;
}

/* Each class, scarcest first, claims the devices that no earlier one has. A class with a longer
 * queue for its supply then takes shared devices back. */
static bool claim_devices(struct pass *pass)
{
	struct muster_host *host = pass->host;
	uint64_t *all = g_new(uint64_t, pass->words);
	struct job_class unclaimed = {.claimed = memset(all, 0xff, pass->words * sizeof(*all))};

	for (size_t i = 0; i < pass->by_scarcity->len && host->pause(host, ITEM_WORK); i++) {
		struct job_class *class = class_at(pass, i);

		if (!can_use_any(pass, class, unclaimed.claimed))
			continue;
		class->claimed = g_new0(uint64_t, pass->words);
		g_ptr_array_add(pass->holders, class);
		take_devices(pass, class, &unclaimed);
	}
	g_free(all);

	size_t scarcer = pass->holders->len;
	uint64_t work = 0;

	for (size_t i = pass->by_scarcity->len; host->pause(host, work) && i-- > 0;) {
		scarcer -= class_at(pass, i)->claimed != NULL;
		work = COMPARISON_WORK + take_from_scarcer(pass, class_at(pass, i), scarcer);
	}
	return host->pause(host, 0);
}

static void add_group(GArray *groups, const char *condition, const struct job_class *class)
{
	struct muster_group group = {condition, class->jobs, class->job_count};

	g_array_append_val(groups, group);
}

static bool publish_groups(const struct pass *pass)
{
	struct muster_host *host = pass->host;
	g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(struct muster_group));

	for (size_t i = 0; i < pass->by_scarcity->len; i++) {
		struct job_class *class = class_at(pass, i);

		if (!host->pause(host, ITEM_WORK))
			return false;
		/* A taker goes ahead of the class, but gets only devices that its jobs can use. */
		class->takers = g_slist_reverse(class->takers);
		for (const GSList *taker = class->takers; taker != NULL; taker = taker->next)
			add_group(groups, class->condition, taker->data);
		add_group(groups, class->condition, class);
	}
	return host->publish_groups(host, (const void *)groups->data, groups->len);
}

static void release_claim(void *item)
{
	struct job_class *class = item;

	g_free(class->claimed);
	g_slist_free(class->takers);
}

static void regroup(void *state, struct muster_host *host)
{
	struct irs *irs = state;
	const struct muster_sample *sample = host->sample(host);

	if (!irs->changed && irs->sample_version == sample->version && irs->fairness == 0)
		return;

	struct pass pass = {
		.host = host,
		.sample = sample,
		.words = sample->count / 64 + 1,
		.conditions = conditions_create(),
		.ranked = g_array_new(FALSE, FALSE, sizeof(struct ranked_job)),
		.by_scarcity = g_array_new(FALSE, FALSE, sizeof(struct job_class *)),
		.holders = g_ptr_array_new_with_free_func(release_claim),
	};

	/* A change from here on is for the next pass. */
	irs->changed = false;
	irs->sample_version = sample->version;
	if (!rank_jobs(irs, &pass) || !classify(&pass) || !claim_devices(&pass) ||
	    !publish_groups(&pass))
		irs->changed = true;
	if (irs->fairness > 0)
		host->rescore(host);
	g_ptr_array_unref(pass.holders);
	g_array_unref(pass.by_scarcity);
	g_array_unref(pass.ranked);
	g_free(pass.classes);
	g_free(pass.ids);
	conditions_free(&pass.conditions);
}

const struct muster_policy irs_policy = {
	MUSTER_POLICY("irs"),
	.flags = MUSTER_INCREMENTAL,
	.state_size = sizeof(struct irs),
	.job_data_size = sizeof(struct account),
	.create = create,
	.job_finished = note_change,
	.job_changed = note_change,
	.tick = regroup,
	.score = score,
};
