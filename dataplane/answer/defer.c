/* Requests that the control thread decides, and their replies once it has. */
#include <assert.h>

#include "dataplane/answer/history.h"
#include "dataplane/answer/respond.h"
#include "shm/base/device_hash.h"

/* All that is needed of a request to reply to it later. It travels as a struct origin. */
struct request_stub {
	struct return_path path;
	struct wire_header header;
	uint16_t size;
	bool address_proven;
	uint8_t key_number;
};

static_assert(sizeof(struct request_stub) <= sizeof(struct origin), "a stub must fit an origin");

/* The part of each ring that is kept for holders. */
#define HOLDERS_SHARE 4

bool relay_has_room(const struct answerer *answerer, const struct event *event)
{
	bool holder = event->kind == EVENT_REPORT ||
	              (event->kind == EVENT_LEAVE && event->leave.lease.serial != 0);
	size_t events = CHANNEL_EVENTS - (holder ? 0 : CHANNEL_EVENTS / HOLDERS_SHARE);
	size_t answers = CHANNEL_ANSWERS - (holder ? 0 : CHANNEL_ANSWERS / HOLDERS_SHARE);

	/* The control thread never waits, so there must be room for every answer that it owes. */
	return answerer->answers_owed < answers && ring_count(answerer->channel.events) < events;
}

void relay_request(struct answerer *answerer, struct exchange *exchange, struct event *event)
{
	struct datagram *datagram = exchange->datagram;
	struct request_stub stub = {.header = exchange->request.header,
	                            .size = datagram->size,
	                            .address_proven = exchange->address_proven,
	                            .key_number = gate_key_number(answerer, datagram)};

	event->device = *sender(exchange);
	event->address = datagram->source;
	answerer->paths->save(answerer->paths->context, datagram - answerer->burst, &stub.path);
	memcpy(&event->origin, &stub, sizeof(stub));

	if (!relay_has_room(answerer, event) || ring_put(answerer->channel.events, event, 1) == 0) {
		respond_busy(answerer, exchange);
		return;
	}
	answerer->answers_owed++;
	datagram->size = 0;
}

static void respond_seated(struct answerer *answerer, struct exchange *exchange, uint64_t serial)
{
	const struct shm *shm = answerer->shm;
	const struct device_id *id = sender(exchange);
	const struct device_lease *lease = lease_by_serial(
		device_table_find(shm->devices, id, device_hash(shm->hash_seed, id)), serial);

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

void relay_answer(struct answerer *answerer, const struct answer *answer, struct datagram *datagram,
                  struct return_path *path)
{
	struct request_stub stub;
	struct exchange exchange = {.datagram = datagram};

	memcpy(&stub, &answer->origin, sizeof(stub));
	memcpy(datagram->payload, &stub.header, sizeof(stub.header));
	datagram->size = stub.size;
	exchange.address_proven = stub.address_proven;
	*path = stub.path;
	answerer->answers_owed--;

	const struct fleet_keys *keys = &plan_current(answerer->shm)->rules.fleet_keys;
	const struct fleet_key *key = fleet_key_find(keys, stub.key_number);

	/* A reload since the request came may have retired its key, or begun to ask for one. */
	if (key == NULL && (stub.key_number != 0 || keys->count > 0)) {
		respond_refused(answerer, &exchange, REFUSED_KEY);
		return;
	}
	answerer->gate.on = key != NULL;
	respond_decided(answerer, &exchange, answer);
	if (key != NULL)
		gate_seal(&answerer->gate, key, datagram);
}
