/*
 * Venn's device matching (arXiv 2312.08298). A round lasts as long as its slowest devices, so it
 * may pay to wait longer for devices of one speed. Each round draws one of V tiers, and is confined
 * to it if V + g * c < 1 + c: g is the tier's 95th-percentile response time over that of all, and c
 * the job's response time over its wait for devices.
 */
#include <assert.h>
#include <glib.h>
#include <math.h>

#include "sched/policy/policy.h"

#define TIERS_MAX 100

/* Fewer samples than this to a tier say nothing of its 95th percentile. */
#define SAMPLES_PER_TIER 5

/* A tier is chosen by the last round's wait. Once a round has waited this many times longer than
 * that predicts, it takes any device again. */
#define PATIENCE 2

struct tiers {
	unsigned count;
};

struct confinement {
	double until; /* when it is lifted, if the round still has free seats; 0: not confined */
};

static void create(void *state, struct muster_host *host)
{
	struct tiers *tiers = state;
	double count = host->option_number(host, "count", 3);

	if (count < 2 || count > TIERS_MAX || count != floor(count))
		host->fail(host, "count must be a whole number from 2 to %d", TIERS_MAX);
	else
		tiers->count = (unsigned)count;
}

static int slower_first(const void *a, const void *b)
{
	double first = *(const double *)a;
	double second = *(const double *)b;

	return (first > second) - (first < second);
}

/* The known speeds among the job's devices, in order. Returns how many devices it has. */
static size_t gather_speeds(struct muster_host *host, const struct muster_job *job, GArray *speeds)
{
	const struct muster_sample *sample = host->sample(host);
	const uint64_t *eligible = host->select(host, job->public_constraint);
	size_t devices = 0;

	for (size_t i = 0; eligible != NULL && i < sample->count; i++) {
		if ((eligible[i / 64] >> (i % 64) & 1) == 0)
			continue;
		devices++;
		if (!isnan(sample->devices[i]->speed))
			g_array_append_val(speeds, sample->devices[i]->speed);
	}
	g_array_sort(speeds, slower_first);
	return devices;
}

/* Response time goes as 1 / speed, so its 95th percentile is at the speeds' 5th. */
static double tail_time(const double *speeds, size_t count)
{
	assert(count > 0);
	return 1 / speeds[count / 20];
}

static void narrow_to(struct muster_host *host, const struct muster_job *job, double low,
                      double high)
{
	char from[G_ASCII_DTOSTR_BUF_SIZE];
	char to[G_ASCII_DTOSTR_BUF_SIZE] = "+inf";

	/* Widened past their own rounding, so that no speed of the tier falls out. */
	g_ascii_formatd(from, sizeof(from), "%.6g", low * (1 - 1e-5));
	if (isfinite(high))
		g_ascii_formatd(to, sizeof(to), "%.6g", high * (1 + 1e-5));

	g_autofree char *condition = g_strdup_printf("@muster.speed:[%s %s]", from, to);

	host->narrow(host, job, condition);
}

static void confine_if_faster(const struct tiers *tiers, struct muster_host *host,
                              const struct muster_job *job, const GArray *known, size_t devices)
{
	const double *speeds = (const double *)(const void *)known->data;
	unsigned tier = (unsigned)(host->random(host) * tiers->count);
	size_t start = (size_t)known->len * tier / tiers->count;
	size_t end = (size_t)known->len * (tier + 1) / tiers->count;
	double g = tail_time(speeds + start, end - start) / tail_time(speeds, known->len);
	/* V, or more where devices of unknown speed are in no tier. */
	double slowdown = (double)devices / (double)(end - start);
	struct confinement *confinement = host->job_data(host, job);

	/* Venn's test, multiplied through by the wait, which may be 0. */
	if (slowdown * job->last_wait + g * job->last_response >=
	    job->last_wait + job->last_response)
		return;
	narrow_to(host, job, speeds[start], end < known->len ? speeds[end - 1] : INFINITY);
	confinement->until = host->now(host) + PATIENCE * slowdown * job->last_wait +
	                     (1 - g) * job->last_response;
}

static void lift(struct muster_host *host, const struct muster_job *job)
{
	struct confinement *confinement = host->job_data(host, job);

	confinement->until = 0;
	host->narrow(host, job, NULL);
}

static void choose_tier(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct tiers *tiers = state;

	lift(host, job);
	if (isnan(job->last_response))
		return;

	g_autoptr(GArray) speeds = g_array_new(FALSE, FALSE, sizeof(double));
	size_t devices = gather_speeds(host, job, speeds);

	if (speeds->len >= tiers->count * SAMPLES_PER_TIER)
		confine_if_faster(tiers, host, job, speeds, devices);
}

static void lift_overdue(void *state, struct muster_host *host)
{
	for (const struct muster_job *job = host->next_job(host, NULL); job != NULL;
	     job = host->next_job(host, job)) {
		const struct confinement *confinement = host->job_data(host, job);

		if (confinement->until > 0 && job->free > 0 && host->now(host) > confinement->until)
			lift(host, job);
	}
}

const struct muster_policy tiers_policy = {
	MUSTER_POLICY("tiers"),
	.state_size = sizeof(struct tiers),
	.job_data_size = sizeof(struct confinement),
	.create = create,
	.round_opened = choose_tier,
	.tick = lift_overdue,
};
