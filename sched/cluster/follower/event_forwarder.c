#include "sched/cluster/follower/event_forwarder.h"

#include "sched/core/memo.h"

#define BATCH 64

/* A sampled device is passed on this often in a TTL, however often it asks. That keeps it live at
 * the leader, and keeps the traffic from growing with the check-ins. */
#define SIGHTINGS_PER_TTL 4

struct asker {
	unsigned worker;
	struct origin origin;
};

struct ferry {
	struct mirror *mirror;
	GQueue askers;
	struct memo sighted; /* by device: the period in which it was last passed on */
};

struct ferry *ferry_create(struct mirror *mirror)
{
	struct ferry *ferry = g_new0(struct ferry, 1);

	ferry->mirror = mirror;
	memo_init(&ferry->sighted);
	return ferry;
}

void ferry_destroy(struct ferry *ferry)
{
	g_queue_clear_full(&ferry->askers, g_free);
	memo_free(&ferry->sighted);
	g_free(ferry);
}

/* Never waits: a worker sends no event unless its ring has room for the answer. */
static void answer_asker(const struct ferry *ferry, const struct asker *asker,
                         struct answer *answer)
{
	answer->origin = asker->origin;
	ring_put(ferry->mirror->shm->channels[asker->worker].answers, answer, 1);
}

static void pass_event(struct ferry *ferry, unsigned worker, struct event *event, GByteArray *frame)
{
	struct asker asker = {worker, event->origin};
	bool has_answer = event->kind != EVENT_DECLINE;

	if (!ferry->mirror->serves) {
		if (has_answer)
			answer_asker(ferry, &asker, &(struct answer){.outcome = OUTCOME_BUSY});
		return;
	}
	/* The budget must hear of an offer before it hears that it was taken. */
	if (event->kind == EVENT_ACCEPT && event->accept.job != 0)
		mirror_report_draws(ferry->mirror, event->accept.job, frame);

	struct codec codec = start_message(frame, MESSAGE_EVENT);

	code_event(&codec, event);
	if (has_answer)
		g_queue_push_tail(&ferry->askers, g_memdup2(&asker, sizeof(asker)));
}

static size_t drain_events(struct ferry *ferry, unsigned worker, GByteArray *frame)
{
	struct ring *ring = ferry->mirror->shm->channels[worker].events;
	struct event batch[BATCH];
	size_t total = ring_count(ring);

	for (size_t left = total, count; left > 0; left -= count) {
		count = ring_take(ring, batch, MIN(left, BATCH));
		for (size_t i = 0; i < count; i++)
			pass_event(ferry, worker, &batch[i], frame);
	}
	return total;
}

static int64_t sighting_period(const struct ferry *ferry)
{
	return ferry->mirror->head.rules.waiting_ttl_ms / SIGHTINGS_PER_TTL + 1;
}

/* Each device's periods have a phase of their own, so that sightings flow evenly. */
static bool is_due(struct ferry *ferry, const struct sighting *sighting)
{
	int64_t period = sighting_period(ferry);
	int64_t number = (sighting->time + (int64_t)(sighting->hash % period)) / period + 1;

	if (memo_time(&ferry->sighted, sighting->hash) == number)
		return false;
	memo_note(&ferry->sighted, sighting->hash, number);
	return true;
}

static void drain_sightings(struct ferry *ferry, unsigned worker, GByteArray *frame)
{
	struct ring *ring = ferry->mirror->shm->channels[worker].sightings;
	struct sighting batch[BATCH];

	for (size_t left = ring_count(ring), count; left > 0; left -= count) {
		count = ring_take(ring, batch, MIN(left, BATCH));
		for (size_t i = 0; ferry->mirror->serves && i < count; i++) {
			if (!is_due(ferry, &batch[i]))
				continue;

			struct codec codec = start_message(frame, MESSAGE_SIGHTING);

			code_sighting(&codec, &batch[i]);
		}
	}
}

bool ferry_drain(struct ferry *ferry, GByteArray *frame)
{
	const struct mirror *mirror = ferry->mirror;
	size_t events = 0;

	memo_age(&ferry->sighted, g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND,
	         sighting_period(ferry));
	for (unsigned worker = 0; worker < mirror->shm->worker_count; worker++) {
		drain_sightings(ferry, worker, frame);
		events += drain_events(ferry, worker, frame);
	}
	return events > 0;
}

bool ferry_answer(struct ferry *ferry, struct answer *answer)
{
	g_autofree struct asker *asker = g_queue_pop_head(&ferry->askers);

	if (asker != NULL)
		answer_asker(ferry, asker, answer);
	return asker != NULL;
}

void ferry_abandon(struct ferry *ferry)
{
	while (ferry_answer(ferry, &(struct answer){.outcome = OUTCOME_BUSY}))
		continue;
	/* The next leader knows no device. */
	memo_free(&ferry->sighted);
	memo_init(&ferry->sighted);
}
