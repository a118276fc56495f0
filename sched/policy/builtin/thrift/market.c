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

	assert(a->members != NULL && b->members != NULL);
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
static void compare_all(struct muster_host *host, struct job_class *classes, size_t count,
                        size_t words)
{
	uint64_t work =
		count <= COMPARED_MAX ? count * (4 * words + COMPARISON_WORK) : COMPARISON_WORK;
	double chance_demand = 0;

	for (size_t i = 0; i < count && host->pause(host, COMPARISON_WORK); i++)
		chance_demand += classes[i].demand * classes[i].supply.share;
	for (size_t i = 0; i < count && host->pause(host, work); i++) {
		struct job_class *class = &classes[i];

		class->crowd = class->jobs;
		class->price = class->demand;
		if (count > COMPARED_MAX)
			class->price += chance_demand - class->demand * class->supply.share;
		for (size_t other = 0; count <= COMPARED_MAX && other < count; other++)
			if (other != i)
				compare(class, &classes[other], words);
	}
}

bool market_assess(struct muster_host *host, const struct conditions *conditions,
                   struct bidder *bidders, size_t count)
{
	size_t class_count = conditions->by_number->len;
	struct job_class *classes = g_new0(struct job_class, class_count);
	size_t sampled = host->sample(host)->count;

	for (size_t i = 0; i < count && host->pause(host, ITEM_WORK); i++) {
		const char *condition = conditions->by_number->pdata[bidders[i].condition];
		struct job_class *class = &classes[bidders[i].condition];

		/* The server has checked a job's own condition, so neither call can fail. */
		if (class->jobs++ == 0) {
			class->members = host->select(host, condition);
			class->supply = *host->supply(host, condition);
			class->size = round(class->supply.share * (double)sampled);
		}
		class->demand += delay_per_device(class, &bidders[i]);
	}
	compare_all(host, classes, class_count, (sampled + 63) / 64);
	for (size_t i = 0; i < count && host->pause(host, COMPARISON_WORK); i++) {
		const struct job_class *class = &classes[bidders[i].condition];

		assert(class->jobs >= 1);
		/* The share is never 0, so that size still counts for jobs with no device seen. */
		bidders[i].share = (class->size + 1) / ((double)sampled + 1);
		bidders[i].crowd = class->crowd;
		bidders[i].price = fmax(class->price - delay_per_device(class, &bidders[i]), 0);
	}
	g_free(classes);
	return host->pause(host, 0);
}
