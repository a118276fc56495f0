/* Offline mode: the waiting room, and devices that the binder has set aside for a job. */
#include "dataplane/answer/offer.h"
#include "dataplane/answer/checkin.h"

/* A device that stays for fewer of a wanted device's delays might be gone before it is back. */
#define DELAYS_TO_STAY 2

static inline void put_in_room(struct answerer *answerer, struct exchange *exchange,
                               uint32_t stay_ms)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	struct waiting_device *device = &exchange->device;

	if (rules->room == NULL)
		return;
	device->id = *sender(exchange);
	device->address = exchange->datagram->source;
	device->seen = answerer->now;
	device->expires =
		answerer->now + (stay_ms < rules->waiting_ttl_ms ? stay_ms : rules->waiting_ttl_ms);
	if (waiting_room_put_at(rules->room, answerer->worker, exchange->hash, exchange->room_guess,
	                        device))
		tally(answerer, COUNT_EVICTIONS);
}

void leave_room(struct answerer *answerer, struct exchange *exchange)
{
	/* LEAVE has no profile, and the one at hand is another device's. */
	clear_profile(&exchange->device.profile);
	put_in_room(answerer, exchange, 0);
}

/* Out of line, for the sake of the devices that stay. */
static __attribute__((noinline)) bool in_room(const struct answerer *answerer,
                                              const struct exchange *exchange)
{
	struct waiting_device found;

	return waiting_room_find(answerer->plan->rules.room, sender(exchange), exchange->hash,
	                         &found) &&
	       found.expires > answerer->now;
}

bool admit_to_room(struct answerer *answerer, struct exchange *exchange)
{
	uint32_t stay_ms = exchange->checkin.stay_ms;
	uint32_t delay_ms =
		atomic_load_explicit(&answerer->plan->wanted_delay_ms, memory_order_relaxed);

	if (stay_ms > 0 && stay_ms / DELAYS_TO_STAY >= delay_ms) {
		put_in_room(answerer, exchange, stay_ms);
		return true;
	}
	/* If it meant to stay before, it must not be bound on the strength of that. */
	if (in_room(answerer, exchange))
		put_in_room(answerer, exchange, 0);
	return false;
}

/* NULL if this plan is not the one that the listing speaks of. */
static const struct plan_term *general_term(const struct plan *plan, const struct listing *listing)
{
	uint32_t term = atomic_load_explicit(&listing->general_term, memory_order_relaxed);

	return term < plan->term_count && plan->terms[term].listing == listing ? &plan->terms[term]
	                                                                       : NULL;
}

static bool still_fits(struct answerer *answerer, const struct device_profile *profile,
                       const struct listing *listing)
{
	const struct plan_term *general = general_term(answerer->plan, listing);

	/* The plan may lag behind the device table. ACCEPT is checked again in any case. */
	return general == NULL || match_run_holds(answerer->plan->index, general->entry_start,
	                                          general->entry_end, profile);
}

static void decline(struct answerer *answerer, struct exchange *exchange, bool unwilling)
{
	struct event event = {
		.kind = EVENT_DECLINE,
		.device = *sender(exchange),
		.address = exchange->datagram->source,
		.decline = {exchange->entry->leases[0].token.serial, unwilling},
	};
	uint32_t soon_ms = answerer->pacing.wanted_ms / 2;

	if (relay_has_room(answerer, &event) && ring_put(answerer->channel.events, &event, 1) == 1)
		respond_wait(answerer, exchange, WAIT_WANTED, soon_ms);
	else
		respond_busy(answerer, exchange);
}

void answer_bound(struct answerer *answerer, struct exchange *exchange)
{
	struct device_entry *entry = exchange->entry;
	const struct device_lease *binding = &entry->leases[0];
	/* It names the binding, so that a late copy of a check-in cannot decline the next one. */
	uint32_t cursor = CURSOR_BINDING | (uint32_t)binding->token.serial;
	int64_t not_yet = 0;

	put_in_room(answerer, exchange, exchange->checkin.stay_ms);
	if (exchange->checkin.cursor == cursor)
		decline(answerer, exchange, true);
	else if (!still_fits(answerer, &exchange->device.profile, binding->listing))
		decline(answerer, exchange, false);
	else if (offer_lease(answerer, exchange, binding, constraint_of(binding->listing), cursor))
		atomic_compare_exchange_strong(&entry->heard, &not_yet, answerer->now);
}
