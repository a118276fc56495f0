/* Writes and reads requests. checkin.h has the part that workers need inline. */
#include "dataplane/wire/request.h"

#include "dataplane/wire/checkin.h"

static uint8_t *put_profile(uint8_t *at, const struct wire_profile *profile)
{
	struct profile_head head = {profile->attribute_list, profile->speed, profile->value_count,
	                            profile->runtime_count};

	at = put(at, &head, sizeof(head));
	at = put(at, profile->values, profile->value_count * sizeof(double));
	return put(at, profile->runtimes, profile->runtime_count * sizeof(uint32_t));
}

static uint8_t *put_fields(uint8_t *at, const struct wire_request *request)
{
	switch (request->header.type) {
	case WIRE_CHECKIN:
		at = put(at, &request->checkin, sizeof(request->checkin));
		return put_profile(at, &request->profile);
	case WIRE_ACCEPT:
		at = put(at, &request->accept.job, sizeof(request->accept.job));
		at = put(at, &request->accept.round, sizeof(request->accept.round));
		at = put_counted(at, request->accept.ticket, 1);
		return put_profile(at, &request->profile);
	case WIRE_REPORT:
		at = put(at, &request->lease, sizeof(request->lease));
		at = put(at, &request->report, sizeof(request->report));
		return put_extension(at, WIRE_EXTENSION_RESULT, request->result);
	default:
		return put(at, &request->lease, sizeof(request->lease));
	}
}

size_t wire_request_write(const struct wire_request *request, size_t pad_to, uint8_t *datagram)
{
	uint8_t *end = put_fields(put(datagram, &request->header, WIRE_HEADER_SIZE), request);
	size_t size = close_body(datagram, end, request->header.type, request->header.clock);

	((struct wire_header *)datagram)->flags = request->header.flags & WIRE_FLAG_TYPES;
	if (pad_to > WIRE_PAYLOAD_MAX)
		pad_to = WIRE_PAYLOAD_MAX;
	if (size >= pad_to)
		return size;
	memset(end, 0, pad_to - size);
	return pad_to;
}

static bool take_accept(struct wire_bytes *rest, struct wire_accept *accept)
{
	return take(rest, &accept->job, sizeof(accept->job)) &&
	       take(rest, &accept->round, sizeof(accept->round)) &&
	       take_counted(rest, &accept->ticket, 1) && accept->ticket.size <= WIRE_TICKET_MAX;
}

static bool take_report(struct wire_bytes *rest, struct wire_request *request)
{
	if (!take(rest, &request->lease, sizeof(request->lease)) ||
	    !take(rest, &request->report, sizeof(request->report)))
		return false;
	request->result = find_extension(*rest, WIRE_EXTENSION_RESULT);
	return request->report.failed <= 1 && request->result.size <= REPORT_RESULT_MAX;
}

static enum wire_verdict read_body(struct wire_bytes rest, struct wire_request *request)
{
	bool whole;

	switch (request->header.type) {
	case WIRE_CHECKIN:
		whole = take_checkin(&rest, &request->checkin, &request->profile);
		break;
	case WIRE_ACCEPT:
		whole = take_accept(&rest, &request->accept) &&
		        take_profile(&rest, &request->profile);
		break;
	case WIRE_REPORT:
		whole = take_report(&rest, request);
		break;
	case WIRE_PING:
	case WIRE_LEAVE:
		whole = take(&rest, &request->lease, sizeof(request->lease));
		break;
	default:
		return WIRE_UNKNOWN_TYPE;
	}
	return whole ? skip_extensions(rest) : WIRE_MALFORMED;
}

enum wire_verdict wire_request_read(const uint8_t *datagram, size_t size,
                                    struct wire_request *request)
{
	const struct wire_header *header = wire_header_of(datagram);
	struct wire_bytes body;
	enum wire_verdict verdict;

	if (size < WIRE_HEADER_SIZE || header->magic != WIRE_MAGIC)
		return WIRE_MALFORMED;
	if ((header->type & WIRE_REPLY_BIT) != 0)
		return WIRE_MISDIRECTED;
	if (size < WIRE_REQUEST_MIN || size > WIRE_PAYLOAD_MAX)
		return WIRE_MALFORMED;
	request->header = *header;
	if (header->version != WIRE_VERSION)
		return WIRE_OTHER_VERSION;
	verdict = open_body(datagram, size, &body);
	return verdict == WIRE_VALID ? read_body(body, request) : verdict;
}
