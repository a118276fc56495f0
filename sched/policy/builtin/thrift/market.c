/* Prices the devices of each condition by the delay that their loss causes other jobs. */
#include "sched/policy/builtin/thrift/market.h"

#include <assert.h>
#include <math.h>

/* Comparing conditions in pairs costs their square. Past this many, only equal ones are alike. */
#define COMPARED_MAX 256

/* Conditions that share 90% of their devices count as two thirds alike; at 50%, hardly at all. */
#define LIKENESS_POWER 4

/* The jobs that have one condition. */
struct job_class {
	const uint64_t *members;
	double size; /* in the sample */
	struct muster_supply supply;
	double jobs;
	double demand; /* the seconds by which one device fewer delays them, in all */
	double crowd;
	double price;
};

/* A fleet that stays gives each device again when its task is done. */
static double delay_per_device(const struct job_class *class, const struct bidder *bidder)
{
	double turnover = bidder->task_time > 0 ? class->supply.devices / bidder->task_time : 0;
	double rate = fmax(class->supply.rate, turnover);

	return rate > 0 ? bidder->shortage / rate : 0;
}

static double count_both(const struct job_class *a, const struct job_class *b, size_t words)
{
	size_t count = 0;

	for (size_t word = 0; word < words; word++)
		count += __builtin_popcountll(a->members[word] & b->members[word]);
	return (double)count;
}

static void compare(struct job_class *class, const struct job_class *other, size_t words)
{
	double both = count_both(class, other, words);

	if (both == 0)
		return;
	class->crowd +=
		other->jobs * pow(both / (class->size + other->size - both), LIKENESS_POWER);
	class->price += other->demand * both / class->size;
}

/* With too many classes to compare in pairs, each is taken to overlap the others by chance. */
static void compare_all(GPtrArray *classes, size_t words)
{
	double chance_demand = 0;

	for (size_t i = 0; i < classes->len; i++) {
		const struct job_class *class = classes->pdata[i];

		chance_demand += class->demand * class->supply.share;
	}
	for (size_t i = 0; i < classes->len; i++) {
		struct job_class *class = classes->pdata[i];

		class->crowd = class->jobs;
		class->price = class->demand;
		if (classes->len > COMPARED_MAX)
			class->price += chance_demand - class->demand * class->supply.share;
		for (size_t other = 0; classes->len <= COMPARED_MAX && other < classes->len;
		     other++)
			if (other != i)
				compare(class, classes->pdata[other], words);
	}
}

void market_assess(struct muster_host *host, struct bidder **bidders, size_t count)
{
	g_autoptr(GHashTable) by_condition = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) classes = g_ptr_array_new_with_free_func(g_free);
	size_t sampled = host->sample(host)->count;

	for (size_t i = 0; i < count; i++) {
		const char *condition = bidders[i]->condition;
		struct job_class *class = g_hash_table_lookup(by_condition, condition);

		/* The server has checked a job's own condition, so neither call can fail. */
		if (class == NULL) {
			class = g_new(struct job_class, 1);
			*class = (struct job_class){.members = host->select(host, condition),
			                            .supply = *host->supply(host, condition)};
			class->size = round(class->supply.share * (double)sampled);
			g_hash_table_insert(by_condition, (char *)condition, class);
			g_ptr_array_add(classes, class);
		}
		class->jobs++;
		class->demand += delay_per_device(class, bidders[i]);
	}
	compare_all(classes, (sampled + 63) / 64);
	for (size_t i = 0; i < count; i++) {
		const struct job_class *class =
			g_hash_table_lookup(by_condition, bidders[i]->condition);

		assert(class != NULL && class->jobs >= 1);
		/* The share is never 0, so that size still counts for jobs with no device seen. */
		bidders[i]->share = (class->size + 1) / ((double)sampled + 1);
		bidders[i]->crowd = class->crowd;
		bidders[i]->price = fmax(class->price - delay_per_device(class, bidders[i]), 0);
	}
}
