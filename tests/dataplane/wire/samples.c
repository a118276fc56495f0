#include "tests/dataplane/wire/samples.h"

#include <stdlib.h>

#include "dataplane/wire/checkin.h"
#include "dataplane/wire/proof.h"
#include "tests/shm/lists.h"

#define TEXT(text) ((struct wire_bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define FIRST_TICKET TEXT("first ticket...")
#define SECOND_TICKET TEXT("second ticket..")
#define AT_LEAST_100    \
	TEXT("\x11\x0c" \
	     "dataset_size\0\0\0\0\0\0\x59\x40")

static const struct device_id device = {{0x00, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88, 0x99,
                                         0xaa, 0xbb, 0xcc, 0xdd, 0xee, 0xff}};
static const struct lease_token lease = {0xa7a6a5a4a3a2a1a0, 0xafaeadacabaaa9a8};

static struct wire_header header(enum wire_type type, uint32_t serial)
{
	return (struct wire_header){
		.type = type, .clock = 3600, .serial = serial, .device = device};
}

static struct sample request(const char *name, struct wire_request message)
{
	struct sample sample = {.name = name};

	sample.size = wire_request_write(&message, 0, sample.bytes);
	return sample;
}

static struct sample reply(const char *name, struct wire_reply message)
{
	struct sample sample = {.name = name};

	sample.size = wire_reply_write(&message, sample.bytes);
	return sample;
}

static struct sample *write_requests(struct sample *next)
{
	const double values[] = {8.1, NAN};
	const uint32_t runtime = SAMPLE_RUNTIME;
	struct wire_profile profile = {SAMPLE_LIST, 1.5F, 2, 1, values, &runtime};
	struct wire_request first = {header(WIRE_CHECKIN, 1), .checkin = {0, STAY_UNLIMITED}};

	first.header.clock = 0;
	*next++ = request("First CHECKIN", first);
	*next++ = request("CHECKIN",
	                  (struct wire_request){header(WIRE_CHECKIN, 2), .profile = profile,
	                                        .checkin = {5, 60000}});
	*next++ =
		request("ACCEPT", (struct wire_request){header(WIRE_ACCEPT, 3), .profile = profile,
	                                                .accept = {7, 3, FIRST_TICKET}});
	*next++ = request("PING", (struct wire_request){header(WIRE_PING, 4), .lease = lease});
	*next++ = request("REPORT", (struct wire_request){header(WIRE_REPORT, 5), .lease = lease,
	                                                  .report = {1, 42000, 18000}});
	*next++ = request("LEAVE", (struct wire_request){.header = header(WIRE_LEAVE, 6)});
	return next;
}

static struct sample offer(void)
{
	const struct wire_offer_item items[] = {{7, 3, FIRST_TICKET, AT_LEAST_100},
	                                        {9, 1, SECOND_TICKET, TEXT("")}};
	uint8_t buffer[WIRE_PAYLOAD_MAX];
	uint8_t *end = buffer;

	for (size_t i = 0; i < 2; i++) {
		uint8_t *ticket;

		end = wire_offer_item_write(end, &items[i], &ticket);
		memcpy(ticket, items[i].ticket.data, items[i].ticket.size);
	}
	return reply("OFFER", (struct wire_reply){header(WIRE_OFFER, 2), .offer = {0, 500, 2},
	                                          .items = {buffer, end - buffer}});
}

static struct sample assign(void)
{
	struct proof proof = {
		.claim = {.job = 7, .round = 3, .seat = 9, .attempt = 5, .device = device}};
	struct wire_reply message = {
		.header = header(WIRE_ASSIGN, 4),
		.assign = {lease, 7, 3, 9, 5, 2, 1, 4, 600000, 30000},
		.endpoint = TEXT("example.org:8443"),
		.payload = TEXT("model-v7"),
		.proof = {(const uint8_t *)&proof, sizeof(proof)},
	};
	uint8_t key[PROOF_KEY_SIZE];

	for (size_t i = 0; i < sizeof(key); i++)
		key[i] = i;
	proof_sign(&proof, key);
	return reply("ASSIGN", message);
}

struct sample sample_retry(const char *name, struct attribute_list list, bool knows_types)
{
	uint8_t names[WIRE_NAMES_MAX];
	struct wire_reply message = wire_retry_with_list(&list, knows_types, names);

	message.header = header(WIRE_RETRY, 1);
	return reply(name, message);
}

void write_samples(struct sample samples[SAMPLE_COUNT])
{
	struct sample *next = write_requests(samples);

	*next++ = sample_retry("RETRY", NUMBERS_LIST(SAMPLE_LIST, 2, "cpu_f", "ram"), false);
	*next++ = offer();
	*next++ = reply("WAIT",
	                (struct wire_reply){header(WIRE_WAIT, 2), .wait = {2500, WAIT_WANTED}});
	*next++ = reply("HOLD",
	                (struct wire_reply){header(WIRE_HOLD, 3), .hold = {lease, 7, 3, 250}});
	*next++ = assign();
	*next++ = reply("GONE", (struct wire_reply){header(WIRE_GONE, 3), .gone = {GONE_FULL}});
	*next++ = reply("OK", (struct wire_reply){header(WIRE_OK, 5), .ok = {1.25F}});
	*next = reply("REFUSED",
	              (struct wire_reply){header(WIRE_REFUSED, 1), .refused = {REFUSED_KEY, 1, 1}});
}

struct sample sample_named(const char *name)
{
	struct sample samples[SAMPLE_COUNT];
	size_t i = 0;

	write_samples(samples);
	while (i < SAMPLE_COUNT - 1 && strcmp(samples[i].name, name) != 0)
		i++;
	assert_string_equal(samples[i].name, name);
	return samples[i];
}

/* So that a sanitizer sees any read past the end. */
static uint8_t *exact_copy(const struct sample *sample)
{
	return memcpy(malloc(sample->size > 0 ? sample->size : 1), sample->bytes, sample->size);
}

enum wire_verdict read_request(const struct sample *sample, struct sample *again)
{
	uint8_t *copy = exact_copy(sample);
	struct wire_request message;
	enum wire_verdict verdict = wire_request_read(copy, sample->size, &message);
	bool is_checkin = verdict == WIRE_VALID && message.header.type == WIRE_CHECKIN;
	struct wire_checkin checkin = {0};
	struct wire_profile profile = {0};

	/* The workers' own reader of CHECKIN must agree. */
	assert_int_equal(wire_checkin_read(copy, sample->size, &checkin, &profile), is_checkin);
	if (verdict == WIRE_VALID)
		*again = request(sample->name, message);
	if (is_checkin) {
		struct sample inlined = request(
			sample->name, (struct wire_request){message.header, .profile = profile,
		                                            .checkin = checkin});

		assert_same_bytes(&inlined, again);
	}
	free(copy);
	return verdict;
}

enum wire_verdict read_reply(const struct sample *sample, struct sample *again)
{
	uint8_t *copy = exact_copy(sample);
	struct wire_reply message;
	enum wire_verdict verdict = wire_reply_read(copy, sample->size, &message);

	if (verdict == WIRE_VALID)
		*again = reply(sample->name, message);
	free(copy);
	return verdict;
}

void assert_same_bytes(const struct sample *a, const struct sample *b)
{
	if (a->size != b->size || memcmp(a->bytes, b->bytes, a->size) != 0)
		print_error("%s differs\n", a->name);
	assert_int_equal(a->size, b->size);
	assert_memory_equal(a->bytes, b->bytes, a->size);
}
