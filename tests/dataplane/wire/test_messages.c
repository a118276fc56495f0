/* Reading and writing: whole, cut short, damaged, and as a later version might send it. */
#include "tests/dataplane/wire/samples.h"

#include <stdlib.h>

#define FIELD(name) offsetof(struct wire_header, name)
#define PROFILE_AT (WIRE_HEADER_SIZE + sizeof(struct wire_checkin))

static struct wire_header *header_of(struct sample *sample)
{
	return (struct wire_header *)sample->bytes;
}

static enum wire_verdict read_as(bool reply, const struct sample *sample, struct sample *again)
{
	return reply ? read_reply(sample, again) : read_request(sample, again);
}

static void assert_verdict(const struct sample *sample, enum wire_verdict expected)
{
	struct sample again;
	enum wire_verdict verdict = read_as(is_reply(sample), sample, &again);

	if (verdict != expected)
		fail_msg("%s of %zu bytes: verdict %d, not %d", sample->name, sample->size, verdict,
		         expected);
}

static void assert_reads_as(const struct sample *sample, const struct sample *plain)
{
	struct sample again;

	assert_int_equal(read_as(is_reply(sample), sample, &again), WIRE_VALID);
	assert_same_bytes(&again, plain);
}

static void for_each_sample(void (*check)(struct sample sample), bool with_refused)
{
	struct sample samples[SAMPLE_COUNT];

	write_samples(samples);
	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		if (with_refused || header_of(&samples[i])->type != WIRE_REFUSED)
			check(samples[i]);
}

static void append(struct sample *sample, const void *bytes, size_t size)
{
	memcpy(sample->bytes + sample->size, bytes, size);
	sample->size += size;
	header_of(sample)->body_size += size;
}

static struct sample with_byte(struct sample sample, size_t offset, uint8_t value)
{
	sample.bytes[offset] = value;
	return sample;
}

static void assert_byte_gives(struct sample sample, size_t offset, uint8_t value,
                              enum wire_verdict expected)
{
	sample = with_byte(sample, offset, value);
	assert_verdict(&sample, expected);
}

static void check_round_trip(struct sample sample)
{
	struct sample padded = sample;
	struct sample again;

	assert_reads_as(&sample, &sample);
	assert_int_equal(read_as(!is_reply(&sample), &sample, &again), WIRE_MISDIRECTED);
	memset(padded.bytes + sample.size, 0xff, WIRE_PAYLOAD_MAX - sample.size);
	padded.size = WIRE_PAYLOAD_MAX;
	assert_reads_as(&padded, &sample);
}

static void each_message_comes_back_the_same_whatever_its_padding(void **state)
{
	(void)state;
	for_each_sample(check_round_trip, true);
}

static void check_cut_datagrams(struct sample sample)
{
	while (sample.size-- > 0)
		assert_verdict(&sample, WIRE_MALFORMED);
}

/* The bytes are all there, but the header disowns the last of them. */
static void check_cut_bodies(struct sample sample)
{
	while (header_of(&sample)->body_size-- > 0)
		assert_verdict(&sample, WIRE_MALFORMED);
}

static void every_truncation_is_malformed(void **state)
{
	(void)state;
	for_each_sample(check_cut_datagrams, true);
	for_each_sample(check_cut_bodies, false);
}

static void check_extensions(struct sample plain)
{
	static const uint8_t optional[] = {0xff, 0x7f, 3, 0, 'n', 'e', 'w'};
	static const uint8_t critical[] = {0x00, 0x80, 0, 0};
	struct sample sample = plain;

	for (size_t size = 1; size < sizeof(optional); size++) {
		struct sample cut = plain;

		append(&cut, optional, size);
		assert_verdict(&cut, WIRE_MALFORMED);
	}
	append(&sample, optional, sizeof(optional));
	append(&sample, optional, sizeof(optional));
	assert_reads_as(&sample, &plain);
	append(&sample, critical, sizeof(critical));
	assert_verdict(&sample, WIRE_UNKNOWN_FEATURE);
}

static void check_flags(struct sample plain)
{
	for (int bit = 0; bit < 8; bit++) {
		struct sample optional = with_byte(plain, FIELD(flags), 1 << bit);
		bool is_known = 1 << bit == WIRE_FLAG_TYPES && !is_reply(&plain);

		assert_reads_as(&optional, is_known ? &optional : &plain);
		assert_byte_gives(plain, FIELD(flags) + 1, 1 << bit, WIRE_UNKNOWN_FEATURE);
	}
}

static void what_is_new_is_skipped_unless_it_is_critical(void **state)
{
	(void)state;
	for_each_sample(check_extensions, false);
	for_each_sample(check_flags, false);
}

static void check_foreign_headers(struct sample sample)
{
	assert_byte_gives(sample, FIELD(magic), WIRE_MAGIC + 1, WIRE_MALFORMED);
	assert_byte_gives(sample, FIELD(version), 0, WIRE_OTHER_VERSION);
	assert_byte_gives(sample, FIELD(version), 2, WIRE_OTHER_VERSION);
	assert_byte_gives(sample, FIELD(key), 1, WIRE_UNKNOWN_KEY);
	assert_byte_gives(sample, FIELD(type), header_of(&sample)->type | 0x40, WIRE_UNKNOWN_TYPE);
}

static void other_versions_keys_and_types_are_told_apart(void **state)
{
	(void)state;
	for_each_sample(check_foreign_headers, false);
}

static void refused_is_understood_in_any_version(void **state)
{
	struct sample plain = sample_named("REFUSED");
	struct sample later = plain;

	(void)state;
	header_of(&later)->version = 9;
	header_of(&later)->key = 3;
	header_of(&later)->flags = 0xffff;
	append(&later, "more", 4);
	assert_reads_as(&later, &plain);
	assert_string_equal(wire_refusal_name(REFUSED_KEY), "key");
	assert_string_equal(wire_refusal_name(REFUSED_NOT_ENCRYPTED + 1), "unknown");
	assert_string_equal(wire_gone_name(GONE_DECLINED), "declined");
	assert_string_equal(wire_gone_name(GONE_PREEMPTED), "preempted");
	assert_string_equal(wire_gone_name(GONE_PREEMPTED + 1), "unknown");
}

static enum wire_verdict verdict_on(struct wire_request request, size_t extra)
{
	uint8_t datagram[WIRE_PAYLOAD_MAX + 1] = {0};
	size_t size = wire_request_write(&request, SIZE_MAX, datagram);

	assert_int_equal(size, WIRE_PAYLOAD_MAX);
	return wire_request_read(datagram, size + extra, &request);
}

static void numbers_out_of_range_are_malformed(void **state)
{
	const float speeds[] = {-1, NAN, INFINITY};
	const double values[] = {INFINITY, -INFINITY};

	(void)state;
	for (size_t i = 0; i < 3; i++) {
		struct sample sample = sample_named("CHECKIN");

		memcpy(sample.bytes + PROFILE_AT + 4, &speeds[i], sizeof(float));
		assert_verdict(&sample, WIRE_MALFORMED);
	}
	for (size_t i = 0; i < 4; i++) {
		struct sample sample = sample_named("CHECKIN");

		memcpy(sample.bytes + PROFILE_AT + 10 + i / 2 * 8, &values[i % 2], sizeof(double));
		assert_verdict(&sample, WIRE_MALFORMED);
	}
	assert_byte_gives(sample_named("REPORT"), WIRE_HEADER_SIZE + 16, 2, WIRE_MALFORMED);
}

static void the_largest_request_is_valid_and_no_larger_one(void **state)
{
	static const uint8_t zeros[WIRE_PAYLOAD_MAX];
	struct wire_request largest = {
		.header.type = WIRE_ACCEPT,
		.profile = {1, 0, DEVICE_ATTRIBUTES_MAX, WIRE_RUNTIMES_MAX, zeros, zeros},
		.accept.ticket = {zeros, WIRE_TICKET_MAX},
	};
	struct wire_request request = largest;

	(void)state;
	assert_int_equal(verdict_on(largest, 0), WIRE_VALID);
	assert_int_equal(verdict_on(largest, 1), WIRE_MALFORMED);
	request.accept.ticket.size++;
	assert_int_equal(verdict_on(request, 0), WIRE_MALFORMED);
	request = largest;
	request.profile.runtime_count++;
	assert_int_equal(verdict_on(request, 0), WIRE_MALFORMED);
}

static struct sample retry_with(size_t count, size_t length, char letter)
{
	uint8_t names[WIRE_PAYLOAD_MAX];
	struct wire_reply reply = {.header.type = WIRE_RETRY,
	                           .retry = {0, 1, count},
	                           .names = {names, count * (1 + length)}};
	struct sample sample = {.name = "RETRY"};

	memset(names, letter, sizeof(names));
	for (size_t i = 0; i < count; i++)
		names[i * (1 + length)] = length;
	sample.size = wire_reply_write(&reply, sample.bytes);
	return sample;
}

static void a_list_is_valid_only_if_it_fits_a_device(void **state)
{
	struct sample longest = retry_with(DEVICE_ATTRIBUTES_MAX, ATTRIBUTE_NAME_MAX, 'a');
	struct sample bad[] = {retry_with(DEVICE_ATTRIBUTES_MAX + 1, 1, 'a'),
	                       retry_with(1, ATTRIBUTE_NAME_MAX + 1, 'a'), retry_with(1, 0, 'a'),
	                       retry_with(1, 1, '\0')};

	(void)state;
	assert_verdict(&longest, WIRE_VALID);
	assert_true(longest.size + WIRE_MAC_SIZE <= WIRE_LIST_REQUEST_SIZE);
	for (size_t i = 0; i < 4; i++)
		assert_verdict(&bad[i], WIRE_MALFORMED);
}

static void check_damage(struct sample plain)
{
	unsigned short seed[3] = {plain.size, 2, 3};
	size_t valid = 0;

	for (int i = 0; i < 10000; i++) {
		struct sample sample = plain;
		struct sample again;

		sample.size += nrand48(seed) % 40;
		for (long changes = 1 + nrand48(seed) % 3; changes > 0; changes--)
			sample.bytes[nrand48(seed) % sample.size] ^= 1 << nrand48(seed) % 8;
		if (read_as(is_reply(&plain), &sample, &again) != WIRE_VALID)
			continue;
		assert_true(again.size <= sample.size);
		assert_reads_as(&again, &again);
		valid++;
	}
	assert_in_range(valid, 5000, 9900);
}

static void what_is_read_of_a_damaged_message_lies_within_it(void **state)
{
	(void)state;
	for_each_sample(check_damage, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_message_comes_back_the_same_whatever_its_padding),
		cmocka_unit_test(every_truncation_is_malformed),
		cmocka_unit_test(what_is_new_is_skipped_unless_it_is_critical),
		cmocka_unit_test(other_versions_keys_and_types_are_told_apart),
		cmocka_unit_test(refused_is_understood_in_any_version),
		cmocka_unit_test(numbers_out_of_range_are_malformed),
		cmocka_unit_test(the_largest_request_is_valid_and_no_larger_one),
		cmocka_unit_test(a_list_is_valid_only_if_it_fits_a_device),
		cmocka_unit_test(what_is_read_of_a_damaged_message_lies_within_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
