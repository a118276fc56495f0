/* CHECKIN: nearly all the traffic. */
#include "dataplane/answer/history.h"
#include "dataplane/answer/offer.h"

#define OFFER_JOBS_MAX (WIRE_PAYLOAD_MAX / TICKET_SIZE)

/* Keeps what few check-ins need from taking the registers of the rest. */
#define OUT_OF_LINE __attribute__((noinline))

/* A walk through the plan's entries that hold a device and whose rounds it may join. */
struct search {
	uint32_t from;
	/* What was found last. */
	const struct plan_term *term;
	uint32_t round;
};

static inline bool search_next(const struct answerer *answerer, const struct exchange *exchange,
                               struct search *search, const _Atomic uint64_t *set)
{
	const struct plan *plan = answerer->plan;

	while (search->from < plan->term_count) {
		uint32_t term =
			search->from == 0 && set == answerer->searched
				? exchange->query->first
				: match_next(plan->index, exchange->query, set, search->from);
		const struct listing *listing;

		if (term == MATCH_NONE)
			return false;
		search->term = &plan->terms[term];
		search->from = search->term->entry_end;
		listing = search->term->listing;
		search->round = atomic_load_explicit(&listing->round, memory_order_acquire);
		if (search->round != 0 &&
		    !kept_from_round(exchange->entry, listing->job, search->round, answerer->now))
			return true;
	}
	return false;
}

static bool listed(const uint32_t *jobs, size_t count, uint32_t job)
{
	for (size_t i = 0; i < count; i++)
		if (jobs[i] == job)
			return true;
	return false;
}

static inline bool draw_offer(struct answerer *answerer, const struct search *search)
{
	return !answerer->plan->rules.offer_budget ||
	       budget_draw(&answerer->chunks, answerer->plan, search->term, search->round,
	                   answerer->now);
}

/* Lists funded jobs up to the first with no private constraint. False if there is none. */
static inline bool offer_jobs(struct answerer *answerer, struct exchange *exchange,
                              struct search *search)
{
	struct offer offer = OFFER_EMPTY;
	uint32_t jobs[OFFER_JOBS_MAX];
	uint32_t cursor = 0;

	while (search_next(answerer, exchange, search, answerer->plan->funded)) {
		uint32_t job = search->term->listing->job;
		struct wire_bytes constraint = constraint_of(search->term->listing);

		if (listed(jobs, offer.count, job))
			continue;
		if (!reply_fits(exchange, offer_size_with(&offer, constraint))) {
			if (offer.count == 0) {
				respond_pad(answerer, exchange,
				            offer_size_with(&offer, constraint));
				return true;
			}
			cursor = search->term->entry_start;
			break;
		}
		if (!draw_offer(answerer, search))
			continue;
		jobs[offer.count] = job;
		offer_add(answerer, exchange, &offer, job, search->round,
		          next_turn(exchange->entry, job, search->round), constraint);
		if (constraint.size == 0)
			break;
	}
	if (offer.count > 0)
		offer_send(answerer, exchange, &offer, cursor);
	return offer.count > 0;
}

static inline bool wanted(const struct answerer *answerer, const struct exchange *exchange)
{
	struct search search = {.from = 0};

	return answerer->any_open && search_next(answerer, exchange, &search, answerer->plan->open);
}

static inline uint32_t at_most(uint32_t value, uint32_t limit)
{
	return value < limit ? value : limit;
}

static OUT_OF_LINE bool offer_any_job(struct answerer *answerer, struct exchange *exchange)
{
	uint32_t cursor = exchange->checkin.cursor;
	struct search search = {.from = cursor < CURSOR_BINDING ? cursor : 0};

	return offer_jobs(answerer, exchange, &search);
}

/* What offer_any_job() comes to for a device with no history, when its best job is on offer and has
 * no private constraint. False, with nothing written, in any other case. */
static inline bool offer_best_job(struct answerer *answerer, struct exchange *exchange)
{
	const struct plan *plan = answerer->plan;
	const struct wire_bytes unconstrained = {0};
	struct offer offer = OFFER_EMPTY;
	struct search search;

	if (answerer->searched != plan->funded || exchange->entry != NULL ||
	    exchange->checkin.cursor != 0 || exchange->query->first == MATCH_NONE)
		return false;
	search.term = &plan->terms[exchange->query->first];

	const struct listing *listing = search.term->listing;

	search.round = atomic_load_explicit(&listing->round, memory_order_acquire);
	if (search.round == 0 || listing->constraint_size != 0 ||
	    !reply_fits(exchange, offer_size_with(&offer, unconstrained)) ||
	    !draw_offer(answerer, &search))
		return false;
	offer_add(answerer, exchange, &offer, listing->job, search.round, 0, unconstrained);
	offer_send(answerer, exchange, &offer, 0);
	return true;
}

/* The online path. */
static inline void match_at_once(struct answerer *answerer, struct exchange *exchange)
{
	if (answerer->any_funded &&
	    (offer_best_job(answerer, exchange) || offer_any_job(answerer, exchange)))
		return;
	if (wanted(answerer, exchange))
		respond_wait(answerer, exchange, WAIT_WANTED, answerer->pacing.wanted_ms);
	else
		respond_wait(answerer, exchange, WAIT_NO_WORK, answerer->pacing.idle_ms);
}

/* Asks a device in the waiting room back before it lapses, even with the longest jitter. Under
 * overload that holds only for those that are wanted. */
static void ask_back(struct answerer *answerer, struct exchange *exchange)
{
	const struct pacing *pacing = &answerer->pacing;
	uint32_t kept_ms = exchange->device.expires - answerer->now;

	if (wanted(answerer, exchange))
		respond_wait(answerer, exchange, WAIT_WANTED,
		             at_most(pacing->wanted_ms, kept_ms / 3));
	else
		respond_wait(answerer, exchange, WAIT_NO_WORK,
		             pacing->stretch > 1 ? pacing->idle_ms
		                                 : at_most(pacing->idle_ms, kept_ms / 2));
}

static OUT_OF_LINE void report_sighting(struct answerer *answerer, const struct exchange *exchange)
{
	struct sighting sighting = {
		.id = *sender(exchange),
		.hash = exchange->hash,
		.time = answerer->now,
		.attribute_list = answerer->plan->rules.attributes.id,
		.address = exchange->datagram->source,
		.profile = exchange->device.profile,
	};

	ring_put(answerer->channel.sightings, &sighting, 1);
}

static OUT_OF_LINE void answer_holder(struct answerer *answerer, struct exchange *exchange)
{
	if (!from_holders_address(exchange))
		tally(answerer, COUNT_ID_CONFLICTS);
	note_holder(answerer, exchange);
	offer_lease(answerer, exchange, held_lease(exchange->entry), (struct wire_bytes){0}, 0);
}

void answer_checkin(struct answerer *answerer, struct exchange *exchange)
{
	tally(answerer, COUNT_CHECKINS);
	if (sampler_takes(&answerer->sampler, exchange->hash))
		report_sighting(answerer, exchange);

	if (is_bound(exchange->entry))
		answer_bound(answerer, exchange);
	else if (held_lease(exchange->entry) != NULL)
		answer_holder(answerer, exchange);
	else if (answerer->plan->rules.room != NULL && admit_to_room(answerer, exchange))
		ask_back(answerer, exchange);
	else
		match_at_once(answerer, exchange);
}
