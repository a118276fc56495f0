/* A loadable policy that does as its options say, sense or not. The newest job goes first. */
#include <math.h>

#include "sched/policy/policy.h"

/* NOLINTBEGIN(misc-unused-parameters): every hook is handed the same arguments. */
struct puppet {
	enum muster_verdict verdict;
	double cap;
	const char *narrow;
	double nan_after;
	double stranger_after;
};

static void create(void *state, struct muster_host *host)
{
	*(struct puppet *)state = (struct puppet){
		.verdict =
			(enum muster_verdict)host->option_number(host, "verdict", MUSTER_ABSTAIN),
		.cap = host->option_number(host, "cap", UINT32_MAX),
		.narrow = host->option_text(host, "narrow", NULL),
		.nan_after = host->option_seconds(host, "nan_after", INFINITY),
		.stranger_after = host->option_seconds(host, "stranger_after", INFINITY),
	};
}

static void narrow(void *state, struct muster_host *host, const struct muster_job *job)
{
	host->narrow(host, job, ((struct puppet *)state)->narrow);
}

static void list_a_stranger(void *state, struct muster_host *host)
{
	static const uint32_t jobs[] = {1, 99};

	if (host->now(host) > ((struct puppet *)state)->stranger_after)
		host->publish_groups(host, &(struct muster_group){"*", jobs, 2}, 1);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	return host->now(host) > ((struct puppet *)state)->nan_after ? NAN : (double)job->id;
}

static uint32_t cap(void *state, struct muster_host *host, const struct muster_job *job)
{
	return (uint32_t)((struct puppet *)state)->cap;
}

static enum muster_verdict judge(void *state, struct muster_host *host,
                                 const struct muster_job *job, const struct muster_turn *turn)
{
	return ((struct puppet *)state)->verdict;
}

/* NOLINTEND(misc-unused-parameters) */

const struct muster_policy muster_policy = {
	.version = PUPPET_VERSION,
	.size = sizeof(struct muster_policy),
	.name = PUPPET_NAME,
	.state_size = sizeof(struct puppet),
	.create = create,
	.job_registered = narrow,
	.tick = list_a_stranger,
	.score = score,
	.cap = cap,
	.fulfilled = judge,
	.ready = judge,
};
