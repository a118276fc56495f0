/* Writes an OFFER over a check-in, entry by entry. Its tickets are signed when the burst ends. */
#pragma once

#include "dataplane/answer/respond.h"

#define OFFER_ENTRIES_AT (WIRE_HEADER_SIZE + sizeof(struct wire_offer))

/* Marks a cursor that passes over a binding. Any other cursor is a term of the plan. */
#define CURSOR_BINDING 0x80000000U

struct offer {
	size_t size; /* of the datagram so far */
	uint8_t count;
};

#define OFFER_EMPTY ((struct offer){.size = OFFER_ENTRIES_AT})

static inline struct wire_bytes constraint_of(const struct listing *listing)
{
	return (struct wire_bytes){listing_constraint(listing), listing->constraint_size};
}

static inline size_t offer_size_with(const struct offer *offer, struct wire_bytes constraint)
{
	return offer->size + wire_entry_size(TICKET_SIZE, constraint.size);
}

static inline void sign_tickets(struct answerer *answerer)
{
	const struct plan_rules *rules = &answerer->plan->rules;

	ticket_batch_sign(&answerer->tickets, rules->ticket_keys[rules->ticket_key_number % 2]);
}

/* The entry must fit. */
static inline __attribute__((always_inline)) void
offer_add(struct answerer *answerer, struct exchange *exchange, struct offer *offer, uint32_t job,
          uint32_t round, uint16_t turn, struct wire_bytes constraint)
{
	struct datagram *datagram = exchange->datagram;
	struct ticket_subject subject = {sender(exchange), &datagram->source, job, round};
	struct ticket_terms terms = {answerer->ticket_terms.expiry, turn,
	                             answerer->ticket_terms.key_number};
	struct wire_entry entry = {job, round, {NULL, TICKET_SIZE}, constraint};
	uint8_t *ticket;

	wire_entry_write(datagram->payload + offer->size, &entry, &ticket);
	ticket_batch_add(&answerer->tickets, &subject, terms, ticket);
	if (ticket_batch_full(&answerer->tickets))
		sign_tickets(answerer);
	offer->size = offer_size_with(offer, constraint);
	offer->count++;
}

static inline void offer_send(struct answerer *answerer, struct exchange *exchange,
                              const struct offer *offer, uint32_t cursor)
{
	struct wire_offer *fields = (struct wire_offer *)reply_body(exchange);

	fields->cursor = cursor;
	fields->delay_ms = pacing_jitter(&answerer->pacing, answerer->pacing.wanted_ms);
	fields->count = offer->count;
	respond(answerer, exchange, WIRE_OFFER, exchange->datagram->payload + offer->size);
}

/* Offers a device the seat that is its own already. False if the check-in was too short for it. */
static inline bool offer_lease(struct answerer *answerer, struct exchange *exchange,
                               const struct device_lease *lease, struct wire_bytes constraint,
                               uint32_t cursor)
{
	struct offer offer = OFFER_EMPTY;

	if (!reply_fits(exchange, offer_size_with(&offer, constraint))) {
		respond_pad(answerer, exchange, offer_size_with(&offer, constraint));
		return false;
	}
	offer_add(answerer, exchange, &offer, lease->job, lease->round, lease->turn, constraint);
	offer_send(answerer, exchange, &offer, cursor);
	return true;
}
