/*
 * Answers any CHECKIN. answer_checkin(), at the end, picks the case.
 * Above it come the writing of an OFFER, the search of the plan in online mode, and the waiting
 * room and bindings of offline mode.
 */
#include "dataplane/answer/checkin.h"

#define OFFER_JOBS_MAX (WIRE_PAYLOAD_MAX / TICKET_SIZE)

/* Keeps what few check-ins need from taking the registers of the rest. */
#define OUT_OF_LINE __attribute__((noinline))

#define OFFER_ITEMS_AT (WIRE_HEADER_SIZE + sizeof(struct wire_offer))

/* Marks a cursor that passes over a binding. Any other cursor is a box of the plan. */
#define CURSOR_BINDING 0x80000000U

/* An OFFER being written over a check-in, item by item. Its tickets are signed later, together. */
struct offer {
	size_t size; /* of the datagram so far */
	uint8_t count;
};

#define OFFER_EMPTY ((struct offer){.size = OFFER_ITEMS_AT})

static inline struct wire_bytes constraint_of(const struct listing *listing)
{
	return (struct wire_bytes){listing_constraint(listing), listing->constraint_size};
}

static inline size_t offer_size_with(const struct offer *offer, struct wire_bytes constraint)
{
	return offer->size + wire_offer_item_size(TICKET_SIZE, constraint.size);
}

/* Adds a job to the offer. The caller has checked that the reply still fits. */
static inline __attribute__((always_inline)) void
offer_add(struct answerer *answerer, struct exchange *exchange, struct offer *offer, uint32_t job,
          uint32_t round, uint16_t turn, struct wire_bytes constraint)
{
	struct datagram *datagram = exchange->datagram;
	struct ticket_subject subject = {sender(exchange), &datagram->source, job, round};
	struct ticket_fields fields = {answerer->ticket_fields.expiry, turn,
	                               answerer->ticket_fields.key_number};
	struct wire_offer_item item = {job, round, {NULL, TICKET_SIZE}, constraint};
	uint8_t *ticket;

	if (answerer->plan->rules.has_stand_ins && stays_long_enough(answerer, exchange))
		fields.key_number ^= TICKET_CAN_WAIT;
	debug_assert(offer_size_with(offer, constraint) <= datagram->size);
	wire_offer_item_write(datagram->payload + offer->size, &item, &ticket);
	ticket_queue_add(&answerer->tickets, &subject, fields, ticket);
	if (ticket_queue_full(&answerer->tickets))
		sign_tickets(answerer);
	offer->size = offer_size_with(offer, constraint);
	offer->count++;
}

static inline uint32_t draw_delay(struct answerer *answerer, const struct exchange *exchange,
                                  uint32_t mean_ms)
{
	uint32_t delay_ms = pacing_jitter(&answerer->pacing, mean_ms);

	return exchange->entry != NULL ? returner_delay(answerer, exchange->entry, delay_ms)
	                               : delay_ms;
}

static inline void send_wait(struct answerer *answerer, struct exchange *exchange,
                             enum wait_reason reason, uint32_t mean_ms)
{
	respond_wait_for(answerer, exchange, reason, draw_delay(answerer, exchange, mean_ms));
}

static inline void offer_send(struct answerer *answerer, struct exchange *exchange,
                              const struct offer *offer, uint32_t cursor)
{
	struct wire_offer *fields = (struct wire_offer *)reply_body(exchange);

	debug_assert(offer->count > 0);
	fields->cursor = cursor;
	/* With a cursor, the device is to ask again at once. */
	fields->delay_ms = cursor != 0
	                           ? pacing_jitter(&answerer->pacing, answerer->pacing.wanted_ms)
	                           : draw_delay(answerer, exchange, answerer->pacing.wanted_ms);
	fields->count = offer->count;
	respond(answerer, exchange, WIRE_OFFER, exchange->datagram->payload + offer->size);
}

/* Offers a device the seat that is its own already, or asks for the padding that this needs. */
static inline void offer_lease(struct answerer *answerer, struct exchange *exchange,
                               const struct device_lease *lease, struct wire_bytes constraint,
                               uint32_t cursor)
{
	struct offer offer = OFFER_EMPTY;

	if (!reply_fits(exchange, offer_size_with(&offer, constraint))) {
		respond_pad(answerer, exchange, offer_size_with(&offer, constraint));
		return;
	}
	offer_add(answerer, exchange, &offer, lease->round->job, lease->round->number, lease->turn,
	          constraint);
	offer_send(answerer, exchange, &offer, cursor);
}

/* A walk through the plan's choices that hold a device and whose rounds it may join. */
struct search {
	uint32_t from; /* the box to go on from */
	/* For a device that is bound, its job's general choice. Only jobs ahead of it are offered.
	 */
	const struct plan_choice *bound_to;
	/* The choice found last, and its job's open round. */
	const struct plan_choice *choice;
	uint32_t round;
	bool looks_ahead; /* to the next round of a job whose open one the device has served */
};

/* No round has the number 0, so no tombstone keeps a device from that. */
static inline uint32_t round_to_join(const struct search *search)
{
	return search->looks_ahead && listing_says(search->choice->listing, ROUND_RECURS)
	               ? 0
	               : search->round;
}

static inline bool search_next(const struct answerer *answerer, const struct exchange *exchange,
                               struct search *search, const _Atomic uint64_t *set)
{
	const struct plan *plan = answerer->plan;

	while (search->from < plan->box_count) {
		uint32_t box = search->from > 0
		                       ? match_next(plan->index, exchange->query, set, search->from)
		               : set == plan->open ? exchange->query->first
		                                   : first_funded(answerer, exchange->query);
		const struct listing *listing;

		if (box == MATCH_NONE)
			return false;
		search->choice = &plan->choice_of[box];
		debug_assert(search->choice->first_box <= box && box < search->choice->end_box);
		search->from = search->choice->end_box;
		listing = search->choice->listing;
		search->round = atomic_load_explicit(&listing->round, memory_order_acquire);
		if (search->round != 0 &&
		    ((exchange->entry == NULL && !listing->has_limits) ||
		     !shm_bars_device(answerer->shm, listing, round_to_join(search),
		                      sender(exchange), exchange->hash, exchange->entry,
		                      answerer->now)))
			return true;
	}
	return false;
}

/* Returns the turn that a new ticket for the round must name; see struct device_lease. */
static inline uint16_t next_turn(const struct device_entry *entry, uint32_t job, uint32_t round)
{
	const struct device_lease *newest =
		entry != NULL ? shown_in_round(entry, job, round) : NULL;

	return newest != NULL ? newest->turn + 1 : 0;
}

static bool listed(const uint32_t *jobs, size_t count, uint32_t job)
{
	for (size_t i = 0; i < count; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it loses track of `count` */
		if (jobs[i] == job)
			return true;
	return false;
}

static inline enum offer_draw draw_found(struct answerer *answerer, const struct exchange *exchange,
                                         const struct search *search)
{
	unsigned repeats = exchange->repeats;

	if (!answerer->plan->rules.offer_budget)
		return OFFER_GRANTED;
	/* Following a cursor is no repeat, so each job that it leads to is counted apart. */
	if (exchange->checkin.cursor != 0)
		repeats = recent_note(&answerer->recent,
		                      recent_key(exchange->hash, search->choice->listing->job));
	return draw_offer(answerer, search->choice, search->round, repeats);
}

/* Offers funded jobs up to the first with no private constraint. Returns false if there is none. */
static inline bool offer_jobs(struct answerer *answerer, struct exchange *exchange,
                              struct search *search)
{
	struct offer offer = OFFER_EMPTY;
	uint32_t jobs[OFFER_JOBS_MAX];
	uint32_t cursor = 0;

	while (search_next(answerer, exchange, search, answerer->plan->funded)) {
		uint32_t job = search->choice->listing->job;
		struct wire_bytes constraint = constraint_of(search->choice->listing);

		if (search->bound_to != NULL &&
		    (search->choice > search->bound_to || job == search->bound_to->listing->job))
			break;
		if (listed(jobs, offer.count, job))
			continue;
		/* Nor does a job that ranks lower get it meanwhile. */
		if (exchange->entry != NULL &&
		    returner_must_wait(answerer, exchange->entry, search->choice->listing,
		                       search->round))
			break;
		if (!reply_fits(exchange, offer_size_with(&offer, constraint))) {
			if (offer.count == 0) {
				/* The padded check-in will take this one's place. */
				if (exchange->repeats == 0)
					recent_forget(&answerer->recent, exchange->hash);
				respond_pad(answerer, exchange,
				            offer_size_with(&offer, constraint));
				return true;
			}
			cursor = search->choice->first_box;
			break;
		}

		enum offer_draw drawn = draw_found(answerer, exchange, search);

		if (drawn == OFFER_SPENT)
			continue;
		if (drawn == OFFER_WITHHELD)
			break;
		debug_assert(offer.count < OFFER_JOBS_MAX);
		jobs[offer.count] = job;
		offer_add(answerer, exchange, &offer, job, search->round,
		          next_turn(exchange->entry, job, search->round), constraint);
		if (constraint.size == 0)
			break;
	}
	/* A device that passes over all these asks again at once, and is offered its binding. */
	if (search->bound_to != NULL)
		cursor = search->bound_to->end_box;
	if (offer.count > 0)
		offer_send(answerer, exchange, &offer, cursor);
	return offer.count > 0;
}

/* Whether an open round or its next could use the device, even if no offer can be made now. */
static inline bool wanted(const struct answerer *answerer, const struct exchange *exchange)
{
	struct search search = {.looks_ahead = true};

	return answerer->any_open && search_next(answerer, exchange, &search, answerer->plan->open);
}

static OUT_OF_LINE bool offer_any_job(struct answerer *answerer, struct exchange *exchange)
{
	uint32_t cursor = exchange->checkin.cursor;
	struct search search = {.from = cursor < CURSOR_BINDING ? cursor : 0};

	return offer_jobs(answerer, exchange, &search);
}

static inline __attribute__((always_inline)) void offer_nothing(struct answerer *answerer,
                                                                struct exchange *exchange)
{
	if (wanted(answerer, exchange))
		send_wait(answerer, exchange, WAIT_WANTED, answerer->pacing.wanted_ms);
	else
		send_wait(answerer, exchange, WAIT_NO_WORK, answerer->pacing.idle_ms);
}

/* Answers a check-in in online mode, or that of a device that cannot wait in offline mode. */
static inline void match_at_once(struct answerer *answerer, struct exchange *exchange)
{
	if (answerer->any_funded && exchange->query->first != MATCH_NONE &&
	    offer_any_job(answerer, exchange))
		return;
	offer_nothing(answerer, exchange);
}

static OUT_OF_LINE void put_unasked(struct answerer *answerer, struct exchange *exchange,
                                    uint32_t stay_ms)
{
	put_in_room(answerer, exchange, own_slot(answerer, exchange), stay_ms, NO_APPOINTMENT);
}

void leave_room(struct answerer *answerer, struct exchange *exchange)
{
	if (answerer->plan->rules.room == NULL)
		return;
	/* LEAVE carries no profile, so the exchange still has an earlier request's. */
	clear_profile(&exchange->device.profile);
	put_unasked(answerer, exchange, 0);
}

/* This is out of line, to keep short the path of the devices that stay. */
static OUT_OF_LINE bool in_room(const struct answerer *answerer, const struct exchange *exchange)
{
	struct waiting_device found;

	return waiting_room_find(answerer->plan->rules.room, sender(exchange), exchange->hash,
	                         &found) &&
	       found.expires > answerer->now;
}

static void offer_or_ask_back(struct answerer *answerer, struct exchange *exchange)
{
	struct occupant *slot = own_slot(answerer, exchange);
	int64_t due = occupant_due(slot);

	if (may_stand_in(answerer, exchange, due) && offer_any_job(answerer, exchange)) {
		put_unasked(answerer, exchange, exchange->checkin.stay_ms);
		return;
	}

	bool is_wanted = wanted(answerer, exchange);
	uint32_t mean_ms = room_delay(answerer, exchange, is_wanted);
	uint32_t delay_ms = keeps_appointment(answerer, due, mean_ms)
	                            ? due - answerer->now
	                            : draw_delay(answerer, exchange, mean_ms);

	ask_back(answerer, exchange, slot, due, delay_ms);
	respond_wait_for(answerer, exchange, is_wanted ? WAIT_WANTED : WAIT_NO_WORK, delay_ms);
}

/* Puts the device in the waiting room, answers it and returns true, if it can stay long enough. */
static OUT_OF_LINE bool admit_to_room(struct answerer *answerer, struct exchange *exchange)
{
	if (stays_long_enough(answerer, exchange)) {
		offer_or_ask_back(answerer, exchange);
		return true;
	}
	/* An earlier check-in may have promised to stay, and must no longer earn a binding. */
	if (in_room(answerer, exchange))
		put_unasked(answerer, exchange, 0);
	return false;
}

/* Returns the job's general choice, or NULL if the listing points into another plan than this. */
static const struct plan_choice *general_choice(const struct plan *plan,
                                                const struct listing *listing)
{
	uint32_t box = atomic_load_explicit(&listing->general_box, memory_order_relaxed);

	return box < plan->box_count && plan->choice_of[box].listing == listing
	               ? &plan->choice_of[box]
	               : NULL;
}

static bool still_fits(struct answerer *answerer, const struct exchange *exchange,
                       const struct listing *listing)
{
	const struct plan_choice *general = general_choice(answerer->plan, listing);

	/* The plan may lag behind the device table. ACCEPT is checked again in any case. */
	return general == NULL ||
	       (match_box_draws(answerer->plan->index, general->first_box, sender(exchange)) &&
	        match_run_holds(answerer->plan->index, general->first_box, general->end_box,
	                        &exchange->device.profile));
}

/* Tells the control thread that the device will not take its binding. */
static void decline(struct answerer *answerer, struct exchange *exchange, bool unwilling)
{
	struct event event = {
		.kind = EVENT_DECLINE,
		.decline = {exchange->binding->token.serial, unwilling},
	};
	uint32_t soon_ms = answerer->pacing.wanted_ms / 2;

	if (defer_event(answerer, exchange, &event))
		respond_wait(answerer, exchange, WAIT_WANTED, soon_ms);
}

static bool offer_job_ahead(struct answerer *answerer, struct exchange *exchange, int64_t due)
{
	const struct listing *listing = exchange->binding->round->listing;
	struct search search = {.bound_to = general_choice(answerer->plan, listing)};

	return binding_may_yield(exchange->binding) && exchange->checkin.cursor == 0 &&
	       search.bound_to != NULL && stays_long_enough(answerer, exchange) &&
	       may_stand_in(answerer, exchange, due) && offer_jobs(answerer, exchange, &search);
}

/* The cursor names the binding, so a late copy of a check-in cannot decline the next. */
static inline uint32_t cursor_past(const struct device_lease *binding)
{
	return CURSOR_BINDING | (uint32_t)binding->token.serial;
}

/* Offers a device the seat that the binder has set aside for it, unless it declines. */
static OUT_OF_LINE void answer_binding(struct answerer *answerer, struct exchange *exchange)
{
	struct device_lease *binding = exchange->binding;
	const struct listing *listing = binding->round->listing;
	uint32_t cursor = cursor_past(binding);
	/* Online there is none, and the binding is for a device that was preempted. */
	bool has_room = answerer->plan->rules.room != NULL;
	int64_t due = has_room ? occupant_due(own_slot(answerer, exchange)) : 0;
	int64_t not_yet = 0;

	if (has_room)
		put_unasked(answerer, exchange, exchange->checkin.stay_ms);
	if (exchange->checkin.cursor == cursor)
		decline(answerer, exchange, true);
	else if (!still_fits(answerer, exchange, listing))
		decline(answerer, exchange, false);
	else if (!offer_job_ahead(answerer, exchange, due))
		offer_lease(answerer, exchange, binding, constraint_of(listing), cursor);
	if (wire_header_of(exchange->datagram->payload)->type == WIRE_OFFER)
		atomic_compare_exchange_strong(&binding->heard, &not_yet, answerer->now);
}

static OUT_OF_LINE void answer_holder(struct answerer *answerer, struct exchange *exchange)
{
	if (!from_holders_address(exchange))
		count_one(answerer, COUNT_ID_CONFLICTS);
	note_holder(answerer, exchange);
	offer_lease(answerer, exchange, exchange->held, (struct wire_bytes){0}, 0);
}

static inline __attribute__((always_inline)) void count_checkin(struct answerer *answerer,
                                                                const struct exchange *exchange)
{
	count_one(answerer, COUNT_CHECKINS);
	if (sampler_takes(&answerer->sampler, exchange->hash))
		note_sighting(answerer, exchange);
}

void answer_checkin_drained(struct answerer *answerer, struct exchange *exchange)
{
	const struct device_lease *binding = exchange->binding;

	count_checkin(answerer, exchange);
	if (answerer->plan->rules.room != NULL && in_room(answerer, exchange))
		put_unasked(answerer, exchange, 0);
	if (exchange->held != NULL)
		answer_holder(answerer, exchange);
	else if (binding != NULL && exchange->checkin.cursor == cursor_past(binding))
		decline(answerer, exchange, true);
	/* Its seat is freed for another device, unless it may yet accept an earlier offer of it. */
	else if (binding != NULL &&
	         atomic_load_explicit(&binding->heard, memory_order_relaxed) == 0)
		decline(answerer, exchange, false);
	else
		offer_nothing(answerer, exchange);
}

void answer_checkin(struct answerer *answerer, struct exchange *exchange)
{
	count_checkin(answerer, exchange);
	if (exchange->binding != NULL)
		answer_binding(answerer, exchange);
	else if (exchange->held != NULL)
		answer_holder(answerer, exchange);
	else if (answerer->plan->rules.room == NULL || !admit_to_room(answerer, exchange))
		match_at_once(answerer, exchange);
}
