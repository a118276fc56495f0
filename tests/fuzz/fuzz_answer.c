/*
 * A worker, from a burst of datagrams to its replies. An input is a byte of choices for the server,
 * and then datagrams: each a byte of choices, a u16 size and its bytes.
 */
#include "dataplane/answer/answer.h"
#include "dataplane/wire/codec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"
#include "tests/fuzz/scene.h"
#include "tests/shm/lists.h"

enum flag {
	SIGNED = 1, /* for the server: it authenticates */
	OFFLINE = 2,
	TYPED = 4,
	ENCRYPTED = 8, /* for the server: it requires that */
};

struct request {
	struct sample_datagram sent;
	bool authentic;
	bool encrypted;
};

static void save_path(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                      struct return_path *path)
{
	*path = (struct return_path){0};
}

static struct request make_request(uint8_t choices, struct wire_bytes bytes)
{
	struct request request = {.sent.size = MIN(bytes.size, WIRE_PAYLOAD_MAX)};
	struct sample_datagram *sent = &request.sent;

	put(sent->bytes, bytes.data, sent->size);
	request.authentic = (choices & SIGNED) && sample_seal_request(sent, choices & ENCRYPTED);
	request.encrypted = request.authentic && (choices & ENCRYPTED);
	return request;
}

/* No input can guess a ticket or a lease, so none proves its address. */
static void check_reply(const struct request *request, const struct datagram *answered,
                        uint8_t server)
{
	bool keyed = server & SIGNED;
	const struct wire_header *asked = wire_header_of(request->sent.bytes);
	struct device_key key = keyed ? sample_key(&asked->device) : (struct device_key){0};
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;

	REQUIRE(answered->size <= request->sent.size && (asked->type & WIRE_REPLY_BIT) == 0);
	REQUIRE(wire_reply_open(answered->payload, answered->size, &key, plain, &reply) ==
	        WIRE_VALID);
	REQUIRE(reply.header.serial == asked->serial);
	REQUIRE(device_id_equal(&reply.header.device, &asked->device));
	REQUIRE(reply.header.type != WIRE_ASSIGN && reply.header.type != WIRE_HOLD);
	if (reply.header.type == WIRE_RETRY && (asked->flags & WIRE_FLAG_TYPES) == 0)
		REQUIRE(reply.types.size == 0 && reply.retry.attribute_list != TYPED_LIST.id);
	if (keyed && !request->authentic)
		REQUIRE(reply.header.type == WIRE_REFUSED && reply.header.key == 0);
	if (reply.header.key != 0)
		REQUIRE(((reply.header.flags & WIRE_FLAG_ENCRYPTED) != 0) == request->encrypted);
	if (keyed && (server & ENCRYPTED) && !request->encrypted)
		REQUIRE(reply.header.type == WIRE_REFUSED);
}

static void answer(struct scene *scene, struct wire_bytes rest, uint8_t server)
{
	struct answerer *answerer = answerer_create(scene->shm, 0, 1);
	struct request requests[BURST_MAX];
	struct datagram burst[BURST_MAX];
	struct wire_bytes bytes;
	size_t count = 0;

	for (uint8_t choices;
	     count < BURST_MAX && take(&rest, &choices, 1) && take_counted(&rest, &bytes, 2);
	     count++) {
		const struct sample_datagram *sent = &requests[count].sent;

		requests[count] = make_request(choices, bytes);
		burst[count] = (struct datagram){
			exact_copy(sent->bytes, WIRE_PAYLOAD_MAX), sent->size, {{0xfd}}};
	}
	answer_requests(answerer, burst, count, &(struct path_source){save_path, NULL},
	                core_now(scene->turn.core));
	for (size_t i = 0; i < count; i++) {
		if (burst[i].size > 0)
			check_reply(&requests[i], &burst[i], server);
		free(burst[i].payload);
	}
	REQUIRE(!answerer_expects_answers(answerer));
	answerer_destroy(answerer);
}

void fuzz_try(const uint8_t *data, size_t size)
{
	struct settings settings;
	struct scene scene;

	if (size == 0)
		return;
	settings_init(&settings);
	settings.waiting_room.capacity = 1024;
	settings.mode = data[0] & OFFLINE ? MODE_OFFLINE : MODE_ONLINE;
	if (data[0] & SIGNED)
		settings.fleet_keys = (struct fleet_keys){1, {sample_fleet_key()}};
	if (data[0] & TYPED)
		settings.attributes = TYPED_LIST;
	if ((data[0] & SIGNED) && (data[0] & ENCRYPTED))
		settings.encryption = ENCRYPTION_REQUIRED;
	scene_start(&scene, &settings);
	answer(&scene, (struct wire_bytes){data + 1, size - 1}, data[0]);
	scene_stop(&scene);
	settings_clear(&settings);
}

static void seed(struct sample_datagram request, uint8_t choices)
{
	uint8_t burst[2 * (3 + WIRE_PAYLOAD_MAX)];
	uint8_t *end = burst;

	/* From the seat's holder, and padded from another device. */
	for (int i = 0; i < 2; i++) {
		end = put_counted(put(end, &choices, 1),
		                  (struct wire_bytes){request.bytes, request.size}, 2);
		((struct wire_header *)request.bytes)->device.bytes[0]++;
		memset(request.bytes + request.size, 0, 64);
		request.size += 64;
	}
	fuzz_seed_with(choices, burst, end - burst);
	if (choices & SIGNED)
		fuzz_seed_with(choices ^ ENCRYPTED, burst, end - burst);
}

void fuzz_write_seeds(void)
{
	struct settings settings;

	settings_init(&settings);
	for (enum wire_type type = WIRE_CHECKIN; type <= WIRE_LEAVE; type++)
		for (unsigned choices = 0; choices <= (SIGNED | OFFLINE); choices++) {
			seed(sample_request(type, settings.attributes.id), choices);
			seed(sample_request(type, settings.attributes.id), choices | ENCRYPTED);
		}
	for (unsigned choices = TYPED; choices <= (TYPED | SIGNED | OFFLINE); choices++) {
		seed(sample_typed_checkin(), choices);
		seed(sample_request(WIRE_CHECKIN, TYPED_LIST.id), choices);
		seed(sample_request(WIRE_CHECKIN, TYPED_LIST.numbers_id), choices);
	}
	settings_clear(&settings);
}
