/* Picks spot checks from a burst whose replies are written, and not yet sealed. */
#include "dataplane/answer/answerer.h"
#include "dataplane/wire/reply.h"

/* Even a quiet worker picks only one check-in in so many. It picks every offer. */
#define CHECKIN_GAP_MIN 16

/* The gaps grow and shrink so that picks are about this far apart. */
#define PICKS_APART_MS 2

#define GAP_MAX (1U << 24)
#define REVIEW_MS 1000

static void count_down(struct spot_checks *checks, struct countdown *countdown, uint64_t from,
                       uint32_t mean_gap)
{
	debug_assert(mean_gap > 0 && mean_gap <= GAP_MAX);
	checks->random = checks->random * 6364136223846793005U + 1442695040888963407U;
	countdown->mean_gap = mean_gap;
	/* Gaps of one length could keep step with a device, and always or never pick it. */
	countdown->gap = 1 + (uint32_t)((checks->random >> 32) * (2 * mean_gap - 1) >> 32);
	countdown->due = from + countdown->gap;
}

static void count_down_again(struct spot_checks *checks, struct countdown *countdown,
                             uint32_t least, int64_t now)
{
	uint32_t mean = countdown->mean_gap;

	if (now - countdown->picked < PICKS_APART_MS / 2 && mean < GAP_MAX)
		mean *= 2;
	else if (now - countdown->picked >= 2 * PICKS_APART_MS && mean > least)
		mean /= 2;
	countdown->picked = now;
	count_down(checks, countdown, countdown->due, mean);
}

static void review(struct spot_checks *checks, struct countdown *countdown, uint32_t least,
                   uint64_t from, int64_t now)
{
	if (countdown->mean_gap == 0 ||
	    (countdown->mean_gap > least && now - countdown->picked >= REVIEW_MS))
		count_down(checks, countdown, from, least);
}

static struct sighting spot_check_of(const struct answerer *answerer,
                                     const struct exchange *exchange, uint32_t stands_for)
{
	return (struct sighting){.id = *sender(exchange),
	                         .hash = exchange->hash,
	                         .time = answerer->now,
	                         .address = exchange->datagram->source,
	                         .stands_for = stands_for};
}

static struct wire_reply reply_to(const struct exchange *exchange)
{
	struct wire_reply reply;

	if (wire_reply_read(exchange->datagram->payload, exchange->datagram->size, &reply) !=
	    WIRE_VALID)
		reply.header.type = 0;
	return reply;
}

static bool came_from_holder(const struct answerer *answerer, const struct exchange *exchange)
{
	return answerer->holders >> (exchange->datagram - answerer->burst) & 1;
}

static void pass_on_checkin(struct answerer *answerer, const struct exchange *exchange)
{
	struct sighting check =
		spot_check_of(answerer, exchange, answerer->spot_checks.checkins.gap);
	struct wire_reply reply = reply_to(exchange);

	if (exchange->checkin.cursor == 0 && reply.header.type == WIRE_WAIT)
		check.told_ms = reply.wait.delay_ms;
	else if (exchange->checkin.cursor == 0 && reply.header.type == WIRE_OFFER)
		check.told_ms = reply.offer.delay_ms;
	ring_put(answerer->channel.sightings, &check, 1);
}

/* A device may pass over a job that has a private constraint. */
static void pass_on_offer(struct answerer *answerer, const struct exchange *exchange)
{
	struct sighting check = spot_check_of(answerer, exchange, 1);
	struct wire_reply reply = reply_to(exchange);
	struct wire_offer_item item;

	if (reply.header.type != WIRE_OFFER || came_from_holder(answerer, exchange))
		return;
	while (wire_offer_item_next(&reply.items, &item)) {
		check.job = item.job;
		check.is_offered = item.constraint.size == 0;
	}
	if (check.is_offered)
		ring_put(answerer->channel.sightings, &check, 1);
}

static bool was_offered(const struct exchange *exchange)
{
	return wire_header_of(exchange->datagram->payload)->type == WIRE_OFFER;
}

/* A revoked device's request is refused before it counts as a check-in. */
static bool was_counted(const struct exchange *exchange)
{
	return exchange->query != NULL &&
	       wire_header_of(exchange->datagram->payload)->type != WIRE_REFUSED;
}

void pass_on_spot_checks(struct answerer *answerer, const struct exchange *end)
{
	struct spot_checks *checks = &answerer->spot_checks;
	uint64_t checkins = counted(answerer, COUNT_CHECKINS);
	uint64_t offers = counted(answerer, COUNT_REPLY_OFFER);
	int64_t now = answerer->now;

	/* The counters go back to what they were before the burst, and then forward again. */
	for (const struct exchange *each = answerer->exchanges; each < end; each++) {
		checkins -= was_counted(each);
		offers -= was_offered(each);
	}
	if (now >= checks->next_review) {
		review(checks, &checks->checkins, CHECKIN_GAP_MIN, checkins, now);
		review(checks, &checks->offers, 1, offers, now);
		checks->next_review = now + REVIEW_MS;
	}
	for (const struct exchange *each = answerer->exchanges; each < end; each++) {
		if (was_counted(each) && ++checkins >= checks->checkins.due) {
			pass_on_checkin(answerer, each);
			count_down_again(checks, &checks->checkins, CHECKIN_GAP_MIN, now);
		}
		if (was_offered(each) && ++offers >= checks->offers.due) {
			pass_on_offer(answerer, each);
			count_down_again(checks, &checks->offers, 1, now);
		}
	}
}
