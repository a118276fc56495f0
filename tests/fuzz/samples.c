#include "tests/fuzz/samples.h"

#include <stdlib.h>

#include "tests/shm/lists.h"

#define BYTES(text) ((struct wire_bytes){(const uint8_t *)(text), sizeof(text) - 1})

const struct device_id sample_device = {{7}};

struct sample_datagram sample_request(enum wire_type type, uint32_t attribute_list)
{
	static const double values[] = {8.1, 4, NAN, 12};
	static const uint32_t runtimes[] = {0xa5f6cd4d};
	struct wire_request request = {.header = {.type = type, .device = sample_device}};
	struct sample_datagram sample;

	if (type == WIRE_CHECKIN || type == WIRE_ACCEPT)
		request.profile =
			(struct wire_profile){attribute_list, 1.5F, 4, 1, values, runtimes};
	else
		request.lease = (struct lease_token){1, 2};
	if (type == WIRE_ACCEPT)
		request.accept = (struct wire_accept){1, 1, BYTES("a ticket's bytes")};
	sample.size = wire_request_write(&request, 0, sample.bytes);
	return sample;
}

struct sample_datagram sample_reply(enum wire_type type)
{
	/* The first wants "@n:[2 +inf] | -*", the second a version and a tag, and the third any
	 * device. */
	static const char entries[] =
		"\7\0\0\0\3\0\0\0\2T1\16\0\21\1n\0\0\0\0\0\0\0\100\1\2\4"
		"\10\0\0\0\1\0\0\0\2T3\35\0\25\3app\1\0\0\0\0\0\20\0\40\4abis\1a hash..\3"
		"\11\0\0\0\1\0\0\0\2T2\0\0";
	struct wire_reply reply = {.header = {.type = type, .device = sample_device}};
	struct sample_datagram sample;

	if (type == WIRE_OFFER) {
		reply.offer = (struct wire_offer){.cursor = 5, .delay_ms = 500, .count = 3};
		reply.items = BYTES(entries);
	} else if (type == WIRE_RETRY) {
		reply.retry =
			(struct wire_retry){.pad_to = 99, .attribute_list = 9, .name_count = 2};
		reply.names = BYTES("\5cpu_f\3ram");
	} else if (type == WIRE_ASSIGN) {
		reply.assign = (struct wire_assign){{1, 2}, 7, 3, 9, 5, 2, 1, 4, 600000, 30000};
		reply.endpoint = BYTES("example.org:8443");
		reply.payload = BYTES("model-v7");
		reply.proof = BYTES("proof");
	}
	sample.size = wire_reply_write(&reply, sample.bytes);
	return sample;
}

struct sample_datagram sample_typed_checkin(void)
{
	static const double values[] = {0x1p-900, 8, NAN, 0.5, 3, 4};
	struct wire_request request = {
		.header = {.type = WIRE_CHECKIN, .flags = WIRE_FLAG_TYPES, .device = sample_device},
		.profile = {TYPED_LIST.id, 1.5F, 6, 0, values, NULL},
	};
	struct sample_datagram sample;

	sample.size = wire_request_write(&request, 0, sample.bytes);
	return sample;
}

struct sample_datagram sample_typed_retry(void)
{
	struct attribute_list list = TYPED_LIST;
	uint8_t names[WIRE_NAMES_MAX];
	struct wire_reply reply = wire_retry_with_list(&list, true, names);
	struct sample_datagram sample;

	reply.header = (struct wire_header){.type = WIRE_RETRY, .device = sample_device};
	sample.size = wire_reply_write(&reply, sample.bytes);
	return sample;
}

struct fleet_key sample_fleet_key(void)
{
	static struct fleet_key key;

	if (key.number == 0)
		fleet_key_expand(&key, 1, (const uint8_t[FLEET_SECRET_SIZE]){1});
	return key;
}

struct device_key sample_key(const struct device_id *device)
{
	struct fleet_key fleet = sample_fleet_key();
	struct device_key key;

	device_key_derive(&key, &fleet, device);
	return key;
}

bool sample_seal_request(struct sample_datagram *request, bool encrypts)
{
	size_t end = wire_signed_size(request->bytes);

	if (end > request->size ||
	    end + (encrypts ? WIRE_CIPHER_SIZE : 0) + WIRE_MAC_SIZE > WIRE_PAYLOAD_MAX)
		return false;

	struct device_key key = sample_key(&wire_header_of(request->bytes)->device);

	/* The nonce is fixed, so that an input does the same each time. */
	request->size = encrypts ? wire_encrypt_request(request->bytes, request->size, &key,
	                                                (const uint8_t[WIRE_NONCE_SIZE]){2})
	                         : wire_sign(request->bytes, request->size, &key);
	return true;
}

bool sample_seal_reply(struct sample_datagram *reply, const struct device_key *key, bool encrypts)
{
	if (reply->size < WIRE_HEADER_SIZE || wire_signed_size(reply->bytes) > reply->size ||
	    reply->size + WIRE_MAC_SIZE + WIRE_NONCE_SIZE > WIRE_PAYLOAD_MAX)
		return false;
	if (encrypts || wire_header_of(reply->bytes)->type == WIRE_ASSIGN)
		reply->size = wire_encrypt(reply->bytes, key, (const uint8_t[WIRE_NONCE_SIZE]){1});
	else
		reply->size = wire_sign(reply->bytes, wire_signed_size(reply->bytes), key);
	return true;
}

uint8_t *exact_copy(const uint8_t *data, size_t size)
{
	uint8_t *copy = malloc(size);

	return size > 0 ? memcpy(copy, data, size) : copy;
}
