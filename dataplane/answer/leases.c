/*
 * Answers ACCEPT, PING, REPORT and LEAVE. The device table settles repeats and PINGs, and whatever
 * would change a seat is deferred to the control thread.
 */
#include "dataplane/answer/checkin.h"

/* Notes a request that names the device's live lease. It counts as a heartbeat. */
static void hear_holder(struct answerer *answerer, struct exchange *exchange)
{
	debug_assert(exchange->held != NULL);
	atomic_store_explicit(&exchange->held->heard, answerer->now, memory_order_relaxed);
	note_holder(answerer, exchange);
	exchange->address_proven |= from_holders_address(exchange);
}

/*
 * Answers WAIT and returns true if this node of a cluster may not have heard of the lease yet, and
 * so cannot say that it is gone. With serial 0 it asks whether the node is cut off.
 */
static bool wait_if_behind(struct answerer *answerer, struct exchange *exchange, uint64_t serial)
{
	if (serial < answerer->unseen_serial || !in_cluster(answerer))
		return false;

	uint32_t heartbeat_ms =
		exchange->held != NULL ? lease_briefing(exchange->held).heartbeat_ms : 0;

	respond_wait(answerer, exchange, WAIT_BUSY, holders_delay(answerer, heartbeat_ms));
	return true;
}

/* A node that is cut off cannot say that a live lease still is. */
static void show_lease(struct answerer *answerer, struct exchange *exchange,
                       const struct device_lease *lease)
{
	if (lease != exchange->held || !wait_if_behind(answerer, exchange, 0))
		respond_lease(answerer, exchange, lease);
}

static void refuse_lease(struct answerer *answerer, struct exchange *exchange)
{
	if (!wait_if_behind(answerer, exchange, exchange->request.lease.serial))
		respond_gone(answerer, exchange, GONE_UNKNOWN);
}

static void refuse_ticket(struct answerer *answerer, struct exchange *exchange)
{
	if (wait_if_behind(answerer, exchange, 0))
		return;
	count_one(answerer, COUNT_BAD_TICKETS);
	respond_gone(answerer, exchange, GONE_TICKET);
}

static bool ticket_genuine(const struct answerer *answerer, const struct exchange *exchange,
                           struct ticket_fields *fields)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	const struct wire_accept *accept = &exchange->request.accept;
	struct ticket_subject subject = {sender(exchange), &exchange->datagram->source, accept->job,
	                                 accept->round};

	return ticket_verify(accept->ticket, &subject, rules->ticket_keys, rules->ticket_key_number,
	                     fields);
}

/* Answers an ACCEPT whose turn the device has taken already. Returns false if it has not. */
static bool answer_repeat(struct answerer *answerer, struct exchange *exchange, uint16_t turn)
{
	const struct wire_accept *accept = &exchange->request.accept;
	const struct device_lease *newest =
		shown_in_round(exchange->entry, accept->job, accept->round);
	int16_t turns_ago;

	if (newest == NULL)
		return false;
	turns_ago = (int16_t)(newest->turn - turn);
	if (turns_ago < 0 || (turns_ago == 0 && lease_status(newest).state == LEASE_BINDING))
		return false;
	if (turns_ago > 0) {
		respond_gone(answerer, exchange, GONE_SERVED);
		return true;
	}
	if (newest == exchange->held)
		hear_holder(answerer, exchange);
	show_lease(answerer, exchange, newest);
	return true;
}

static void ask_for_seat(struct answerer *answerer, struct exchange *exchange,
                         struct ticket_fields fields)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	int64_t age = (int64_t)rules->offer_ttl_ms - ticket_time_left(fields, answerer->now);
	struct event event = {
		.kind = EVENT_ACCEPT,
		.accept = {.job = exchange->request.accept.job,
	                   .round = exchange->request.accept.round,
	                   .turn = fields.turn,
	                   .can_wait = ticket_can_wait(fields, rules->ticket_key_number),
	                   .offer_age_ms = age > 0 ? age : 0,
	                   .attribute_list = rules->attributes.id,
	                   .profile = exchange->device.profile},
	};

	defer_request(answerer, exchange, &event);
}

void answer_accept(struct answerer *answerer, struct exchange *exchange)
{
	struct ticket_fields fields;
	bool fresh;

	count_one(answerer, COUNT_ACCEPTS);
	if (!ticket_genuine(answerer, exchange, &fields)) {
		refuse_ticket(answerer, exchange);
		return;
	}
	/* An expired ticket takes no seat and proves no address, but still finds its own lease. */
	fresh = ticket_time_left(fields, answerer->now) > 0;
	exchange->address_proven = fresh;
	/* A node may not have heard yet that the lease has ended, so the leader answers. */
	if (fresh && in_cluster(answerer) && exchange->held != NULL) {
		if (read_profile(answerer, exchange, exchange->request.profile))
			ask_for_seat(answerer, exchange, fields);
		return;
	}
	if (answer_repeat(answerer, exchange, fields.turn))
		return;
	if (!fresh)
		refuse_ticket(answerer, exchange);
	else if (exchange->held != NULL)
		respond_gone(answerer, exchange, GONE_OTHER_LEASE);
	else if (read_profile(answerer, exchange, exchange->request.profile))
		ask_for_seat(answerer, exchange, fields);
}

/* Returns the lease or tombstone that the request names with the right secret, or NULL. */
static const struct device_lease *named_lease(struct answerer *answerer, struct exchange *exchange)
{
	const struct lease_token *token = &exchange->request.lease;
	struct device_lease *lease = shown_by_serial(exchange->entry, token->serial);

	if (lease == NULL || lease->token.secret != token->secret)
		return NULL;
	if (lease == exchange->held)
		hear_holder(answerer, exchange);
	else
		returner_hear(answerer, lease);
	return lease;
}

/* A lease that was shown after the exchange looked is live, though it is not `held`. */
static bool is_live(const struct device_lease *lease)
{
	return lease_status(lease).state < LEASE_REPORTED;
}

static bool ended_for(const struct device_lease *lease, enum gone_reason reason)
{
	struct lease_status status = lease != NULL ? lease_status(lease) : (struct lease_status){0};

	return status.state == LEASE_ENDED && status.reason == reason;
}

void answer_ping(struct answerer *answerer, struct exchange *exchange)
{
	const struct device_lease *lease = named_lease(answerer, exchange);

	count_one(answerer, COUNT_PINGS);
	if (lease == NULL)
		refuse_lease(answerer, exchange);
	else
		show_lease(answerer, exchange, lease);
}

static void defer_report(struct answerer *answerer, struct exchange *exchange)
{
	const struct wire_request *request = &exchange->request;
	struct event event = {
		.kind = EVENT_REPORT,
		.report = {request->lease, request->report.failed, request->report.took_ms,
	                   request->report.stay_ms, .result_size = request->result.size},
	};

	/* Else a cluster's leader would bind the device, and it would come back here. */
	if (shm_is_drained(answerer->shm))
		event.report.stay_ms = 0;
	put(event.report.result, request->result.data, request->result.size);
	defer_request(answerer, exchange, &event);
}

/* An owner may confirm a seat before its device reports, and the result must still be stored. */
static bool may_lack_result(const struct device_lease *lease, const struct wire_request *request)
{
	return request->result.size > 0 && !request->report.failed &&
	       lease_status(lease).state == LEASE_REPORTED;
}

void answer_report(struct answerer *answerer, struct exchange *exchange)
{
	const struct device_lease *lease = named_lease(answerer, exchange);
	const struct wire_report *report = &exchange->request.report;

	count_one(answerer, COUNT_REPORTS);
	if (lease == NULL)
		refuse_lease(answerer, exchange);
	else if (is_live(lease) || may_lack_result(lease, &exchange->request))
		defer_report(answerer, exchange);
	else if (report->failed && ended_for(lease, GONE_FAILED))
		respond_ok(answerer, exchange, 0);
	else if (!report->failed && lease_status(lease).state == LEASE_REPORTED)
		respond_ok(answerer, exchange, lease->speed);
	else
		respond_lease(answerer, exchange, lease);
}

/* Offline, the control thread counts on a device whose report said that it would stay. */
static bool may_be_idle(const struct answerer *answerer, const struct exchange *exchange)
{
	return answerer->plan->rules.room != NULL && exchange->entry != NULL &&
	       exchange->held == NULL;
}

void answer_leave(struct answerer *answerer, struct exchange *exchange)
{
	const struct device_lease *lease = named_lease(answerer, exchange);
	bool gives_up_seat = lease != NULL && is_live(lease);
	struct event event = {.kind = EVENT_LEAVE};

	count_one(answerer, COUNT_LEAVES);
	if (lease == NULL && wait_if_behind(answerer, exchange, exchange->request.lease.serial))
		return;
	/* A late copy must not undo what the device has done since it came back. */
	if (ended_for(lease, GONE_LEFT)) {
		respond_ok(answerer, exchange, 0);
		return;
	}
	leave_room(answerer, exchange);
	if (gives_up_seat)
		event.leave.lease = lease->token;
	if (gives_up_seat || exchange->binding != NULL || may_be_idle(answerer, exchange))
		defer_request(answerer, exchange, &event);
	else
		respond_ok(answerer, exchange, 0);
}
