/*
 * The wire parser. An input is a datagram, read as a request, a reply, a sealed reply, a key and
 * a typed value. The seeds alone take every branch of the parser, which tests/fuzz/coverage checks.
 */
#include <glib.h>

#include "dataplane/wire/checkin.h"
#include "shm/typed/typed_value.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

/* Written again, a message is the same but for flags, extensions and padding. */
static void check_rewritten(const uint8_t *read, const uint8_t *written, size_t extensions_size)
{
	struct wire_header expected = *wire_header_of(read);
	size_t body_size = wire_header_of(written)->body_size;

	REQUIRE(body_size <= expected.body_size);
	REQUIRE(expected.key == 0 && (expected.flags & WIRE_FLAGS_CRITICAL) == 0);
	expected.flags &= (expected.type & WIRE_REPLY_BIT) == 0 ? WIRE_FLAG_TYPES : 0;
	expected.body_size = body_size;
	REQUIRE(memcmp(&expected, written, WIRE_HEADER_SIZE) == 0);
	REQUIRE(memcmp(read + WIRE_HEADER_SIZE, written + WIRE_HEADER_SIZE,
	               body_size - extensions_size) == 0);
	/* The one that is known may have come after others. */
	REQUIRE(memmem(read, wire_signed_size(read),
	               written + wire_signed_size(written) - extensions_size,
	               extensions_size) != NULL);
}

static void check_profile(const struct wire_profile *profile)
{
	REQUIRE(isfinite(profile->speed) && profile->speed >= 0);
	REQUIRE(profile->runtime_count <= WIRE_RUNTIMES_MAX);
	for (size_t i = 0; i < profile->value_count; i++)
		REQUIRE(!isinf(wire_profile_value(profile, i)));
}

/* Encrypted, a request decrypts to what it was. Plain bytes never decrypt. */
static void check_encrypting(const uint8_t plain[WIRE_PAYLOAD_MAX], const struct device_key *key)
{
	size_t size = wire_signed_size(plain);
	uint8_t sealed[WIRE_PAYLOAD_MAX];

	memcpy(sealed, plain, sizeof(sealed));
	REQUIRE(wire_seal_request(sealed, size, &(struct device_key){0}, false) == size);
	REQUIRE(!wire_decrypt_request(sealed, key));
	if (size + WIRE_CIPHER_SIZE + WIRE_MAC_SIZE > WIRE_PAYLOAD_MAX)
		return;
	memcpy(sealed, plain, sizeof(sealed));
	REQUIRE(wire_seal_request(sealed, WIRE_PAYLOAD_MAX, key, true) == WIRE_PAYLOAD_MAX);
	REQUIRE(wire_decrypt_request(sealed, key));
	((struct wire_header *)sealed)->key = 0;
	REQUIRE(memcmp(sealed, plain, size) == 0);
}

static void try_request(const uint8_t *data, size_t size)
{
	struct wire_request request;
	struct wire_checkin checkin;
	struct wire_profile profile;
	uint8_t written[WIRE_PAYLOAD_MAX];
	bool valid = wire_request_read(data, size, &request) == WIRE_VALID;
	bool is_checkin = wire_checkin_read(data, size, &checkin, &profile);

	REQUIRE(is_checkin == (valid && request.header.type == WIRE_CHECKIN));
	if (!valid)
		return;
	REQUIRE(size >= WIRE_REQUEST_MIN && wire_signed_size(data) <= size);
	if (is_checkin) {
		REQUIRE(memcmp(&checkin, &request.checkin, sizeof(checkin)) == 0);
		request.profile = profile;
	}
	if (is_checkin || request.header.type == WIRE_ACCEPT)
		check_profile(&request.profile);
	REQUIRE(wire_request_write(&request, 0, written) <= size);
	REQUIRE(wire_request_write(&request, SIZE_MAX, written) == WIRE_PAYLOAD_MAX);

	size_t result_size = request.header.type == WIRE_REPORT ? request.result.size : 0;

	REQUIRE(result_size <= REPORT_RESULT_MAX);
	check_rewritten(data, written, result_size > 0 ? 4 + result_size : 0);

	struct device_key key = sample_key(&sample_device);

	check_encrypting(written, &key);
	/* Whoever skips the MAC's check must not read the request by accident. */
	if (wire_signed_size(written) + WIRE_MAC_SIZE > WIRE_PAYLOAD_MAX)
		return;
	REQUIRE(wire_seal_request(written, WIRE_PAYLOAD_MAX, &key, false) == WIRE_PAYLOAD_MAX);
	REQUIRE(wire_request_read(written, WIRE_PAYLOAD_MAX, &request) == WIRE_UNKNOWN_KEY);
}

static void check_entries(const struct wire_reply *reply)
{
	struct wire_bytes entries = reply->items;
	uint8_t written[WIRE_PAYLOAD_MAX];
	uint8_t *end = written;
	struct wire_offer_item entry;
	size_t count = 0;

	for (uint8_t *ticket; wire_offer_item_next(&entries, &entry); count++) {
		const uint8_t *start = end;

		REQUIRE(entry.ticket.size <= WIRE_TICKET_MAX);
		end = wire_offer_item_write(end, &entry, &ticket);
		put(ticket, entry.ticket.data, entry.ticket.size);
		REQUIRE(start + wire_offer_item_size(entry.ticket.size, entry.constraint.size) ==
		        end);
	}
	REQUIRE(count == reply->offer.count && end == written + reply->items.size);
	REQUIRE(memcmp(written, reply->items.data, reply->items.size) == 0);
}

static void check_names(const struct wire_reply *reply)
{
	struct attribute_list list;
	uint8_t room[WIRE_NAMES_MAX];

	wire_retry_list(reply, &list);

	struct wire_reply again = wire_retry_with_list(&list, true, room);

	REQUIRE(list.count == reply->retry.name_count && again.names.size == reply->names.size);
	REQUIRE(memcmp(again.names.data, reply->names.data, again.names.size) == 0);
	for (size_t i = 0; i < reply->types.size; i++)
		REQUIRE(reply->types.data[i] == (again.types.size > 0 ? again.types.data[i] : 0));
	again = wire_retry_with_list(&list, false, room);
	REQUIRE(again.retry.name_count == list.number_count && again.types.size == 0);
}

static bool opens(const uint8_t *data, size_t size, const struct device_key *key,
                  uint8_t written[WIRE_PAYLOAD_MAX])
{
	g_autofree uint8_t *copy = exact_copy(data, size);
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;

	if (wire_reply_open(copy, size, key, plain, &reply) != WIRE_VALID ||
	    reply.header.key != key->number)
		return false;
	wire_reply_write(&reply, written);
	return true;
}

/* Sealed, a reply opens as it was; cut short or with any bit changed, not at all. */
static void check_sealing(struct sample_datagram reply, uint32_t bit)
{
	struct device_key key = sample_key(&sample_device);
	struct sample_datagram sealed = reply;
	uint8_t opened[WIRE_PAYLOAD_MAX];

	if (!sample_seal_reply(&sealed, &key, bit % 2 == 1))
		return;
	REQUIRE(opens(sealed.bytes, sealed.size, &key, opened));
	REQUIRE(memcmp(opened, reply.bytes, reply.size) == 0);
	REQUIRE(!opens(sealed.bytes, sealed.size - 1, &key, opened));
	sealed.bytes[bit / 8 % sealed.size] ^= 1 << bit % 8;
	REQUIRE(!opens(sealed.bytes, sealed.size, &key, opened));

	/* An ASSIGN that is only signed has shown its lease to the network. */
	reply.size = wire_sign(reply.bytes, reply.size, &key);
	REQUIRE(opens(reply.bytes, reply.size, &key, opened) ==
	        (wire_header_of(reply.bytes)->type != WIRE_ASSIGN));
}

/* Those that are written again may have had others before them. */
static size_t extensions_size(const struct wire_reply *reply)
{
	if (reply->header.type == WIRE_GONE)
		return reply->report_state != REPORT_UNKNOWN ? 5 : 0;
	return reply->header.type == WIRE_RETRY && reply->types.size > 0 ? 4 + reply->types.size
	                                                                 : 0;
}

/* Only a feature that is refused in the clear can mean that the server cannot decrypt. */
static void check_refusal(const struct wire_reply *reply)
{
	const char *name = wire_refusal_name(reply->refused.reason);
	const char *cause = wire_refusal_cause(reply, true);

	REQUIRE(strcmp(wire_refusal_cause(reply, false), name) == 0);
	REQUIRE(strcmp(cause, name) == 0 || (reply->refused.reason == REFUSED_FEATURE &&
	                                     (reply->header.flags & WIRE_FLAG_ENCRYPTED) == 0));
	REQUIRE(*wire_refusal_advice(cause) != '\0');
}

static void try_reply(const uint8_t *data, size_t size)
{
	struct device_key key = sample_key(&sample_device);
	struct sample_datagram written;
	struct wire_reply reply;

	REQUIRE(!opens(data, size, &key, written.bytes));
	if (wire_reply_open(data, size, &(struct device_key){0}, written.bytes, &reply) !=
	            WIRE_VALID ||
	    size > WIRE_PAYLOAD_MAX)
		return;
	written.size = wire_reply_write(&reply, written.bytes);
	if (reply.header.type == WIRE_REFUSED)
		check_refusal(&reply);
	else
		check_rewritten(data, written.bytes, extensions_size(&reply));
	if (reply.header.type == WIRE_GONE)
		REQUIRE(wire_gone_name(reply.gone.reason) != NULL &&
		        reply.report_state <= REPORT_DISCARDED);
	if (reply.header.type == WIRE_OFFER)
		check_entries(&reply);
	if (reply.header.type == WIRE_RETRY)
		check_names(&reply);
	check_sealing(written, reply.header.serial + 8 * WIRE_HEADER_SIZE);
}

static void try_key(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	char written[DEVICE_KEY_TEXT_SIZE];
	struct device_key key;
	struct device_key again;

	if (!device_key_parse(&key, text))
		return;
	REQUIRE(key.number != 0 && device_key_parse(&again, device_key_format(&key, written)));
	REQUIRE(memcmp(&key, &again, sizeof(key)) == 0);
}

/* A version is written as text that has the same value. */
static void try_values(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	char written[VERSION_TEXT_SIZE];
	double tags[DEVICE_TAGS_MAX];
	double value;
	int count = tags_hash("a", text, tags, DEVICE_TAGS_MAX);

	if (version_parse(text, &value) == 0)
		REQUIRE(isnormal(value) && value > 0 && version_format(value, written));
	if (take(&(struct wire_bytes){data, size}, &value, sizeof(value)))
		version_format(value, written);
	if (text_hash("a", text, strlen(text), &value) == 0)
		REQUIRE(isnormal(value) && value > 0 && g_utf8_validate(text, -1, NULL));
	for (int i = 1; i < count; i++)
		REQUIRE(tags[i] != tags[i - 1]);
}

void fuzz_try(const uint8_t *data, size_t size)
{
	try_request(data, size);
	try_reply(data, size);
	try_key(data, size);
	try_values(data, size);
}

/* With a true body size, and padded to the least that a request may have. */
static void seed_body(struct sample_datagram sample, size_t body_size)
{
	size_t end = WIRE_HEADER_SIZE + body_size;

	memset(sample.bytes + end, 0, sizeof(sample.bytes) - end);
	((struct wire_header *)sample.bytes)->body_size = body_size;
	fuzz_seed(sample.bytes, MAX(end, WIRE_REQUEST_MIN));
}

static void seed_changed(struct sample_datagram sample, size_t at, const void *bytes, size_t size)
{
	memcpy(sample.bytes + at, bytes, size);
	fuzz_seed(sample.bytes, MAX(sample.size, at + size));
}

static void seed_extended(struct sample_datagram sample, const void *bytes, size_t size)
{
	memcpy(sample.bytes + sample.size, bytes, size);
	seed_body(sample, sample.size + size - WIRE_HEADER_SIZE);
}

static void seed_variants(struct sample_datagram sample)
{
	fuzz_seed(sample.bytes, WIRE_HEADER_SIZE - 1);
	fuzz_seed(sample.bytes, WIRE_HEADER_SIZE);
	for (size_t size = 0; size <= sample.size - WIRE_HEADER_SIZE; size++)
		seed_body(sample, size);
	for (size_t at = 0; at < offsetof(struct wire_header, clock); at++)
		seed_changed(sample, at, "\x70", 1);
	seed_changed(sample, offsetof(struct wire_header, type), "\xf0", 1);
	seed_changed(sample, WIRE_HEADER_SIZE, "\x70", 1);
	seed_extended(sample, "\0\x7f\1\0x", 5);
	seed_extended(sample, "\0\xff\1\0x", 5);
	seed_extended(sample, "\0\x7f\2\0x", 5);
	seed_extended(sample, "\0", 1);
}

/* Each is whole, and just past one limit. */
static void seed_excesses(void)
{
	struct sample_datagram checkin = sample_request(WIRE_CHECKIN, 9);
	struct sample_datagram accept = sample_request(WIRE_ACCEPT, 9);
	struct sample_datagram offer = sample_reply(WIRE_OFFER);
	struct sample_datagram retry = sample_reply(WIRE_RETRY);
	uint8_t oversize[WIRE_PAYLOAD_MAX + 1] = {0};
	size_t profile = WIRE_HEADER_SIZE + sizeof(struct wire_checkin);
	size_t names = WIRE_HEADER_SIZE + sizeof(struct wire_retry);

	fuzz_seed(memcpy(oversize, checkin.bytes, checkin.size), sizeof(oversize));
	seed_changed(checkin, profile + offsetof(struct profile_head, speed), &(float){-1}, 4);
	seed_changed(checkin, profile + offsetof(struct profile_head, speed), &(float){INFINITY},
	             4);
	seed_changed(checkin, profile + offsetof(struct profile_head, runtime_count), "\x41", 1);
	seed_changed(checkin, profile + sizeof(struct profile_head), &(double){INFINITY}, 8);
	seed_changed(accept, WIRE_HEADER_SIZE + 8, "\x21", 1);
	offer.size = WIRE_HEADER_SIZE + sizeof(struct wire_offer) + 8;
	seed_extended(offer, "\41a_ticket_of_thirty_three_bytes___", 34);
	seed_changed(sample_request(WIRE_REPORT, 0), WIRE_HEADER_SIZE + 16, "\2", 1);
	seed_changed(retry, names, "\0", 1);
	seed_changed(retry, names + 1, "\0", 1);
	retry.size = names;
	retry.bytes[names - 1] = 1;
	seed_extended(retry, "\40a_name_of_thirty_two_characters_", 33);
	retry.bytes[names - 1] = DEVICE_ATTRIBUTES_MAX + 1;
	seed_extended(retry, "\1a\1b\1c\1d\1e\1f\1g\1h\1i\1j\1k\1l\1m\1n\1o\1p\1q", 34);
}

static void seed_known_extensions(void)
{
	static const uint8_t too_long[4 + REPORT_RESULT_MAX + 1] = {WIRE_EXTENSION_RESULT, 0, 1, 1};

	seed_extended(sample_request(WIRE_REPORT, 0), "\0\x7f\1\0x\1\0\2\0ok", 11);
	seed_extended(sample_request(WIRE_REPORT, 0), too_long, sizeof(too_long));
	seed_extended(sample_reply(WIRE_GONE), "\2\0\1\0\2", 5);
	seed_extended(sample_reply(WIRE_GONE), "\2\0\1\0\4", 5);
}

static void seed_keys(void)
{
	struct device_key key = sample_key(&sample_device);
	char text[DEVICE_KEY_TEXT_SIZE];

	fuzz_seed(device_key_format(&key, text), sizeof(text) - 1);
	fuzz_seed(text, 2);
	key.number = 0;
	fuzz_seed(device_key_format(&key, text), sizeof(text) - 1);
}

static void seed_types(void)
{
	static const char *const texts[] = {"v10.0.22631.3007-rc.1+x64", "C\u00f4te, STRA\u1e9eE;"};

	seed_variants(sample_typed_checkin());
	seed_variants(sample_typed_retry());
	seed_extended(sample_reply(WIRE_RETRY), "\3\0\1\0\2", 5);
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		fuzz_seed(texts[i], strlen(texts[i]));
}

static void seed_refused_feature(void)
{
	struct sample_datagram refused = sample_reply(WIRE_REFUSED);

	refused.bytes[WIRE_HEADER_SIZE] = REFUSED_FEATURE;
	for (uint16_t flags = 0; flags <= WIRE_FLAG_ENCRYPTED; flags += WIRE_FLAG_ENCRYPTED)
		seed_changed(refused, offsetof(struct wire_header, flags), &flags, sizeof(flags));
}

void fuzz_write_seeds(void)
{
	for (enum wire_type type = WIRE_CHECKIN; type <= WIRE_LEAVE; type++)
		seed_variants(sample_request(type, 9));
	for (enum wire_type type = WIRE_OFFER; type <= WIRE_RETRY; type++)
		seed_variants(sample_reply(type));
	seed_variants(sample_reply(WIRE_REFUSED));
	seed_refused_feature();
	seed_excesses();
	seed_known_extensions();
	seed_keys();
	seed_types();
}
