/*
 * The steps that reading and writing every message share. They are inline because a worker takes
 * them for each check-in.
 */
#pragma once

#include "dataplane/wire/reply.h"
#include "shm/base/invariant.h"

/* Moves `size` bytes from the front of `rest` into `field`, if there are that many. */
static inline bool take(struct wire_bytes *rest, void *field, size_t size)
{
	if (rest->size < size)
		return false;
	memcpy(field, rest->data, size);
	rest->data += size;
	rest->size -= size;
	return true;
}

/* Like take(), but points `span` at the bytes instead of copying them. */
static inline bool take_span(struct wire_bytes *rest, struct wire_bytes *span, size_t size)
{
	if (rest->size < size)
		return false;
	*span = (struct wire_bytes){rest->data, size};
	rest->data += size;
	rest->size -= size;
	return true;
}

/* Takes a span that follows its own length, which is a number of `width` bytes. */
static inline bool take_counted(struct wire_bytes *rest, struct wire_bytes *span, size_t width)
{
	size_t size = 0;

	return take(rest, &size, width) && take_span(rest, span, size);
}

/* Each put returns where the next field goes. */
static inline uint8_t *put(uint8_t *at, const void *field, size_t size)
{
	if (size > 0)
		memcpy(at, field, size);
	return at + size;
}

static inline uint8_t *put_counted(uint8_t *at, struct wire_bytes span, size_t width)
{
	debug_assert(span.size >> 8 * width == 0);
	return put(put(at, &span.size, width), span.data, span.size);
}

/* Checks a header of this version, and finds the body behind it. */
static inline enum wire_verdict open_body(const uint8_t *datagram, size_t size,
                                          struct wire_bytes *body)
{
	const struct wire_header *header = wire_header_of(datagram);

	debug_assert(size >= WIRE_HEADER_SIZE);
	if (header->key != 0)
		return WIRE_UNKNOWN_KEY;
	if ((header->flags & WIRE_FLAGS_CRITICAL) != 0)
		return WIRE_UNKNOWN_FEATURE;
	if (header->body_size > size - WIRE_HEADER_SIZE)
		return WIRE_MALFORMED;
	*body = (struct wire_bytes){datagram + WIRE_HEADER_SIZE, header->body_size};
	return WIRE_VALID;
}

/* Writes nothing for an empty value. */
static inline uint8_t *put_extension(uint8_t *at, uint16_t type, struct wire_bytes value)
{
	return value.size > 0 ? put_counted(put(at, &type, sizeof(type)), value, 2) : at;
}

/* The value of the first extension of this type, which is empty if there is none. */
static inline struct wire_bytes find_extension(struct wire_bytes rest, uint16_t wanted)
{
	struct wire_bytes value;
	uint16_t type;

	while (take(&rest, &type, sizeof(type)) && take_counted(&rest, &value, 2))
		if (type == wanted)
			return value;
	return (struct wire_bytes){0};
}

/* Checks what is left of a body after its fields. This version knows no critical extension. */
static inline enum wire_verdict skip_extensions(struct wire_bytes rest)
{
	while (rest.size > 0) {
		struct wire_bytes value;
		uint16_t type;

		if (!take(&rest, &type, sizeof(type)) || !take_counted(&rest, &value, 2))
			return WIRE_MALFORMED;
		if ((type & WIRE_EXTENSION_CRITICAL) != 0)
			return WIRE_UNKNOWN_FEATURE;
	}
	return WIRE_VALID;
}

/* Completes a datagram whose body stops at `end`, and returns its size. It leaves the serial and
 * the device alone, so a reply written over its request needs nothing more. */
static inline size_t close_body(uint8_t *datagram, const uint8_t *end, enum wire_type type,
                                uint32_t clock)
{
	struct wire_header *header = (struct wire_header *)datagram;
	size_t size = end - datagram;

	debug_assert(size >= WIRE_HEADER_SIZE && size <= WIRE_PAYLOAD_MAX);
	header->magic = WIRE_MAGIC;
	header->version = WIRE_VERSION;
	header->type = type;
	header->key = 0;
	header->body_size = size - WIRE_HEADER_SIZE;
	header->flags = 0;
	header->clock = clock;
	return size;
}

static inline size_t wire_offer_item_size(size_t ticket_size, size_t constraint_size)
{
	return 2 * sizeof(uint32_t) + 1 + ticket_size + 2 + constraint_size;
}

/* Writes one item of an OFFER, except the bytes of its ticket, and says where those go. */
static inline uint8_t *wire_offer_item_write(uint8_t *at, const struct wire_offer_item *item,
                                             uint8_t **ticket)
{
	at = put(at, &item->job, sizeof(item->job));
	at = put(at, &item->round, sizeof(item->round));
	*ticket = put(at, &item->ticket.size, 1);
	return put_counted(*ticket + item->ticket.size, item->constraint, 2);
}
