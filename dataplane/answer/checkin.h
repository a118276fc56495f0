/*
 * What the rest of this folder needs of checkin.c. The functions that a burst's stages call for
 * every check-in are inline.
 */
#pragma once

#include "dataplane/answer/respond.h"

static inline void clear_profile(struct device_profile *profile)
{
	for (size_t i = 0; i < DEVICE_VALUES; i++)
		profile->values[i] = VALUE_MISSING;
	profile->runtimes = 0;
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

/*
 * Turns the profile that a CHECKIN or ACCEPT carries into the one that the plan is matched against.
 * The exchange's values past the attribute list must be missing already. Returns false, having
 * answered or dropped the request, if it does not follow that list.
 */
static inline bool read_profile(struct answerer *answerer, struct exchange *exchange,
                                struct wire_profile sent)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	struct device_profile *profile = &exchange->device.profile;

	if (sent.attribute_list != rules->attributes.id) {
		respond_attribute_list(answerer, exchange);
		return false;
	}
	if (sent.value_count != rules->attributes.count) {
		respond_invalid(answerer, exchange, WIRE_MALFORMED);
		return false;
	}
	for (size_t i = 0; i < sent.value_count; i++) {
		double value = wire_profile_value(&sent, i);

		profile->values[i] = __builtin_expect(isnan(value), false) ? VALUE_MISSING : value;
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

/* The profile must have been read, and matched if any round is open or funded. */
void answer_checkin(struct answerer *answerer, struct exchange *exchange);

/* Takes the sender of a LEAVE out of the waiting room. In online mode it does nothing. */
void leave_room(struct answerer *answerer, struct exchange *exchange);
