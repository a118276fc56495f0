/* Writes and reads replies, and names their reasons. */
#include "dataplane/wire/reply.h"

#include "dataplane/wire/codec.h"

/* The size of a reply's fixed fields, or 0 for a type that this version lacks. */
static size_t fixed_size(uint8_t type)
{
	static const uint8_t sizes[UINT8_MAX + 1] = {
		[WIRE_OFFER] = sizeof(struct wire_offer),
		[WIRE_WAIT] = sizeof(struct wire_wait),
		[WIRE_ASSIGN] = sizeof(struct wire_assign),
		[WIRE_HOLD] = sizeof(struct wire_hold),
		[WIRE_GONE] = sizeof(struct wire_gone),
		[WIRE_OK] = sizeof(struct wire_ok),
		[WIRE_RETRY] = sizeof(struct wire_retry),
		[WIRE_REFUSED] = sizeof(struct wire_refused),
	};

	return sizes[type];
}

static uint8_t *put_rest(uint8_t *at, const struct wire_reply *reply)
{
	switch (reply->header.type) {
	case WIRE_OFFER:
		return put(at, reply->items.data, reply->items.size);
	case WIRE_RETRY:
		at = put(at, reply->names.data, reply->names.size);
		return put_extension(at, WIRE_EXTENSION_TYPES, reply->types);
	case WIRE_ASSIGN:
		at = put_counted(at, reply->endpoint, 1);
		at = put_counted(at, reply->payload, 2);
		return put_counted(at, reply->proof, 1);
	case WIRE_GONE:
		return put_extension(at, WIRE_EXTENSION_REPORT_STATE,
		                     (struct wire_bytes){&reply->report_state,
		                                         reply->report_state != REPORT_UNKNOWN});
	default:
		return at;
	}
}

size_t wire_reply_write(const struct wire_reply *reply, uint8_t *datagram)
{
	uint8_t *at = put(datagram, &reply->header, WIRE_HEADER_SIZE);

	/* ASSIGN's are the largest of the fixed fields, which all start at one place. */
	at = put(at, &reply->assign, fixed_size(reply->header.type));
	return close_body(datagram, put_rest(at, reply), reply->header.type, reply->header.clock);
}

bool wire_offer_item_next(struct wire_bytes *items, struct wire_offer_item *item)
{
	return take(items, &item->job, sizeof(item->job)) &&
	       take(items, &item->round, sizeof(item->round)) &&
	       take_counted(items, &item->ticket, 1) && item->ticket.size <= WIRE_TICKET_MAX &&
	       take_counted(items, &item->constraint, 2);
}

static bool take_items(struct wire_bytes *rest, size_t count, struct wire_bytes *items)
{
	struct wire_bytes after = *rest;
	struct wire_offer_item item;

	for (size_t i = 0; i < count; i++)
		if (!wire_offer_item_next(&after, &item))
			return false;
	return take_span(rest, items, rest->size - after.size);
}

static bool take_name(struct wire_bytes *rest, struct wire_bytes *name)
{
	return take_counted(rest, name, 1) && name->size > 0 && name->size <= ATTRIBUTE_NAME_MAX &&
	       memchr(name->data, '\0', name->size) == NULL;
}

static bool take_names(struct wire_bytes *rest, size_t count, struct wire_bytes *names)
{
	struct wire_bytes after = *rest;
	struct wire_bytes name;

	if (count > DEVICE_ATTRIBUTES_MAX)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!take_name(&after, &name))
			return false;
	return take_span(rest, names, rest->size - after.size);
}

static bool find_types(struct wire_bytes extensions, struct wire_reply *reply)
{
	reply->types = find_extension(extensions, WIRE_EXTENSION_TYPES);
	return reply->types.size == 0 || reply->types.size == reply->retry.name_count;
}

static enum report_state find_report_state(struct wire_bytes extensions)
{
	struct wire_bytes value = find_extension(extensions, WIRE_EXTENSION_REPORT_STATE);

	return value.size == 1 && *value.data <= REPORT_DISCARDED ? *value.data : REPORT_UNKNOWN;
}

static bool take_rest(struct wire_bytes *rest, struct wire_reply *reply)
{
	switch (reply->header.type) {
	case WIRE_OFFER:
		return take_items(rest, reply->offer.count, &reply->items);
	case WIRE_RETRY:
		return take_names(rest, reply->retry.name_count, &reply->names) &&
		       find_types(*rest, reply);
	case WIRE_ASSIGN:
		return take_counted(rest, &reply->endpoint, 1) &&
		       take_counted(rest, &reply->payload, 2) &&
		       take_counted(rest, &reply->proof, 1);
	case WIRE_GONE:
		reply->report_state = find_report_state(*rest);
		return true;
	default:
		return true;
	}
}

static enum wire_verdict read_body(struct wire_bytes rest, struct wire_reply *reply)
{
	size_t size = fixed_size(reply->header.type);

	if (size == 0)
		return WIRE_UNKNOWN_TYPE;
	if (!take(&rest, &reply->assign, size) || !take_rest(&rest, reply))
		return WIRE_MALFORMED;
	return skip_extensions(rest);
}

enum wire_verdict wire_reply_read(const uint8_t *datagram, size_t size, struct wire_reply *reply)
{
	struct wire_bytes rest = {datagram, size};
	enum wire_verdict verdict;

	if (!take(&rest, &reply->header, WIRE_HEADER_SIZE) || reply->header.magic != WIRE_MAGIC)
		return WIRE_MALFORMED;
	if ((reply->header.type & WIRE_REPLY_BIT) == 0)
		return WIRE_MISDIRECTED;
	if (reply->header.type == WIRE_REFUSED)
		return take(&rest, &reply->refused, sizeof(reply->refused)) ? WIRE_VALID
		                                                            : WIRE_MALFORMED;
	if (reply->header.version != WIRE_VERSION)
		return WIRE_OTHER_VERSION;
	verdict = open_body(datagram, size, &rest);
	return verdict == WIRE_VALID ? read_body(rest, reply) : verdict;
}

void wire_retry_list(const struct wire_reply *reply, struct attribute_list *list)
{
	struct wire_bytes rest = reply->names;
	struct wire_bytes name;

	*list = (struct attribute_list){.id = reply->retry.attribute_list};
	put(list->types, reply->types.data, reply->types.size);
	for (; take_name(&rest, &name); list->count++) {
		memcpy(list->names[list->count], name.data, name.size);
		list->number_count += list->types[list->count] == ATTRIBUTE_NUMBER;
	}
}

struct wire_reply wire_retry_with_list(const struct attribute_list *list, bool knows_types,
                                       uint8_t names[WIRE_NAMES_MAX])
{
	bool has_types = knows_types && attribute_list_is_typed(list);
	struct wire_reply reply = {
		.retry.attribute_list = knows_types ? list->id : list->numbers_id,
		.types = {list->types, has_types ? list->count : 0},
	};
	uint8_t *at = names;

	debug_assert(list->count <= DEVICE_ATTRIBUTES_MAX);
	for (size_t i = 0; i < list->count; i++) {
		struct wire_bytes name = {(const uint8_t *)list->names[i], strlen(list->names[i])};

		if (knows_types || list->types[i] == ATTRIBUTE_NUMBER) {
			at = put_counted(at, name, 1);
			reply.retry.name_count++;
		}
	}
	reply.names = (struct wire_bytes){names, at - names};
	return reply;
}

const char *wire_gone_name(unsigned reason)
{
	static const char *const names[] = {
		[GONE_UNKNOWN] = "unknown",
		[GONE_TICKET] = "ticket",
		[GONE_FULL] = "full",
		[GONE_ROUND_CLOSED] = "round_closed",
		[GONE_SERVED] = "served",
		[GONE_OTHER_LEASE] = "other_lease",
		[GONE_INELIGIBLE] = "ineligible",
		[GONE_EXPIRED] = "expired",
		[GONE_SILENT] = "silent",
		[GONE_LEFT] = "left",
		[GONE_FAILED] = "failed",
		[GONE_REPORTED] = "reported",
		[GONE_REVOKED] = "revoked",
		[GONE_GANG_RELEASED] = "gang_released",
		[GONE_DECLINED] = "declined",
		[GONE_PREEMPTED] = "preempted",
	};

	return reason < sizeof(names) / sizeof(names[0]) ? names[reason] : "unknown";
}

const char *wire_refusal_name(unsigned reason)
{
	static const char *const names[] = {
		"unknown",
		[REFUSED_VERSION] = "version",
		[REFUSED_KEY] = "key",
		[REFUSED_TYPE] = "type",
		[REFUSED_FEATURE] = "feature",
		[REFUSED_REVOKED] = "revoked",
		[REFUSED_NOT_ENCRYPTED] = "not_encrypted",
	};

	return reason < sizeof(names) / sizeof(names[0]) ? names[reason] : "unknown";
}

const char *wire_refusal_cause(const struct wire_reply *reply, bool asked_encrypted)
{
	/* A server that could read the request would have encrypted its refusal. */
	if (asked_encrypted && reply->refused.reason == REFUSED_FEATURE &&
	    (reply->header.flags & WIRE_FLAG_ENCRYPTED) == 0)
		return "cannot_decrypt";
	return wire_refusal_name(reply->refused.reason);
}

const char *wire_refusal_advice(const char *cause)
{
	static const char *const advice[][2] = {
		{"version", "the server does not speak this version of the protocol"},
		{"key",
	         "the device's key is wrong or missing, or the server does not authenticate"},
		{"revoked", "the device is revoked"},
		{"not_encrypted", "the server takes only encrypted requests; turn encryption on"},
		{"cannot_decrypt", "the server is too old for encrypted requests; upgrade it, or "
	                           "turn encryption off"},
	};

	for (size_t i = 0; i < sizeof(advice) / sizeof(advice[0]); i++)
		if (strcmp(cause, advice[i][0]) == 0)
			return advice[i][1];
	return cause;
}
