/*
 * The general path, which takes any datagram on any processor. A check-in goes from here to
 * checkin.c, and any other request to leases.c.
 */
#include "dataplane/answer/checkin.h"
#include "dataplane/wire/checkin.h"

/* Reads any request but a valid CHECKIN. Returns false for one that it has refused or dropped. */
static bool read_other(struct answerer *answerer, struct exchange *exchange)
{
	const struct datagram *datagram = exchange->datagram;
	enum wire_verdict verdict =
		wire_request_read(datagram->payload, datagram->size, &exchange->request);

	exchange->query = NULL;
	if (verdict == WIRE_UNKNOWN_KEY)
		auth_reject(answerer, exchange);
	else if (verdict != WIRE_VALID)
		respond_invalid(answerer, exchange, verdict);
	return verdict == WIRE_VALID;
}

struct parsed general_read(struct answerer *answerer, struct datagram *datagram, struct parsed next)
{
	struct exchange *exchange = next.exchange;
	struct wire_profile sent;

	exchange->datagram = datagram;
	exchange->address_proven = false;
	if (!wire_checkin_read(datagram->payload, datagram->size, &exchange->checkin, &sent)) {
		if (!read_other(answerer, exchange))
			return next;
	} else if (read_profile(answerer, exchange, sent)) {
		next.query->profile = &exchange->device.profile;
		exchange->query = next.query++;
	} else {
		return next;
	}
	next.exchange++;
	return next;
}

static void refuse_revoked(struct answerer *answerer, struct exchange *exchange)
{
	count_one(answerer, COUNT_REVOKED_REQUESTS);
	respond_refused(answerer, exchange, REFUSED_REVOKED);
}

static void find_live_lease(struct exchange *exchange)
{
	struct device_lease *live = shown_live_lease(exchange->entry);

	if (live == NULL)
		return;

	struct lease_status status = atomic_load_explicit(&live->shown, memory_order_relaxed);

	/* Online too, a preempted device has a binding. */
	if (status.state != LEASE_BINDING)
		exchange->held = live;
	else
		exchange->binding = live;
}

static inline __attribute__((always_inline)) void answer_any(struct answerer *answerer,
                                                             struct exchange *exchange,
                                                             struct device_entry *entry,
                                                             bool is_drained)
{
	const struct wire_header *header = &exchange->request.header;

	debug_assert(exchange->query != NULL ||
	             (header->type >= WIRE_ACCEPT && header->type <= WIRE_LEAVE));
	exchange->entry = entry;
	exchange->address_proven = false;
	exchange->binding = exchange->held = NULL;
	if (entry != NULL)
		find_live_lease(exchange);
	if (entry != NULL && shown_as_revoked(entry))
		refuse_revoked(answerer, exchange);
	else if (exchange->query != NULL && is_drained)
		answer_checkin_drained(answerer, exchange);
	else if (exchange->query != NULL)
		answer_checkin(answerer, exchange);
	else if (header->type == WIRE_ACCEPT)
		answer_accept(answerer, exchange);
	else if (header->type == WIRE_PING)
		answer_ping(answerer, exchange);
	else if (header->type == WIRE_REPORT)
		answer_report(answerer, exchange);
	else
		answer_leave(answerer, exchange);
}

void general_answer(struct answerer *answerer, struct exchange *exchange,
                    struct device_entry *entry)
{
	answer_any(answerer, exchange, entry, false);
}

void general_answer_drained(struct answerer *answerer, const struct exchange *end)
{
	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		answer_any(answerer, exchange, look_up(answerer, exchange), true);
}
