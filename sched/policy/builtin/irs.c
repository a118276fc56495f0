/*
 * Intersection resource scheduling, from Venn (arXiv 2312.08298). Jobs with one condition form a
 * class, smallest need first, and scarce devices are kept for the classes that depend on them.
 */
#include <assert.h>
#include <glib.h>

#include "sched/policy/builtin/remaining.h"

/* Keeps a job that is new, or that nothing fits, from outweighing all others without end. */
#define SERVICE_BOUND 1e6

/* Each taking lists the taker's jobs once more in the plan. This bounds what a crowd of
 * overlapping conditions can add to it. */
#define RELISTED_JOBS_MAX 16384

struct irs {
	enum scope scope;
	double fairness;
	unsigned jobs; /* unfinished, at the last ranking */
	bool changed;  /* a job has, since the groups were published */
	uint64_t sample_version;
};

struct ranked_job {
	const struct muster_job *job;
	double score;
};

/* The unfinished jobs that have one condition. */
struct job_class {
	const char *condition;
	GArray *jobs;          /* ids, best first */
	double queue;          /* how many they are, or their weight under `fairness` */
	double rate;           /* arrivals a second that meet the condition */
	const uint64_t *meets; /* as the host's select() has it */
	GPtrArray *takers;     /* the classes that get the devices they share with it, in order */
};

/* The sample's devices that are kept for one class, as a bitset, and their arrivals a second. */
struct claim {
	struct job_class *class;
	uint64_t *devices;
	double rate;
};

struct claims {
	const struct muster_sample *sample;
	size_t words;
	struct claim *list; /* the scarcest first */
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
	const struct muster_supply *supply = host->supply(host, job->public_constraint);
	double seats = (double)job->allocated_total + job->allocated + job->binding - job->partial;
	double had = (seats + 1) / (supply != NULL && supply->rate > 0 ? supply->rate : 1);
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

static GArray *rank_jobs(struct irs *irs, struct muster_host *host)
{
	GArray *ranked = g_array_new(FALSE, FALSE, sizeof(struct ranked_job));

	for (const struct muster_job *job = host->next_job(host, NULL); job != NULL;
	     job = host->next_job(host, job))
		g_array_append_val(ranked, ((struct ranked_job){.job = job}));
	irs->jobs = ranked->len;
	for (size_t i = 0; i < ranked->len; i++) {
		struct ranked_job *each = &g_array_index(ranked, struct ranked_job, i);

		each->score = score(irs, host, each->job);
	}
	/* A stable sort, so ties stay in order of registration. */
	g_array_sort(ranked, better_first);
	return ranked;
}

static struct job_class *class_create(struct muster_host *host, const char *condition)
{
	struct job_class *class = g_new(struct job_class, 1);

	/* The server has checked a job's own condition, so neither call can fail. */
	*class = (struct job_class){
		.condition = condition,
		.jobs = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
		.rate = host->supply(host, condition)->rate,
		.meets = host->select(host, condition),
		.takers = g_ptr_array_new(),
	};
	return class;
}

static void class_free(void *item)
{
	struct job_class *class = item;

	g_array_unref(class->jobs);
	g_ptr_array_unref(class->takers);
	g_free(class);
}

static GPtrArray *classify(struct irs *irs, struct muster_host *host)
{
	g_autoptr(GArray) ranked = rank_jobs(irs, host);
	g_autoptr(GHashTable) by_condition = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *classes = g_ptr_array_new_with_free_func(class_free);

	for (size_t i = 0; i < ranked->len; i++) {
		const struct muster_job *job = g_array_index(ranked, struct ranked_job, i).job;
		struct job_class *class = g_hash_table_lookup(by_condition, job->public_constraint);

		if (class == NULL) {
			class = class_create(host, job->public_constraint);
			g_hash_table_insert(by_condition, (char *)class->condition, class);
			g_ptr_array_add(classes, class);
		}
		g_array_append_val(class->jobs, job->id);
		class->queue +=
			irs->fairness == 0 ? 1 : pow(service(irs, host, job), -irs->fairness);
	}
	return classes;
}

static int scarcer_first(const void *a, const void *b)
{
	const struct job_class *first = *(struct job_class *const *)a;
	const struct job_class *second = *(struct job_class *const *)b;

	return (first->rate > second->rate) - (first->rate < second->rate);
}

/* Moves to `to` those of `from`'s devices that it can use. */
static void take_devices(const struct claims *claims, struct claim *to, struct claim *from)
{
	bool emptied = true;

	assert(to != from);
	for (size_t word = 0; word < claims->words; word++) {
		uint64_t moved = from->devices[word] & to->class->meets[word];

		from->devices[word] &= ~moved;
		to->devices[word] |= moved;
		emptied &= from->devices[word] == 0;
		for (; moved != 0; moved &= moved - 1) {
			double rate = claims->sample->devices[word * 64 + __builtin_ctzll(moved)]
			                      ->arrival_rate;

			to->rate += rate;
			from->rate -= rate;
		}
	}
	/* Rounding must not leave a rate to a claim that has no device. */
	if (emptied)
		from->rate = 0;
}

static bool shares_devices(const struct claims *claims, const struct claim *taker,
                           const struct claim *other)
{
	if (other->rate <= 0)
		return false;
	for (size_t word = 0; word < claims->words; word++)
		if ((other->devices[word] & taker->class->meets[word]) != 0)
			return true;
	return false;
}

static void take_from_scarcer(struct claims *claims, size_t index)
{
	struct claim *taker = &claims->list[index];
	double queue = taker->class->queue;

	while (index-- > 0 && claims->relisted < RELISTED_JOBS_MAX) {
		struct claim *other = &claims->list[index];

		if (!shares_devices(claims, taker, other))
			continue;
		/* Queue over supply, multiplied through, since a claim may be empty. */
		if (queue * other->rate <= other->class->queue * taker->rate)
			return;
		take_devices(claims, taker, other);
		queue += other->class->queue;
		g_ptr_array_add(other->class->takers, taker->class);
		claims->relisted += taker->class->jobs->len;
	}
}

/* Each class, scarcest first, claims the devices that no earlier one has. A class with a longer
 * queue for its supply then takes shared devices back. This sorts `classes`, and fills in takers.
 */
static void claim_devices(GPtrArray *classes, const struct muster_sample *sample)
{
	size_t words = sample->count / 64 + 1;
	uint64_t *sets = g_new0(uint64_t, (classes->len + 1) * words);
	struct claims claims = {sample, words, g_new(struct claim, classes->len), 0};
	struct claim unclaimed = {.devices = sets + classes->len * words};

	memset(unclaimed.devices, 0xff, words * sizeof(uint64_t));
	g_ptr_array_sort(classes, scarcer_first);
	for (size_t i = 0; i < classes->len; i++) {
		claims.list[i] = (struct claim){classes->pdata[i], sets + i * words, 0};
		take_devices(&claims, &claims.list[i], &unclaimed);
	}
	for (size_t i = classes->len; i-- > 0;)
		take_from_scarcer(&claims, i);
	g_free(claims.list);
	g_free(sets);
}

static void add_group(GArray *groups, const char *condition, const struct job_class *class)
{
	struct muster_group group = {condition, (const void *)class->jobs->data, class->jobs->len};

	g_array_append_val(groups, group);
}

static void publish_groups(struct muster_host *host, const GPtrArray *classes)
{
	g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(struct muster_group));

	for (size_t i = 0; i < classes->len; i++) {
		const struct job_class *class = classes->pdata[i];

		/* A taker goes ahead of the class, but gets only devices that its jobs can use. */
		for (size_t taker = 0; taker < class->takers->len; taker++)
			add_group(groups, class->condition, class->takers->pdata[taker]);
		add_group(groups, class->condition, class);
	}
	host->publish_groups(host, (const void *)groups->data, groups->len);
}

static void regroup(void *state, struct muster_host *host)
{
	struct irs *irs = state;
	const struct muster_sample *sample = host->sample(host);

	if (!irs->changed && irs->sample_version == sample->version && irs->fairness == 0)
		return;

	g_autoptr(GPtrArray) classes = classify(irs, host);

	claim_devices(classes, sample);
	publish_groups(host, classes);
	irs->changed = false;
	irs->sample_version = sample->version;
}

const struct muster_policy irs_policy = {
	MUSTER_POLICY("irs"),
	.state_size = sizeof(struct irs),
	.create = create,
	.job_finished = note_change,
	.job_changed = note_change,
	.tick = regroup,
	.score = score,
};
