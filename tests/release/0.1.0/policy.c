/* A policy of interface 1. It has every hook, makes every host call, and logs what it is told. */
#include <policy.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct state {
	FILE *log;
	uint32_t cap;
};

__attribute__((format(printf, 2, 3))) static void say(struct state *self, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(self->log, format, arguments);
	va_end(arguments);
	fputc('\n', self->log);
	fflush(self->log);
}

static void create(void *state, struct muster_host *host)
{
	struct state *self = state;
	double chance = host->random(host);

	self->log = fopen(host->option_text(host, "log", ""), "a");
	self->cap = (uint32_t)host->option_number(host, "cap", 0);
	if (host->size < sizeof(*host) || host->attribute_count != 2 || chance < 0 || chance >= 1)
		host->fail(host, "the host is not as it was");
	say(self, "create: offline %d %s %s cap %u pause %g %s", host->offline, host->attributes[0],
	    host->attributes[1], self->cap, host->option_seconds(host, "pause", 0),
	    host->option_json(host, "list"));
}

static void destroy(void *state)
{
	struct state *self = state;

	say(self, "destroy");
	fclose(self->log);
}

static void job_registered(void *state, struct muster_host *host, const struct muster_job *job)
{
	if (strcmp(job->name, "unwanted") == 0) {
		host->fail(host, "%s is refused", job->name);
		return;
	}
	if (job->registered > host->now(host))
		host->fail(host, "%s is from the future", job->name);
	*(uint32_t *)host->job_data(host, job) = 10 * job->demand;
	host->narrow(host, job, "@ram:[4 +inf]");
	host->require_runtime(host, job, "wasm");
	say(state,
	    "registered %u: %s %s %s %s %s %s %s priority %d weight %g demand %u rounds %u gang %u "
	    "at once %u charge %g",
	    job->id, job->name, job->tenant, job->endpoint, job->payload, job->runtime,
	    job->public_constraint, job->private_constraint, job->priority, job->weight,
	    job->demand, job->total_round, job->gang_size, job->concurrency,
	    job->resources != NULL ? job->resources[1] : 0);
}

static void job_finished(void *state, struct muster_host *host, const struct muster_job *job)
{
	const uint32_t *data = host->job_data(host, job);

	say(state, "finished %s: data %u", job->name, data != NULL ? *data : 0);
}

static void round_opened(void *state, struct muster_host *host, const struct muster_job *job)
{
	(void)host;
	say(state, "opened %s: round %u demand %u seats %u", job->name, job->round,
	    job->round_demand, job->seats);
}

static void job_changed(void *state, struct muster_host *host, const struct muster_job *job)
{
	double ages[8];

	say(state, "changed %s: running %u reported %u free %u in use %u ram %g ages %zu",
	    job->name, job->running, job->reported, job->free, job->in_use, job->usage[0],
	    host->task_ages(host, job, ages, 8));
}

static void task_ended(void *state, struct muster_host *host, const struct muster_job *job,
                       const struct muster_ended_task *task)
{
	static const char *const outcomes[] = {[MUSTER_TASK_REPORTED] = "reported",
	                                       [MUSTER_TASK_LOST] = "lost",
	                                       [MUSTER_TASK_CUT_SHORT] = "cut short"};

	if (!(task->seconds >= 0 && task->seconds <= host->now(host)))
		host->fail(host, "a task took %g s", task->seconds);
	say(state, "ended %s: %s", job->name, outcomes[task->outcome]);
}

static void tick(void *state, struct muster_host *host)
{
	const struct muster_fleet fleet = *host->fleet(host);
	double ram = fleet.totals[0];
	size_t sampled = host->sample(host)->count;
	int selected = sampled > 0 ? __builtin_popcountll(*host->select(host, "@ram:[8 +inf]")) : 0;
	unsigned jobs = 0;

	for (const struct muster_job *job = NULL; (job = host->next_job(host, job)) != NULL;)
		jobs++;
	say(state,
	    "tick: %u jobs, %g devices with %g of ram, %zu sampled, %d selected, %g supplied", jobs,
	    fleet.devices, ram, sampled, selected, host->supply(host, "@ram:[8 +inf]")->devices);
}

static void instruct(void *state, struct muster_host *host, const char *document)
{
	const struct muster_job *job = host->find_job(host, "job");
	const struct muster_group groups[] = {{"@ram:[8 +inf]", &job->id, 1}, {"*", &job->id, 1}};

	(void)state;
	if (strstr(document, "\"scores\"") != NULL)
		host->publish_groups(host, groups, 2);
}

static double tenant_score(void *state, struct muster_host *host, const char *tenant)
{
	(void)host;
	say(state, "tenant %s", tenant);
	return 40;
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	(void)state;
	return *(uint32_t *)host->job_data(host, job);
}

static uint32_t cap(void *state, struct muster_host *host, const struct muster_job *job)
{
	(void)host, (void)job;
	return ((struct state *)state)->cap;
}

static bool admits(void *state, struct muster_host *host, const struct muster_job *job,
                   const struct muster_fleet_device *device, uint32_t count)
{
	(void)host;
	if (device != NULL)
		say(state, "admits %s: ram %g from %u.%u.%u.%u", job->name, device->attributes[0],
		    device->address[12], device->address[13], device->address[14],
		    device->address[15]);
	return count > 0;
}

static enum muster_verdict fulfilled(void *state, struct muster_host *host,
                                     const struct muster_job *job, const struct muster_turn *turn)
{
	(void)host;
	say(state, "fulfilled %s", job->name);
	return turn->placed > 0 ? MUSTER_AGREE : MUSTER_VETO;
}

static enum muster_verdict ready(void *state, struct muster_host *host,
                                 const struct muster_job *job, const struct muster_turn *turn)
{
	(void)host, (void)turn;
	say(state, "ready %s", job->name);
	return MUSTER_ABSTAIN;
}

static void explain(void *state, struct muster_host *host, const struct muster_job *job, char *text,
                    size_t size)
{
	snprintf(text, size, "%s has its %u seats.", job->name, cap(state, host, job));
}

const struct muster_policy muster_policy = {
	MUSTER_POLICY("released"),
	.flags = MUSTER_SERVES_GANGS,
	.state_size = sizeof(struct state),
	.job_data_size = sizeof(uint32_t),
	.create = create,
	.destroy = destroy,
	.job_registered = job_registered,
	.job_finished = job_finished,
	.round_opened = round_opened,
	.job_changed = job_changed,
	.task_ended = task_ended,
	.tick = tick,
	.instruct = instruct,
	.tenant_score = tenant_score,
	.score = score,
	.cap = cap,
	.admits = admits,
	.fulfilled = fulfilled,
	.ready = ready,
	.explain = explain,
};
