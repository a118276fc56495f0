/* Writes a reply over its request. Every reply ends in respond(). */
#pragma once

#include "dataplane/answer/answerer.h"
#include "dataplane/wire/codec.h"

static inline uint8_t *reply_body(const struct exchange *exchange)
{
	return exchange->datagram->payload + WIRE_HEADER_SIZE;
}

/*
 * A reply is no longer than its request unless the sender's address is proven, so that a forged
 * source address cannot make muster an amplifier.
 */
static inline bool reply_fits(const struct exchange *exchange, size_t size)
{
	return size <= exchange->datagram->size || exchange->address_proven;
}

/* Answers RETRY, asking for a request padded to hold a reply of `size` bytes and its seal. */
void respond_pad(struct answerer *answerer, struct exchange *exchange, size_t size);
void respond_retry(struct answerer *answerer, struct exchange *exchange, uint16_t pad_to);

static inline enum counter reply_counter(enum wire_type type)
{
	debug_assert(type == WIRE_REFUSED || (type >= WIRE_OFFER && type <= WIRE_RETRY));
	return type == WIRE_REFUSED ? COUNT_REPLY_REFUSED : COUNT_REPLY_OFFER + (type - WIRE_OFFER);
}

/* Sends the reply whose body stops at `end`, or RETRY in its place if it does not fit. */
static inline void respond(struct answerer *answerer, struct exchange *exchange,
                           enum wire_type type, const uint8_t *end)
{
	struct datagram *datagram = exchange->datagram;

	if (!reply_fits(exchange, end - datagram->payload)) {
		respond_pad(answerer, exchange, end - datagram->payload);
		return;
	}
	datagram->size = close_body(datagram->payload, end, type, answerer->clock);
	count_one(answerer, reply_counter(type));
}

static inline void respond_wait_for(struct answerer *answerer, struct exchange *exchange,
                                    enum wait_reason reason, uint32_t delay_ms)
{
	struct wire_wait wait = {delay_ms, reason};

	respond(answerer, exchange, WIRE_WAIT, put(reply_body(exchange), &wait, sizeof(wait)));
}

static inline void respond_wait(struct answerer *answerer, struct exchange *exchange,
                                enum wait_reason reason, uint32_t mean_ms)
{
	respond_wait_for(answerer, exchange, reason, pacing_jitter(&answerer->pacing, mean_ms));
}

/* Answers WAIT to a request that found the ring to the control thread full. */
void respond_busy(struct answerer *answerer, struct exchange *exchange);

void respond_ok(struct answerer *answerer, struct exchange *exchange, float speed);
void respond_gone(struct answerer *answerer, struct exchange *exchange, enum gone_reason reason);
void respond_refused(struct answerer *answerer, struct exchange *exchange, enum refusal reason);
void respond_attribute_list(struct answerer *answerer, struct exchange *exchange);

/* The mean delay for a device that keeps its seat by asking again. It asks several times within the
 * heartbeat timeout, since a few requests may be lost. */
uint32_t holders_delay(const struct answerer *answerer, uint32_t heartbeat_ms);

/* Answers ASSIGN, HOLD or GONE, according to the lease's state. It must not be a binding. */
void respond_lease(struct answerer *answerer, struct exchange *exchange,
                   const struct device_lease *lease);

/* Answers REFUSED, or only counts a drop, according to the verdict. */
void respond_invalid(struct answerer *answerer, struct exchange *exchange,
                     enum wire_verdict verdict);
