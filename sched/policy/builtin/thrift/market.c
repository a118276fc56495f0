#include "sched/policy/builtin/thrift/market.h"

#include <math.h>

/* Comparing conditions in pairs costs their square. Past this many, only equal ones are alike. */
#define COMPARED_MAX 256

/* Conditions that share 90% of their devices count as two thirds alike, and at 50% hardly at all.
 */
#define LIKENESS_POWER 4

/* The jobs that have one condition. */
struct class
{
	const uint64_t *members;
	double size; /* in the sample */
	struct muster_supply supply;
	double jobs;
	double demand; /* the seconds by which one device fewer delays them, in all */
	double crowd;
	double price;
};

/* A fleet that stays gives each device again when its task is done. */
static double delay_per_device(const struct class *class, const struct bidder *bidder)
{
	double turnover = bidder->task_time > 0 ? class->supply.devices / bidder->task_time : 0;
	double rate = fmax(class->supply.rate, turnover);

	return rate > 0 ? bidder->hunger / rate : 0;
}

static double count_both(const struct class *a, const struct class *b, size_t words)
{
	size_t count = 0;

	for (size_t word = 0; word < words; word++)
		count += __builtin_popcountll(a->members[word] & b->members[word]);
	return (double)count;
}

static void compare(struct class *class, const struct class *other, size_t words)
{
	double both = count_both(class, other, words);

	if (both == 0)
		return;
	class->crowd +=
		other->jobs * pow(both / (class->size + other->size - both), LIKENESS_POWER);
	class->price += other->demand * both / class->size;
}

/* The others that it is not compared with are taken to overlap it by chance. */
static void compare_all(GPtrArray *classes, size_t words)
{
	size_t compared = MIN(classes->len, COMPARED_MAX);
	double chance_demand = 0;

	for (size_t i = 0; i < classes->len; i++) {
		const struct class *class = classes->pdata[i];

		chance_demand += class->demand * class->supply.share;
	}
	for (size_t i = 0; i < classes->len; i++) {
		struct class *class = classes->pdata[i];

		class->crowd = class->jobs;
		class->price = class->demand;
		if (classes->len > compared)
			class->price += chance_demand - class->demand * class->supply.share;
		for (size_t other = 0; classes->len == compared && other < compared; other++)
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
		struct class *class = g_hash_table_lookup(by_condition, condition);

		/* The server has checked a job's own condition, so neither call can fail. */
		if (class == NULL) {
			class = g_new(struct class, 1);
			*class = (struct class){.members = host->select(host, condition),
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
		const struct class *class =
			g_hash_table_lookup(by_condition, bidders[i]->condition);

		/* Never 0, so that size still counts among jobs whose devices were not seen. */
		bidders[i]->share = (class->size + 1) / ((double)sampled + 1);
		bidders[i]->crowd = class->crowd;
		bidders[i]->price = fmax(class->price - delay_per_device(class, bidders[i]), 0);
	}
}
