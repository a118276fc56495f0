/*
 * What the rest of this folder needs of checkin.c. The functions that a burst's stages call for
 * every check-in are inline.
 */
#pragma once

#include "dataplane/answer/respond.h"
#include "shm/room/write.h"

static inline void clear_profile(struct device_profile *profile)
{
	for (size_t i = 0; i < DEVICE_VALUES; i++)
		profile->values[i] = VALUE_MISSING;
	profile->runtimes = 0;
	profile->tag_count = 0;
}

/* Turns the codes of a device's runtimes into the plan's bits for them. */
static inline uint64_t runtime_bits(const struct plan_rules *rules, const struct wire_profile *sent)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < sent->runtime_count; i++)
		for (size_t bit = 0; bit < rules->runtime_count; bit++)
			if (rules->runtimes[bit] == wire_profile_runtime(sent, i))
				bits |= UINT64_C(1) << bit;
	return bits;
}

/* Returns false, having answered or dropped the request, unless it was built for this list. */
static inline bool follows_list(struct answerer *answerer, struct exchange *exchange,
                                const struct wire_profile *sent, uint32_t id, size_t least,
                                size_t most)
{
	if (sent->attribute_list != id) {
		respond_attribute_list(answerer, exchange);
		return false;
	}
	if (sent->value_count < least || sent->value_count > most) {
		respond_invalid(answerer, exchange, WIRE_MALFORMED);
		return false;
	}
	return true;
}

static inline double sent_value(const struct wire_profile *sent, size_t position)
{
	double value = wire_profile_value(sent, position);

	return __builtin_expect(isnan(value), false) ? VALUE_MISSING : value;
}

/* The values and tags of read_profile(), for a list that has more than numbers. */
bool read_typed_values(struct answerer *answerer, struct exchange *exchange,
                       struct wire_profile sent);

/*
 * Turns the profile that a CHECKIN or ACCEPT carries into the one that the plan is matched against.
 * The exchange must lack already whatever the attribute list has no place for. Returns false,
 * having answered or dropped the request, if it does not follow that list.
 */
static inline bool read_profile(struct answerer *answerer, struct exchange *exchange,
                                struct wire_profile sent)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	const struct attribute_list *list = &rules->attributes;
	struct device_profile *profile = &exchange->device.profile;

	if (attribute_list_is_typed(list)) {
		if (!read_typed_values(answerer, exchange, sent))
			return false;
	} else {
		if (!follows_list(answerer, exchange, &sent, list->id, list->count, list->count))
			return false;
		for (size_t i = 0; i < sent.value_count; i++)
			profile->values[i] = sent_value(&sent, i);
	}
	profile->values[DEVICE_SPEED] = sent.speed > 0 ? sent.speed : VALUE_MISSING;
	profile->runtimes = runtime_bits(rules, &sent);
	return true;
}

/* Writes the tickets of the offers made so far. A burst must end with this. */
static inline void sign_tickets(struct answerer *answerer)
{
	const struct plan_rules *rules = &answerer->plan->rules;

	ticket_queue_sign(&answerer->tickets, rules->ticket_keys[rules->ticket_key_number % 2]);
}

/* A funded box is an open one, so none lies before the query's first. */
static inline uint32_t first_funded(const struct answerer *answerer,
                                    const struct match_query *query)
{
	const struct plan *plan = answerer->plan;
	uint32_t first = query->first;

	debug_assert(first != MATCH_NONE);
	if (atomic_load_explicit(&plan->funded[first / 64], memory_order_relaxed) >> first % 64 & 1)
		return first;
	return answerer->any_funded ? match_next(plan->index, query, plan->funded, first)
	                            : MATCH_NONE;
}

enum offer_draw {
	OFFER_GRANTED,
	OFFER_SPENT,    /* the job has no budget left */
	OFFER_WITHHELD, /* others will use its budget, and the device has had its chances */
};

/*
 * One live offer a device: only its first check-in of a window draws on the budget. A repeat is
 * offered what the budget has without drawing, so a lost OFFER is repaired. A looper would win
 * every race for a seat that way, so it is offered only a budget that is too large for the others.
 */
static inline enum offer_draw draw_offer(struct answerer *answerer,
                                         const struct plan_choice *choice, uint32_t round,
                                         unsigned repeats)
{
	if (repeats == 0)
		return budget_draw(&answerer->chunks, answerer->plan, choice, round, answerer->now)
		               ? OFFER_GRANTED
		               : OFFER_SPENT;

	uint32_t left = atomic_load_explicit(&choice->listing->budget, memory_order_relaxed);

	if (left == 0)
		return OFFER_SPENT;
	return repeats < RECENT_MAX || left > recent_crowd(&answerer->recent) ? OFFER_GRANTED
	                                                                      : OFFER_WITHHELD;
}

/*
 * A device enters the waiting room only if it stays for this many of a wanted device's delays. With
 * less it might be gone before it learns of its binding.
 */
#define DELAYS_TO_STAY 2

static inline bool stays_long_enough(const struct answerer *answerer,
                                     const struct exchange *exchange)
{
	uint32_t stay_ms = exchange->checkin.stay_ms;
	uint32_t delay_ms =
		atomic_load_explicit(&answerer->plan->wanted_delay_ms, memory_order_relaxed);

	return stay_ms > 0 && stay_ms / DELAYS_TO_STAY >= delay_ms;
}

static inline uint32_t at_most(uint32_t value, uint32_t limit)
{
	return value < limit ? value : limit;
}

static inline uint32_t time_in_room(const struct answerer *answerer, uint32_t stay_ms)
{
	return at_most(stay_ms, answerer->plan->rules.waiting_ttl_ms);
}

/* The sender's slot in this worker's shard of the waiting room, or NULL. */
static inline struct occupant *own_slot(const struct answerer *answerer,
                                        const struct exchange *exchange)
{
	return waiting_room_own_slot(answerer->plan->rules.room, answerer->worker, exchange->hash,
	                             exchange->room_guess, sender(exchange));
}

/* `slot` is from own_slot(). NULL will do, but is slower. */
static inline __attribute__((always_inline)) void
put_in_room(struct answerer *answerer, struct exchange *exchange, struct occupant *slot,
            uint32_t stay_ms, struct appointment appointment)
{
	struct waiting_device *device = &exchange->device;

	device->id = *sender(exchange);
	device->address = exchange->datagram->source;
	device->seen = answerer->now;
	device->expires = answerer->now + time_in_room(answerer, stay_ms);
	device->appointment = appointment;
	if (waiting_room_put_at(answerer->plan->rules.room, answerer->worker, exchange->hash, slot,
	                        device))
		count_one(answerer, COUNT_EVICTIONS);
}

/* Whether a waiting device may be offered a job that it is not bound to. One that comes before it
 * is due can only be bound, so asking often gains it nothing. */
static inline bool may_stand_in(const struct answerer *answerer, const struct exchange *exchange,
                                int64_t due)
{
	return due <= answerer->now && answerer->plan->rules.has_stand_ins &&
	       answerer->any_funded && exchange->query->first != MATCH_NONE &&
	       first_funded(answerer, exchange->query) != MATCH_NONE;
}

/* Asks a device in the waiting room back before it lapses, even with the longest jitter. Under
 * overload that holds only for those that are wanted. */
static inline uint32_t room_delay(const struct answerer *answerer, const struct exchange *exchange,
                                  bool is_wanted)
{
	const struct pacing *pacing = &answerer->pacing;
	uint32_t kept_ms = time_in_room(answerer, exchange->checkin.stay_ms);

	if (is_wanted)
		return at_most(pacing->wanted_ms, kept_ms / 3);
	return pacing->slowdown > 1 ? pacing->idle_ms : at_most(pacing->idle_ms, kept_ms / 2);
}

/* A device that has come early keeps the time that it was given, if a new delay could be as long.
 */
static inline bool keeps_appointment(const struct answerer *answerer, int64_t due, uint32_t mean_ms)
{
	return due > answerer->now && due - answerer->now <= pacing_longest(mean_ms);
}

/* Puts a device in the waiting room that was `due`, and is now told to wait for `delay_ms`. */
static inline __attribute__((always_inline)) void ask_back(struct answerer *answerer,
                                                           struct exchange *exchange,
                                                           struct occupant *slot, int64_t due,
                                                           uint32_t delay_ms)
{
	enum punctuality punctuality =
		answerer->now < due + LATE_MS ? PUNCTUALITY_ON_TIME : PUNCTUALITY_LATE;

	put_in_room(answerer, exchange, slot, exchange->checkin.stay_ms,
	            (struct appointment){due != 0 ? punctuality : PUNCTUALITY_UNPROVEN, delay_ms});
}

/* The profile must have been read, and matched if any round is open. */
void answer_checkin(struct answerer *answerer, struct exchange *exchange);

/* The same while the server is drained. Only a holder gets an OFFER, of the seat that it has. */
void answer_checkin_drained(struct answerer *answerer, struct exchange *exchange);

/* Takes the sender of a LEAVE out of the waiting room. In online mode it does nothing. */
void leave_room(struct answerer *answerer, struct exchange *exchange);
