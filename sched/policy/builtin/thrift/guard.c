/* The model of `fifo` by which thrift finds the jobs that are late. */
#include "sched/policy/builtin/thrift/guard.h"

#include <assert.h>
#include <math.h>

#include "sched/policy/builtin/thrift/market.h"

/* The model's cost grows as the square of its jobs. Later ones join it as these leave. */
#define SHADOWS_MAX 256
#define DEVICES_MAX 1024

/* The model is rough, so jobs are held to this part of the slack that the bound gives them. */
#define MARGIN 0.75

/* A job that ranks low gets the devices that others leave, which tend to be the slow ones. Under
 * `fifo` its tasks may take only this part of the time. */
#define BEST_RESPONSE 0.5

/* A job as it would stand under `fifo`. It stays until it has finished both there and in fact. */
struct shadow {
	struct job_progress job;      /* as last seen; the condition is a copy */
	struct job_progress *present; /* during a review; NULL if it has finished */
	double rounds_done;
	double finished; /* 0: not yet */
};

/* Devices that the same jobs can use are one kind. */
struct kinds {
	size_t count;
	double rates[DEVICES_MAX];
	size_t examples[DEVICES_MAX]; /* a device of the sample that is of this kind */
};

/* One job in a model of `fifo` in which devices flow evenly. */
struct flow {
	const struct job_progress *job;
	const uint64_t *members; /* the devices of the sample that it can use */
	double response;
	double rounds_left;
	double pace; /* rounds a second */
	double finished;
};

static void clear_shadow(void *shadow)
{
	g_free((char *)((struct shadow *)shadow)->job.condition);
}

void guard_init(struct guard *guard, double max_slowdown)
{
	*guard = (struct guard){max_slowdown, g_array_new(FALSE, FALSE, sizeof(struct shadow)), 0};
	g_array_set_clear_func(guard->shadows, clear_shadow);
}

void guard_free(struct guard *guard)
{
	g_clear_pointer(&guard->shadows, g_array_unref);
}

static struct shadow *shadow_at(const struct guard *guard, size_t index)
{
	return &g_array_index(guard->shadows, struct shadow, index);
}

/* Pairs each shadow with its job, and adds shadows for new jobs. Both lists are in order of id. */
static void update_shadows(struct guard *guard, struct job_progress *jobs, size_t count)
{
	size_t next = 0;

	for (guint i = 0; i < guard->shadows->len; i++) {
		struct shadow *shadow = shadow_at(guard, i);

		shadow->present =
			next < count && jobs[next].id == shadow->job.id ? &jobs[next++] : NULL;
		if (shadow->present != NULL) {
			clear_shadow(shadow);
			shadow->job = *shadow->present;
			shadow->job.condition = g_strdup(shadow->job.condition);
		}
		if (shadow->present == NULL && shadow->finished != 0)
			g_array_remove_index(guard->shadows, i--);
	}
	for (; next < count && guard->shadows->len < SHADOWS_MAX; next++) {
		struct shadow shadow = {jobs[next], &jobs[next],
		                        jobs[next].rounds - jobs[next].rounds_left, 0};

		shadow.job.condition = g_strdup(shadow.job.condition);
		g_array_append_val(guard->shadows, shadow);
	}
}

/* Each job splits every kind so far in two: the devices that it can use, and the rest. */
static void group_devices(struct kinds *kinds, struct muster_host *host, const struct flow *flows,
                          size_t count)
{
	const struct muster_sample *sample = host->sample(host);
	size_t devices = MIN(sample->count, DEVICES_MAX);
	const struct muster_supply *fleet = host->supply(host, "*");
	uint16_t kind_of[DEVICES_MAX] = {0};
	double response = 0;

	assert(devices > 0 && count <= SHADOWS_MAX);
	kinds->count = 1;
	for (size_t job = 0; job < count; job++) {
		uint16_t parts[DEVICES_MAX][2];

		memset(parts, 0, kinds->count * sizeof(parts[0]));
		kinds->count = 0;
		for (size_t i = 0; i < devices; i++) {
			uint16_t *part = &parts[kind_of[i]][sample_has(flows[job].members, i)];

			if (*part == 0)
				*part = ++kinds->count;
			kind_of[i] = *part - 1;
		}
		response += flows[job].job->response / (double)count;
	}

	/* A fleet that stays gives each device again when its task is done. */
	double rate = fmax(fleet->rate, response > 0 ? fleet->devices / response : 0);

	memset(kinds->rates, 0, sizeof(kinds->rates));
	for (size_t i = 0; i < devices; i++) {
		kinds->rates[kind_of[i]] += rate / (double)devices;
		kinds->examples[kind_of[i]] = i;
	}
}

/* A job takes all that it can use while a round fills, and leaves it to later jobs while the last
 * reports come in. The longer the filling, the more of them have come by its end. */
static void set_pace(struct flow *flow, const struct kinds *kinds, double *left)
{
	double response = flow->response;
	double rate = 0;

	for (size_t kind = 0; kind < kinds->count; kind++)
		rate += sample_has(flow->members, kinds->examples[kind]) ? left[kind] : 0;
	flow->pace = 0;
	if (rate < 1e-12)
		return;

	double filling = flow->job->seats / rate;

	flow->pace = 1 / (filling + response * response / (response + filling));
	for (size_t kind = 0; kind < kinds->count; kind++)
		if (sample_has(flow->members, kinds->examples[kind]))
			left[kind] *= fmax(1 - filling * flow->pace, 0);
}

/* Returns the time until the first of them finishes at these paces. */
static double set_paces(struct flow *flows, size_t count, const struct kinds *kinds)
{
	double left[DEVICES_MAX];
	double soonest = INFINITY;

	memcpy(left, kinds->rates, kinds->count * sizeof(*left));
	for (struct flow *flow = flows; flow < flows + count; flow++) {
		if (flow->finished != 0)
			continue;
		set_pace(flow, kinds, left);
		if (flow->pace > 0)
			soonest = fmin(soonest, flow->rounds_left / flow->pace);
	}
	return soonest;
}

/* False if the tick is abandoned. */
static bool run_fifo(struct muster_host *host, struct flow *flows, size_t count,
                     const struct kinds *kinds, double from, double until)
{
	for (double time = from; time < until;) {
		if (!host->pause(host, count * (4 * kinds->count + COMPARISON_WORK)))
			return false;

		double step = fmin(set_paces(flows, count, kinds), until - time);

		if (isinf(step))
			break;
		time = step < until - time ? time + step : until;
		for (struct flow *flow = flows; flow < flows + count; flow++) {
			if (flow->finished != 0 || flow->pace == 0)
				continue;
			flow->rounds_left -= step * flow->pace;
			if (flow->rounds_left < 1e-6)
				flow->finished = time;
		}
	}
	return true;
}

static bool advance_shadows(struct guard *guard, struct muster_host *host, struct flow *flows,
                            const struct kinds *kinds, double now)
{
	if (!run_fifo(host, flows, guard->shadows->len, kinds, guard->time, now))
		return false;
	guard->time = now;
	for (guint i = 0; i < guard->shadows->len; i++) {
		struct shadow *shadow = shadow_at(guard, i);

		shadow->rounds_done = shadow->job.rounds - flows[i].rounds_left;
		shadow->finished = flows[i].finished;
	}
	return true;
}

/* `would_be` has run to its end. A job for which no device is known finishes in neither model. */
static void find_late(const struct guard *guard, struct muster_host *host,
                      const struct flow *would_be, const struct kinds *kinds, double now)
{
	size_t count = guard->shadows->len;
	g_autofree struct flow *from_now = g_memdup2(would_be, count * sizeof(*would_be));
	double slowdown = 1 + (guard->max_slowdown - 1) * MARGIN;

	for (size_t i = 0; i < count; i++) {
		from_now[i].response = from_now[i].job->response;
		from_now[i].rounds_left = from_now[i].job->rounds_left;
		from_now[i].finished = shadow_at(guard, i)->present != NULL ? 0 : now;
	}
	if (!run_fifo(host, from_now, count, kinds, now, INFINITY))
		return;
	for (size_t i = 0; i < count; i++) {
		struct job_progress *progress = shadow_at(guard, i)->present;

		if (progress != NULL && would_be[i].finished != 0)
			progress->is_late =
				from_now[i].finished - progress->registered >=
				slowdown * (would_be[i].finished - progress->registered);
	}
}

void guard_review(struct guard *guard, struct muster_host *host, struct job_progress *jobs,
                  size_t count)
{
	double now = host->now(host);

	assert(guard->max_slowdown >= 1);
	if (guard->shadows->len == 0)
		guard->time = now;
	update_shadows(guard, jobs, count);
	if (guard->shadows->len == 0 || host->sample(host)->count == 0) {
		guard->time = now;
		return;
	}

	struct flow *flows = g_new(struct flow, guard->shadows->len);
	struct kinds *kinds = g_new(struct kinds, 1);

	for (guint i = 0; i < guard->shadows->len; i++) {
		const struct shadow *shadow = shadow_at(guard, i);

		flows[i] = (struct flow){
			.job = &shadow->job,
			.members = host->select(host, shadow->job.condition),
			.response = shadow->job.response * BEST_RESPONSE,
			.rounds_left = fmax(shadow->job.rounds - shadow->rounds_done, 0),
			.finished = shadow->finished,
		};
	}
	group_devices(kinds, host, flows, guard->shadows->len);
	if (advance_shadows(guard, host, flows, kinds, now) &&
	    run_fifo(host, flows, guard->shadows->len, kinds, now, INFINITY))
		find_late(guard, host, flows, kinds, now);
	g_free(kinds);
	g_free(flows);
}
