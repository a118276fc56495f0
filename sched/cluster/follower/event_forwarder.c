/* Turns events and sightings into messages, and remembers which worker awaits which answer. */
#include "sched/cluster/follower/event_forwarder.h"

#include "sched/base/expiring_set.h"
#include "shm/base/invariant.h"

#define BURST 64

/* A sampled device is passed on this often in a TTL, however often it asks. That keeps it live at
 * the leader, and keeps the traffic from growing with the check-ins. */
#define SIGHTINGS_PER_TTL 4

/* An event that is with the leader: where its answer must go. */
struct pending_event {
	unsigned worker;
	struct origin origin;
	struct device_id device;
};

struct event_forwarder {
	struct mirror *mirror;
	unsigned version;            /* of the link */
	GQueue pending;              /* oldest first, which is the order of the answers */
	struct expiring_set sighted; /* by device: the period in which it was last passed on */
};

struct event_forwarder *event_forwarder_create(struct mirror *mirror)
{
	struct event_forwarder *forwarder = g_new0(struct event_forwarder, 1);

	forwarder->mirror = mirror;
	expiring_set_init(&forwarder->sighted);
	return forwarder;
}

void event_forwarder_destroy(struct event_forwarder *forwarder)
{
	g_queue_clear_full(&forwarder->pending, g_free);
	expiring_set_free(&forwarder->sighted);
	g_free(forwarder);
}

/* Never waits: a worker sends no event unless its ring has space for the answer. */
static void send_answer(const struct event_forwarder *forwarder,
                        const struct pending_event *pending, struct answer *answer)
{
	assert(pending->worker < forwarder->mirror->shm->worker_count);
	answer->origin = pending->origin;
	ring_put(forwarder->mirror->shm->channels[pending->worker].answers, answer, 1);
}

static void pass_event(struct event_forwarder *forwarder, unsigned worker, struct event *event,
                       GByteArray *frame)
{
	struct pending_event pending = {worker, event->origin, event->device};
	bool has_answer = event->kind != EVENT_DECLINE;

	if (!forwarder->mirror->offers) {
		if (has_answer)
			send_answer(forwarder, &pending, &(struct answer){.outcome = OUTCOME_BUSY});
		return;
	}
	/* The budget must hear of an offer before it hears that it was taken. */
	if (event->kind == EVENT_ACCEPT && event->accept.job != 0)
		mirror_send_offer_counts(forwarder->mirror, event->accept.job, frame);
	/* Version 1 has no place for a result. */
	if (event->kind == EVENT_REPORT && forwarder->version == 1)
		event->report.result_size = 0;
	code_event(NEW_MESSAGE(frame, MESSAGE_EVENT), event);
	if (has_answer)
		g_queue_push_tail(&forwarder->pending, g_memdup2(&pending, sizeof(pending)));
}

static size_t drain_events(struct event_forwarder *forwarder, unsigned worker, GByteArray *frame)
{
	struct ring *ring = forwarder->mirror->shm->channels[worker].events;
	struct event burst[BURST];
	size_t total = ring_count(ring);

	for (size_t left = total, count; left > 0; left -= count) {
		count = ring_take(ring, burst, MIN(left, BURST));
		for (size_t i = 0; i < count; i++)
			pass_event(forwarder, worker, &burst[i], frame);
	}
	return total;
}

static int64_t sighting_period(const struct event_forwarder *forwarder)
{
	return forwarder->mirror->head.rules.waiting_ttl_ms / SIGHTINGS_PER_TTL + 1;
}

/* Each device's periods have a phase of their own, so that sightings flow evenly. */
static bool is_due(struct event_forwarder *forwarder, const struct sighting *sighting)
{
	int64_t period = sighting_period(forwarder);
	int64_t number = (sighting->time + (int64_t)(sighting->hash % period)) / period + 1;

	if (expiring_set_time(&forwarder->sighted, sighting->hash) == number)
		return false;
	expiring_set_add(&forwarder->sighted, sighting->hash, number);
	return true;
}

static void drain_sightings(struct event_forwarder *forwarder, unsigned worker, GByteArray *frame)
{
	struct ring *ring = forwarder->mirror->shm->channels[worker].sightings;
	struct sighting burst[BURST];

	for (size_t left = ring_count(ring), count; left > 0; left -= count) {
		count = ring_take(ring, burst, MIN(left, BURST));
		for (size_t i = 0; forwarder->mirror->offers && i < count; i++) {
			if (burst[i].stands_for == 0 && is_due(forwarder, &burst[i]))
				code_sighting(NEW_MESSAGE(frame, MESSAGE_SIGHTING), &burst[i]);
			else if (burst[i].stands_for > 0 && forwarder->version >= 2)
				code_spot_check(NEW_MESSAGE(frame, MESSAGE_SPOT_CHECK), &burst[i]);
		}
	}
}

bool event_forwarder_drain(struct event_forwarder *forwarder, unsigned version, GByteArray *frame)
{
	const struct mirror *mirror = forwarder->mirror;
	size_t events = 0;

	assert(on_thread(mirror->owner));
	forwarder->version = version;
	expiring_set_age(&forwarder->sighted, g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND,
	                 sighting_period(forwarder));
	for (unsigned worker = 0; worker < mirror->shm->worker_count; worker++) {
		drain_sightings(forwarder, worker, frame);
		events += drain_events(forwarder, worker, frame);
	}
	return events > 0;
}

bool event_forwarder_answer(struct event_forwarder *forwarder, struct answer *answer)
{
	g_autofree struct pending_event *pending = g_queue_pop_head(&forwarder->pending);

	if (pending == NULL)
		return false;
	/* A repeat may be about a lease that the copy has yet to bring, and a worker would call it
	 * gone. */
	if (answer->outcome == OUTCOME_SEATED &&
	    table_copy_awaits(forwarder->mirror->table, &pending->device, answer->serial))
		answer->outcome = OUTCOME_BUSY;
	send_answer(forwarder, pending, answer);
	return true;
}

void event_forwarder_abandon(struct event_forwarder *forwarder)
{
	while (event_forwarder_answer(forwarder, &(struct answer){.outcome = OUTCOME_BUSY}))
		continue;
	/* The next leader knows no device. */
	expiring_set_free(&forwarder->sighted);
	expiring_set_init(&forwarder->sighted);
}
