/*
 * Requests that only the control thread can decide. Each goes through the ring as an event, and its
 * reply is written when the answer comes back.
 */
#include "dataplane/answer/respond.h"

/* What is kept of a request in order to reply to it later. */
struct deferred_request {
	struct return_path path;
	struct wire_header header;
	uint16_t size;
	bool address_proven;
	bool is_encrypted;
	uint8_t key_number;
};

static_assert(sizeof(struct deferred_request) <= sizeof(struct origin), "it travels as an origin");

/* One part in this many of each ring is kept for holders. */
#define HOLDERS_SHARE 4

/* A device with no lease to end finds the rings full a little sooner, so that a rush for seats
 * cannot keep holders from reporting. */
static bool has_space(const struct answerer *answerer, const struct event *event)
{
	bool holder = event->kind == EVENT_REPORT ||
	              (event->kind == EVENT_LEAVE && event->leave.lease.serial != 0);
	size_t events = CHANNEL_EVENTS - (holder ? 0 : CHANNEL_EVENTS / HOLDERS_SHARE);
	size_t answers = CHANNEL_ANSWERS - (holder ? 0 : CHANNEL_ANSWERS / HOLDERS_SHARE);

	/* The control thread never waits, so there must be space for every answer that it owes. */
	return answerer->answers_owed < answers && ring_count(answerer->channel.events) < events;
}

/* The longest that copies of one request are counted together. */
#define COPIES_MS 250

/* What tells the event from the others that its device may send. */
static uint64_t subject_of(const struct event *event)
{
	if (event->kind == EVENT_ACCEPT)
		return recent_key(event->accept.job,
		                  (uint64_t)event->accept.round << 16 | event->accept.turn);
	if (event->kind == EVENT_REPORT)
		return event->report.lease.serial;
	return event->kind == EVENT_LEAVE ? event->leave.lease.serial : event->decline.serial;
}

bool defer_event(struct answerer *answerer, struct exchange *exchange, struct event *event)
{
	uint64_t when = answerer->now / COPIES_MS;
	uint64_t key =
		recent_key(recent_key(exchange->hash, subject_of(event)), when << 8 | event->kind);

	event->device = *sender(exchange);
	event->address = exchange->datagram->source;
	/* This comes first, so that a flood does not count toward the delay for a full ring. */
	if (recent_note(&answerer->recent, key) >= RECENT_MAX)
		respond_wait(answerer, exchange, WAIT_BUSY, answerer->pacing.wanted_ms);
	else if (!has_space(answerer, event) || ring_put(answerer->channel.events, event, 1) == 0)
		respond_busy(answerer, exchange);
	else
		return true;
	return false;
}

void defer_request(struct answerer *answerer, struct exchange *exchange, struct event *event)
{
	struct datagram *datagram = exchange->datagram;
	struct deferred_request deferred = {.header = exchange->request.header,
	                                    .size = datagram->size,
	                                    .address_proven = exchange->address_proven,
	                                    .is_encrypted = came_encrypted(answerer, exchange),
	                                    .key_number = auth_key_number(answerer, datagram)};

	answerer->paths->save(answerer->paths->context, datagram - answerer->burst, &deferred.path);
	memcpy(&event->origin, &deferred, sizeof(deferred));

	if (!defer_event(answerer, exchange, event))
		return;
	debug_assert(event->kind != EVENT_DECLINE && answerer->answers_owed < CHANNEL_ANSWERS);
	answerer->answers_owed++;
	datagram->size = 0;
}

static void respond_seated(struct answerer *answerer, struct exchange *exchange, uint64_t serial)
{
	uint64_t hash = device_hash(answerer->shm->hash_seed, sender(exchange));
	struct device_lease *lease = shown_by_serial(
		device_table_find(answerer->devices, sender(exchange), hash), serial);

	/* The device has used its offer, so it may have another as soon as its task is done. */
	recent_forget(&answerer->recent, hash);
	/* A node that is drained must know of the holders that have yet to ping it. */
	if (lease != NULL && in_cluster(answerer) && lease_status(lease).state < LEASE_REPORTED)
		atomic_store_explicit(&lease->heard, answerer->now, memory_order_relaxed);
	if (lease == NULL)
		respond_gone(answerer, exchange, GONE_UNKNOWN);
	else
		respond_lease(answerer, exchange, lease);
}

static void respond_decided(struct answerer *answerer, struct exchange *exchange,
                            const struct answer *answer)
{
	if (answer->outcome == OUTCOME_SEATED)
		respond_seated(answerer, exchange, answer->serial);
	else if (answer->outcome == OUTCOME_OK)
		respond_ok(answerer, exchange, answer->speed);
	else if (answer->outcome == OUTCOME_GONE)
		respond_gone(answerer, exchange, answer->reason);
	else
		respond_wait(answerer, exchange, WAIT_BUSY, answerer->pacing.wanted_ms);
}

/* Writes the reply that `answer` calls for into a datagram with no request in it. */
static void write_decided(struct answerer *answerer, const struct answer *answer,
                          struct datagram *datagram, struct return_path *path)
{
	struct deferred_request deferred;
	struct exchange exchange = {.datagram = datagram};

	memcpy(&deferred, &answer->origin, sizeof(deferred));
	memcpy(datagram->payload, &deferred.header, sizeof(deferred.header));
	datagram->size = deferred.size;
	exchange.address_proven = deferred.address_proven;
	*path = deferred.path;
	answerer->answers_owed--;
	/* The reply is a burst of its own. */
	answerer->burst = datagram;

	const struct fleet_keys *keys = &plan_current(answerer->shm)->rules.fleet_keys;
	const struct fleet_key *key = fleet_key_find(keys, deferred.key_number);

	/* A reload since the request came may have retired its key, or begun to ask for one. */
	if (key == NULL && (deferred.key_number != 0 || keys->count > 0)) {
		respond_refused(answerer, &exchange, REFUSED_KEY);
		return;
	}
	answerer->auth.on = key != NULL;
	answerer->auth.encrypted = deferred.is_encrypted;
	respond_decided(answerer, &exchange, answer);
	answerer->auth.encrypted = 0;
	if (key != NULL)
		auth_seal_reply(&answerer->auth, key, datagram, deferred.is_encrypted);
}

size_t answer_next_decided(struct answerer *answerer, uint8_t *payload, struct return_path *path,
                           int64_t now)
{
	struct datagram datagram = {.payload = payload};
	struct answer decided;

	debug_check_owner(&answerer->owner);
	if (answerer->answers_owed == 0 || ring_take(answerer->channel.answers, &decided, 1) == 0)
		return 0;
	set_time(answerer, now);
	write_decided(answerer, &decided, &datagram, path);
	answerer->burst = NULL;
	return datagram.size;
}

bool answerer_expects_answers(const struct answerer *answerer)
{
	return answerer->answers_owed > 0;
}
