/*
 * Intersection resource scheduling, from Venn (arXiv 2312.08298). Jobs with one condition form a
 * class, smallest need first, and scarce devices are kept for the classes that depend on them.
 */
#include "sched/policy/builtin.h"
#include "sched/policy/irs_claims.h"
#include "sched/policy/builtin/remaining.h"

/* Keeps a job that is new, or that nothing fits, from outweighing all others without end. */
#define SERVICE_BOUND 1e6

struct irs {
	enum scope scope;
	double fairness;
	unsigned jobs;
	bool changed;
	uint64_t sample_version;
};

struct ranked_job {
	const struct muster_job *job;
	double score;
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
		struct ranked_job *entry = &g_array_index(ranked, struct ranked_job, i);

		entry->score = score(irs, host, entry->job);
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
	GArray *ranked = rank_jobs(irs, host);
	GHashTable *by_condition = g_hash_table_new(g_str_hash, g_str_equal);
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
	g_hash_table_unref(by_condition);
	g_array_unref(ranked);
	return classes;
}

static void add_group(GArray *groups, const char *condition, const struct job_class *class)
{
	struct muster_group group = {condition, (const void *)class->jobs->data, class->jobs->len};

	g_array_append_val(groups, group);
}

static void publish_groups(struct muster_host *host, const GPtrArray *classes)
{
	GArray *groups = g_array_new(FALSE, FALSE, sizeof(struct muster_group));

	for (size_t i = 0; i < classes->len; i++) {
		const struct job_class *class = classes->pdata[i];

		/* Ahead of the class itself, a taker's jobs get just the devices that they can use.
		 */
		for (size_t taker = 0; taker < class->takers->len; taker++)
			add_group(groups, class->condition, class->takers->pdata[taker]);
		add_group(groups, class->condition, class);
	}
	host->publish_groups(host, (const void *)groups->data, groups->len);
	g_array_unref(groups);
}

static void regroup(void *state, struct muster_host *host)
{
	struct irs *irs = state;
	const struct muster_sample *sample = host->sample(host);

	if (!irs->changed && irs->sample_version == sample->version && irs->fairness == 0)
		return;

	GPtrArray *classes = classify(irs, host);

	irs_claim(classes, sample);
	publish_groups(host, classes);
	g_ptr_array_unref(classes);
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
