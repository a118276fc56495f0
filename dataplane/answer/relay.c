/* Requests that the control thread decides, and their replies once it has. */
#include <assert.h>

#include "dataplane/answer/history.h"
#include "dataplane/answer/respond.h"
#include "shm/device_hash.h"

/* All that is needed of a request to reply to it later. It travels as a struct origin. */
struct request_stub {
	struct return_path path;
	struct wire_header header;
	uint16_t size;
	bool address_proven;
};

static_assert(sizeof(struct request_stub) <= sizeof(struct origin), "a stub must fit an origin");

void relay_request(struct answerer *answerer, struct exchange *exchange, struct event *event)
{
	struct datagram *datagram = exchange->datagram;
	struct request_stub stub = {.header = exchange->request.header,
	                            .size = datagram->size,
	                            .address_proven = exchange->address_proven};

	event->device = *sender(exchange);
	event->address = datagram->source;
	answerer->paths->save(answerer->paths->context, datagram - answerer->burst, &stub.path);
	memcpy(&event->origin, &stub, sizeof(stub));

	/* The control thread never waits, so there must be room for every answer that it owes. */
	if (answerer->answers_owed >= CHANNEL_ANSWERS ||
	    ring_put(answerer->channel.events, event, 1) == 0) {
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

	if (answer->outcome == OUTCOME_SEATED)
		respond_seated(answerer, &exchange, answer->serial);
	else if (answer->outcome == OUTCOME_OK)
		respond_ok(answerer, &exchange, answer->speed);
	else if (answer->outcome == OUTCOME_GONE)
		respond_gone(answerer, &exchange, answer->reason);
	else
		respond_wait(answerer, &exchange, WAIT_BUSY, answerer->pacing.wanted_ms);
}
