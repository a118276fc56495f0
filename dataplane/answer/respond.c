/* Writes the replies that are too rare to be inline in respond.h. */
#include "dataplane/answer/respond.h"

#include <assert.h>

#include "dataplane/wire/proof.h"
#include "shm/types/constraint_code.h"

/* RETRY rounds up to this, so that a reply that has grown a little by then still fits. */
#define PAD_STEP 128

#define LONGEST_ASSIGN                                                                 \
	(sizeof(struct wire_assign) + 1 + JOB_ENDPOINT_MAX + 2 + JOB_PAYLOAD_MAX + 1 + \
	 sizeof(struct proof))
#define LONGEST_OFFER_OF_ONE                                                          \
	(sizeof(struct wire_offer) + 2 * sizeof(uint32_t) + 1 + WIRE_TICKET_MAX + 2 + \
	 CONSTRAINT_CODE_MAX)
#define ENCRYPTED_BODY_MAX (WIRE_PAYLOAD_MAX - WIRE_HEADER_SIZE - WIRE_CIPHER_SIZE)

static_assert(LONGEST_ASSIGN <= ENCRYPTED_BODY_MAX && LONGEST_OFFER_OF_ONE <= ENCRYPTED_BODY_MAX,
              "any job must fit a datagram, even an encrypted one");
static_assert(WIRE_HEADER_SIZE + sizeof(struct wire_retry) <= WIRE_REQUEST_MIN,
              "RETRY must fit any request");
static_assert(COUNT_REPLY_RETRY - COUNT_REPLY_OFFER == WIRE_RETRY - WIRE_OFFER,
              "reply_counter() needs the counters in the order of the types");
static_assert(JOB_KEY_SIZE == PROOF_KEY_SIZE, "a job's key signs its proofs");

void respond_retry(struct answerer *answerer, struct exchange *exchange, uint16_t pad_to)
{
	struct wire_retry retry = {.pad_to = pad_to};

	respond(answerer, exchange, WIRE_RETRY, put(reply_body(exchange), &retry, sizeof(retry)));
}

void respond_pad(struct answerer *answerer, struct exchange *exchange, size_t size)
{
	size_t sealed = size + seal_size(answerer, exchange);
	size_t rounded = (sealed + PAD_STEP - 1) / PAD_STEP * PAD_STEP;

	respond_retry(answerer, exchange, rounded < WIRE_PAYLOAD_MAX ? rounded : WIRE_PAYLOAD_MAX);
}

static void respond_with(struct answerer *answerer, struct exchange *exchange, enum wire_type type,
                         struct wire_reply *reply)
{
	uint8_t *payload = exchange->datagram->payload;

	reply->header = *wire_header_of(payload);
	reply->header.type = type;

	size_t size = wire_reply_write(reply, payload);
	/* ASSIGN is encrypted even if its request was only signed. */
	size_t nonce_size = type == WIRE_ASSIGN && answerer->auth.on
	                            ? WIRE_CIPHER_SIZE - seal_size(answerer, exchange)
	                            : 0;

	if (reply_fits(exchange, size + nonce_size))
		respond(answerer, exchange, type, payload + size);
	else
		respond_pad(answerer, exchange, size + nonce_size);
}

void respond_busy(struct answerer *answerer, struct exchange *exchange)
{
	count_one(answerer, COUNT_RING_FULL);
	respond_wait(answerer, exchange, WAIT_BUSY,
	             pacing_busy_delay(&answerer->pacing, answerer->now));
}

void respond_ok(struct answerer *answerer, struct exchange *exchange, float speed)
{
	respond_with(answerer, exchange, WIRE_OK, &(struct wire_reply){.ok = {speed}});
}

void respond_gone(struct answerer *answerer, struct exchange *exchange, enum gone_reason reason)
{
	respond_with(answerer, exchange, WIRE_GONE, &(struct wire_reply){.gone = {reason}});
}

void respond_refused(struct answerer *answerer, struct exchange *exchange, enum refusal reason)
{
	struct wire_reply reply = {.refused = {reason, WIRE_VERSION, WIRE_VERSION}};

	respond_with(answerer, exchange, WIRE_REFUSED, &reply);
}

void respond_attribute_list(struct answerer *answerer, struct exchange *exchange)
{
	uint8_t names[WIRE_NAMES_MAX];
	struct wire_reply reply = wire_retry_with_list(&answerer->plan->rules.attributes,
	                                               knows_types(exchange), names);

	respond_with(answerer, exchange, WIRE_RETRY, &reply);
}

static uint32_t time_left(int64_t until, int64_t now)
{
	if (until <= now)
		return 0;
	return until - now < UINT32_MAX ? until - now : UINT32_MAX;
}

static struct wire_assign assignment(const struct device_lease *lease, uint32_t time_left_ms,
                                     uint32_t heartbeat_ms)
{
	uint32_t gang_size =
		lease->round->listing->gang_size > 0 ? lease->round->listing->gang_size : 1;

	return (struct wire_assign){
		.lease = lease->token,
		.job = lease->round->job,
		.round = lease->round->number,
		.seat = lease->seat,
		.attempt = lease->attempt,
		.gang = lease->seat / gang_size,
		.rank = lease->seat % gang_size,
		.gang_size = gang_size,
		.time_left_ms = time_left_ms,
		.heartbeat_ms = heartbeat_ms,
	};
}

static void respond_assign(struct answerer *answerer, struct exchange *exchange,
                           const struct device_lease *lease, const struct briefing *briefing,
                           int64_t deadline)
{
	const struct listing *listing = lease->round->listing;
	struct proof proof = {.claim = {.job = lease->round->job,
	                                .round = lease->round->number,
	                                .seat = lease->seat,
	                                .attempt = lease->attempt,
	                                .device = *sender(exchange)}};
	struct wire_reply reply = {
		.assign = assignment(lease, time_left(deadline, answerer->now),
	                             briefing->heartbeat_ms),
		.endpoint = {(const uint8_t *)briefing->endpoint, briefing->endpoint_size},
		.payload = {(const uint8_t *)briefing->payload, briefing->payload_size},
		.proof = {(const uint8_t *)&proof, sizeof(proof)},
	};

	if (answerer->omits_proofs)
		reply.proof.size = 0;
	else
		proof_sign(&proof, listing->key);
	respond_with(answerer, exchange, WIRE_ASSIGN, &reply);
}

uint32_t holders_delay(const struct answerer *answerer, uint32_t heartbeat_ms)
{
	uint32_t longest = heartbeat_ms / 6;
	uint32_t wanted = answerer->pacing.wanted_ms;

	return heartbeat_ms > 0 && wanted > longest ? longest : wanted;
}

static void respond_hold(struct answerer *answerer, struct exchange *exchange,
                         const struct device_lease *lease, uint32_t heartbeat_ms)
{
	struct wire_reply reply = {.hold = {.lease = lease->token,
	                                    .job = lease->round->job,
	                                    .round = lease->round->number}};

	reply.hold.delay_ms =
		pacing_jitter(&answerer->pacing, holders_delay(answerer, heartbeat_ms));
	respond_with(answerer, exchange, WIRE_HOLD, &reply);
}

void respond_lease(struct answerer *answerer, struct exchange *exchange,
                   const struct device_lease *lease)
{
	struct briefing briefing = lease_briefing(lease);
	struct lease_status status = lease_status(lease);

	debug_assert(status.state != LEASE_BINDING);
	if (status.state == LEASE_RUNNING)
		respond_assign(answerer, exchange, lease, &briefing, status.until);
	else if (status.state == LEASE_HELD)
		respond_hold(answerer, exchange, lease, briefing.heartbeat_ms);
	else if (status.state == LEASE_REPORTED)
		respond_with(answerer, exchange, WIRE_GONE,
		             &(struct wire_reply){.gone = {GONE_REPORTED},
		                                  .report_state = lease_report_state(lease)});
	else
		respond_gone(answerer, exchange, status.reason);
}

void respond_invalid(struct answerer *answerer, struct exchange *exchange,
                     enum wire_verdict verdict)
{
	static const enum refusal refusals[] = {
		[WIRE_OTHER_VERSION] = REFUSED_VERSION,
		[WIRE_UNKNOWN_KEY] = REFUSED_KEY,
		[WIRE_UNKNOWN_TYPE] = REFUSED_TYPE,
		[WIRE_UNKNOWN_FEATURE] = REFUSED_FEATURE,
	};
	enum drop_reason drop = verdict == WIRE_MISDIRECTED ? DROP_REPLY : DROP_MALFORMED;

	debug_assert(verdict != WIRE_VALID);
	if (verdict >= WIRE_OTHER_VERSION) {
		respond_refused(answerer, exchange, refusals[verdict]);
		return;
	}
	counter_add(&answerer->channel.counters->drops[drop], 1);
	exchange->datagram->size = 0;
}
